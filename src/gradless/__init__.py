"""Find the best settings, design or action for anything you can simulate, without gradients."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradless import mdp as mdp
    from gradless import queues as queues
    from gradless.api import ordinal as ordinal
    from gradless.api.minimize import maximize as maximize
    from gradless.api.minimize import minimize as minimize
    from gradless.api.select import select as select
    from gradless.control.controller import Controller as Controller
    from gradless.core.errors import FailedEvaluationsWarning as FailedEvaluationsWarning
    from gradless.core.result import Result as Result
    from gradless.core.search import Search as Search
    from gradless.core.variables import Choice as Choice
    from gradless.core.variables import Integer as Integer
    from gradless.core.variables import Real as Real
    from gradless.optimizers.cmaes import CMAES as CMAES
    from gradless.optimizers.restarts import Restarts as Restarts
    from gradless.sampling.alias import AliasTable as AliasTable

__version__ = "0.1.0"

# Names load on first use, so that neither `import gradless` nor a worker pays for Numba.
_HOMES = {
    "AliasTable": "sampling.alias",
    "CMAES": "optimizers.cmaes",
    "Choice": "core.variables",
    "Controller": "control.controller",
    "FailedEvaluationsWarning": "core.errors",
    "Integer": "core.variables",
    "Real": "core.variables",
    "Restarts": "optimizers.restarts",
    "Result": "core.result",
    "Search": "core.search",
    "maximize": "api.minimize",
    "minimize": "api.minimize",
    "select": "api.select",
}
_MODULES = {"mdp": "mdp", "ordinal": "api.ordinal", "queues": "queues"}

__all__ = [*_HOMES, *_MODULES]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # Type checkers should still catch a misspelt name.

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            found = getattr(import_module(f"gradless.{_HOMES[name]}"), name)
        elif name in _MODULES:
            found = import_module(f"gradless.{_MODULES[name]}")
        else:
            raise AttributeError(f"module 'gradless' has no attribute {name!r}")
        globals()[name] = found
        return found
