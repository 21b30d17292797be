"""Newton steps on a regression over all nearby evaluations, for costs that noise dominates."""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.quorum import UNSENT, WELCOME, Quorum, gathered
from gradless.core.search import Procedure, Steps, Stop
from gradless.optimizers.descent.model_step import model_step
from gradless.optimizers.models.regression import Fit, regress
from gradless.optimizers.problem import Problem
from gradless.sampling.noise import orthogonalize
from gradless.sampling.streams import fresh_streams

# Sampling. A round has mirrored pairs of points, and repeats that measure the noise.
# More pairs give a better fit, and fewer give more steps. A share of the evaluations so far keeps
# the number of fits in a long run low.
_PAIRS_PER_VARIABLE, _EXTRA_PAIRS, _PAIRS_PER_EVALUATION = 1.5, 4, 0.015
# In units of √d deviations. Far pairs have more signal, and near ones tell a slope from a cubic.
_RADII = (1.1, 0.4)
# A factor on each radius, so that the fit sees more than two distances.
_JITTER = (0.85, 1.15)
# Repeats pin down the noise, but say nothing of the slope.
_LEAST_REPEATS, _PAIRS_PER_REPEAT = 3, 4
# Points are ready for each worker that does not wait.
_EXTRAS = 6

# Fitting. More data average out the noise, but take longer, and far points are less quadratic.
_MOST_REMEMBERED = 30_000
# Points have full weight out to this mean square deviation, and then fade by this power of it.
_FULL_WEIGHT_WITHIN, _FADING_POWER = 1.5, 4
_LEAST_WEIGHT = 0.01

# Stepping. In units of √d deviations: a longer step travels faster, but beyond the data.
_LONGEST_STEP = 1.5
# Damping keeps steps near that length. One that has limits to meet is cut at this.
_FARTHEST_STEP = 2.5
# The least curvature, in standard errors. More is safer in noise, and slower on a flat floor.
_LEAST_CURVATURE = 0.3

# Retreating. A rise is in standard errors above the trusted centre. Strict limits catch a bad step
# sooner, and undo more good ones by chance.
_TRUSTED_RISE, _MISTAKEN_RISE = 1, 5
# As shares of a round: more than a few failures end growth, and more than many undo the step.
_FEW_FAILURES, _MANY_FAILURES = 0.05, 0.5
# The factor on the ellipsoid after a mistake. A smaller one is safer, but loses more signal.
_RETREAT = 0.6

# Shaping. Counting some slope as curvature stops a steep, straight axis from stretching.
_SLOPE_AS_CURVATURE = 0.1
# At 0.5, one round would even out the curvatures. The limit on the logarithm of a stretch gives
# up some of that speed, so that one noisy fit does little harm.
_STRETCH_POWER, _MOST_LOG_STRETCH = 0.5, 0.7

# Sizing. The size settles where the misfit is this multiple of the noise, or the cubic terms reach
# this F statistic. Higher values buy signal with bias.
_MISFIT_OVER_NOISE, _CUBIC_EVIDENCE = 2.3, 1.4
# How much the cubic terms count beside the misfit, and the least statistic that is believed.
_CUBIC_WEIGHT, _LEAST_CUBIC = 0.25, 0.01
# The share of the old noise estimate that is kept: steadier, but later to see a change.
_NOISE_MEMORY = 0.4
# A cap on a round's noise over its misfit, so that one outlier does not inflate the ellipsoid.
_MOST_NOISE_SHARE = 3
# The share of the error in size that a round corrects, and limits on the logarithm of the change.
# Larger values find the size sooner, and then wander more.
_GROWTH_RATE, _LOG_GROWTH_RANGE = 0.5, (-0.7, 0.5)
_MOST_GROWTH = 2
# A fit within this many errors of flat has seen nothing, so its misfit and cubic terms are chance.
_UNSEEN = 1.0
# Growth with nothing to steer by, and the most that long steps alone can cause.
_BLIND_GROWTH, _MOST_TRAVEL_GROWTH = 1.3, 1.2

# Confining. A wider deviation, as a share of the range, would have too many points clipped.
_MOST_OF_RANGE = 0.25
# A narrower deviation would seldom change an integer.
_LEAST_INTEGER_STD = 0.5
# The shortest axis over the longest. A thinner ellipsoid fits narrower valleys, with fewer digits.
_THINNEST = 1e-7
# The step sizes beyond which float64 can resolve nothing more.
_SMALLEST, _LARGEST = 1e-14, 1e14
# A larger cost counts as a failure, as its square might overflow.
_LARGEST_COST = 1e150


class ResponseSurface(Procedure):
    """Samples an ellipsoid around `centre`, given by the columns of `root`, and moves by the fit.

    A wide ellipsoid lifts the signal above the noise, so it grows for as long as the model's misfit
    is no more than the noise itself. Its shape follows the fitted curvature.
    """

    def __init__(
        self,
        problem: Problem,
        centre: FloatArray,
        root: FloatArray,
        rng: np.random.Generator,
        paired: bool,
    ) -> None:
        super().__init__(centre, problem.outputs)
        box = self._box = problem.box
        self._problem, self._rng, self._paired = problem, rng, paired
        centre, self._choices = np.split(centre, [box.dimension])
        self.centre, self._root = centre, root
        # The latest centre that was no worse than the one before it.
        self._trusted, self._trusted_costs = centre, np.empty(0)
        # Rows of a point, its values and its group.
        self._data, self._groups = np.empty((0, 0)), 0
        # The point and the group of each trial that is still out.
        self._late: dict[int, tuple[FloatArray, int]] = {}
        # What each of the values counts for in the cost that shapes the ellipsoid.
        self._blend = np.ones(1)
        self._noise_squares = self._noise_count = 0.0

    @property
    def recommendation(self) -> FloatArray:
        return self._whole(self._allowed(self.centre[None])[0])

    def _whole(self, numbers: FloatArray) -> FloatArray:
        """Return a point, or rows of them, with the choices appended."""
        choices = np.broadcast_to(self._choices, (*numbers.shape[:-1], len(self._choices)))
        return np.concatenate([numbers, choices], axis=-1)

    def _allowed(self, numbers: FloatArray) -> FloatArray:
        return self._problem.allowed(self._whole(self._box.clip(numbers)))[:, : self._box.dimension]

    @property
    def step_size(self) -> float:
        return float(np.mean(np.linalg.norm(self._root, axis=1) / self._box.sigma))

    def _run(self) -> Steps[str]:
        while _SMALLEST < self.step_size < _LARGEST:
            self._confine()
            failed, rise = yield from self._sample()
            with np.errstate(all="ignore"):
                if failed > _MANY_FAILURES or rise > _MISTAKEN_RISE:
                    # The last step was a mistake, so the model was trusted too far.
                    self.centre, self._root = self._trusted, _RETREAT * self._root
                    continue
                if rise < _TRUSTED_RISE:
                    self._trusted, self._trusted_costs = self.centre, self._centre_costs
                self._update(_MOST_GROWTH if failed < _FEW_FAILURES else 1 - failed)
        return Stop.CONVERGED

    def _confine(self) -> None:
        """Keep each deviation within its range, and wide enough to change an integer."""
        box = self._box
        axes, lengths, _ = np.linalg.svd(self._root / box.sigma[:, None])
        # The longest axes are cut, and the others left as they are.
        ranges = np.linalg.norm(axes * (box.sigma / (box.high - box.low))[:, None], axis=0)
        cut = lengths / np.maximum(1, lengths * ranges / _MOST_OF_RANGE)
        root = box.sigma[:, None] * axes * np.maximum(cut, _THINNEST * lengths[0])
        widening = np.maximum(1, _LEAST_INTEGER_STD * box.integer / np.linalg.norm(root, axis=1))
        self._root = root * widening[:, None]

    def _sample(self) -> Steps[tuple[float, float]]:
        """Evaluate mirrored pairs at two distances, and measure the noise.

        Returns the share that failed, and by how many standard errors the centre is worse than
        the trusted one.
        """
        points, groups, self.streams, repeats = self._design()
        size, quorum = len(points), None
        if self._problem.workers:
            points, groups, quorum = self._with_extras(points, groups, repeats)
        values = (yield from gathered(self, self._whole(points), quorum)).reshape(len(points), -1)
        works = np.asarray((np.abs(values) < _LARGEST_COST).all(axis=1))
        rows = np.column_stack([points, values, groups])[works]
        if self._data.shape[1] != rows.shape[1]:
            self._data, self._blend = rows[:0], np.eye(values.shape[1])[0]
        self._data = np.concatenate([self._data, rows])[-_MOST_REMEMBERED:]
        own = np.where(works[:, None], values, np.nan)[:size]
        if quorum:
            if not self._paired:
                own, repeats = (
                    own[quorum.heard[:size]],
                    int(quorum.heard[size - repeats : size].sum()),
                )
            self._late = {quorum.numbers[i]: (points[i], groups[i]) for i in quorum.stragglers}
            works = works[quorum.heard]
        rise = self._compare(own, repeats)
        return float(1 - works.mean()), rise if (self.centre != self._trusted).any() else 0.0

    def _with_extras(
        self, points: FloatArray, groups: IntArray, repeats: int
    ) -> tuple[FloatArray, IntArray, Quorum]:
        """Add what is still out, and more rounds for free workers. All join the data as they come.

        All but one of the repeats are waited for, as quick ones alone could misjudge the centre.
        """
        size, awaited = len(points), repeats * (4 if self._paired else 1)
        extras = [self._design() for _ in range(math.ceil(_EXTRAS * self._problem.workers / size))]
        late = self._late.values()
        points = np.vstack([points, *(point for point, _ in late), *(each[0] for each in extras)])
        groups = np.hstack([groups, *(group for _, group in late), *(each[1] for each in extras)])
        if self.streams:
            self.streams += [0] * len(late) + [
                stream for each in extras for stream in each[2] or ()
            ]
        roles = np.full(len(points), WELCOME)
        roles[size - awaited : size] = 0
        return (
            points,
            groups,
            Quorum(
                roles, size, awaited - 1, takes_more=True, carried=[*[UNSENT] * size, *self._late]
            ),
        )

    def _design(self) -> tuple[FloatArray, IntArray, list[int] | None, int]:
        """Return a round's points, their groups and streams, and how many of them are repeats."""
        d, rng, streams = self._box.dimension, self._rng, None
        pairs = max(
            int(_PAIRS_PER_VARIABLE * d + _EXTRA_PAIRS),
            int(self.evaluations * _PAIRS_PER_EVALUATION),
            self._problem.width,
        )
        noise = orthogonalize(rng.standard_normal((pairs, d)))
        radii = np.resize(_RADII, pairs) * rng.uniform(*_JITTER, pairs) * math.sqrt(d)
        offsets = (noise * (radii / np.linalg.norm(noise, axis=1))[:, None]) @ self._root.T
        repeats = max(_LEAST_REPEATS, pairs // _PAIRS_PER_REPEAT + 1)
        if self._paired:
            # Each pair shares its random numbers with the centre. Some pairs run twice, and the
            # second time the trusted centre joins them.
            offsets = np.concatenate([offsets, offsets[:repeats]])
            groups = np.append(np.arange(len(offsets)).repeat(3), pairs + np.arange(repeats))
            offsets = np.stack([offsets, -offsets, 0 * offsets], axis=1).reshape(-1, d)
            offsets = np.concatenate([offsets, np.tile(self._trusted - self.centre, (repeats, 1))])
            streams = (groups + fresh_streams(rng)).tolist()
            groups += self._groups
            self._groups += len(groups)
        else:
            offsets = np.concatenate([offsets, -offsets, np.zeros((repeats, d))])
            groups = np.zeros(len(offsets), np.int64)
            if self._problem.paired:
                streams = (np.arange(len(offsets)) + fresh_streams(rng)).tolist()
        return self._allowed(self.centre + offsets), groups, streams, repeats

    def _compare(self, rows: FloatArray, repeats: int) -> float:
        """Return the centre's rise, from a round's rows. The last are repeats."""
        return self._note_repeats(rows @ self._blend, repeats)

    def _note_repeats(self, values: FloatArray, repeats: int) -> float:
        """Note the noise among the repeats, and return the centre's rise."""
        self._centre_costs = values[-repeats:]
        if self._paired:
            triples = values[:-repeats].reshape(-1, 3)
            gaps = (triples[:repeats] - triples[-repeats:]) / math.sqrt(2)
            rise = _t_statistic(triples[-repeats:, 2] - values[-repeats:], np.zeros(1))
        else:
            gaps = values[None, -repeats:]
            rise = _t_statistic(self._centre_costs, self._trusted_costs)
        gaps = gaps[~np.isnan(gaps).any(axis=1)]
        self._scatter = gaps.var(axis=1).sum() * gaps.shape[1], gaps.size - len(gaps)
        return rise

    def _nearby(self) -> tuple[FloatArray, FloatArray, FloatArray, IntArray]:
        d = self._box.dimension
        z = np.linalg.solve(self._root, (self._data[:, :d] - self.centre).T).T
        weights = np.minimum(1, _FULL_WEIGHT_WITHIN / (z * z).mean(axis=1)) ** _FADING_POWER
        near = weights > _LEAST_WEIGHT
        groups = np.unique(self._data[near, -1], return_inverse=True)[1]
        return z[near], self._data[near, d:-1], weights[near], groups

    def _update(self, most_growth: float) -> None:
        d = self._box.dimension
        try:
            fit = self._fit(*self._nearby())
            curvatures, axes = np.linalg.eigh(fit.hessian)
        except (np.linalg.LinAlgError, ValueError):
            self._root = np.diag(np.linalg.norm(self._root, axis=1))
            return
        slopes = np.abs(self._slopes(fit) @ axes)
        # No step leaves the sampled region by much, and none trusts a curvature that may be noise.
        least = np.maximum(_LEAST_CURVATURE * fit.doubt, 1e-300)
        curvatures, longest = np.abs(curvatures), _LONGEST_STEP * math.sqrt(d)
        damped = np.maximum(np.maximum(curvatures, least), slopes / longest)
        damped += max(0, np.linalg.norm(slopes / damped) / longest - 1) * damped.min()
        step = self._bounded(self._step(self._root @ (axes / np.sqrt(damped)), fit))
        if not np.isfinite(step).all():
            return
        self.centre = self.centre + step
        stride = np.linalg.norm(np.linalg.solve(self._root, step)) / math.sqrt(d)

        logs = np.log(np.maximum(curvatures, least) + _SLOPE_AS_CURVATURE * slopes)
        log_stretch = _STRETCH_POWER * (logs.mean() - logs)
        stretch = np.exp(np.clip(log_stretch, -_MOST_LOG_STRETCH, _MOST_LOG_STRETCH))
        self._root = self._root @ (axes * stretch) * min(self._growth(fit, stride), most_growth)

    def _fit(self, z: FloatArray, rows: FloatArray, weights: FloatArray, groups: IntArray) -> Fit:
        return regress(z, rows[:, 0], weights, groups)

    def _slopes(self, fit: Fit) -> FloatArray:
        return fit.gradient

    def _step(self, root: FloatArray, fit: Fit) -> FloatArray:
        """Return the step to the minimum, if the inverse Hessian is `root @ root.T`."""
        gradient = np.linalg.solve(self._root.T, fit.gradient).astype(float)
        down, up = self._box.low - self.centre, self._box.high - self.centre
        return model_step(root, gradient[:, None], np.empty(0), down, up)[0]

    def _bounded(self, step: FloatArray) -> FloatArray:
        """Shorten a step that would leave the sampled region far behind."""
        length = np.linalg.norm(np.linalg.solve(self._root, step)).item()
        return step / max(1, length / (_FARTHEST_STEP * math.sqrt(len(step))))

    def _growth(self, fit: Fit, stride: float) -> float:
        if not fit.misfit:
            return _BLIND_GROWTH
        # Pooled as a share of the misfit, as both may be falling fast.
        squares, count = self._scatter
        squares = min(squares / fit.misfit, _MOST_NOISE_SHARE * count)
        self._noise_squares = _NOISE_MEMORY * self._noise_squares + squares
        self._noise_count = _NOISE_MEMORY * self._noise_count + count
        share = max(self._noise_squares, 1e-9) / max(self._noise_count, 1)
        lopsided = _CUBIC_WEIGHT * math.log(max(_LEAST_CUBIC, fit.cubic) / _CUBIC_EVIDENCE)
        excess = max(-math.log(share * _MISFIT_OVER_NOISE), lopsided)
        growth = math.exp(np.clip(-_GROWTH_RATE * excess, *_LOG_GROWTH_RANGE))
        if max(np.abs(fit.gradient).max(), np.abs(fit.hessian).max()) < _UNSEEN * fit.doubt:
            growth = max(growth, _BLIND_GROWTH)
        # While the centre is still travelling, the region stays as large as its steps.
        return max(growth, min(stride, _MOST_TRAVEL_GROWTH))


def _t_statistic(new: FloatArray, old: FloatArray) -> float:
    """Return how far the mean of `new` is above that of `old`, which is exact if single."""
    new, old = new[~np.isnan(new)], old[~np.isnan(old)]
    if len(new) < 2 or not len(old):
        return 0.0 if len(new) else math.inf
    variance = new.var(ddof=1) / len(new) + (old.var(ddof=1) / len(old) if len(old) > 1 else 0)
    return float(new.mean() - old.mean()) / max(math.sqrt(variance), 1e-150)
