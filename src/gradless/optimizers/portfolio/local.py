"""The local phase of the portfolio: BFGS on the real variables, and moves on the discrete ones."""

import copy
import math

import numpy as np

from gradless.arrays import BoolArray, FloatArray
from gradless.core.search import Incumbent, Procedure, Steps, Stop
from gradless.optimizers.descent.bfgs import BFGS
from gradless.optimizers.portfolio.exchanges import exchanges
from gradless.optimizers.problem import Problem
from gradless.optimizers.warp import Warp

# A variable that moves less than this share of its scale may have been given the wrong one.
_STILL = 1e-5
# So may one that ends at this share of it, where a limit keeps the descent from showing that.
_TINY = 1e-3
# Samples that follow a descent change the cost by about this many of its errors.
_OVER_ERROR = 1e3


class Local(Procedure):
    """Descends from `start` to the nearest optimum."""

    def __init__(self, problem: Problem, start: Incumbent, seed: int) -> None:
        super().__init__(start.point)
        self._problem = problem
        self.best, self._origin = copy.copy(start), start.point
        box, self._whole = problem.box, problem.space.whole_box
        self._width, self._gradient, self._seed = problem.width, problem.gradient, seed
        real = self._real = np.flatnonzero(~box.integer)
        self._integers = np.flatnonzero(box.integer)
        self._choices = np.arange(box.dimension, self._whole.dimension)
        self._strides = np.ceil(box.sigma[self._integers] / 2)
        # An equality is straightest in the units that it was written in.
        wanted = not (problem.has_equality or problem.region)
        self.warp = Warp(box.start[real], box.sigma[real], box.low[real], box.high[real], wanted)
        self.bfgs: BFGS | None = None

    def work_in_ratios(self) -> None:
        """Put each positive variable that its bounds dwarf on a log scale, even on an equality."""
        box, real = self._problem.space.box, self._real
        self.warp = Warp(self._origin[real], box.sigma[real], box.low[real], box.high[real], True)

    def start_elsewhere(self, rng: np.random.Generator) -> None:
        """Start from a random point instead."""
        point = self._problem.random_point(rng)
        point[self._real] = self.warp.scatter(self.best.point[self._real], point[self._real], rng)
        self.best = self._problem.incumbent(self._problem.allowed(point[None])[0])

    @property
    def found_optimum(self) -> bool:
        """Whether BFGS alone had every variable, moved, and converged at a feasible point."""
        moved = self.bfgs and self.bfgs.iterations and not self.bfgs.cost_is_flat
        return (
            bool(moved)
            and len(self._real) == len(self.best.point)
            and self.stop_reason == Stop.CONVERGED
            and not self.best.violation
        )

    @property
    def doubtful(self) -> BoolArray:
        """Which numeric variables the descent says little about, as they or the cost kept still."""
        box = self._problem.box
        moved = np.abs(self.best.point - self._origin)[: box.dimension]
        sizes = np.abs(self.best.point[: box.dimension])
        is_tiny = (sizes > 0) & (sizes < _TINY * box.sigma) & self._problem.constrained
        doubtful = ((moved < _STILL * box.sigma) | is_tiny) & ~box.integer
        if self.bfgs:
            doubtful[self._real] |= self.bfgs.silent
        return doubtful

    @property
    def error(self) -> float:
        """The deviation of the error in the cost, as the descent last measured it."""
        return self.bfgs.error if self.bfgs else 0.0

    def learned_root(self) -> FloatArray | None:
        """Return a square root of the covariance that BFGS suggests, over the real variables."""
        if self.bfgs is None or self.bfgs.iterations < 2:
            return None
        root = self.bfgs.root / self.warp.sigma[:, None]
        stride = math.hypot(*self.bfgs.last_step / self.warp.sigma)
        size = np.linalg.norm(root)
        root *= min(max(stride, 1e-6, size * math.sqrt(_OVER_ERROR * self.error)), 1) / size
        return root * (self.warp.sigma * self.warp.slope(self.best.point[self._real]))[:, None]

    def _run(self) -> Steps[str]:
        reason: str = Stop.CONVERGED
        if len(self._real) == len(self.best.point):
            return (yield from self._descend(self.best))
        if len(self._real) and self._problem.outputs.has_equality:
            reason = yield from self._descend(self.best)
            if self.best.cost == np.inf:
                return reason
            yield from self._move_discrete(mending=True)
            return reason
        if self.best.cost == np.inf:
            yield self.best.point[None]
        yield from self._move_discrete()
        while True:
            if len(self._real):
                reason = yield from self._descend(self.best)
            if not (yield from self._move_discrete()):
                return reason

    def _descend(self, reached: Incumbent) -> Steps[str]:
        """Move the reals from `reached`, which then holds the best of the descent."""
        origin, real, warp = reached.point, self._real, self.warp

        def embed(u: FloatArray) -> FloatArray:
            points = np.empty((len(u), len(origin)))
            points[:] = origin
            points[:, real] = warp.outward(u)
            return points

        def chained(u: FloatArray) -> FloatArray:
            point = embed(u[None])[0]
            return np.asarray(self._gradient(point))[real] * warp.slope(point[real])  # type: ignore[misc]

        region = self._problem.region
        start = np.clip(warp.inward(origin[real]), *warp.bounds.T)
        gradient = chained if self._gradient else None
        bfgs = self.bfgs = self._current = BFGS(
            start,
            warp.sigma,
            bounds=warp.bounds,
            gradient=gradient,
            error=self._problem.noise,
            region=region and region.through(embed, lambda points: warp.inward(points[:, real])),
            width=self._width,
            seed=self._seed,
        )
        if self._problem.workers:
            bfgs.keep_busy(paired=False)
        bfgs.ask()
        if reached.cost < np.inf:
            bfgs.tell([reached.values])
        else:
            bfgs.tell((yield from self._offered(origin[None], reached)))
        while bfgs.stop_reason is None:
            points, self.quorum = embed(bfgs.ask()), bfgs.quorum
            bfgs.tell((yield from self._offered(points, reached)))
        self.quorum = None
        return bfgs.stop_reason

    def _offered(self, points: FloatArray, reached: Incumbent) -> Steps[FloatArray]:
        values = yield points
        if reached is not self.best:
            reached.offer(points, values)
        return values

    def _mended(self, points: FloatArray) -> Steps[FloatArray]:
        """Return the values that a descent of the reals reaches from each point."""
        values = np.full((len(points), np.size(self.best.values)), np.nan)
        for row, point in zip(values, points, strict=True):
            yield from self._descend(reached := self._problem.incumbent(point))
            row[:] = reached.values
        return values

    def _exchange(self, neighbours: FloatArray, values: FloatArray, mending: bool) -> Steps[bool]:
        """Trade integers against each other under the limits, and say whether that gained."""
        problem, standing = self._problem, copy.copy(self.best)
        if problem.constrained and len(self._integers) > 1 and not mending:
            points = exchanges(problem, standing, neighbours, values)
            if len(points):
                yield problem.allowed(points)
        return self.best.beats(standing)

    def _move_discrete(self, mending: bool = False) -> Steps[bool]:
        """Change one integer or choice at a time while that helps, and say whether it ever did.

        Any such move breaks an equality, so with `mending` each is judged after a descent.
        """
        moved = False
        while True:
            before = self.best.point
            moves = [
                (i, float(option))
                for i in self._choices
                for option in range(int(self._whole.high[i]) + 1)
            ]
            finest = True
            for i, stride in zip(self._integers, self._strides, strict=True):
                for signed in (-stride, stride):
                    value, shortest = self._problem.space.moved(before, int(i), signed)
                    moves.append((i, value))
                    finest &= shortest
            moves = [(i, value) for i, value in moves if value != before[i]]
            points = np.tile(before, (len(moves), 1))
            for row, (i, value) in zip(points, moves, strict=True):
                row[i] = value
            standing = copy.copy(self.best)
            points = self._problem.allowed(points)
            values = (yield from self._mended(points)) if mending else (yield points)
            # Each variable's best move, all at once, often beats any single one.
            together = before.copy()
            for i in {i for i, _ in moves}:
                rows = [k for k, (j, _) in enumerate(moves) if j == i]
                winner = self._problem.incumbent(before)
                if winner.offer(points[rows], values[rows]) and winner.beats(standing):
                    together[i] = winner.point[i]
            if (together != before).sum() > 1 and not mending:
                yield self._problem.allowed(together[None])
            stuck = together[self._integers] == before[self._integers]
            if (together == before).all() and finest:
                if not (yield from self._exchange(points, values, mending)):
                    return moved
                moved = True
            moved |= (together != before).any()
            self._strides[stuck] = np.ceil(self._strides[stuck] / 2)
