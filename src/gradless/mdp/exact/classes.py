"""Sets of states that cannot be left, and what they say about the average reward."""

from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from gradless.arrays import FloatArray, IntArray
from gradless.mdp.exact.bellman import Bellman
from gradless.mdp.model import Model
from gradless.mdp.rows import Sparse


class MultichainError(ValueError):
    """The long run depends on where the process starts."""


def closed_classes(chain: Sparse) -> IntArray:
    """Label each state with the first state of its closed class, or -1 if it is in none."""
    graph = chain > 0
    count, labels = connected_components(graph, connection="strong")
    sources, targets = np.repeat(labels, np.diff(graph.indptr)), labels[graph.indices]
    firsts = np.empty(count, np.int64)
    firsts[labels[::-1]] = np.arange(len(labels))[::-1]
    firsts[sources[sources != targets]] = -1
    return firsts[labels]


class MultichainCheck:
    """Refuses a model once its best average reward is proven to depend on the start."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @cached_property
    def _traps(self) -> IntArray:
        return closed_classes(self._model.chain(self._model.allowed.astype(float)))

    def __call__(self, bellman: Bellman) -> None:
        # No policy gains more than the highest residual of a class that none can leave.
        model = self._model
        poor, ceiling = _least_maximum(self._traps, bellman.residual)
        rich, floor = richest_class(model, bellman)
        if floor > ceiling:
            good, bad = ("most", "least") if model.minimize else ("least", "most")
            raise MultichainError(
                f"The model is multichain: the best average {model.noun} depends on the start. It "
                f"is at {good} {model.signed(floor):.6g} from {model.name(rich)}, and at {bad} "
                f"{model.signed(ceiling):.6g} from {model.name(poor)}, which cannot reach it. "
                "Solve each closed part alone, or use a discount."
            )


def richest_class(model: Model, bellman: Bellman) -> tuple[int, float]:
    """Return a state, and an average reward that the greedy policy is proven to earn from it."""
    # The policy gains at least the lowest residual of a class that it never leaves.
    kept = closed_classes(model.chain(bellman.policy))
    state, shortfall = _least_maximum(kept, bellman.slack - bellman.residual)
    return state, -shortfall


def _least_maximum(classes: IntArray, figures: FloatArray) -> tuple[int, float]:
    """Return the class whose greatest figure is least, and that figure."""
    inside = classes >= 0
    maxima = np.full(len(classes), np.inf)
    maxima[classes[inside]] = -np.inf
    np.maximum.at(maxima, classes[inside], figures[inside])
    return int(maxima.argmin()), float(maxima.min())
