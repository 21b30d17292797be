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
from gradless.mdp.exact.iterating import Answer, Effort
from gradless.mdp.exact.total.graphs import route, state_graph
from gradless.mdp.exact.total.merging import END, Merged
from gradless.mdp.exact.total.refusals import EndlessError
from gradless.mdp.exact.total.search import Search, made_to_end, totals, unmerged
from gradless.mdp.model import Model
from gradless.mdp.rows import EPSILON

# The toll on each step as a share of the target, and how many tolls apart two values are level.
TOLL = 1e-5
LEVELS = (1e2, 1e3, 1e4)


def across_plateaus(model: Model, effort: Effort, failed: Answer) -> Answer:
    """Return a better answer than `failed` for a merged model, or else that one."""
    share = replace(effort, method="auto", target=effort.target / 4)
    best = failed
    # A cycle that gains spoils both models. It is for the plain search to name it.
    with contextlib.suppress(EndlessError):
        policy, toll = _brisk_policy(model, share)
        floor = totals(model.transitions, model.rewards, policy, share)
        for level in LEVELS:
            ceiling = _with_shortcuts(model, floor.values, level * toll, share)
            gap = float((ceiling.values - floor.values).max()) + ceiling.bound
            bound = max(gap, floor.bound) * (1 + 4 * EPSILON)
            if bound < best.bound:
                best = replace(failed, values=floor.values, policy=policy, bound=bound)
                best = replace(best, steps=floor.steps)
            if bound <= effort.target:
                break
    return best


def _brisk_policy(model: Model, effort: Effort) -> tuple[IntArray, float]:
    """Return the best policy under a toll too small to matter but to a dawdler, and the toll."""
    # From the values of a policy that ends, no cycle looks better than it is.
    direct = route(model.transitions, model.allowed, np.array([END]))
    start = totals(model.transitions, model.rewards, direct, effort).values
    toll = max(TOLL * effort.target, 16 * EPSILON * float(np.abs(start).max()))
    tolled = model.rewards - toll
    tolled[END] = model.rewards[END]
    merged = Merged(model.transitions, tolled, tolled == 0, may_wait=False)
    search = Search(merged, effort)
    search.start_from(start)
    search.improve(toll / 4)
    return made_to_end(model, merged.policy(search.bellman.policy)), toll


def _with_shortcuts(model: Model, values: FloatArray, level: float, effort: Effort) -> Answer:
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
    search.start_from(values)
    search.improve(level / LEVELS[0])  # Any less, and the slopes that remain would count as ties.
    return unmerged(search.run(patient=False), merged)
