"""Searching under noisy constraints: a regression for each, and steps that respect them all."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.search import Method, Procedure, Steps
from gradless.optimizers.descent.model_step import model_step
from gradless.optimizers.descent.probes import region_slopes
from gradless.optimizers.models.logistic import Logistic, logistic
from gradless.optimizers.models.regression import Fit, regress
from gradless.optimizers.models.response_surface import ResponseSurface
from gradless.optimizers.noise.evidence import coins, working
from gradless.optimizers.noise.finalists import Replicating
from gradless.optimizers.problem import MOST_TO_REGRESS, Problem
from gradless.sampling.streams import generator

# The repeats that tell whether any constraint is noisy.
_REPEATS = 4
# The first ellipsoid, as a share of the first steps, is the method's last but no less than this.
_LEAST_OPENING = 0.3
# The share of the old multipliers that a round keeps.
_MEMORY = 0.5
# Near a limit, a deviation of the ellipsoid should change its output by this many of the noise's.
# Less cannot be told from noise. The log odds of a 0/1 outcome should change by this much.
_LEAST_SIGNAL, _ODDS_SIGNAL = 0.5, 2.5
# The factors by which the ellipsoid may change in a round, to that end.
_GROWTH_RANGE = (0.7, 1.3)
# A regression's level is trusted as much as this many evaluations at the point itself.
_WORTH = 30
# The chance that a 0/1 outcome is aimed at is at least this, over the evaluations that test it.
_LEAST_EVENTS = 0.05
# Curved limits are aimed at in this many Newton steps.
_NEWTON_STEPS = 4
# Up to this many integers are rounded in every combination.
_MOST_ROUNDED = 8


@dataclass(frozen=True)
class _Coin:
    """A level that is `high` by the chance that `fit` gives, and otherwise `low`."""

    fit: Logistic
    low: float
    high: float

    def excess(self, z: FloatArray, margin: float, offset: float, least: float) -> FloatArray:
        """Return by how much the log odds exceed those at which the level is `-margin`."""
        share = max((-margin - self.low) / (self.high - self.low), least) / self.fit.ceiling
        allowed = math.log(share / (1 - share)) if share < 1 else 30
        return self.fit.level + z @ self.fit.gradient + offset - allowed


class LimitedSurface(ResponseSurface):
    """Follows the limits' boundary, and then says where a given margin from it lies.

    Its ellipsoid is shaped by the Lagrangian. Choices stay as they are in `centre`.
    """

    def __init__(
        self, problem: Problem, centre: FloatArray, share: float, rng: np.random.Generator
    ):
        super().__init__(problem, centre, np.diag(share * problem.box.sigma), rng, problem.paired)
        self._levels: list[Fit | _Coin] = []
        # For each level, over the tests: what was seen, what the model expected, and how often.
        count = len(problem.outputs.equal)
        self._tests, self._offsets = np.zeros((3, count)), np.zeros(count)

    @property
    def can_aim(self) -> bool:
        return bool(self._levels)

    @property
    def deviations(self) -> FloatArray:
        """What the models leave of each level's variation."""
        return np.sqrt([each.misfit if isinstance(each, Fit) else 0 for each in self._levels])

    @property
    def coins(self) -> dict[int, tuple[float, float]]:
        """The two values of each level that has no others."""
        levels = enumerate(self._levels)
        return {j: (each.low, each.high) for j, each in levels if isinstance(each, _Coin)}

    @property
    def doubt(self) -> float:
        """The variance of a model's level, over that of one evaluation."""
        return float(1 / (_WORTH + self._tests[2, 0]))

    def cost_at(self, point: FloatArray) -> float:
        return self._cost.at(self._z(point[None, : self._box.dimension])).item()

    def _fit(self, z: FloatArray, rows: FloatArray, weights: FloatArray, groups: IntArray) -> Fit:
        is_coin, levels = coins(self._data[:, self._box.dimension : -1]), list[Fit | _Coin]()
        for j in range(1, rows.shape[1]):
            if is_coin[j]:
                seen = self._data[:, self._box.dimension + j]
                levels.append(_Coin(logistic(z, rows[:, j] > 0, weights), seen.min(), seen.max()))
            else:
                levels.append(regress(z, rows[:, j], weights, groups))
        self._blend[1:] *= ~is_coin[1:]
        self._cost = regress(z, rows[:, 0], weights, groups)
        self._levels, self._frame = levels, (self.centre, self._root)
        return regress(z, rows @ self._blend, weights, groups)

    def _slopes(self, fit: Fit) -> FloatArray:
        return self._cost.gradient

    def _step(self, root: FloatArray, fit: Fit) -> FloatArray:
        self._newton = root
        none = np.zeros(len(self._levels))
        step, multipliers = self._solve(self.centre, none, 1 / len(self._data))
        blend = _MEMORY * self._blend[1:] + (1 - _MEMORY) * multipliers[: len(none)]
        self._blend[1:] = np.where([isinstance(each, Fit) for each in self._levels], blend, 0)
        return step

    def _growth(self, fit: Fit, stride: float) -> float:
        growth, reach = super()._growth(fit, stride), 2 * math.sqrt(self._box.dimension)
        for level in self._levels:
            if isinstance(level, _Coin):
                slope = np.linalg.norm(level.fit.gradient).item()
                if level.excess(np.zeros(self._box.dimension), 0, 0, 1e-3) > -reach * (1 + slope):
                    return float(np.clip(math.sqrt(_ODDS_SIGNAL / (slope + 1e-9)), *_GROWTH_RANGE))
            elif level.level > -(noise := math.sqrt(level.misfit)):
                is_faint = np.linalg.norm(level.gradient) < _LEAST_SIGNAL * noise
                growth = max(growth, _GROWTH_RANGE[1] * is_faint.item())
        return growth

    def _z(self, points: FloatArray) -> FloatArray:
        centre, root = self._frame
        return np.linalg.solve(root, (points - centre).T).T.astype(float)

    def _excess(self, z: FloatArray, margins: FloatArray, least: float) -> FloatArray:
        """Return, for each row, by how much the models put each level above its margin."""
        seen, expected, _ = self._tests
        columns = []
        for j, level in enumerate(self._levels):
            if isinstance(level, _Coin):
                offset = math.log((seen[j] + 1) / (expected[j] + 1))
                columns.append(level.excess(z, margins[j], offset, least))
            else:
                columns.append(level.at(z) + margins[j] + self._offsets[j])
        return np.column_stack(columns)

    def _solve(
        self, point: FloatArray, margins: FloatArray, least: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the step from `point` to the models' optimum, and its multipliers."""
        box, z, problem = self._box, self._z(point[None]), self._problem
        slopes = [
            each.fit.gradient if isinstance(each, _Coin) else each.gradient + each.hessian @ z[0]
            for each in (self._cost, *self._levels)
        ]
        gradients = np.linalg.solve(self._frame[1].T, np.transpose(slopes)).astype(float)
        levels = self._excess(z, margins, least)[0]
        if problem.region:
            whole = problem.space.whole_box
            own, normals = region_slopes(problem.region, whole, self._whole(point), whole.sigma)
            gradients = np.hstack([gradients, normals[: box.dimension]])
            levels = np.append(levels, own)
        return model_step(self._newton, gradients, levels, box.low - point, box.high - point)

    def aim(self, margins: FloatArray, tests: int) -> FloatArray:
        """Return the best point whose levels are these `margins` below zero, by the models."""
        point, least, box = self.centre, _LEAST_EVENTS / tests, self._box
        for _ in range(_NEWTON_STEPS):
            point = point + self._bounded(self._solve(point, margins, least)[0])
        options = point[None]
        if len(whole := np.flatnonzero(box.integer)[:_MOST_ROUNDED]):
            ways = np.array(list(itertools.product((0, 1), repeat=len(whole))))
            options = np.repeat(options, len(ways), axis=0)
            options[:, whole] = np.floor(point[whole]) + ways
        options = self._allowed(options)
        z = self._z(options)
        excess = np.maximum(self._excess(z, margins, least), 0).sum(axis=1)
        return self._whole(options[np.lexsort((self._cost.at(z), excess))[0]])

    def correct(self, point: FloatArray, rows: FloatArray) -> None:
        """Take the rows of a test at `point`, which show how far off the models are there."""
        z, found = self._z(point[None, : self._box.dimension]), []
        for level, seen in zip(self._levels, rows[:, 1:].T, strict=True):
            if isinstance(level, _Coin):
                found.append([(seen > 0).sum(), len(seen) * level.fit.at(z)[0], len(seen)])
            else:
                found.append([seen.sum(), len(seen) * level.at(z)[0], len(seen)])
        seen, expected, count = self._tests = self._tests + np.transpose(found)
        latest = np.array([(a - b) / n for a, b, n in found])
        is_exact = (rows[:, 1:] == rows[0, 1:]).all(axis=0)
        self._offsets = np.where(is_exact, latest, (seen - expected) / (count + _WORTH))


class UnderLimits(Procedure, Replicating):
    """Follows `search` for a `share` of the budget, and then, if a limit is noisy, its boundary.

    Ranking samples by a penalty finds the region, but ends on the boundary at best, with no
    knowledge of which way is safe.
    """

    def __init__(self, search: Method, problem: Problem, share: float) -> None:
        super().__init__(problem.start, problem.outputs)
        self._search = self._current = search
        self._problem, self._share, self._rng = problem, share, generator(problem.seed + 5)
        self.surface: LimitedSurface | None = None

    @staticmethod
    def suits(problem: Problem) -> bool:
        return bool(problem.outputs.limits) and 0 < problem.box.dimension <= MOST_TO_REGRESS

    @property
    def recommendation(self) -> FloatArray:
        return (self.surface or self._search).recommendation

    @property
    def alternatives(self) -> list[FloatArray]:
        return list(self._search.alternatives)

    def _run(self) -> Steps[str]:
        problem, search = self._problem, self._search
        yield from self._follow(search, self._share * (problem.budget or 0))
        centre = problem.allowed(search.recommendation[None])[0]
        if not problem.noisy_limits:
            levels = working((yield from self._replicate(centre, _REPEATS)))[:, 1:]
            problem.noisy_limits = bool((levels != levels[:1]).any())
        if not problem.noisy_limits:
            return (yield from self._follow(search))
        opening = np.fmin(1, np.fmax(search.step_size, _LEAST_OPENING * problem.focus))
        self.surface = LimitedSurface(problem, centre, opening, self._rng)
        return (yield from self._follow(self.surface))
