"""CMA-ES that evaluates only as many points as a quadratic model needs to rank the rest.

This follows lq-CMA-ES (Hansen, 2019), with the model fitted in the search's own coordinates.
"""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.quorum import gathered
from gradless.core.search import Method, Procedure, Steps
from gradless.jit import in_place
from gradless.optimizers.gaussian.cmaes import CMAES
from gradless.optimizers.gaussian.distribution import usual_shares, whitening
from gradless.optimizers.gaussian.sort_and_factor import ranking
from gradless.optimizers.models.quadratic import fit, minimum, predict, term_counts
from gradless.optimizers.problem import Problem

# A fit costs the sixth power of the dimension. Beyond this, the model has no product terms.
_MOST_FOR_FULL_MODEL = 20
# The rank correlation, on the newest points, at which the model is believed.
_AGREEMENT = 0.85
_MOST_VARIABLES = 60
# Without waiting, these shares of the step to its minimum are tried, up to so many usual lengths.
_STEP_SHARES, _REACH = np.array([[1], [0.5]]), 3


class Surrogate(Procedure):
    """Runs `search`, asking for `width` points at a time or a multiple of that."""

    def __init__(self, search: CMAES, width: int) -> None:
        super().__init__(search.recommendation)
        self._search = self._current = search
        self._width = width
        d = search.dimension
        self._sizes = term_counts(d)[: 3 if d <= _MOST_FOR_FULL_MODEL else 2]
        self._capacity = max(2 * self._sizes[-1], search.population)
        # Rows of a point and its cost, the oldest first.
        self._archive = np.empty((0, d + 1))
        # The model's terms are of `z = frame[1:] @ (x - frame[0])`.
        self._frame = np.empty((d + 1, d))
        self._coefficients = np.empty(0)

    def _run(self) -> Steps[str]:
        search, useless = self._search, 0
        while search.stop_reason is None:
            points, before = search.ask(), self.evaluations
            # Where the model saves nothing, it is only tried now and then.
            if useless >= 8 and useless % 4:
                self._remember(points, costs := (yield points))
                self._coefficients = np.empty(0)
            else:
                costs = yield from self._rank(points)
            useless = useless + 1 if self.evaluations - before == len(points) else 0
            search.tell(costs)
        return search.stop_reason

    def _rank(self, points: FloatArray) -> Steps[FloatArray]:
        """Evaluate the most promising points until the model orders recent ones correctly."""
        count, predicted = len(points), self._consult(points)
        costs, waiting = np.empty(count), np.arange(count)
        goal = max(1 + count // 50, 4 - len(self._archive))
        while True:
            waiting = waiting[predicted[waiting].argsort(kind="stable")]
            take = self._width * math.ceil((goal - count + len(waiting)) / self._width)
            chosen, waiting = waiting[:take], waiting[take:]
            costs[chosen] = found = yield (batch := points[chosen])
            done, learned = count - len(waiting), self._remember(batch, found)
            agreement = self._refit(checked=int(max(15, min(1.2 * done, 0.75 * count))))
            if not len(waiting):
                return costs
            if len(self._coefficients):
                predicted = predict(self._coefficients, self._frame, points)
                if learned and agreement >= _AGREEMENT:
                    costs[waiting] = np.inf
                    _align(predicted, costs)
                    return predicted
            goal = done + math.ceil(done / 2)

    def _consult(self, points: FloatArray) -> FloatArray:
        """Put the last model's minimum among `points`, predict them, and renew the frame."""
        noise, frame = self._towards_minimum()
        if noise is not None:
            points[-1] = self._search.inject(noise)
        predicted = np.zeros(len(points))
        if len(self._coefficients):
            predicted = predict(self._coefficients, self._frame, points)
        self._frame = frame
        return predicted

    def _towards_minimum(self) -> tuple[FloatArray | None, FloatArray]:
        """Return the noise that gives the model's minimum, if any, and the search's frame."""
        gaussian, frame = self._search.gaussian, np.empty_like(self._frame)
        whitening(gaussian.table, gaussian.factor, frame[0], frame[1:])
        if not len(self._coefficients):
            self._frame = frame
            self._refit(checked=0)
        if not len(self._coefficients):
            return None, frame
        noise = frame[1:] @ (minimum(self._coefficients, self._frame) - frame[0])
        return (noise if 0 < math.hypot(*noise.tolist()) < 1e100 else None), frame

    def _remember(self, points: FloatArray, costs: FloatArray) -> bool:
        """Archive the points that did not fail, and say whether there were any."""
        kept = _extended(self._archive, points, costs)
        grew, self._archive = len(kept) > len(self._archive), kept[-self._capacity :]
        return grew

    def _refit(self, checked: int) -> float:
        """Fit the richest model that the data allow. Return Kendall's τ on the newest points."""
        used, size = math.ceil(0.75 * len(self._archive)), self._sizes[0]
        for richer in self._sizes:
            size = richer if 1.1 * richer <= used else size
        used = min(len(self._archive), max(used, size + 2))
        self._coefficients, fitted = fit(self._archive, self._frame, size, used)
        return _kendall(self._archive, fitted, checked)


class RollingSurrogate(Surrogate):
    """For workers that do not wait. They evaluate every sample, and first the model's own steps."""

    def _run(self) -> Steps[str]:
        search = self._search
        while search.stop_reason is None:
            self._coefficients = np.empty(0)
            if (noise := self._towards_minimum()[0]) is not None:
                reach = min(1, _REACH * usual_shares(noise[None]).item())
                search.try_first(reach * _STEP_SHARES * noise)
            points, quorum = search.ask(), search.quorum
            assert quorum is not None
            search.tell(costs := (yield from gathered(self, points, quorum)))
            self._remember(points[quorum.heard], costs[quorum.heard])
        return search.stop_reason


def with_surrogate(search: CMAES, problem: Problem) -> Method:
    """Return `search` with a model's help, unless it has too many variables for one."""
    if search.dimension > _MOST_VARIABLES:
        return search
    return (RollingSurrogate if problem.workers else Surrogate)(search, problem.width)


def _extended(archive: FloatArray, points: FloatArray, costs: FloatArray) -> FloatArray:
    rows = np.empty((len(archive) + len(points), archive.shape[1]))
    rows[: len(archive)] = archive
    return rows[: _append(rows, len(archive), points, costs, ranking(costs))]


@in_place
def _append(
    rows: FloatArray, count: int, points: FloatArray, costs: FloatArray, order: IntArray
) -> int:
    """Put the points that did not fail after the first `count` rows, and return the new count."""
    # The worst go in first, and so are the first to be forgotten.
    for rank in range(len(order)):
        k = order[-1 - rank]
        if abs(costs[k]) < 1e150:
            for i in range(points.shape[1]):
                rows[count, i] = points[k, i]
            rows[count, -1] = costs[k]
            count += 1
    return count


@in_place
def _align(predicted: FloatArray, costs: FloatArray) -> None:
    """Shift the predictions so that their least is the least cost. Failures stay failures."""
    least = lowest = np.inf
    for k in range(len(costs)):
        least = costs[k] if costs[k] < least else least
        lowest = predicted[k] if predicted[k] < lowest else lowest
    for k in range(len(costs)):
        predicted[k] = np.nan if math.isnan(costs[k]) else predicted[k] + (least - lowest)


@in_place
def _kendall(archive: FloatArray, fitted: FloatArray, checked: int) -> float:
    """Return Kendall's τ-b between the last `checked` costs and their fitted values."""
    agreement = untied_costs = untied_fits = 0.0
    first = max(0, len(fitted) - checked)
    for i in range(first, len(fitted)):
        for j in range(first, i):
            a, b = np.sign(archive[i, -1] - archive[j, -1]), np.sign(fitted[i] - fitted[j])
            agreement += a * b
            untied_costs += a * a
            untied_fits += b * b
    return agreement / math.sqrt(max(1.0, untied_costs * untied_fits))
