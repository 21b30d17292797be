"""Whether a selection succeeded, and the words for it."""

from typing import Any

import numpy as np

from gradless.core.archive import Archive
from gradless.core.result import Limit
from gradless.core.search import Stop
from gradless.selection.limits import brief, readings, tightest
from gradless.selection.selector import DEFAULT_CONFIDENCE, NO_NOISE, Selector

INFEASIBLE = "infeasible"

_ENDINGS: dict[str, str] = {
    Limit.BUDGET: "The budget is spent.",
    Limit.MAX_TIME: "The time ran out.",
    Limit.INTERRUPTED: "The run was interrupted.",
    NO_NOISE: "No confidence can be given.",
}
_CONSTANT = (
    " No replication differed from another of the same design. If the simulation has no noise, "
    "the choice is exact. If it sets its own seed, the choice rests on one draw: take the "
    "random numbers from a parameter named rng."
)


def verdict(
    search: Selector, archive: Archive, found: dict[str, Any], status: str, took_over: bool
) -> dict[str, Any]:
    """Return `success`, `status` and `message` for a run that ended so, and `found` this."""
    working = int(np.isfinite(found["means"]).sum())
    if working < search.top and status in (Limit.BUDGET, Stop.CONVERGED):
        status = Stop.FAILED
    if status == Stop.FAILED:
        message = (
            f"Too few designs work: {archive.failures:,} of {archive.nfev:,} "
            f"replications failed. {archive.first_cause()}"
        )
        return {"success": False, "status": str(status), "message": message}
    is_short = len(found["top"]) < search.top
    reached = status == Stop.CONVERGED or (search.confidence is None and working >= search.top)
    reached &= status != Limit.INTERRUPTED
    message = _ending(search, status, took_over)
    if found["constraints"] and working:
        message = (
            _shortfall(search, found) + message if is_short else message + _undecided(search, found)
        )
    if search.set_aside:
        message += f" {search.set_aside:,} of the {len(search.counts):,} designs kept failing."
    message += _what_the_choice_lacks(search, found)
    return {
        "success": bool(reached and not is_short and not _is_unbounded(search, found)),
        "status": INFEASIBLE if reached and is_short else str(status),
        "message": message + _what_was_unseen(search, working),
    }


def _ending(search: Selector, status: str, took_over: bool) -> str:
    if search.guaranteed and not took_over:
        return (
            f"For normal outputs, the choice is right with probability {search.confidence:g} or "
            f"more if the best design leads by {search.indifference:g} or more."
        )
    if status == Stop.CONVERGED and search.method == "kn":
        cause = "the procedure was begun again" if took_over else "some replications failed"
        return f"One design is left, but the guarantee does not hold: {cause}."
    if status == Stop.CONVERGED:
        alone = len(search.counts) - search.set_aside == search.top and not search.outputs.limits
        return "There is no other design to choose." if alone else "The confidence was reached."
    if search.confidence is None or status == NO_NOISE:
        return _ENDINGS[status]
    return _ENDINGS[status] + _why_unsure(search, search.confidence)


def _why_unsure(search: Selector, confidence: float) -> str:
    if search.method == "kn":
        return " The procedure had not finished, so the guarantee does not hold."
    for_chosen, for_rivals = search.least_counts
    least = search.top * for_chosen + (len(search.counts) - search.top) * for_rivals
    advice = "The best designs may be tied: give a larger budget, or an indifference."
    if search.outputs.limits:
        advice = "Give a larger budget, or an indifference."
    if search.spent < least and search.seeks_rare_events:
        advice = f"Looking for rare events takes at least {least:,} replications."
    return f" A confidence of {confidence:g} was not established. {advice}"


def _shortfall(search: Selector, found: dict[str, Any]) -> str:
    """Say that too few designs are feasible, and which comes nearest."""
    count, is_sure = len(found["top"]), found["pcs"] >= (search.confidence or DEFAULT_CONFIDENCE)
    subject = f"Only {count} of the {search.top} designs wanted" if count else "No design"
    subject += " that works" * bool(search.set_aside and not count)
    verb = (
        ("meet" if count > 1 else "meets") if is_sure else "seem" + "s" * (count < 2) + " to meet"
    )
    others = np.setdiff1d(np.flatnonzero(np.isfinite(found["means"])), found["top_indices"])
    if not len(others):
        return f"{subject} {verb} the constraints. "
    nearest = others[_violations(search, found)[others].argmin()]
    return f"{subject} {verb} the constraints. The nearest is {_with_limit(found, nearest)}. "


def _violations(search: Selector, found: dict[str, Any]) -> Any:
    """Return by how much each design breaks its limits, in their spreads over the designs."""
    means, size = found["output_means"], len(found["means"])
    columns = [means[name].reshape(size, -1) for name in found["constraints"]]
    levels = search.outputs.costs(np.column_stack([found["means"], *columns]))[:, 1:]
    sizes = np.nanmax(np.abs(levels), axis=0)
    return (np.maximum(levels, 0) / np.where(sizes > 0, sizes, 1)).sum(axis=1)


def _undecided(search: Selector, found: dict[str, Any]) -> str:
    """Name the design whose limit leaves the choice most in doubt, if one does."""
    chances, chosen = found["p_feasible"], found["top_indices"]
    doubts = np.where(np.isfinite(found["means"]), chances, 0)
    costs = found["means" if search.quantile is None else "quantiles"]
    costs = -costs if search.maximize else costs
    doubts *= costs < costs[chosen[-1]] - search.indifference
    doubts[chosen] = 1 - chances[chosen]
    confidence = search.confidence or DEFAULT_CONFIDENCE
    if doubts.max() <= 1 - confidence:
        return ""
    unclear = _with_limit(found, int(doubts.argmax()))
    words = f" It is not yet clear whether this one is feasible: {unclear}."
    safe = np.flatnonzero(chances >= confidence)
    if len(safe) and search.top == 1 and chosen[0] not in safe:
        fallback = found["designs"][safe[costs[safe].argmin()]]
        words += f" The best that clearly is: {brief(fallback, 80)}."
    return words


def _with_limit(found: dict[str, Any], index: int) -> str:
    estimates = found["output_means"], found["output_stderr"]
    limit = tightest(readings(found["constraints"], *estimates, index))
    return f"{brief(found['designs'][index], 80)}, with {limit}"


def _is_unbounded(search: Selector, found: dict[str, Any]) -> bool:
    """Say whether even the best design's quantile is as bad as can be."""
    if search.quantile is None or found["index"] is None:
        return False
    return bool(found["quantiles"][found["index"]] == (-np.inf if search.maximize else np.inf))


def _what_the_choice_lacks(search: Selector, found: dict[str, Any]) -> str:
    if (index := found["index"]) is None:
        return ""
    count, failed, words = found["counts"][index], search.failures[index], ""
    if failed:
        words = f" The choice failed in {failed:,} of {count:,} replications, which are left out."
    if _is_unbounded(search, found):
        words += " So many values are infinite that even the choice's quantile is."
    elif search.quantile and np.isinf(found["quantile_intervals"][index]).any():
        words += f" {count - failed:,} values are too few to bound the choice's quantile."
    return words


def _what_was_unseen(search: Selector, working: int) -> str:
    if working < search.top + (not search.outputs.limits):
        return ""
    places = [
        f"under {_percent(chance)} of the replications of {where}"
        for chance, where in (
            (search.unseen_loss, "the choice"),
            (search.unseen_gain, "another design" if len(search.chosen) else "any design"),
        )
        if chance
    ]
    missed = f" An event could have gone unseen if it strikes {', or '.join(places)}."
    return missed * search.seeks_rare_events + _CONSTANT * search.constant


def _percent(chance: float) -> str:
    return f"{100 * chance:.2g}%" if chance < 0.1 else f"{chance:.0%}"
