"""Which variables matter."""

import numpy as np

from gradless.api.load import LoggedRun, LoggedSelection
from gradless.core.fit import Fit
from gradless.core.front import Front
from gradless.core.importance import Importance
from gradless.optimizers.models.importance import importance
from gradless.plots.report.parts import Section, listed
from gradless.plots.report.subject import has_values, objective_name

# The variables that are named account for this share together.
_MOST_OF_IT = 0.9
# Two parameters that are so correlated can largely stand in for each other.
_TIED = 0.95


def importances(run: LoggedRun) -> dict[str, Importance]:
    """Return the variables' shares in each objective. A fit's standard errors say more."""
    result = run.result
    if isinstance(result, Fit | LoggedSelection) or not has_values(run):
        return {}
    if not isinstance(result, Front):
        return {objective_name(run): result.importance()}
    return {
        name: importance(result.history.of_objective(i)) for i, name in enumerate(result.objectives)
    }


def matters(run: LoggedRun, shares: dict[str, Importance]) -> Section:
    result = run.result
    if isinstance(result, LoggedSelection):
        return Section(["A selection compares whole designs, so it has no variables to rank."])
    if not has_values(run):
        return Section(["There are no results to tell that from."])
    if isinstance(result, Fit):
        return Section([_tied_parameters(result)])
    space = result.history.space
    where = (
        "Over the ranges" if np.isfinite(space.high - space.low).all() else "Among the points tried"
    )
    return Section([_leaders(where, name, found) for name, found in shares.items()])


def _leaders(where: str, objective: str, found: Importance) -> str:
    if not found.reliable:
        return f"For the {objective}, this cannot be told. {found.message}"
    count = np.searchsorted(np.cumsum(list(found.values())), _MOST_OF_IT) + 1
    names = [f"{name} ({share:.0%})" for name, share in found.items()][:count]
    return f"{where}, the {objective} depends most on {listed(names)}. {found.message}"


def _tied_parameters(fit: Fit) -> str:
    words = "The standard errors above say how tightly the data hold each parameter."
    if np.isnan(fit.correlation).all():
        return "That cannot be told, as the parameters have no standard errors."
    names, strengths = fit.history.space.names, np.triu(np.nan_to_num(np.abs(fit.correlation)), 1)
    pairs = [f"{names[i]} with {names[j]}" for i, j in np.argwhere(strengths > _TIED)]
    if not pairs:
        return words
    return f"{words} A change in one can largely be made up by the other for {listed(pairs)}."
