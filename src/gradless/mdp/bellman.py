"""The Bellman sweep, which is the one source of every error bound."""

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.jit import compiled
from gradless.mdp.rows import AHEAD, EPSILON, Indices, Rows, prefetch

# An upper bound on each row's Q(s, a) - v(s); what each state's have yet to be raised by; and the
# greatest of them among the actions not in use.
Bounds = tuple[FloatArray, FloatArray, FloatArray]

_BLOCK = 256
# A rise that rules no action out. Infinity would turn a forbidden action's -inf into NaN.
_ANY_RISE = 1e300


class Bellman:
    """Values v, which start at zero, with their greedy policy and their residual Tv - v.

    The true residual of each state, and that of its greedy action, lie between
    `residual - slack` and `residual`, rounding included. `low` and `high` are its extremes.
    """

    def __init__(self, rows: Rows, rewards: FloatArray, discount: float) -> None:
        self.rows, self.rewards, self.discount = rows, rewards, discount
        self.values = np.zeros(len(rewards))
        self.size = self.stride = 0.0  # The largest value, and the largest of the last step.
        self.base: FloatArray | None = None
        self._given_rewards = rewards
        self._bounds = _unswept(rewards)
        self.policy = rewards.argmax(axis=1)
        self.changes = len(rewards)
        self.residual = rewards[np.arange(len(rewards)), self.policy]
        self.low, self.high = float(self.residual.min()), float(self.residual.max())
        self.slack = 0.0

    @property
    def spread(self) -> float:
        return self.high - self.low

    def move(self, step: FloatArray) -> None:
        """Add `step` to the values, and sweep."""
        self.values += step
        self.size = float(np.abs(self.values).max())
        most = float(step.max())
        self.stride = max(most, -float(step.min()))
        rounding = 16 * EPSILON * (self.size + self.stride + max(self.high, -self.low))
        self._sweep(step, self.discount * most + rounding)
        if self.base is not None:
            self.slack += self._slack_of_base(self.base)

    def restart(self, values: FloatArray) -> None:
        """Go back to earlier `values`."""
        self.rewards, self.base = self._given_rewards, None
        self.values, self.size = values, float(np.abs(values).max())
        self._sweep_all()

    def rebase(self) -> None:
        """Set the values aside as `base`, and go on with the model of what they still lack.

        That model's rewards are the advantages. Its values start from zero, so they can take
        steps that would be lost in the last digit of the old ones.
        """
        self._sweep_all()
        self.rewards = self._bounds[0].reshape(self.rewards.shape).copy()
        self.base, self.values, self.size = self.values, np.zeros_like(self.values), 0.0

    def _sweep_all(self) -> None:
        self._bounds = _unswept(self.rewards)
        self._sweep(self.values, _ANY_RISE)

    def _sweep(self, step: FloatArray, rise: float) -> None:
        tables = self._bounds, self.policy, self.residual
        self.low, self.high, self.slack, self.changes = _sweep(
            self.rows, self.rewards, self.discount, self.values, step, rise, *tables
        )

    def _slack_of_base(self, base: FloatArray) -> float:
        """Return the rounding that `rebase` left in the rewards of the actions now in use."""
        in_use = np.arange(self.rewards.shape[1]) == self.policy[:, None]
        rewards = np.where(in_use, self._given_rewards, -np.inf)
        tables = _unswept(rewards), self.policy.copy(), np.empty_like(base)
        return _sweep(self.rows, rewards, self.discount, base, base, _ANY_RISE, *tables)[2]


def _unswept(rewards: FloatArray) -> Bounds:
    """Return the bounds that hold while the values are zero."""
    return rewards.flatten(), np.zeros(len(rewards)), np.full(len(rewards), np.inf)


@compiled
def _sweep(
    rows: Rows,
    rewards: FloatArray,
    discount: float,
    values: FloatArray,
    step: FloatArray,
    rise: float,
    bounds: Bounds,
    policy: IntArray,
    residual: FloatArray,
) -> tuple[float, float, float, int]:
    """Update the last three after a `step`, which raised no Q-value by more than `rise`.

    Return the least and greatest residual, the slack, and how many states changed action.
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
        _bracket(rows, flat_rewards, discount, values, owners, listed[:count], floors, ceilings)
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
        _bracket(rows, flat_rewards, discount, values, owners, listed[:rivals], under, over)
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


@compiled
def _bracket(
    rows: Rows,
    rewards: FloatArray,
    discount: float,
    values: FloatArray,
    owners: Indices,
    listed: Indices,
    under: FloatArray,
    over: FloatArray,
) -> None:
    """Bound Q(s, a) - v(s) from both sides, for the `listed` rows of the states `owners`."""
    starts, columns, weights = rows
    for at in range(len(listed)):
        soon = listed[np.uint64(min(at + AHEAD, len(listed) - 1))]
        prefetch(columns, starts[soon], starts[soon + np.uint32(1)])
        prefetch(weights, starts[soon], starts[soon + np.uint32(1)])
        row = listed[at]
        first, last = starts[row], starts[row + np.uint32(1)]
        # Summing differences keeps the rounding to their size, not that of the values.
        here, change, size = values[owners[at]], 0.0, 0.0
        for entry in range(first, last):
            term = weights[entry] * (values[columns[entry]] - here)
            change += term
            size += abs(term)
        reward, decay = rewards[row], (1 - discount) * here
        advantage = reward + discount * change - decay
        error = EPSILON * (2.0 * (last - first + 2) * size + 3 * (abs(reward) + abs(decay)))
        under[at], over[at] = advantage - error, advantage + error
