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
    """The time after which no evaluation may start."""

    def __init__(self, seconds: float = math.inf) -> None:
        self.seconds, self._began = seconds, math.inf

    def start(self, ago: float) -> None:
        """Count from the first evaluation, so that starting up cannot use up the time."""
        if self._began == math.inf:
            self._began = now() - ago

    def used(self) -> float:
        """Return the share of the time that has passed."""
        return max(0, now() - self._began) / self.seconds

    def passed(self) -> bool:
        return self._began < math.inf and self.used() >= 1
