"""Words for a design, and for where it stands against its limits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.constraints import Limits
from gradless.core.digits import with_error
from gradless.core.outputs import spread

Estimates = Mapping[str, FloatArray]


class Reading(NamedTuple):
    """One entry of a limited output, with its `margin` to the nearer `end`, in standard errors."""

    name: str
    mean: float
    stderr: float
    side: str
    end: float
    margin: float

    def __str__(self) -> str:
        return (
            f"{self.name} = {with_error(self.mean, self.stderr)} against {self.side} {self.end:g}"
        )


def readings(limits: Limits, means: Estimates, errors: Estimates, index: int) -> list[Reading]:
    """Return, for each limited output, the entry that design `index` is the likeliest to break."""
    return [_tightest(name, limits, means[name][index], errors[name][index]) for name in limits]


def tightest(found: list[Reading]) -> Reading:
    return min(found, key=lambda reading: reading.margin)


def _tightest(name: str, limits: Limits, means: FloatArray, errors: FloatArray) -> Reading:
    low, high = (spread(end, means.shape) for end in limits[name])
    mean, error = means.ravel(), errors.ravel()
    room = np.minimum(mean - low, high - mean)
    with np.errstate(all="ignore"):
        margins = np.where(error > 0, room / error, np.where(room < 0, -np.inf, np.inf))
    k = np.lexsort((room, margins))[0]
    if mean.size > 1:
        name += str([int(each) for each in np.unravel_index(k, means.shape)])
    is_high = high[k] - mean[k] < mean[k] - low[k]
    side, end = ("at most", high[k]) if is_high else ("at least", low[k])
    return Reading(name, mean[k], error[k], side, end, margins[k])


def brief(value: object, most: int = 200) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= most else text[: most - 3] + "..."
