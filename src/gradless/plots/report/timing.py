"""How long a run's evaluations took, in words."""

import numpy as np

from gradless.arrays import FloatArray

_UNITS = ((3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "µs"))


def timing(durations: FloatArray | None) -> str:
    if durations is None or not durations.any():
        return ""
    total, median, most = (_duration(f(durations)) for f in (np.sum, np.median, np.max))
    return f"The evaluations took {total} in all: {median} at the median, and {most} at most."


def time_unit(seconds: float) -> tuple[float, str]:
    return next((each for each in _UNITS if seconds >= each[0]), _UNITS[-1])


def _duration(seconds: float) -> str:
    size, unit = time_unit(seconds)
    return f"{seconds / size:,.1f} {unit}"
