"""What one fixed policy earns, and where it spends its time."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.checks import whole_number
from gradless.jit import vectorized
from gradless.mdp.exact.classes import MultichainError, closed_classes
from gradless.mdp.exact.horizons import as_stages, check_alike, horizon_of
from gradless.mdp.exact.linear import APERIODIC_PACE, LinearSolver
from gradless.mdp.exact.solution import Solution
from gradless.mdp.exact.solving import relative_values, solve
from gradless.mdp.exploring import as_model
from gradless.mdp.forms import FAIR, numbers, shape_of, sizes_of
from gradless.mdp.model import Model, action_numbers, distributions
from gradless.mdp.rows import Sparse

ELIMINATED_STATES = 1500


def evaluate(
    transitions: Any,
    rewards: Any = None,
    policy: Any = None,
    discount: float | None = None,
    *,
    horizon: int | None = None,
    minimize: bool = False,
    layout: str | None = None,
    **options: Any,
) -> Solution:
    """Find what `policy` earns, with a proven bound on the error.

    `policy` is an action's number for each state, `(S, A)` probabilities, or a function or dict
    from your own state to your own action. With a horizon H it may be `(H, S)` integers, as from
    `solve`. Without one, `transitions` is a chain `(S, S)` and `rewards` is `(S,)` or `(S, S)`. The
    other arguments are those of `solve`.

    Examples
    --------
    >>> wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    >>> evaluate([wait, cut], [[0, 0], [0, 1], [4, 2]], [0, 0, 1], discount=0.9).values.round(3)
    array([5.321, 5.978, 6.789])
    """
    horizon, rewards = horizon_of(transitions, horizon), _as_table(rewards, policy)
    if horizon is None:
        model = as_model(transitions, rewards, layout, minimize)
        chosen, fixed = _follow(model, policy)
        solution = solve(fixed, discount=discount, **options)
        return replace(solution, policy=chosen[: len(model.states)], model=model)

    horizon = whole_number("horizon", horizon)
    stages = as_stages(transitions, rewards, layout, minimize)
    last = stages(horizon - 1)
    count = len(last.states)
    timed = shape_of(policy) == (horizon, count)
    if timed and (horizon, count) == (count, last.rewards.shape[1]):  # Or it holds probabilities.
        timed = np.asarray(policy).dtype.kind in "iu"
    # A model and a policy that stay the same are followed only once.
    follow = lru_cache(1)(lambda model, row: _follow(model, policy[row] if timed else policy))

    def fixed_at(time: int) -> Model:
        model = stages(time)
        check_alike(model, last, time)
        return follow(model, time * timed)[1]

    solution = solve(fixed_at, discount=discount, horizon=horizon, **options)
    if timed:
        return replace(solution, policy=np.asarray(policy, np.int64), model=last)
    chosen = _checked_policy(policy, last)[:count]
    return replace(solution, policy=np.broadcast_to(chosen, (horizon, *chosen.shape)), model=last)


def stationary_distribution(
    transitions: Any, policy: Any = None, *, layout: str | None = None
) -> FloatArray:
    """Return the long-run share of time in each state, for a chain `(S, S)` or under a policy.

    A chain with several closed classes has no single answer, and is refused.

    Examples
    --------
    >>> stationary_distribution([[0.9, 0.1], [0.3, 0.7]])
    array([0.75, 0.25])
    """
    rewards = None
    if not isinstance(transitions, Model) and not hasattr(transitions, "unwrapped"):
        rewards = _no_rewards(transitions, policy)
    model = as_model(transitions, rewards, layout)
    fixed = _follow(model, policy)[1]
    return stationary(fixed.transitions, model.name)[: len(model.states)]


def potentials(
    transitions: Any,
    rewards: ArrayLike | None = None,
    policy: Any = None,
    *,
    minimize: bool = False,
    layout: str | None = None,
) -> FloatArray:
    """Return the potentials g, which solve (I - P + 1π)g = r, for the arguments of `evaluate`.

    `g[i] - g[j]` is how much more is earned in all by starting in i than in j, and πg is the
    average reward.

    Examples
    --------
    >>> potentials([[0.9, 0.1], [0.3, 0.7]], [4, 0]).round(6)
    array([ 5.5, -4.5])
    """
    model = as_model(transitions, _as_table(rewards, policy), layout, minimize)
    fixed = _follow(model, policy)[1]
    shares, earned = stationary(fixed.transitions, model.name), fixed.signed(fixed.rewards[:, 0])
    return stationary_potentials(fixed.transitions, earned, shares)[: len(model.states)]


def stationary_potentials(chain: Sparse, earned: FloatArray, shares: FloatArray) -> FloatArray:
    """Return the potentials of a chain whose stationary distribution is `shares`."""
    gain, scale = shares @ earned, float(np.ptp(earned)) or 1.0
    excess = (earned - gain)[:, None] / scale
    relative = relative_values(Model(chain, excess), 1e-12)
    return scale * (relative - shares @ relative) + gain


def stationary(chain: Sparse, name: Callable[[int], str]) -> FloatArray:
    """Return the stationary distribution of a checked chain, whose states `name` describes."""
    classes = closed_classes(chain)
    members = np.flatnonzero(classes >= 0)
    for other in members[classes[members] != members[0]]:
        raise MultichainError(
            f"The chain is multichain: neither of {name(members[0])} and {name(other)} can reach "
            "the other, so the long run depends on the start. Pass one closed class alone."
        )
    closed = chain if len(members) == len(classes) else chain[members][:, members]
    shares = np.zeros(len(classes))
    small = len(members) <= ELIMINATED_STATES
    shares[members] = _eliminate(closed.toarray()) if small else _settle(closed.T.tocsr())
    return shares / shares.sum()


@vectorized
def _eliminate(chain: FloatArray) -> FloatArray:
    """Grassmann, Taksar and Heyman's elimination: it never subtracts, so rare states are exact."""
    count = len(chain)
    for last in range(count - 1, 0, -1):
        removed, leaving = chain[last], 0.0
        for column in range(last):
            leaving += removed[column]
        for state in range(last):
            row = chain[state]
            row[last] /= max(leaving, 1e-200)
            share = row[last]
            if share:
                for column in range(last):
                    row[column] += share * removed[column]
    shares = np.zeros(count)
    shares[0] = 1.0
    for state in range(1, count):
        for earlier in range(state):
            shares[state] += shares[earlier] * chain[earlier, state]
        if shares[state] > 1:  # A long queue's shares span more than a float can hold.
            for earlier in range(state + 1):
                shares[earlier] /= shares[state]
    return shares


def _settle(arrivals: Sparse) -> FloatArray:
    """Balance the flows of a large chain, by running it and by implicit steps of growing length."""
    count = arrivals.shape[0]
    shares, solver = np.full(count, 1 / count), LinearSolver(count, relaxation=0.0)
    leak, best = 1e-2, np.inf
    for round_ in range(500):
        for _ in range(30):
            shares += APERIODIC_PACE * (arrivals @ shares - shares)
        imbalance = arrivals @ shares - shares
        size = np.abs(imbalance).sum()
        if size < 1e-15 or best / 2 < size < 1e-13:
            return shares
        if size > best / 20 or round_ > 20:
            leak = max(leak / 10, 1e-12)
            step = solver.solve(arrivals, 1 - leak, imbalance, 1e-4)
            if step is not None:
                shares = ((shares + step) / (shares + step).sum()).clip(0)
                shares /= shares.sum()
        best = min(best, size)
    raise RuntimeError(
        f"The chain mixes too slowly: its flows are still {size:.1g} out of balance."
    )


def _as_table(rewards: Any, policy: Any) -> Any:
    """Return a plain chain's `(S,)` rewards as those of a model with one action."""
    if policy is None and len(shape_of(rewards)) == 1:
        return numbers("rewards", rewards)[:, None]
    return rewards


def _follow(model: Model, policy: Any) -> tuple[Any, Model]:
    """Return the checked policy, and the model that has only that policy's moves."""
    chosen = _checked_policy(policy, model)
    if chosen.ndim == 1:
        earned = model.rewards[np.arange(len(chosen)), chosen]
    else:
        terms = np.where(chosen > 0, model.rewards, 0) * chosen
        earned = terms.sum(axis=1)
        earned[abs(earned) < FAIR * abs(terms).sum(axis=1)] = 0
    fixed = Model(
        model.chain(chosen),
        model.signed(earned)[:, None],
        minimize=model.minimize,
        states=model.states,
        ends=model.ends,
    )
    return chosen, fixed


def _no_rewards(transitions: Any, policy: Any) -> FloatArray:
    """Return rewards of 0 for the actions that `policy` uses, so that only those are checked."""
    shape = shape_of(transitions)
    if len(shape) < 2 or not shape[-1] or (policy is None and shape != (shape[-1],) * 2):
        raise ValueError(f"transitions has shape {shape}. Give a chain (S, S), or a policy too.")
    states, actions = sizes_of(transitions)
    if np.shape(policy) == (states, actions):
        return np.where(np.asarray(policy) == 0, -np.inf, 0.0)
    if np.shape(policy) == (states,) and np.isin(policy, range(actions)).all():
        return np.where(np.asarray(policy)[:, None] == np.arange(actions), 0.0, -np.inf)
    return np.zeros((states, actions))


def _checked_policy(policy: Any, model: Model) -> Any:
    """Return an action's number for each state, or a table of probabilities."""
    count, choices = len(model.states), model.rewards.shape[1]
    if policy is None:
        if choices > 1:
            raise TypeError(f"policy is missing, and there are {choices} actions to choose from.")
        policy = np.zeros(count)
    elif callable(policy) or isinstance(policy, Mapping):
        actions = model.for_each_state("policy", policy)
        policy = [_number_of(action, at, model) for at, action in enumerate(actions)]
    table: Any = numbers("policy", policy)
    if table.shape == (count, choices):
        table = np.vstack([distributions("policy", table), np.eye(int(model.ends), choices)])
        forbidden = np.argwhere((table > 0) & ~model.allowed)
    elif table.shape == (count,):
        table = np.pad(action_numbers("policy", table, count, choices), (0, int(model.ends)))
        pairs = np.column_stack([np.arange(len(table)), table])
        forbidden = pairs[~model.allowed[*pairs.T]]
    else:
        raise ValueError(
            f"policy has shape {table.shape}. Give an action for each of the {count} states, or "
            f"{(count, choices)} probabilities."
        )
    for state, action in forbidden:
        raise ValueError(f"The policy uses {model.name(state, action)}, which is forbidden.")
    return table


def _number_of(action: object, index: int, model: Model) -> int:
    labels = model.actions(index)
    if action not in labels:
        raise ValueError(
            f"The policy gave {action!r} in {model.name(index)}, whose actions are {labels}."
        )
    return labels.index(action)
