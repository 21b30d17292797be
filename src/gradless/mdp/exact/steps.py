"""The methods. Each proposes a step for the values; the sweep that follows judges it."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.mdp.exact.bellman import Bellman
from gradless.mdp.exact.following import FollowingChain
from gradless.mdp.exact.linear import APERIODIC_PACE, LinearSolver, sweeps
from gradless.mdp.exact.marching import march, relax
from gradless.mdp.exact.seidel import Seidel
from gradless.mdp.model import Model

LEAST_LEAK = 1e-12
# Ending is a leak already, so this one only has to keep a policy that never ends solvable.
EPISODIC_LEAK = 1e-7


class ValueIteration:
    """Steps to Tv. An `episodic` model has no discount, and its best average reward is 0."""

    stuck = False

    def __init__(self, model: Model, bellman: Bellman, episodic: bool = False) -> None:
        self._model, self._bellman, self._episodic = model, bellman, episodic

    def step(self, needed: float) -> FloatArray:
        """Return a step, up to a constant. Shrinking the residual by `needed` would be enough."""
        return self._bellman.residual * (APERIODIC_PACE if self._bellman.discount == 1 else 1.0)


class ModifiedPolicyIteration(ValueIteration):
    """Evaluates the greedy policy in part, and further as the policy settles."""

    def __init__(self, model: Model, bellman: Bellman, episodic: bool = False) -> None:
        super().__init__(model, bellman, episodic)
        self._chain = FollowingChain(bellman.rows, *model.rewards.shape)

    def step(self, needed: float) -> FloatArray:
        bellman = self._bellman
        chain = self._chain.under(bellman.policy)
        return sweeps(chain, bellman.discount, bellman.residual, self._depth(needed), limit=50)

    def _depth(self, needed: float) -> float:
        """Return how far to shrink the residual: to about what the next changes will add."""
        changing = self._bellman.changes / len(self._bellman.values)
        return min(0.1, max(needed, 1.5 * changing, 1e-10))


class PolicyIteration(ModifiedPolicyIteration):
    """Evaluates the greedy policy in full.

    Without a discount the system is singular, so the chain is made to leak a little. That slows
    only what mixes more slowly than the leak, and copes with policies that split the chain.
    """

    def __init__(self, model: Model, bellman: Bellman, episodic: bool = False) -> None:
        super().__init__(model, bellman, episodic)
        self._solver = LinearSolver(len(bellman.values))
        self._leak = 1e-7
        self._leaked = 0.0  # How much of the residual's spread the last step left to the leak.
        self._record, self._stalled = np.inf, 0
        self._patience = 50 + len(bellman.values)

    def step(self, needed: float) -> FloatArray:
        self._note_progress()
        return self._solve(1e-10)[0]

    def _note_progress(self) -> None:
        """Count the steps since the spread last halved, and leak less if that is why."""
        bellman = self._bellman
        self._stalled += 1
        if bellman.spread <= self._record / 2:
            self._record, self._stalled = bellman.spread, 0
        elif self._leaked > self._record / 4 and not (bellman.changes and self._stalled % 4):
            self._leak = max(self._leak / 10, LEAST_LEAK)
            self.stuck = self._leak == LEAST_LEAK and self._stalled > (
                self._patience if bellman.changes else min(self._patience, 100)
            )

    def _solve(self, reduction: float) -> tuple[FloatArray, float | None]:
        """Return the step, and the residual that it leaves if that is the same in every state."""
        bellman = self._bellman
        chain = self._chain.under(bellman.policy)
        # Where most states have the same residual, removing it leaves the solver least to do.
        sample = bellman.residual[:: 1 + len(bellman.values) // 1009]
        gain = 0.0 if self._episodic else float(np.median(sample))
        b = bellman.residual - gain
        step = self._solver.solve(chain, self._leaky_discount(), b, reduction)
        if step is None:
            return sweeps(chain, bellman.discount, b, reduction, limit=10_000), None
        leak = bellman.discount - self._leaky_discount()
        self._leaked = leak * float(np.ptp(step))
        if self._episodic:
            return step, 0.0
        level = self._leaked <= 0.02 * bellman.spread
        return step, gain + leak * float(step.mean()) if level else None

    def _leaky_discount(self) -> float:
        return min(self._bellman.discount, 1 - self._leak)


class Auto(PolicyIteration):
    """Sweeps while that is quick. Then marches once, and goes on with rough solves."""

    def __init__(self, model: Model, bellman: Bellman, episodic: bool = False) -> None:
        super().__init__(model, bellman, episodic)
        self._seidel, self._leak = Seidel(), EPISODIC_LEAK if episodic else 1e-4
        self._quick, self._choices = True, model.rewards.shape[1] > 1
        self._patience = 100 + 3 * math.isqrt(len(bellman.values))

    def step(self, needed: float) -> FloatArray:
        bellman = self._bellman
        self._note_progress()
        if self._quick:
            chain = self._chain.under(bellman.policy)
            step = self._seidel.solve(
                chain, bellman.discount, bellman.residual, self._depth(needed)
            )
            if step is not None and self._stalled < 4:
                return step
            self._quick, self._record = False, bellman.spread
            # Values that have come a long way already are better than a guess.
            if self._choices and bellman.base is None and needed < 1e-3:
                # The march supposes that a reward can be had again and again.
                rewards = bellman.rewards.clip(max=0) if self._episodic else bellman.rewards
                guess = march(self._model.transitions, rewards, self._leaky_discount())
                self._record = np.inf
                return guess - bellman.values
        # Rough solves could cycle and exact ones cannot. So the error allowed follows the least
        # residual so far, and shrinks during a stall.
        allowed = 0.02 * 0.3 ** (self._stalled // 4) * self._record
        step, gain = self._solve(min(0.1, max(allowed / bellman.spread, needed / 3, 1e-10)))
        if gain is not None and bellman.changes > 1 and self._choices and self._stalled < 16:
            values = bellman.values + step
            relax(bellman.rows, bellman.rewards, bellman.discount, gain, values)
            return values - bellman.values
        return step


METHODS = {
    "auto": Auto,
    "value_iteration": ValueIteration,
    "policy_iteration": PolicyIteration,
    "modified_policy_iteration": ModifiedPolicyIteration,
}
