"""Adds unordered choices to any search."""

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.cost_weights import log_rank_weights
from gradless.core.search import Method, Stop, lowest, read_costs
from gradless.sampling.alias import AliasTable

_LESSON = 8  # The fewest samples worth ranking.


class WithChoices(Method):
    """Appends a column for each choice to the points of `numeric`, which may be None.

    Each choice has its own probabilities, which move towards the options of the better samples.
    They have a floor, so that other options are still tried once the numbers have settled.
    """

    def __init__(self, numeric: Method | None, sizes: IntArray, rng: np.random.Generator) -> None:
        self._numeric = numeric
        self._rng = rng
        self._odds = [np.full(size, 1 / size) for size in sizes]
        self._rate = 1 / (4 + np.sqrt(sizes.sum()))
        self._straying = 0.25 / len(sizes)
        self._patience = 40 * int(sizes.sum())
        self._picks = np.empty((0, len(sizes)), np.int64)
        self._lesson: list[tuple[IntArray, FloatArray]] = []
        self._best_cost, self._since_best = np.inf, 0
        self._asked = 0

    @property
    def population(self) -> int:
        return self._numeric.population if self._numeric else _LESSON

    @property
    def recommendation(self) -> FloatArray:
        numbers = self._numeric.recommendation if self._numeric else []
        return np.concatenate([numbers, [odds.argmax() for odds in self._odds]])

    @property
    def step_size(self) -> float:
        return self._numeric.step_size if self._numeric else np.nan

    def ask(self) -> FloatArray:
        numbers = self._numeric.ask() if self._numeric else np.empty((_LESSON, 0))
        self._asked, before = len(numbers), self._picks
        self._picks = np.column_stack([self._pick(odds) for odds in self._odds])
        if self._numeric and (quorum := self._numeric.quorum):
            self.quorum = quorum
            self._picks[: len(quorum.origins)] = before[quorum.origins]
        return np.hstack([numbers, self._picks])

    def tell(self, costs: ArrayLike) -> None:
        values = read_costs(costs, self._asked)
        self._asked = 0
        if self._numeric:
            self._numeric.tell(values)
        heard = self.quorum.heard if self.quorum else slice(None)
        values = values[heard]
        self._since_best += len(values)
        if (best := values[lowest(values)]) < self._best_cost:
            self._best_cost, self._since_best = best, 0
        self._lesson.append((self._picks[heard], values.copy()))
        if sum(len(picks) for picks, _ in self._lesson) >= _LESSON:
            self._learn(*(np.concatenate(parts) for parts in zip(*self._lesson, strict=True)))
            self._lesson.clear()
        idle = Stop.CONVERGED if self._since_best > self._patience else None
        self.stop_reason = self._numeric.stop_reason if self._numeric else idle

    def _pick(self, odds: FloatArray) -> IntArray:
        mixed = (1 - self._straying) * odds + self._straying / len(odds)
        return AliasTable(mixed).draw(self._asked, self._rng)

    def _learn(self, picks: IntArray, costs: FloatArray) -> None:
        order = costs.argsort(kind="stable")
        weights = np.maximum(log_rank_weights(len(costs)), 0) * (costs[order] < np.inf)
        for odds, column in zip(self._odds, picks[order].T, strict=True):
            odds += self._rate * (np.bincount(column, weights, len(odds)) - weights.sum() * odds)
