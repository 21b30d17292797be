"""The clock for time limits. It stands still while our code compiles, which happens only once."""

from time import monotonic

_excused = 0.0


def now() -> float:
    return monotonic() - _excused


def set_back(reading: float) -> None:
    """Make the clock show `reading` again."""
    global _excused
    _excused = monotonic() - reading
