"""What every section needs to know of a run, whatever its kind."""

import math

import numpy as np

from gradless.api.load import LoggedRun, LoggedSelection
from gradless.core.fit import Fit
from gradless.core.front import Front
from gradless.core.result import Limit


def has_values(run: LoggedRun) -> bool:
    return bool(np.isfinite(run.result.history.fun).any())


def has_answer(run: LoggedRun) -> bool:
    """A search has one even if that breaks a limit, but a front or a selection has none then."""
    result = run.result
    if isinstance(result, LoggedSelection):
        return result.index is not None and math.isfinite(result.means[result.index])
    return len(result) > 0 if isinstance(result, Front) else math.isfinite(result.fun)


def is_unfinished(run: LoggedRun) -> bool:
    return run.result.status in (Limit.RUNNING, Limit.INTERRUPTED)


def trial_noun(run: LoggedRun) -> str:
    return "replication" if isinstance(run.result, LoggedSelection) else "evaluation"


def objective_name(run: LoggedRun) -> str:
    result = run.result
    if isinstance(result, LoggedSelection):
        return result.measure + " result" * (result.objective is None and not result.quantile)
    if isinstance(result, Fit):
        return "misfit"
    return run.outputs.objective or "value"
