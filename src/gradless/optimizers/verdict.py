"""Whether a run of `minimize` succeeded, and the words for how it ended."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from gradless.core.archive import Archive
from gradless.core.generations import Plan
from gradless.core.residuals import ResidualOutputs
from gradless.core.result import Estimate, Limit, answer, plus_minus
from gradless.core.search import Stop
from gradless.optimizers.problem import Flat, Problem

ENDINGS: dict[str, str] = {
    Stop.CONVERGED: "The search converged. To look for a better optimum elsewhere, give a budget.",
    Stop.STALLED: (
        "The search stopped improving, but x was not shown to be an optimum. Give a budget, to "
        "restart it from other points, or try method='auto'."
    ),
    Stop.DIVERGED: "The variables ran off without limit. Add bounds, or check the sign of f.",
    Stop.FAILED: "The search found only failures around it. Move the start or tighten the bounds.",
    Stop.EXHAUSTED: "Every point of the space was evaluated, so this is the best.",
    Limit.BUDGET: "The budget is spent. A larger one may find a better point.",
    Limit.TARGET: "The target was reached.",
    Limit.MAX_TIME: "The time ran out. A larger max_time may find a better point.",
    Limit.CALLBACK: "The callback stopped the run.",
    Limit.INTERRUPTED: "The run was interrupted.",
    Limit.RUNNING: "The study is still going.",
}
_CAPPED = "The search had not converged at the default cap on evaluations. Give a larger budget."
_NOISY_CAP = "The default budget is spent. A larger one may find a better point."
_NEVER_VARIED = (
    "f was flat: all {:,} evaluations gave the same value, so x is only the start. Check that f "
    "uses its argument, and start or narrow the search where it varies."
)
_STOPPED_MATTERING = (
    "f is flat in {} around x, though not elsewhere, and no better point was found further off. x "
    "may be on a plateau. Start where every variable has an effect, or give bounds."
)
_FLAT = " f is flat in {} around x, so other values may do as well."
_MOST_NAMED = 5
# This few evaluations may all be of the start.
_LEAST_FLAT = 3


def verdict(
    status: str, archive: Archive, estimate: Estimate | None, plan: Plan, problem: Problem
) -> dict[str, Any]:
    """Return the `status`, `success` and `message` of a result."""
    best, success = estimate or archive.best, False
    if status in (Limit.INTERRUPTED, Limit.RUNNING):
        message = ENDINGS[status]
        message += " No point so far is feasible." * (0 < best.violation < math.inf)
    elif best.cost == math.inf:
        status, message = Stop.FAILED, all_failed(archive)
    elif best.violation:
        status, broken = "infeasible", broken_limits(archive, estimate)
        message = (
            f"No feasible point was found. This is the nearest: it breaks {broken} by "
            f"{best.violation:.3g} in all. {feasibility_advice(archive)}"
        )
    elif estimate and not estimate.is_proven:
        status = "unproven"
        message = (
            f"The limits held on average in {estimate.count:,} fresh evaluations at x, but by too "
            "little to be sure that they do. Give a larger budget."
        )
    else:
        status, success, message = _with_an_answer(status, archive, estimate, plan, problem)
    if estimate and estimate.count and archive.outputs.limits:
        message += _estimates(archive, estimate)
    if not (archive.trusts_known or estimate or isinstance(archive.outputs, ResidualOutputs)):
        message += (
            " The best earlier result did not repeat to six digits, so the answer is among the "
            "new ones."
        )
    return {"status": str(status), "success": success, "message": message}


def _with_an_answer(
    status: str, archive: Archive, estimate: Estimate | None, plan: Plan, problem: Problem
) -> tuple[str, bool, str]:
    target = plan.target
    if target is not None and not estimate and archive.best.cost <= archive.outputs.sign * target:
        status = Limit.TARGET
    best = estimate or archive.best
    flat = Flat() if problem.flat.is_outdated_by(best) else problem.flat
    if status != Limit.TARGET and problem.has_run_off(archive.space.coordinates(best.point)):
        status = Stop.DIVERGED
    success = status not in (Stop.DIVERGED, Stop.FAILED, Stop.STALLED)
    message = ENDINGS.get(status, f"The search stopped: {status}.")
    if status == Limit.BUDGET and plan.budget is None:
        success, message = (True, _NOISY_CAP) if estimate else (False, _CAPPED)
    if status not in (Limit.TARGET, Stop.EXHAUSTED, Stop.DIVERGED):
        if _never_varied(archive):
            status, success, message = Stop.FLAT, False, _NEVER_VARIED.format(archive.nfev)
        elif flat.stopped:
            status, success = Stop.FLAT, False
            message = _STOPPED_MATTERING.format(named(archive.space.names_of(flat.stopped)))
        elif flat.axes:
            message += _FLAT.format(named(archive.space.names_of(flat.axes)))
    if target is not None and status != Limit.TARGET:
        success, message = False, f"The target of {target:g} was not reached. {message}"
    if estimate and math.isnan(estimate.stderr):
        message += (
            " The objective is noisy, and too little was left to estimate it at x, so stderr "
            "is NaN and fun is rough."
        )
    elif estimate:
        message += (
            f" The objective is noisy: fun is the mean of {estimate.count:,} fresh evaluations."
        )
    return status, success, message


def all_failed(archive: Archive) -> str:
    return (
        f"{archive.failures:,} of {archive.nfev:,} evaluations failed, and left no answer. "
        f"{archive.first_cause()} Check the objective at the start, or narrow the search."
    )


def feasibility_advice(archive: Archive) -> str:
    functions = ", and that each function is g(x) <= 0" * ("g0" in archive.outputs.limits)
    return f"Check the limits{functions}, or give a larger budget."


def broken_limits(archive: Archive, estimate: Estimate | None) -> str:
    outputs = archive.outputs
    if estimate:
        return "the limits on average"
    levels = np.flatnonzero(archive.best.values[1:] > outputs.tolerance)
    return f"the limits on {named(dict.fromkeys(map(outputs.name_of_level, levels.tolist())))}"


def _never_varied(archive: Archive) -> bool:
    """Say whether all values are equal, unless it was the limits that were to be met."""
    rows = np.flatnonzero(archive.is_eligible())
    if (
        len(rows) <= _LEAST_FLAT
        or archive.values[rows[0]].flat[0] != archive.values[rows[-1]].flat[0]
    ):
        return False
    costs = archive.outputs.costs(archive.values[rows]).reshape(len(rows), -1)
    began_outside = archive.outputs.limits and archive.outputs.violations(costs[:1]).item()
    return not (began_outside or archive.failures or np.ptp(costs[:, 0]))


def _estimates(archive: Archive, estimate: Estimate) -> str:
    fields = answer(archive, estimate)
    texts = [
        f"{name} = {fields['outputs'][name]:.4g}{plus_minus(error)}"
        for name, error in fields["outputs_stderr"].items()
        if np.ndim(error) == 0 and name in archive.outputs.limits
    ]
    return f" At x, {named(texts)}." if texts else ""


def named(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:_MOST_NAMED]) + " and more" * (len(names) > _MOST_NAMED)
