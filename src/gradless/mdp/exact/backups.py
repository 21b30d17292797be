"""Compiled Bellman sweeps, which bound each Q(s, a) - v(s) from both sides."""

import numpy as np
from numba.extending import register_jitable

from gradless.arrays import FloatArray, IntArray
from gradless.jit import compiled
from gradless.mdp.rows import AHEAD, EPSILON, Indices, Rows, prefetch

# An upper bound on each row's Q(s, a) - v(s); what each state's have yet to be raised by; and the
# greatest of them among the actions not in use.
Bounds = tuple[FloatArray, FloatArray, FloatArray]
# The least and greatest residual, the slack, and how many states changed action.
Summary = tuple[float, float, float, int]

_BLOCK = 256


@compiled
def sweep_all(
    rows: Rows,
    rewards: FloatArray,
    discount: float,
    values: FloatArray,
    advantages: FloatArray,
    policy: IntArray,
    residual: FloatArray,
) -> Summary:
    """Update the last three from every row. An action gives way only to a provably better one."""
    starts, columns, weights = rows
    states, actions = np.uint64(rewards.shape[0]), np.uint64(rewards.shape[1])
    low, high, slack, changes = np.inf, -np.inf, 0.0, 0
    floors = np.empty(rewards.shape[1])
    for state in range(states):
        here, best, leader = values[state], -np.inf, np.uint64(0)
        for action in range(actions):
            row = state * actions + action
            first, last = starts[row], starts[row + np.uint64(1)]
            floors[action], ceiling = _bracket(
                columns, weights, first, last, rewards[state, action], discount, values, here
            )
            advantages[row] = ceiling
            leader = np.uint64(action) if ceiling > best else leader
            best = max(best, ceiling)
        held = np.uint64(policy[state])
        chosen = leader if floors[leader] > advantages[state * actions + held] else held
        policy[state], residual[state] = chosen, best
        low, high, slack = min(low, best), max(high, best), max(slack, best - floors[chosen])
        changes += int(chosen != held)
    return low, high, slack, changes


@compiled
def sweep_rivals(
    rows: Rows,
    rewards: FloatArray,
    discount: float,
    values: FloatArray,
    step: FloatArray,
    rise: float,
    bounds: Bounds,
    policy: IntArray,
    residual: FloatArray,
) -> Summary:
    """Like `sweep_all`, after a `step` that raised no Q-value by more than `rise`.

    It reads only the rows whose `bounds` leave them a chance of being best.
    """
    advantages, drifts, runners_up = bounds
    states, actions = np.uint64(rewards.shape[0]), np.uint64(rewards.shape[1])
    flat_rewards = rewards.ravel()
    low, high, slack, changes = np.inf, -np.inf, 0.0, 0
    owners, listed = np.empty((2, _BLOCK * rewards.shape[1] + 1), np.uint32)
    under, over = np.empty((2, len(listed)))
    floors, ceilings = np.empty((2, _BLOCK))
    held = np.empty(_BLOCK, np.uint64)
    # Listing rows before reading them lets the reads overlap, with no branch in between.
    for first in range(np.uint64(0), states, np.uint64(_BLOCK)):
        count = min(np.uint64(_BLOCK), states - first)
        # The action in use goes first: it is usually still best, and rules most others out.
        for at in range(count):
            owners[at] = first + at
            listed[at] = held[at] = (first + at) * actions + np.uint64(policy[first + at])
        _bracket_listed(
            rows, flat_rewards, discount, values, owners, listed[:count], floors, ceilings
        )
        rivals = np.uint64(0)
        for at in range(count):
            state, ceiling = first + at, ceilings[at]
            residual[state] = ceiling
            drift = drifts[state] = drifts[state] + (rise - step[state])
            if runners_up[state] + drift >= ceiling:
                advantages[held[at]], runner_up = -np.inf, -np.inf
                for row in range(state * actions, state * actions + actions):
                    bound = advantages[row] = advantages[row] + drift
                    owners[rivals], listed[rivals] = state, row
                    rivals += np.uint64(bound >= ceiling)
                    runner_up = max(runner_up, bound if bound < ceiling else -np.inf)
                advantages[held[at]], drifts[state], runners_up[state] = ceiling, 0.0, runner_up
        _bracket_listed(rows, flat_rewards, discount, values, owners, listed[:rivals], under, over)
        for rival in range(rivals):
            state, row, ceiling = owners[rival], listed[rival], over[rival]
            at, loser = state - first, ceiling
            advantages[row], residual[state] = ceiling, max(residual[state], ceiling)
            if under[rival] > ceilings[at]:
                policy[state], loser = row - state * actions, ceilings[at]
                floors[at], ceilings[at] = under[rival], ceiling
            runners_up[state] = max(runners_up[state], loser)
        for at in range(count):
            best = residual[first + at]
            low, high, slack = min(low, best), max(high, best), max(slack, best - floors[at])
            changes += (first + at) * actions + np.uint64(policy[first + at]) != held[at]
    return low, high, slack, changes


def bracket_all(
    rows: Rows, rewards: FloatArray, values: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each action's undiscounted Q(s, a) - v(s) from below and from above, as `(S, A)`."""
    listed = np.arange(rewards.size, dtype=np.uint32)
    owners, (under, over) = listed // np.uint32(rewards.shape[1]), np.empty((2, rewards.size))
    _bracket_listed(rows, rewards.ravel(), 1.0, values, owners, listed, under, over)
    return under.reshape(rewards.shape), over.reshape(rewards.shape)


@compiled
def _bracket_listed(
    rows: Rows,
    rewards: FloatArray,
    discount: float,
    values: FloatArray,
    owners: Indices,
    listed: Indices,
    under: FloatArray,
    over: FloatArray,
) -> None:
    starts, columns, weights = rows
    for at in range(len(listed)):
        soon = listed[np.uint64(min(at + AHEAD, len(listed) - 1))]
        prefetch(columns, starts[soon], starts[soon + np.uint32(1)])
        prefetch(weights, starts[soon], starts[soon + np.uint32(1)])
        row, here = listed[at], values[owners[at]]
        first, last = starts[row], starts[row + np.uint32(1)]
        under[at], over[at] = _bracket(
            columns, weights, first, last, rewards[row], discount, values, here
        )


@register_jitable(_nrt=False, forceinline=True)  # type: ignore[untyped-decorator]
def _bracket(
    columns: Indices,
    weights: FloatArray,
    first: int,
    last: int,
    reward: float,
    discount: float,
    values: FloatArray,
    here: float,
) -> tuple[float, float]:
    """Bound one row's Q(s, a) - v(s), where v(s) is `here`."""
    # Summing differences keeps the rounding to their size, not that of the values.
    change = size = 0.0
    for entry in range(first, last):
        term = weights[entry] * (values[columns[entry]] - here)
        change += term
        size += abs(term)
    decay = (1 - discount) * here
    advantage = reward + discount * change - decay
    # A forbidden action needs a finite error, to stay at -inf.
    scale = min(abs(reward), 1e300) + abs(decay)
    error = EPSILON * (2.0 * (last - first + 2) * size + 3 * scale)
    return advantage - error, advantage + error
