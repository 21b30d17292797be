"""The clock for time limits. It stands still while our code compiles, which happens only once."""

import math
from time import monotonic

_excused = 0.0


def now() -> float:
    return monotonic() - _excused


def set_back(reading: float) -> None:
    """Make the clock show `reading` again."""
    global _excused
    _excused = monotonic() - reading


class Deadline:
    """The time after which no evaluation may start. It can be set while a batch is under way."""

    def __init__(self) -> None:
        self.at = math.inf

    def passed(self) -> bool:
        return self.at < math.inf and now() >= self.at
