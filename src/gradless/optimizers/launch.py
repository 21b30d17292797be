"""Building one run of a method, wrapped as its problem requires."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Search
from gradless.optimizers.choices import WithChoices
from gradless.optimizers.constraints.penalties import Penalized
from gradless.optimizers.descent.base import Descent
from gradless.optimizers.gaussian_search import GaussianSearch
from gradless.optimizers.partitions.nested_partitions import NestedPartitions
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import resolve_seed

# A class such as CMAES, perhaps with options bound: `method(x0, sigma, bounds=..., seed=...)`.
Method = Callable[..., Search]


def method_class(method: Method) -> Any:
    """Return the class behind a method whose options may be bound."""
    return getattr(method, "func", method)


def is_a(method: Method, kind: type) -> bool:
    found = method_class(method)
    return isinstance(found, type) and issubclass(found, kind)


def launch(
    method: Method,
    problem: Problem,
    rng: np.random.Generator,
    start: FloatArray | None = None,
    shrink: float = 1,
    rival: float = math.inf,
    **options: Any,
) -> Search:
    """Build a run from `start`, or a random point. It may give up if it cannot reach `rival`."""
    box, choices = problem.space.box, problem.space.choices
    start = box.random_point(rng) if start is None else start[: box.dimension]
    options |= box.options | {"seed": resolve_seed(rng)}
    search: Search | None = None
    if is_a(method, Descent):
        if box.integer.any() or choices.size:
            name = method_class(method).__name__
            raise ValueError(f"{name} needs real variables. Use auto for integers and choices.")
        if problem.gradient:
            options["gradient"] = problem.gradient
        return method(start, shrink * box.sigma, noisy=problem.noisy, **options)
    if is_a(method, NestedPartitions):
        whole = problem.space.whole_box
        options |= whole.options | {"unordered": np.arange(whole.dimension) >= box.dimension}
        search = method(whole.start, noisy=problem.noisy, paired=problem.paired, **options)
    else:
        if box.dimension:
            search = method(start, shrink * box.sigma, **options)
        if isinstance(search, GaussianSearch) and not (problem.constrained or problem.noisy):
            search.compete_with(rival)
        if search is None or choices.size:
            search = WithChoices(search, choices, rng)
    if problem.constrained:
        return Penalized(search, getattr(method_class(method), "elitist", False))
    return search
