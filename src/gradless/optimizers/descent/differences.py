"""Slopes from finite differences, within bounds and around failures."""

from dataclasses import dataclass

import numpy as np

from gradless.arrays import BoolArray, FloatArray
from gradless.core.search import Steps


@dataclass(frozen=True)
class Differences:
    """Slopes along some probes, for the cost and each constraint: one row a probe.

    They are in units of the probe, and NaN where they were not measured, as are the `second`
    differences. `changes` has what each evaluation added to the values.
    """

    probes: FloatArray
    first: FloatArray
    second: FloatArray
    changes: FloatArray

    def gradients(self, units: FloatArray) -> FloatArray:
        """Return a column for each function. An unmeasured slope counts as flat.

        So does a direction that is at right angles to all the probes, when measured in `units`.
        """
        if len(self.probes) < len(units):
            return (
                np.linalg.lstsq(self.probes / units, np.nan_to_num(self.first))[0] / units[:, None]
            )
        scale = np.abs(self.probes).max(axis=0)
        return np.linalg.solve(self.probes / scale, np.nan_to_num(self.first)) / scale[:, None]


def differences(
    point: FloatArray,
    values: FloatArray,
    probes: FloatArray,
    central: bool,
    low: FloatArray,
    high: FloatArray,
    one_sided: bool = False,
) -> Steps[Differences]:
    """Evaluate `point + probe` for each row of `probes`, and `point - probe` if `central`.

    `values` is the row for `point` itself. A probe that would leave the bounds turns round, and a
    central one then goes twice as far on the open side. One that fails is tried the other way.
    With `one_sided`, the other way is closed to all.
    """

    def inside(offsets: FloatArray) -> BoolArray:
        return np.asarray(((low <= point + offsets) & (point + offsets <= high)).all(axis=1))

    def rises(offsets: FloatArray) -> Steps[FloatArray]:
        found = yield np.clip(point + offsets, low, high)
        found = found.reshape(len(offsets), -1) - values
        return np.where(np.isfinite(found), found, np.nan)

    probes = np.where(inside(probes)[:, None] | one_sided, probes, -probes)
    # The steps that float64 really takes.
    probes = (point + probes) - point
    count, two_sided = len(probes), inside(-probes) & (not one_sided)
    if not central:
        first = yield from rises(probes)
        if (retry := np.isnan(first[:, 0]) & two_sided).any():
            first[retry] = -(yield from rises(-probes[retry]))
        return Differences(probes, first, first * np.nan, first)

    far = np.where(two_sided, -1.0, 2.0)[:, None]
    found = yield from rises(np.concatenate([probes, far * probes]))
    near_slope, far_slope = found[:count], found[count:] / far
    second = 2 * (far_slope - near_slope) / (far - 1)
    either = np.where(np.isnan(near_slope), far_slope, near_slope)
    first = np.where(np.isnan(second), either, near_slope - second / 2)
    return Differences(probes, first, second, found)
