"""Building the runs of a method, with what it declares that it takes, and wrapped for the rest."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.box import Box
from gradless.core.search import Method, Search
from gradless.optimizers.choices import WithChoices
from gradless.optimizers.constraints.penalties import Penalized, Repaired
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import resolve_seed

# A class such as CMAES, or any function like it: `build(x0, sigma, bounds=..., seed=...)`.
Builder = Callable[..., Search]
# A run ends when its costs are within this many deviations of slight noise.
_DEVIATIONS = 4


class Launcher:
    """Builds runs. It learns what the method handles from the first, however that was built."""

    declared: Method

    def __init__(self, build: Builder, problem: Problem, rng: np.random.Generator) -> None:
        self._build, self._problem, self._rng = build, problem, rng
        self._keywords: dict[str, Any] | None = None

    def __call__(self, rival: float = math.inf, **options: Any) -> Method:
        """Build a run, which may give up if it cannot reach `rival`. See `bare` for the rest."""
        problem, search = self._problem, self.bare(**options)
        declared, choices = self.declared, problem.space.choices
        if search is not None and not problem.noisy:
            rival = math.inf if problem.outputs.limits else rival
            search.compete_with(rival, _DEVIATIONS * problem.noise[0])
        if search is None or (choices.size and "unordered" not in declared.takes):
            search = WithChoices(search, choices, self._rng)
        if problem.region and "region" not in declared.takes:
            search = Repaired(search, problem, declared.elitist)
        if problem.outputs.limits and not declared.handles_constraints:
            search = Penalized(search, problem.outputs, declared.elitist)
        return search

    def bare(self, start: FloatArray | None = None, shrink: Any = 1, **options: Any) -> Any:
        """Build the method itself, from `start` or a random point. None if all are choices."""
        space = self._problem.space
        box = self._problem.box
        if start is None:
            box = self._problem.box_around(start := self._problem.random_point(self._rng))
        start = start[: box.dimension]
        options["seed"] = resolve_seed(self._rng)
        if self._keywords is None:
            first = (box, start) if box.dimension else (space.whole_box, space.start)
            self.declared = self._built(first[0], first[1], shrink, options)
            self._keywords = self._wanted()
            if box.dimension and not self._keywords:
                return self.declared
        if "unordered" in self._keywords:
            box, start = space.whole_box, space.start
        return self._built(box, start, shrink, options | self._keywords) if box.dimension else None

    def _built(self, box: Box, start: FloatArray, shrink: Any, options: dict[str, Any]) -> Method:
        search = self._build(start, shrink * box.sigma, **options, **box.options)
        search = search if isinstance(search, Method) else _Undeclared(search)
        if self._problem.workers:
            search.keep_busy(self._problem.paired and self._problem.noisy)
        return search

    def _wanted(self) -> dict[str, Any]:
        problem, space = self._problem, self._problem.space
        offered: dict[str, Any] = {
            "gradient": problem.gradient,
            "noisy": problem.noisy or None,
            "error": problem.noise if problem.noise.any() else None,
            "paired": problem.paired or None,
            "region": problem.region,
            "unordered": None,
        }
        if space.choices.size:
            offered["unordered"] = np.arange(len(space.start)) >= space.box.dimension
        return {key: offered[key] for key in self.declared.takes if offered[key] is not None}


class _Undeclared(Method):
    """A search that follows the protocol, and declares nothing."""

    def __init__(self, search: Search) -> None:
        self._search, self.stop_reason = search, search.stop_reason

    @property
    def population(self) -> int:
        return self._search.population

    @property
    def recommendation(self) -> FloatArray:
        return np.array(self._search.recommendation, float)

    def ask(self) -> FloatArray:
        return np.array(self._search.ask(), float)

    def tell(self, costs: ArrayLike) -> None:
        self._search.tell(costs)
        self.stop_reason = self._search.stop_reason
