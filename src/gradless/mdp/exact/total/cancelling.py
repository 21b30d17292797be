"""Cycles whose rewards are not zero, but sum to zero."""

from dataclasses import replace

import numpy as np

from gradless.mdp.exact.iterating import Answer, Effort
from gradless.mdp.exact.total.graphs import route
from gradless.mdp.exact.total.merging import END, Merged
from gradless.mdp.exact.total.refusals import EndlessError
from gradless.mdp.exact.total.search import Search, totals, unmerged
from gradless.mdp.model import Model
from gradless.mdp.rows import EPSILON

# A cycle sums to zero if its advantages are within this many residuals, once those are rounding.
CANCELLING = 100


def past_cancelling_cycles(search: Search, failed: Answer) -> Answer:
    """Go on from a search that such cycles left without a bound, if it was they that did.

    Every action of such a cycle ties for best, so no clock exists. But the model whose rewards are
    the advantages has the same best policies, and in it those cycles are free, and can be merged.
    """
    model, evidence, effort = search.model, search.evidence, search.effort
    ties = evidence.tied(CANCELLING)
    ties[END] = model.allowed[END]
    advantages = np.where(np.arange(len(ties))[:, None] == END, model.rewards, evidence.over)
    merged = Merged(model.transitions, advantages, ties, may_wait=False)
    cycles = merged.inner.any(axis=1) & (merged.places != END)
    if not cycles.any() or evidence.residual > CANCELLING * search.bellman.slack:
        return failed
    # The values differ within a cycle by what they should, but for a residual at each step.
    slip = float(np.maximum(evidence.over, -evidence.under)[merged.inner].max())
    near = evidence.tied(1 / EPSILON)
    doubt = 2 * slip * _steps_across(model, merged, effort)
    doubt += float((evidence.over[near] - evidence.under[near]).max())
    left = replace(effort, max_iterations=effort.max_iterations - failed.iterations)
    try:
        rest = unmerged(Search(merged, left, doubt=doubt).run(), merged)
    except EndlessError:  # Advantages are rounded up, so this gain may be no more than that.
        return failed
    values = failed.values + rest.values
    earned = totals(model.transitions, model.rewards, rest.policy, effort)
    bound = max(rest.bound + doubt, float(np.abs(values - earned.values).max()) + earned.bound)
    bound += 4 * EPSILON * float(np.abs(failed.values).max() + np.abs(values).max())
    return replace(rest, values=values, bound=bound, iterations=failed.iterations + rest.iterations)


def _steps_across(model: Model, merged: Merged, effort: Effort) -> float:
    """Bound the expected steps from any state of a merged set to its first state."""
    members = np.flatnonzero(merged.inner.any(axis=1))
    firsts = members[np.unique(merged.labels[members], return_index=True)[1]]
    actions = route(model.transitions, merged.inner, firsts)
    steps = totals(model.transitions, np.ones_like(model.rewards), actions, effort)
    return float(steps.values.max()) + steps.bound
