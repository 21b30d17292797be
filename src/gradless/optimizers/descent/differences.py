"""Slopes from finite differences, within bounds and around failures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradless.arrays import BoolArray, FloatArray
from gradless.core.quorum import HasQuorum, Quorum, gathered
from gradless.core.search import Steps

# Free workers take a probe that is still out again, at these shares of its length.
_SHARES = 1 - 0.02 * np.arange(6)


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
    hasty: HasQuorum | None = None,
    sent: Sequence[int] = (),
) -> Steps[Differences]:
    """Evaluate `point + probe` for each row of `probes`, and `point - probe` if `central`.

    `values` is the row for `point` itself. A probe that would leave the bounds turns round, and a
    central one then goes twice as far on the open side. One that fails is tried the other way.
    With `one_sided`, the other way is closed to all. A `hasty` search gets a quorum,
    and each probe has the length that came back first. Some may have been `sent` as trials already.
    """

    def inside(offsets: FloatArray) -> BoolArray:
        return np.asarray(((low <= point + offsets) & (point + offsets <= high)).all(axis=1))

    def rises(offsets: FloatArray, sent: Sequence[int] = ()) -> Steps[tuple[FloatArray, Any]]:
        """Return the rises, and the share of each offset at which they were found."""
        count = len(offsets)
        shares: Any = 1.0
        if hasty:
            quorum = Quorum(np.tile(np.arange(count), len(_SHARES)), count, carried=sent)
            points = np.clip(point + np.concatenate(_SHARES[:, None, None] * offsets), low, high)
            found = yield from gathered(hasty, points, quorum)
            turns = quorum.heard.reshape(-1, count).argmax(axis=0)
            found, shares = found[turns * count + np.arange(count)], _SHARES[turns, None]
        else:
            found = yield np.clip(point + offsets, low, high)
        found = found.reshape(count, -1) - values
        return np.where(np.isfinite(found), found, np.nan), shares

    probes = np.where(inside(probes)[:, None] | one_sided, probes, -probes)
    # The steps that float64 really takes.
    probes = (point + probes) - point
    count, two_sided = len(probes), inside(-probes) & (not one_sided)
    if not central:
        first, shares = yield from rises(probes, sent)
        if hasty:
            probes = (point + shares * probes) - point
        if (retry := np.isnan(first[:, 0]) & two_sided).any():
            found, shares = yield from rises(-probes[retry])
            first[retry] = -found / shares
        return Differences(probes, first, first * np.nan, first)

    far = np.where(two_sided, -1.0, 2.0)[:, None]
    found, shares = yield from rises(np.concatenate([probes, far * probes]))
    if hasty:
        probes, far = (
            (point + shares[:count] * probes) - point,
            far * shares[count:] / shares[:count],
        )
    near_slope, far_slope = found[:count], found[count:] / far
    second = 2 * (far_slope - near_slope) / (far - 1)
    either = np.where(np.isnan(near_slope), far_slope, near_slope)
    first = np.where(np.isnan(second), either, near_slope - second / 2)
    return Differences(probes, first, second, found)
