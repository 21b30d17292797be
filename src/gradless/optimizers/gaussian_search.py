"""What the methods that move a Gaussian have in common."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.box import Bounds, Box
from gradless.core.checks import require_memory, whole_number
from gradless.core.search import Method, read_costs
from gradless.optimizers.gaussian.distribution import FIRST_SIGMA, NOISE, STEPS, Gaussian, sample
from gradless.optimizers.gaussian.rolling import Rolling
from gradless.optimizers.gaussian.stopping import BLUR, REASONS, RIVAL, judge, new_watch
from gradless.sampling.noise import NormalNoise
from gradless.sampling.streams import Seed, generator

MOST_CORRELATED_VARIABLES = 5_000
PLATEAU_WIDENING = 1.4


class GaussianSearch(Method):
    """Draws each generation from a Gaussian. A subclass says how the Gaussian then moves.

    Parameters
    ----------
    x0 : array_like
        The first mean.
    sigma : float or array_like, optional
        The first standard deviation, in the variables' units. By default a quarter of each
        range or, without bounds, half the size of the start.
    bounds : sequence of (low, high) or scipy.optimize.Bounds, optional
        The range of each variable. None means no bound.
    integer : array_like of bool, optional
        Which variables are whole numbers.
    population : int, optional
        The points in a generation.
    orthogonal : bool
        Whether to draw a generation's directions at right angles, which covers them better.
    seed : int, optional
        Makes the search repeatable.
    """

    is_local = True
    correlated: ClassVar[bool] = False
    least_population: ClassVar[int] = 2
    # Whether samples that were drawn some generations ago can stand among the new.
    takes_late_samples: ClassVar[bool] = False

    def __init__(
        self,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        bounds: Bounds = None,
        integer: ArrayLike | None = None,
        population: int | None = None,
        orthogonal: bool = False,
        seed: Seed = None,
    ) -> None:
        box = Box.read(x0, sigma, bounds, integer)
        self.dimension = box.dimension
        if population is None:
            population = self._default_population()
        self.population: int = whole_number("population", population, self.least_population)
        self._check_size()
        self.gaussian = Gaussian(box, self.correlated)
        self._rng = generator(seed)
        self._normal = NormalNoise(self._rng, self._directions, self.dimension, orthogonal)
        self._draws = np.empty((2, self.population, self.dimension))
        self._watch = new_watch(self.dimension, self.population)
        self._asked = 0
        self._rolling: Rolling | None = None
        self._first_noise: FloatArray = np.empty((0, self.dimension))
        self._prepare()

    @property
    def recommendation(self) -> FloatArray:
        """The best guess so far, which is the centre of the Gaussian."""
        return self.gaussian.centre

    @property
    def step_size(self) -> float:
        """The typical deviation, as a multiple of the first."""
        return (
            float((self.gaussian.spread / self.gaussian.table[FIRST_SIGMA]) @ self.gaussian.sigma)
            / self.dimension
        )

    def ask(self) -> FloatArray:
        """Return a new generation, one point a row."""
        if self._rolling:
            points = self._rolling.offer(self._drawn_rows)
            self.quorum = self._rolling.quorum
        else:
            sample(self.gaussian.table, self.gaussian.factor, points := self._draw(), self._draws)
        self._asked = len(points)
        return points

    def tell(self, costs: ArrayLike) -> None:
        """Take the costs of the last generation, in order. NaN and +inf rank last."""
        values = read_costs(costs, self._asked)
        self._asked = 0
        if self._rolling:
            points, values = self._rolling.generation(values)
            self._draws[NOISE], self._draws[STEPS] = self.gaussian.draws_of(points)
        if reason := self._learn(values):
            self.stop_reason = self.stop_reason or REASONS[reason]

    def keep_busy(self, paired: bool) -> None:
        if self.takes_late_samples:
            self._rolling = Rolling(self.population, self.dimension, paired)

    def try_first(self, noise: FloatArray) -> None:
        """After `keep_busy`, begin the next offer with the points that these rows of noise give."""
        self._first_noise = noise

    def _drawn_rows(self) -> FloatArray:
        gaussian, points, first = self.gaussian, self._draw(), self._first_noise
        points[: len(first)], self._first_noise = first, first[:0]
        sample(gaussian.table, gaussian.factor, points, self._draws)
        return np.stack([points, gaussian.mean + gaussian.sigma * self._draws[STEPS]], axis=1)

    def compete_with(self, cost: float, blur: float = 0) -> None:
        """Stop once it is plain that this run will not reach `cost`, or gain more than `blur`."""
        self._watch[RIVAL], self._watch[BLUR] = cost, blur

    def _default_population(self) -> int:
        # Hansen's 4 + 3 ln d, made even so that two workers share it equally.
        return 2 * math.ceil((4 + int(3 * math.log(self.dimension))) / 2)

    @property
    def _directions(self) -> int:
        """How many rows of noise a generation needs."""
        return self.population

    def _prepare(self) -> None:
        """Set up the method's own state."""

    def _draw(self) -> FloatArray:
        return self._normal.draw()

    def _learn(self, costs: FloatArray) -> int:
        """Move the Gaussian, and return the verdict of `judge`."""
        order = costs.argsort(kind="stable")
        if costs[order[0]] < math.inf:
            self._update(costs, order)
        return judge(
            self.gaussian.table, self._watch, costs[order[0]], costs[order[len(order) // 2]]
        )

    def _update(self, costs: FloatArray, order: IntArray) -> None:
        """Move the Gaussian. `order` ranks the costs, and the first of them is not a failure."""
        raise NotImplementedError

    def _widen_on_plateau(self, costs: FloatArray, order: IntArray) -> bool:
        """If all costs tie, there is nothing to learn from: look farther, and say so."""
        if tied := bool(costs[order[0]] == costs[order[-1]]):
            self.gaussian.sigma[:] *= PLATEAU_WIDENING
        return tied

    def _mean_step(self, weights: FloatArray) -> FloatArray:
        """Return the weighted sum of this generation's offsets from the mean."""
        return self.gaussian.sigma * (weights @ self._draws[STEPS])

    def _check_size(self) -> None:
        name = type(self).__name__
        if self.correlated and self.dimension > MOST_CORRELATED_VARIABLES:
            raise ValueError(
                f"{name} keeps a full covariance matrix, so it takes at most "
                f"{MOST_CORRELATED_VARIABLES:,} variables, not {self.dimension:,}. "
                "Use sep_cmaes, which is linear in the number of variables."
            )
        require_memory(
            48 * self.population * self.dimension,
            f"{name} with {self.population:,} points of {self.dimension:,} variables",
            "Use a smaller population.",
        )
