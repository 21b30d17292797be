"""Whether a run of `minimize` succeeded, and the words for how it ended."""

import math
from typing import Any

import numpy as np

from gradless.core.archive import Archive
from gradless.core.generations import Plan
from gradless.core.result import Estimate, Limit
from gradless.core.search import Stop

_MESSAGES: dict[str, str] = {
    Stop.CONVERGED: "The search converged. To look for a better optimum elsewhere, give a budget.",
    Stop.STALLED: "The search stopped improving. To restart it from other points, give a budget.",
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
_NOISY_CAP = "The default budget is spent. A larger one will find a better point."
_MOST_NAMED = 5


def verdict(status: str, archive: Archive, estimate: Estimate | None, plan: Plan) -> dict[str, Any]:
    """Return the `status`, `success` and `message` of a result."""
    best, success = estimate or archive.best, False
    if status in (Limit.INTERRUPTED, Limit.RUNNING):
        message = _MESSAGES[status]
        message += " No point so far is feasible." * (0 < best.violation < math.inf)
    elif best.cost == math.inf:
        status, message = (
            Stop.FAILED,
            (
                f"{archive.failures:,} of {archive.nfev:,} evaluations failed, and left no answer. "
                f"{archive.first_cause()} Check the objective at the start, or narrow the search."
            ),
        )
    elif best.violation:
        status, broken = "infeasible", _broken(archive, estimate)
        message = (
            f"No feasible point was found. x is the nearest: it breaks {broken} by "
            f"{best.violation:.3g} in all. Check the limits, and that each function is "
            "g(x) <= 0, or give a larger budget."
        )
    else:
        status, success, message = _with_an_answer(status, archive, estimate, plan)
    if not (archive.trusts_known or estimate):
        message += (
            " The best earlier result did not repeat to six digits, so the answer is among the "
            "new ones."
        )
    return {"status": str(status), "success": success, "message": message}


def _with_an_answer(
    status: str, archive: Archive, estimate: Estimate | None, plan: Plan
) -> tuple[str, bool, str]:
    target = plan.target
    if target is not None and not estimate and archive.best.cost <= archive.outputs.sign * target:
        status = Limit.TARGET
    success = status not in (Stop.DIVERGED, Stop.FAILED)
    message = _MESSAGES.get(status, f"The search stopped: {status}.")
    if status == Limit.BUDGET and plan.budget is None:
        success, message = (True, _NOISY_CAP) if estimate else (False, _CAPPED)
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


def _broken(archive: Archive, estimate: Estimate | None) -> str:
    outputs = archive.outputs
    if estimate:
        return "the limits on average"
    levels = np.flatnonzero(archive.best.values[1:] > outputs.tolerance)
    names = list(dict.fromkeys(map(outputs.name_of_level, levels.tolist())))
    return (
        f"the limits on {', '.join(names[:_MOST_NAMED])}{' and more' * (len(names) > _MOST_NAMED)}"
    )
