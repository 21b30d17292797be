"""From a method's name or class to the search that solves a problem."""

from importlib import import_module

from gradless.core.checks import one_of
from gradless.core.search import Method, Search
from gradless.optimizers.launch import Builder
from gradless.optimizers.noise.limits import UnderLimits
from gradless.optimizers.portfolio.auto import portfolio
from gradless.optimizers.portfolio.settling import SettlingLoop
from gradless.optimizers.problem import Problem

# Each is a public class, which loads when it is asked for.
METHODS = {
    "cmaes": "CMAES",
    "sep_cmaes": "SepCMAES",
    "cem": "CEM",
    "mppi": "MPPI",
    "random_search": "RandomSearch",
    "one_plus_one": "OnePlusOne",
    "openai_es": "OpenAIES",
    "sqrt_search": "SqrtSearch",
    "bfgs": "BFGS",
    "gradient_descent": "GradientDescent",
    "nested_partitions": "NestedPartitions",
}
# These two are made of several searches, and have no class.
PORTFOLIOS = ("auto", "bayes")
NAMES = (*PORTFOLIOS, *METHODS)
# Under noisy limits, the share of a search that the method has before regression takes over.
# `auto` needs that long only to settle choices.
_OPENING, _BRIEF_OPENING = 0.5, 0.15


def build(method: str | Builder, problem: Problem) -> Method:
    """Return the search, restarts and all, for a name or a class with or without bound options."""
    search = _searched_by(method, problem)
    if problem.noisy and search.is_local and UnderLimits.suits(problem):
        is_brief = method in PORTFOLIOS and not problem.space.choices.size
        return UnderLimits(search, problem, _BRIEF_OPENING if is_brief else _OPENING)
    return search


def _searched_by(method: str | Builder, problem: Problem) -> Method:
    if callable(method):
        return SettlingLoop(method, problem)
    if not isinstance(method, str) and isinstance(method, Search):
        raise TypeError(
            "method needs a name or a class, not a search that has been built. To set options, "
            f"pass functools.partial({type(method).__name__}, population=...)."
        )
    if one_of("method", method, NAMES) in PORTFOLIOS:
        return portfolio(problem)
    return SettlingLoop(getattr(import_module("gradless"), METHODS[method]), problem)
