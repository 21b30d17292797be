"""Plateaus: states of almost one value, among which free moves can wander for ages.

On a large slippery lake, a policy can keep clear of every hole for 1e20 steps. It is as good as the
best to within rounding, so no clock can be found. Two easier models enclose the values instead.
"""

import contextlib
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gradless.arrays import FloatArray, IntArray
from gradless.mdp.exact.iterating import Answer, Effort, estimate
from gradless.mdp.exact.total.graphs import route, state_graph
from gradless.mdp.exact.total.merging import END, Merged
from gradless.mdp.exact.total.refusals import EndlessError
from gradless.mdp.exact.total.search import Search, made_to_end, totals, unmerged
from gradless.mdp.model import Model
from gradless.mdp.rows import EPSILON

# The toll on each step as a share of the target, and how many tolls apart two values are level.
TOLL = 1e-7
LEVELS = (1e3, 1e4, 1e5)
# A high toll is quick to solve for, and leaves values from which the next is quick too.
FALLING_TOLLS = (1e10, 1e8, 1e6, 1e4, 1e2, 1)
# Raising a plateau can flood its neighbours, which then have to be merged with it.
MOST_FLOODS = 4


def across_plateaus(model: Model, effort: Effort, failed: Answer) -> Answer:
    """Return a better answer than `failed` for a merged model, or else that one."""
    share = replace(effort, method="auto", target=effort.target / 4)
    best = failed
    # A cycle that gains spoils both models. It is for the plain search to name it.
    with contextlib.suppress(EndlessError):
        # From the values of a policy that ends, no cycle looks better than it is.
        direct = route(model.transitions, model.allowed, np.array([END]))
        start = totals(model.transitions, model.rewards, direct, share).values
        toll = max(TOLL * share.target, 16 * EPSILON * float(np.abs(start).max()))
        policy = made_to_end(model, _brisk(model, start, toll, share)[1])
        floor = totals(model.transitions, model.rewards, policy, share)
        for level in LEVELS:
            ceiling = floor
            for _ in range(MOST_FLOODS):
                ceiling = _with_shortcuts(model, ceiling.values, level * toll, toll, share)
                if ceiling.bound <= effort.target:
                    break
            gap = float((ceiling.values - floor.values).max()) + ceiling.bound
            bound = max(gap, floor.bound) * (1 + 4 * EPSILON)
            if bound < best.bound:
                best = replace(failed, values=floor.values, policy=policy, bound=bound)
                best = replace(best, steps=floor.steps)
            if bound <= effort.target:
                break
    return best


def _brisk(
    model: Model, values: FloatArray, toll: float, effort: Effort
) -> tuple[FloatArray, IntArray]:
    """Return the best values and policy under a toll too small to matter but to a dawdler."""
    for factor in FALLING_TOLLS:
        tolled = model.rewards - factor * toll
        tolled[END] = model.rewards[END]
        merged = Merged(model.transitions, tolled, tolled == 0, may_wait=False)
        search = Search(merged, effort)
        search.start_from(values)
        search.improve(factor * toll / 4)
        values = estimate(search.bellman)[0][merged.places]
    return values, merged.policy(search.bellman.policy)


def _with_shortcuts(
    model: Model, values: FloatArray, level: float, toll: float, effort: Effort
) -> Answer:
    """Solve the model with tiny costs waived, and free passage between level neighbours.

    That can only raise the values, and it lets each plateau be merged into one state.
    """
    count, actions = model.rewards.shape
    rewards = np.where((model.rewards < 0) & (model.rewards >= -level), 0, model.rewards)
    graph = state_graph(model.transitions, rewards == 0).tocoo()
    flat = (abs(values[graph.row] - values[graph.col]) <= level) & (graph.col != END)
    links = graph.row[flat], graph.col[flat]
    labels = connected_components(sparse.coo_array((flat[flat], links), graph.shape), False)[1]
    # One more action leads round each plateau, from a state to the next.
    order = np.argsort(labels, kind="stable")
    places = np.arange(1, count + 1)
    places[np.bincount(labels).cumsum() - 1] -= np.bincount(labels)
    ring = sparse.csr_array((np.ones(count), (order, order[places])), shape=(count, count))
    rows = np.c_[np.arange(rewards.size).reshape(count, actions), rewards.size + np.arange(count)]
    moves = sparse.vstack([model.transitions, ring], format="csr")[rows.ravel()]
    rewards = np.c_[rewards, np.zeros(count)]
    merged = Merged(moves, rewards, rewards == 0, may_wait=False)
    search = Search(merged, effort)
    search.bellman.move(_brisk(merged.model, np.r_[0, values[merged.origins[1:]]], toll, effort)[0])
    search.improve(toll)  # Any less, and the slopes that remain would count as ties.
    return unmerged(search.run(patient=False), merged)
