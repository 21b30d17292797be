"""CMA-ES that evaluates only as many points as a quadratic model needs to rank the rest.

This follows lq-CMA-ES (Hansen, 2019), with the model fitted in the search's own coordinates.
"""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.gaussian import whitening
from gradless.core.search import Procedure, Steps
from gradless.core.small import ranking
from gradless.jit import vectorized
from gradless.optimizers.cmaes import CMAES
from gradless.optimizers.quadratic import fill_hessian, fill_terms, solve_in_place, term_counts

# A fit costs the sixth power of the dimension. Beyond this, the model has no product terms.
_MOST_FOR_FULL_MODEL = 20


class Surrogate(Procedure):
    """Runs `search`, asking for `width` points at a time or a multiple of that."""

    def __init__(self, search: CMAES, width: int) -> None:
        super().__init__(search.recommendation)
        self._search = self._current = search
        self._width = width
        d = search.dimension
        self._sizes = term_counts(d)[: 3 if d <= _MOST_FOR_FULL_MODEL else 2]
        self._capacity = max(int(2 * self._sizes[-1]), int(1 * search.population))
        # Rows of a point and its cost, the oldest first.
        self._archive = np.empty((0, d + 1))
        self._centre, self._whiten = np.empty(d), np.empty((d, d))
        self._optimum = np.empty(d)
        self._has_optimum = False

    def _run(self) -> Steps[str]:
        search = self._search
        useless = 0
        while search.stop_reason is None:
            points = search.ask()
            if useless >= 8 and useless % int(4):
                # Where the model saves nothing, it is only tried now and then.
                costs = yield points
                self._remember(points, costs)
                self._has_optimum, useless = False, useless + 1
            else:
                before = self.evaluations
                costs = yield from self._rank(points)
                useless = useless + 1 if self.evaluations - before == len(points) else 0
            search.tell(costs)
        return search.stop_reason

    def _rank(self, points: FloatArray) -> Steps[FloatArray]:
        """Evaluate the most promising points until the model orders recent ones correctly."""
        gaussian, count = self._search.gaussian, len(points)
        whitening(gaussian.table, gaussian.factor, self._centre, self._whiten)
        if self._has_optimum and (noise := self._whiten @ (self._optimum - self._centre)).any():
            points[-1] = self._search.inject(noise)
        predicted = np.zeros(count)
        self._predict(points, predicted, 0)
        costs, waiting = np.empty(count), np.arange(count)
        goal = max(1 + int(count * 0.02), 4 - len(self._archive))
        while True:
            waiting = waiting[predicted[waiting].argsort(kind="stable")]
            take = self._width * math.ceil((goal - count + len(waiting)) / self._width)
            chosen, waiting = waiting[:take], waiting[take:]
            batch = points[chosen]
            costs[chosen] = found = yield batch
            done, works = count - len(waiting), self._remember(batch, found)
            checked = int(max(15, min(1.2 * done, 0.75 * count)))
            agreement = self._predict(points, predicted, checked)
            if not len(waiting):
                return costs
            if works and agreement >= 0.85:
                costs[waiting] = np.inf
                predicted += np.nanmin(costs) - predicted.min()
                return np.where(np.isnan(costs), np.nan, predicted)
            goal = done + math.ceil(done * 0.5)

    def _remember(self, points: FloatArray, costs: FloatArray) -> bool:
        """Archive the points that did not fail, and say whether there were any."""
        kept = _extended(self._archive, points, costs)
        grew, self._archive = len(kept) > len(self._archive), kept[-self._capacity :]
        return grew

    def _predict(self, points: FloatArray, predicted: FloatArray, checked: int) -> float:
        """Refit the model, fill in `predicted`, and return Kendall's τ on the newest points."""
        used = math.ceil(0.75 * len(self._archive))
        size = max([self._sizes[0]] + [size for size in self._sizes if 1.1 * size <= used])
        used = min(len(self._archive), max(used, size + 2))
        if used < 2:
            return 0.0
        agreement, self._has_optimum = _fit(
            self._archive, self._centre, self._whiten, used, size, checked, points, predicted, self._optimum, 20
        )
        return agreement


@vectorized
def _extended(archive: FloatArray, points: FloatArray, costs: FloatArray) -> FloatArray:
    count, d = len(archive), points.shape[1]
    rows = np.empty((count + len(points), d + 1))
    for k in range(count):
        for i in range(d + 1):
            rows[k, i] = archive[k, i]
    # The worst go in first, and so are the first to be forgotten.
    order = ranking(costs)
    for rank in range(len(order) - 1, -1, -1):
        if abs(costs[order[rank]]) < 1e150:
            for i in range(d):
                rows[count, i] = points[order[rank], i]
            rows[count, d] = costs[order[rank]]
            count += 1
    return rows[:count]


@vectorized
def _fit(
    archive: FloatArray,
    centre: FloatArray,
    whiten: FloatArray,
    used: int,
    size: int,
    checked: int,
    points: FloatArray,
    predicted: FloatArray,
    optimum: FloatArray,
    most_weight: float,
) -> tuple[float, bool]:
    """Fit `size` terms to the best `used` of the archive, the best weighted most."""
    count, d = len(archive), len(centre)
    total = count + len(points)
    costs, offsets = np.empty(count), np.empty((total, d))
    for k in range(total):
        for i in range(d):
            offsets[k, i] = (archive[k, i] if k < count else points[k - count, i]) - centre[i]
        if k < count:
            costs[k] = archive[k, d]
    terms = np.empty((size, total))
    fill_terms(np.dot(whiten, offsets.T), terms)

    # The last row holds the costs, so that one product gives both sides of the normal equations.
    order, weighted = ranking(costs), np.empty((size + 1, used))
    for rank in range(used):
        k, weight = order[rank], most_weight - (most_weight - 1) * rank / (used - 1)
        for term in range(size):
            weighted[term, rank] = weight * terms[term, k]
        weighted[size, rank] = weight * (costs[k] - costs[order[0]])
    normal, coefficients = np.dot(weighted, weighted.T), np.empty(size)
    gram = np.empty((size, size))
    for i in range(size):
        coefficients[i] = normal[size, i]
        for j in range(i):
            gram[i, j] = normal[i, j]
        gram[i, i] = normal[i, i] * (1 + 1e-12) + 1e-300
    if not solve_in_place(gram, coefficients):
        return 0.0, False

    values = np.zeros(total)
    for term in range(size):
        for k in range(total):
            values[k] += coefficients[term] * terms[term, k]
    for k in range(len(points)):
        predicted[k] = values[count + k]
    first = max(0, count - checked)
    return _kendall(costs[first:], values[first:count]), _minimize(coefficients, centre, whiten, optimum)


@vectorized
def _minimize(coefficients: FloatArray, centre: FloatArray, whiten: FloatArray, optimum: FloatArray) -> bool:
    """Fill in the model's minimum, adding curvature until there is one."""
    d = len(centre)
    hessian, z = np.empty((d, d)), np.empty(d)
    slope = 0.0
    for i in range(d):
        slope += coefficients[1 + i] ** 2
    extra = 0.0
    for _ in range(12):
        fill_hessian(coefficients, hessian)
        for i in range(d):
            hessian[i, i] += extra
            z[i] = -coefficients[1 + i]
        if solve_in_place(hessian, z):
            for i in range(d):
                rest = z[i]
                for k in range(i):
                    rest -= whiten[i, k] * (optimum[k] - centre[k])
                optimum[i] = centre[i] + rest / whiten[i, i]
            return math.isfinite(optimum[d - 1])
        extra = max(4 * extra, math.sqrt(slope / d) / 4)
    return False


@vectorized
def _kendall(first: FloatArray, second: FloatArray) -> float:
    """Return Kendall's τ-b."""
    agreement = untied_first = untied_second = 0.0
    for i in range(len(first)):
        for j in range(i):
            a = np.sign(first[i] - first[j])
            b = np.sign(second[i] - second[j])
            agreement += a * b
            untied_first += a * a
            untied_second += b * b
    return agreement / math.sqrt(max(1, untied_first * untied_second))
