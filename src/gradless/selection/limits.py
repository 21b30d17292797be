"""Words for a design, and for where it stands against its limits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.constraints import Limits


class Reading(NamedTuple):
    """One entry of a limited output, with the `margin` to its nearer end, in standard errors."""

    name: str
    mean: float
    stderr: float
    limit: str
    margin: float

    def __str__(self) -> str:
        error = f" ± {self.stderr:.2g}" if self.stderr > 0 else ""
        return f"{self.name} = {self.mean:.4g}{error} against {self.limit}"


Estimates = Mapping[str, FloatArray]


def tightest(name: str, limits: Limits, means: Estimates, errors: Estimates, index: int) -> Reading:
    """Return the entry of an output that design `index` is the likeliest to break."""
    shape, mean, error = (
        means[name].shape[1:],
        means[name][index].ravel(),
        errors[name][index].ravel(),
    )
    low, high = (
        np.broadcast_to(end.item() if end.size == 1 else end, shape).ravel() for end in limits[name]
    )
    room = np.minimum(mean - low, high - mean)
    with np.errstate(all="ignore"):
        margins = np.where(error > 0, room / error, np.where(room < 0, -np.inf, np.inf))
    k = np.lexsort((room, margins))[0]
    place = str([int(each) for each in np.unravel_index(k, shape)]) if mean.size > 1 else ""
    is_high = high[k] - mean[k] < mean[k] - low[k]
    limit = f"at most {high[k]:g}" if is_high else f"at least {low[k]:g}"
    return Reading(name + place, mean[k], error[k], limit, margins[k])


def nearest_limit(limits: Limits, means: Estimates, errors: Estimates, index: int) -> Reading:
    """Return the same, of all the outputs."""
    readings = (tightest(name, limits, means, errors, index) for name in limits)
    return min(readings, key=lambda reading: reading.margin)


def brief(value: object, most: int = 200) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= most else text[: most - 3] + "..."
