"""Ways to split a set of designs into nested regions."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import BoolArray, FloatArray
from gradless.core.checks import whole_number

Prefix = tuple[int, ...]
Corners = tuple[FloatArray, FloatArray]


class Partition(Protocol):
    """What `NestedPartitions` needs to know about a set of designs. A region can be any object."""

    @property
    def root(self) -> Any:
        """The region that holds every design."""

    def split(self, region: Any) -> Sequence[Any]:
        """Return the parts of `region`, or none if it is not to be split."""

    def contains(self, region: Any, point: FloatArray) -> bool:
        """Say whether `point` lies in `region`."""

    def sample(self, region: Any, rng: np.random.Generator, near: FloatArray | None) -> ArrayLike:
        """Return a random design in `region`. It may resemble `near`, a good design, if given."""


class Boxes:
    """Halves the variable that is widest, relative to its whole range."""

    def __init__(
        self, low: FloatArray, high: FloatArray, whole: BoolArray, unordered: BoolArray
    ) -> None:
        self.root = low, high
        self._whole, self._unordered, self._range = whole, unordered, high - low + whole

    def split(self, region: Corners) -> list[Corners]:
        low, high = region
        widths = (high - low + self._whole) * (high > low) / self._range
        axis = int(widths.argmax())
        if (widths[axis] < 1e-9 and not self._whole[axis]) or not widths[axis]:
            return []
        below, above = high.copy(), low.copy()
        below[axis] = above[axis] = (low[axis] + high[axis]) / 2
        if self._whole[axis]:
            below[axis] = np.floor(below[axis])
            above[axis] = below[axis] + 1
        return [(low, below), (above, high)]

    def contains(self, region: Corners, point: FloatArray) -> bool:
        return bool(((region[0] <= point) & (point <= region[1])).all())

    def sample(
        self, region: Corners, rng: np.random.Generator, near: FloatArray | None
    ) -> FloatArray:
        low, high = region
        point = low + (high - low + self._whole) * rng.random(len(low))
        point = np.where(self._whole, np.floor(point), point)
        if near is not None:
            # Keep what the region allows of the good design, but redraw about one variable.
            inside = (low <= near) & (near <= high)
            keep = inside & (rng.random(len(low)) * len(low) > inside.all() + 0.3)
            edge = ~inside & ~self._unordered & (rng.random(len(low)) < 0.3)
            point = np.where(keep | edge, near, point)
        return np.clip(point, low, high)


class _Prefixes:
    """A region fixes the first entries of a design, and its parts fix one more."""

    root: Prefix = ()

    def _options(self, prefix: Prefix) -> Sequence[int]:
        """Return the values that can come next, or none if the design is complete."""
        raise NotImplementedError

    def split(self, region: Prefix) -> list[Prefix]:
        return [(*region, option) for option in self._options(region)]

    def contains(self, region: Prefix, point: FloatArray) -> bool:
        return tuple(point[: len(region)].tolist()) == region


class Permutations(_Prefixes):
    """The orders of `size` items, numbered from 0, split by which item comes next.

    Examples
    --------
    >>> Permutations(3).split((1,))
    [(1, 0), (1, 2)]
    """

    def __init__(self, size: int) -> None:
        self._size = whole_number("size", size, 2)

    def _options(self, prefix: Prefix) -> list[int]:
        return sorted(set(range(self._size)) - set(prefix))

    def sample(
        self, region: Prefix, rng: np.random.Generator, near: FloatArray | None
    ) -> list[int]:
        if near is None:
            return [*region, *rng.permutation(self._options(region)).tolist()]
        rest = [item for item in near.astype(int).tolist() if item not in region]
        # One item moves elsewhere, always if the order would otherwise be `near` itself.
        if rest and (self.contains(region, near) or rng.random() < 0.5):
            item = rest.pop(rng.integers(len(rest)))
            rest.insert(rng.integers(len(rest) + 1), item)
        return [*region, *rest]


class FixedSums(_Prefixes):
    """Whole amounts, in groups that each share out a total.

    Parameters
    ----------
    *groups : (parts, total)
        For each group in turn, how many entries it has and what they sum to.
    least : int
        The least amount of any entry.

    Examples
    --------
    >>> FixedSums((3, 5), least=1).split((2,))
    [(2, 1), (2, 2)]
    """

    def __init__(self, *groups: tuple[int, int], least: int = 0) -> None:
        self._least = whole_number("least", least, 0)
        # For each entry: where its group starts and ends, and the group's total.
        self._groups: list[tuple[int, int, int]] = []
        for parts, total in groups:
            first, parts = len(self._groups), whole_number("parts", parts)
            total = whole_number("total", total, parts * self._least)
            self._groups += [(first, first + parts, total)] * parts

    def _options(self, prefix: Prefix) -> range:
        if len(prefix) == len(self._groups):
            return range(0)
        first, end, total = self._groups[len(prefix)]
        after = end - len(prefix) - 1
        most = total - sum(prefix[first:]) - after * self._least
        return range(self._least if after else most, most + 1)

    def sample(
        self, region: Prefix, rng: np.random.Generator, near: FloatArray | None
    ) -> list[int]:
        design = list(region)
        while len(design) < len(self._groups):
            first, end, total = self._groups[len(design)]
            parts = end - len(design)
            spare = total - sum(design[first:]) - parts * self._least
            if near is None:
                extra = rng.multinomial(spare, rng.dirichlet(np.ones(parts)))
            else:
                extra = near[len(design) : end].astype(np.int64) - self._least
                # Take back the excess, and about one unit more, then deal out what is missing.
                taken = min(extra.sum(), max(0, extra.sum() - spare) + rng.poisson(0.7))
                extra -= rng.multivariate_hypergeometric(extra, taken)
                extra += rng.multinomial(spare - extra.sum(), np.full(parts, 1 / parts))
            design += (extra + self._least).tolist()
        return design
