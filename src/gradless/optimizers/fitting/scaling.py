"""Learning each parameter's scale from how the residuals respond to probes."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Steps
from gradless.optimizers.descent.differences import Differences, differences
from gradless.optimizers.fitting.measurement import norms
from gradless.optimizers.fitting.terrain import Terrain

# A usual change is this share of the misfit, or the slope at this quantile.
_OF_MISFIT, _USUAL_RANK = 0.3, 0.35
# A probe is too long if it makes this share of a usual change, or a descent's first this share.
_TOO_TELLING, _TOO_TELLING_AT_FIRST = 0.02, 0.3
# It then aims at this share. One that fails is cut to this share, up to this many times in all.
_WELL_TELLING, _AFTER_FAILURE, _RETRIES = 1e-3, 0.1, 5
# A parameter that errors hide is moved further by these factors, until it shows by this many.
_WIDENINGS, _SHOWS = (10, 100, 1e4, 1e7), 30
# It is linear over that way if the middle lies off the straight line by less than this share.
_LINEAR = 0.1


def short_differences(
    terrain: Terrain,
    point: FloatArray,
    values: FloatArray,
    probes: FloatArray,
    is_central: bool,
    is_first: bool,
    usual: float | None,
) -> Steps[Differences]:
    """Take differences, and again where central ones fail or a probe proves to be too long.

    That is judged by a `usual` change of the residuals, which also sets the scales. With 0 it is
    worked out here, and with None the probes are not along the axes, and teach nothing.
    """
    box, size = terrain.box, terrain.size
    limits = (
        is_central,
        box.low,
        box.high,
        bool(terrain.region),
        terrain if terrain.is_hasty else None,
    )
    found = yield from differences(point, values, probes, *limits)
    for attempt in range(_RETRIES):
        changes = norms(found.first[:, :size])
        shares, has_failed = np.ones(len(changes)), np.isnan(changes)
        if is_central or has_failed.all():
            shares[has_failed] = _AFTER_FAILURE
        if usual is not None and not has_failed.all():
            slopes = changes / norms(found.probes / terrain.scales.chart(point).scales)
            sizes = usual or _usual(found.first[:, :size] / changes[:, None], values[:size], slopes)
            terrain.scales.heed(slopes / sizes)
            most = _TOO_TELLING_AT_FIRST if is_first and not attempt else _TOO_TELLING
            shares = np.where(changes > most * sizes, _WELL_TELLING * sizes / changes, shares)
        if not (again := shares < 1).any():
            break
        shorter = (found.probes * shares[:, None])[again]
        more = yield from differences(point, values, shorter, *limits)
        for old, new in zip(vars(found).values(), vars(more).values(), strict=True):
            old[: len(again)][again] = new[: len(shorter)]
    return found


def _usual(directions: FloatArray, residuals: FloatArray, slopes: FloatArray) -> FloatArray:
    """Return a usual change of the residuals for each parameter: the misfit, or others' slopes."""
    known = sorted(each for each in slopes.tolist() if each > 0) or [0]
    # The misfit counts only where the parameter has an effect, as under one peak of many.
    shares = np.square(directions)
    misfits = np.sqrt(shares.dot(residuals * residuals) / np.vecdot(shares, shares))
    return np.fmax(_OF_MISFIT * misfits, known[int(_USUAL_RANK * (len(known) - 1))])


def widened(
    terrain: Terrain, point: FloatArray, values: FloatArray, axis: int, length: float, error: float
) -> Steps[FloatArray | None]:
    """Enlarge the scale of a parameter that a probe of this `length` cannot show above the `error`.

    Returns its new column of the Jacobian, or None if it has no plain effect further off either.
    """
    step = math.copysign(length * terrain.scales.chart(point).scales[axis], point[axis])
    for factor in _WIDENINGS:
        points = np.array([point, point])
        points[:, axis] += factor * step, factor * step / 2
        if not np.array_equal(terrain.allowed(points), points):
            break
        end, middle = ((yield points) - values)[:, : terrain.size]
        if (change := float(norms(end))) < _SHOWS * error:
            continue
        if not norms(middle - end / 2) < _LINEAR * change:
            break
        share = _SHOWS * error / change / length
        terrain.scales.widen(axis, abs(factor * step) * share)
        return end * math.copysign(share, step)
    return None
