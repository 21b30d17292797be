"""The Bellman residual, which is the one source of every error bound."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.mdp.exact.backups import sweep_all, sweep_rivals
from gradless.mdp.rows import EPSILON, Rows

# With fewer transitions a state than this, reading them all is quicker than choosing among them.
FEW_TRANSITIONS = 40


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
        self._bounds = rewards.flatten(), np.zeros(len(rewards)), np.full(len(rewards), np.inf)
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
        if len(self.rows[1]) < FEW_TRANSITIONS * len(step):
            self._sweep_all()
        else:
            rounding = 16 * EPSILON * (self.size + self.stride + max(self.high, -self.low))
            rise = self.discount * most + rounding
            self.low, self.high, self.slack, self.changes = sweep_rivals(
                *self._problem, step, rise, self._bounds, self.policy, self.residual
            )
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
        self._bounds[1][:], self._bounds[2][:] = 0.0, np.inf
        self.low, self.high, self.slack, self.changes = sweep_all(
            *self._problem, self._bounds[0], self.policy, self.residual
        )

    @property
    def _problem(self) -> tuple[Rows, FloatArray, float, FloatArray]:
        return self.rows, self.rewards, self.discount, self.values

    def _slack_of_base(self, base: FloatArray) -> float:
        """Return the rounding that `rebase` left in the rewards of the actions now in use."""
        in_use = np.arange(self.rewards.shape[1]) == self.policy[:, None]
        rewards = np.where(in_use, self._given_rewards, -np.inf)
        scratch = np.empty(rewards.size), self.policy.copy(), np.empty_like(base)
        return sweep_all(self.rows, rewards, self.discount, base, *scratch)[2]
