"""How finely a run has pinned its answer down, which sets the digits that are shown of it."""

from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.digits import DIGITS, in_full, to_resolution
from gradless.core.history import History
from gradless.core.notebook import as_text
from gradless.core.space import Space

# Digits beyond the usual are shown only to tell this share of a range.
_SHARE_OF_RANGE = 1e-3
# Values that differ by less than this share of their size differ only by rounding.
_ROUNDING = 1e-13
# However rough the answer, it is shown to this share of its first step, or of how far it moved.
_SHARE_OF_STEP = 0.1
# Repeats of the answer may be most of a noisy run, so its rivals are sought among this many.
_MOST_RIVALS = 2000


def variable_rows(history: History, x: Any, most: int | None = None) -> list[tuple[str, str, str]]:
    """Return each variable's name, its value as far as the run resolved it, and that in full.

    A variable is resolved as far as the next best points agree on it. The last text is empty if
    the rounding lost nothing.
    """
    space, rows = history.space, []
    values = list(x.values()) if isinstance(x, dict) else x.tolist()
    point = np.array([each if isinstance(each, float) else np.nan for each in values])
    is_real = space.steps == 0
    steps = np.fmax(space.first_steps(point), np.abs(point - space.points(space.start[None])[0]))
    resolutions = np.fmax(
        np.fmin(_disagreement(history, np.where(is_real, point, np.nan)), _SHARE_OF_STEP * steps),
        _finest(point, steps),
    )
    for i, (name, value) in enumerate(zip(space.names[:most], values, strict=False)):
        whole = shown = in_full(value) if isinstance(value, float) else as_text(value)
        if is_real[i] and i not in space.rounded:
            shown = _within(value, resolutions[i], space.low[i], space.high[i])
        rows.append((name, shown, whole * (whole != shown)))
    return rows


@np.errstate(all="ignore")
def digits_for(values: list[Any], space: Space) -> list[int]:
    """Return the significant digits that place each value of a point within its range."""
    sizes = np.array([abs(each) if isinstance(each, float) else 1.0 for each in values])
    digits = np.ceil(np.log10(sizes / _finest(sizes, space.high - space.low)) - 1e-9) + 1
    return np.fmax(digits, DIGITS).astype(int).tolist()


@np.errstate(over="ignore")
def among(value: float, others: FloatArray) -> str:
    """Return an exact value with the usual digits, or with more if its `others` are so alike."""
    gaps = np.abs(others[np.isfinite(others)] - value)
    return to_resolution(value, float(_finest(value, gaps.max(initial=0))))


def _finest(value: Any, extent: Any) -> Any:
    usual = np.abs(value) * 10.0 ** (1 - DIGITS)
    finer = np.clip(_SHARE_OF_RANGE * extent, _ROUNDING * np.abs(value), usual)
    return np.where(extent > 0, finer, usual)


def _disagreement(history: History, point: FloatArray) -> FloatArray:
    """Return how far from `point` the next best points lie, one more of them than variables."""
    kept = len(history.x)
    rows = np.flatnonzero(history.feasible[:kept])
    costs = (history.signs * history.fun)[rows]
    offsets = np.nan_to_num(np.abs(history.x[rows[costs.argsort()[:_MOST_RIVALS]]] - point))
    rivals = offsets[offsets.any(axis=1)][: len(point) + 1]
    return rivals.max(axis=0) if len(rivals) else np.full(len(point), np.inf)


def _within(value: float, resolution: float, low: float, high: float) -> str:
    """Rounding moves no value off its bound, nor across one."""
    if value in (low, high):
        return in_full(value)
    while not low <= float(text := to_resolution(value, resolution)) <= high and resolution > 0:
        resolution /= 10
    return text
