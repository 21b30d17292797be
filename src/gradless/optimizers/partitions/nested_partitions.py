"""Nested partitions (Shi and Ólafsson, 2000)."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.box import Bounds, Box, read_vector
from gradless.core.checks import whole_number
from gradless.core.search import Procedure, Steps, Stop
from gradless.optimizers.noise.finalists import Replicating
from gradless.optimizers.partitions.regions import Boxes, Partition
from gradless.sampling.streams import Seed, generator

# The share of a variable's range at which the last region's neighbours are tried.
_NEARBY = 1e-6


class NestedPartitions(Procedure, Replicating):
    """Narrows down the most promising region, while still sampling all that surrounds it.

    Each round samples every part of the region, and the rest of the space as one surrounding
    region. The search descends into the part that holds the best sample. If the surrounding region
    holds it, the search backs up to the smallest region that does. Under noise, the selection rule
    shares out replications among the best few samples.

    Parameters
    ----------
    x0 : array_like
        Gives the number of variables. The search itself starts from the whole space.
    sigma
        Not used.
    bounds, integer, seed
        As for `GaussianSearch`. Without a `partition`, the bounds must be finite.
    unordered : array_like of bool, optional
        Which integers are the indices of choices.
    partition : Partition, optional
        `Permutations`, `FixedSums`, or regions of your own, as `Partition` below describes.
    samples : int
        The new samples in a round, shared among the regions. Each part gets at least one.
    noisy : bool
        Whether to replicate before choosing.
    paired : bool
        Say true if you seed each evaluation with its number in `streams`, where that is not None.

    Examples
    --------
    >>> search = NestedPartitions([0, 0], bounds=[(0, 99)] * 2, integer=True, seed=0)
    >>> while search.stop_reason is None:
    ...     search.tell(abs(search.ask() - [17, 62]).sum(axis=1))
    >>> search.recommendation
    array([17., 62.])
    """

    takes = ("noisy", "paired", "unordered")
    elitist = True

    def __init__(
        self,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        bounds: Bounds = None,
        integer: ArrayLike | None = None,
        unordered: ArrayLike = False,
        partition: Partition | None = None,
        samples: int = 18,
        noisy: bool = False,
        paired: bool = False,
        seed: Seed = None,
    ) -> None:
        box = self._box = Box.read(x0, None, bounds, integer)
        super().__init__(box.start)
        self._rng, self._paired = generator(seed), paired
        # A partition of the user's own may not hold the start.
        self.sees_to_start = partition is not None
        if partition is None:
            if not box.bounded.all():
                raise ValueError(
                    f"nested_partitions needs finite bounds for x[{box.bounded.argmin()}]."
                )
            choices = read_vector("unordered", unordered, box.dimension) != 0
            partition = Boxes(box.low, box.high, box.integer, choices)
        self._partition, self._noisy = partition, noisy
        self._samples = whole_number("samples", samples, 2)
        # The most promising region and those above it, each with its parts.
        self._path: list[tuple[Any, Sequence[Any]]] = []
        self._descend(partition.root)
        self._leader = self._sample(partition.root, None)
        self._wins: Counter[tuple[float, ...]] = Counter()

    @property
    def recommendation(self) -> FloatArray:
        """The best guess so far."""
        return self._leader.copy()

    @property
    def alternatives(self) -> list[FloatArray]:
        """The designs that have won the most rounds."""
        return [np.array(point) for point, _ in self._wins.most_common(5)]

    def _run(self) -> Steps[str]:
        known: dict[bytes, float] = {}
        idle = 0
        while idle < 10 + 2 * self._box.dimension:
            points = self._candidates()
            if self._noisy:
                order = np.argsort((yield points), kind="stable")
                few = points[[0, *order[order > 0][:5]]]
                budget = 24 + self._wins.total()
                winner = few[(yield from self._choose(few, budget))]
                fresh = tuple(winner.tolist()) not in self._wins
            else:
                if new := [row for row, point in enumerate(points) if point.tobytes() not in known]:
                    costs = np.fmin((yield points[new]), np.inf).tolist()
                    known.update(
                        zip((point.tobytes() for point in points[new]), costs, strict=True)
                    )
                winner = min(points, key=lambda point: known[point.tobytes()])
                fresh = not np.array_equal(winner, self._leader)
            self._leader = winner
            self._wins[tuple(winner.tolist())] += 1
            idle = 0 if fresh else idle + (not self._path[-1][1])
            self._move()
        return Stop.CONVERGED if self.best.cost < np.inf else Stop.FAILED

    def _candidates(self) -> FloatArray:
        """Return the leader, then distinct samples of each part and of the surrounding region."""
        parts = list(self._path[-1][1])
        surrounding = [
            others
            for (_, siblings), (region, _) in zip(self._path, self._path[1:], strict=False)
            if (others := [sibling for sibling in siblings if sibling is not region])
        ]
        # The first round sees the whole space, and sets the course, so it gets more.
        count = self._samples * (1 if self._wins else 4)
        regions = parts * max(1, (2 * count // 3 if surrounding else count) // max(1, len(parts)))
        for _ in range(max(count - len(regions), count // 3) if surrounding else 0):
            # Every level is as likely, so the leader's neighbours are sampled most densely.
            siblings = surrounding[self._rng.integers(len(surrounding))]
            regions.append(siblings[self._rng.integers(len(siblings))])
        points = [self._leader]
        for region in regions:
            guided = self._wins and self._rng.random() < 0.7
            points.append(self._sample(region, self._leader.copy() if guided else None))
        if not (parts or self._noisy or self.sees_to_start):
            # A leader that is pressed against its region's edge may have better just beyond it.
            box = self._box
            steps = np.diag(np.where(box.integer, 1, _NEARBY * (box.high - box.low)))
            points += list(box.clip(self._leader + np.vstack([steps, -steps])))
        return np.array(list({point.tobytes(): point for point in points}.values()))

    def _sample(self, region: Any, near: FloatArray | None) -> FloatArray:
        box = self._box
        point = np.array(self._partition.sample(region, self._rng, near), float)
        if point.shape != box.start.shape or not ((box.low <= point) & (point <= box.high)).all():
            raise ValueError(
                f"The partition sampled {point}, not {box.dimension} numbers within the bounds."
            )
        return point

    def _move(self) -> None:
        """Back up if the leader is in the surrounding region, and otherwise go down to its part."""
        contains = self._partition.contains
        if len(self._path) > 1 and not contains(self._path[-1][0], self._leader):
            while len(self._path) > 1 and not contains(self._path[-1][0], self._leader):
                self._path.pop()
            return
        if parts := self._path[-1][1]:
            holders = [part for part in parts if contains(part, self._leader)]
            if not holders:
                raise ValueError(
                    f"No part of region {self._path[-1][0]!r} contains its design {self._leader}."
                )
            self._descend(holders[0])

    def _descend(self, region: Any) -> None:
        self._path.append((region, list(self._partition.split(region))))
