"""Solving a model whose free cycles are merged.

It has an average reward of 0 and one set of relative values, which are the totals. So the methods
for average reward find them, and `proof` bounds their error.
"""

from dataclasses import replace

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.mdp.exact.bellman import Bellman
from gradless.mdp.exact.iterating import ROUNDING, Answer, Effort, capped, iterate
from gradless.mdp.exact.steps import METHODS, Auto, PolicyIteration
from gradless.mdp.exact.total.graphs import route
from gradless.mdp.exact.total.merging import END, Merged
from gradless.mdp.exact.total.proof import Evidence
from gradless.mdp.exact.total.refusals import Refusals
from gradless.mdp.model import Model
from gradless.mdp.rows import Sparse, rows_of

# The error is about the residual times the length of an episode, which is first taken to be this.
GUESSED_STEPS = 1000
# Sweeps gain one step of an episode each. After this many iterations, `auto` takes over from them.
SWEEPING_PATIENCE = 1000
# A bound that misses by less than this factor is cheaper to meet than to sharpen.
NEAR_MISS = 1000

TOO_LONG = (
    "Some policy that is as good as the best, to within rounding, takes too many steps to end. "
    "Add a small cost to each step, or use a discount below 1."
)


class Search:
    """Shrinks the residual of a merged model until the bound meets the target."""

    def __init__(
        self, merged: Merged, effort: Effort, refusals: Refusals | None = None, doubt: float = 0.0
    ) -> None:
        self.model, self.effort = merged.model, effort
        self._refusals = refusals or Refusals(merged.model, str, minimize=False)
        self._origins = merged.origins
        self.bellman = Bellman(rows_of(self.model.transitions), self.model.rewards, 1.0)
        self._waits, self._doubt = merged.waits, doubt
        self._stepper = METHODS[effort.method](self.model, self.bellman, episodic=True)
        self._iterations = 0
        self._clock: FloatArray | None = None

    @property
    def capped(self) -> bool:
        return self._iterations == self.effort.max_iterations

    def start_from(self, values: FloatArray) -> None:
        """Set the first guess, which is for the states before merging."""
        self.bellman.move(np.r_[0, values[self._origins[1:]]])

    def run(self, patient: bool = True) -> Answer:
        """Return the merged model's answer. If not `patient`, stop at the first failed proof."""
        if len(self.model.states) == 1:
            return Answer(np.zeros(1), np.zeros(1, np.int64), 0.0, 0)
        target = self.effort.target
        enough = target / GUESSED_STEPS
        while True:
            reason = self.improve(enough)
            self.evidence = Evidence(self.model, self.bellman, self._doubt)
            policy = self._policy()
            hopeless = np.inf if patient or self.capped else NEAR_MISS * target
            bound = self._bound(policy, target * (1 if reason else NEAR_MISS), hopeless)
            if bound <= target or reason or (bound == np.inf and not patient):
                break
            enough = min(enough, self.bellman.spread) * np.clip(target / bound / 4, 1e-4, 0.25)
        if bound == np.inf:
            policy = made_to_end(self.model, policy)
        if self.capped:
            reason = capped(self.effort.max_iterations)
        else:
            reason = ROUNDING if reason in (None, ROUNDING) and bound < np.inf else TOO_LONG
        steps = bound / self.evidence.residual if self.evidence.residual else 1.0
        return Answer(self.evidence.values, policy, bound, self._iterations, reason, steps)

    def improve(self, enough: float) -> str | None:
        """Bring the residual down to `enough`, or return why that cannot be done."""
        most = self.effort.max_iterations
        sweeping = not isinstance(self._stepper, PolicyIteration)
        limit = min(most, SWEEPING_PATIENCE) if sweeping else most
        check = self._refusals.check_gain
        count, reason = iterate(
            self.bellman, self._stepper, enough, limit - self._iterations, check
        )
        self._iterations += count
        if reason and sweeping and not self.capped:
            self._stepper = Auto(self.model, self.bellman, episodic=True)
            return self.improve(enough)
        return reason

    def _policy(self) -> IntArray:
        """Return the greedy policy, but one that ends rather than waits where that is as good."""
        policy = self.bellman.policy.copy()
        if not self._waits[np.arange(len(policy)), policy].any():
            return policy
        steps = route(self.model.transitions, self.evidence.tied(1) & ~self._waits, np.array([END]))
        return np.where(steps >= 0, steps, policy)

    def _bound(self, policy: IntArray, good: float, hopeless: float) -> float:
        """Return the bound by the clock at hand, or by a new one if that is over `good`."""
        evidence = self.evidence
        # Where every step costs something, or every step pays, the values are a clock themselves.
        clock = np.abs(evidence.values) if self._clock is None else self._clock
        bound = evidence.bound(policy, clock)
        if bound > good:
            slowest = evidence.slowest_clock(hopeless)
            if slowest is not None and (sharper := evidence.bound(policy, slowest)) < bound:
                self._clock, bound = slowest, sharper
        return bound


def totals(transitions: Sparse, rewards: FloatArray, policy: IntArray, effort: Effort) -> Answer:
    """Return the totals of a policy that is known to end. An action of -1 ends at once."""
    rows = np.where(policy >= 0, np.arange(len(policy)) * rewards.shape[1] + policy, END)
    earned = np.where(policy >= 0, rewards.ravel()[rows], 0)[:, None]
    merged = Merged(transitions[rows], earned, earned == 0, may_wait=False)
    return unmerged(Search(merged, replace(effort, method="auto")).run(), merged)


def unmerged(answer: Answer, merged: Merged) -> Answer:
    return replace(answer, values=answer.values[merged.places], policy=merged.policy(answer.policy))


def made_to_end(model: Model, policy: IntArray) -> IntArray:
    """Return `policy`, changed in the states from which it never ends."""
    in_use = np.arange(model.rewards.shape[1]) == policy[:, None]
    ending = np.r_[END, np.flatnonzero(route(model.transitions, in_use, np.array([END])) >= 0)]
    steps = route(model.transitions, model.allowed, ending)
    return np.where(steps >= 0, steps, policy)
