"""Trying a step on workers that do not wait, with the probes for the next slopes in its place.

A probe is so close to the step's end that its value serves as well. So whichever is back first is
taken for the end and, if the step is kept, the others are its probes, which are out already.
"""

from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.quorum import HasQuorum, Quorum, gathered
from gradless.core.search import Steps

# Further workers try these multiples of the step's length, up to about this many points in all.
_MULTIPLES, _MOST_POINTS = 1.02 ** np.array([k // 2 * (-1) ** k for k in range(1, 13)]), 20


class Ahead(NamedTuple):
    """The `probes` from a `point`, and the trials that they have."""

    point: FloatArray
    probes: FloatArray
    numbers: list[int]


def lengths_near(length: float, probes: FloatArray) -> FloatArray:
    return length * _MULTIPLES[: max(1, _MOST_POINTS // (len(probes) + 1))]


def first_back(
    owner: HasQuorum, ends: FloatArray, probes: FloatArray, low: FloatArray, high: FloatArray
) -> Steps[tuple[int, FloatArray, Ahead]]:
    """Return which of the `ends` came back first, its values, and the probes that went with it."""
    corners = ends[:, None] + probes
    is_outside = ((corners < low) | (corners > high)).any(axis=2, keepdims=True)
    corners = np.where(is_outside, ends[:, None] - probes, corners)
    if ((corners < low) | (corners > high)).any():
        corners = corners[:, :0]
    groups = np.concatenate([ends[:, None], corners], axis=1)
    count, size, _ = groups.shape
    quorum = Quorum.of_any(1, count * size)
    values = yield from gathered(owner, groups.reshape(count * size, -1), quorum)
    group, corner = divmod(row := int(quorum.heard.argmax()), size)
    point, numbers = groups[group, corner], quorum.numbers[group * size : (group + 1) * size]
    del numbers[corner]
    ahead = Ahead(point, np.delete(groups[group], corner, axis=0) - point, numbers)
    return group, np.atleast_1d(values[row]), ahead
