"""Measuring the error in a function's values: rounding, a solver's tolerance or noise."""

from collections.abc import Callable, Iterable

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Steps

# Uneven, so that a rounded straight line does not look straight.
_PLACES = np.sqrt(np.array([0, 6, 2, 1, 3, 4, 5]) / 6)
# Fewer different values than this are on a few steps of a rounded output, which hides its error.
_LEAST_DIFFERENT = 5


def gauge(
    point: FloatArray,
    values: FloatArray,
    lines: Iterable[FloatArray],
    allowed: Callable[[FloatArray], FloatArray],
    harmless: float = 0,
) -> Steps[FloatArray]:
    """Return, for each output, the deviation that a parabola leaves along a short line.

    `values` are those at `point`. Each of `lines` is a longer offset than the last, and an output
    is judged on the first along which it varies. Lines go one way only, so a kink at `point` is
    not taken for an error. If two points show every error to be below the share `harmless` of the
    change along the line, all are returned as 0.
    """
    errors, open_ = np.zeros(len(values)), np.ones(len(values), bool)
    for line in lines:
        offset = allowed((point + line)[None])[0] - point
        points = allowed(point + np.outer(_PLACES[1:], offset))
        end, middle = (yield points[:2]).reshape(2, -1) - values
        if (np.abs(middle - _PLACES[2] * end) < harmless * np.abs(end)).all():
            return np.where(open_, 0, errors)
        if not (end[open_].any() or middle[open_].any()):
            continue
        rest = (yield points[2:]).reshape(-1, len(values)) - values
        rises = np.vstack([0 * values, end, middle, rest])
        works = np.isfinite(rises).all(axis=1)
        if works.sum() < _LEAST_DIFFERENT:
            break
        rises, powers = rises[works], np.vander(_PLACES[works], 3)
        left = rises - powers @ np.linalg.lstsq(powers, rises)[0]
        errors[open_] = np.hypot.reduce(left)[open_] / np.sqrt(len(left) - 3)
        open_ &= [len(set(column)) < _LEAST_DIFFERENT for column in rises.T.tolist()]
        if not open_.any():
            break
    return errors
