"""The best total of the policies that end, or that come to rest where nothing is earned.

With its free cycles merged, such a model has an average reward of 0 and one set of relative values,
which are the totals. So the methods for average reward find them, and `proof` bounds their error.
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
from gradless.mdp.rows import EPSILON, Sparse, rows_of

# The error is about the residual times the length of an episode, which is first taken to be this.
GUESSED_STEPS = 1000
# Sweeps gain one step of an episode each. After this many iterations, `auto` takes over from them.
SWEEPING_PATIENCE = 1000
# A bound that misses by less than this factor is cheaper to meet than to sharpen.
NEAR_MISS = 1000
# A cycle sums to zero if its advantages are within this many residuals, once those are rounding.
CANCELLING = 100

_TOO_LONG = (
    "Some policy that is as good as the best, to within rounding, takes too many steps to end. "
    "Add a small cost to each step, or use a discount below 1."
)


def solve_total(model: Model, effort: Effort, initial: FloatArray | None = None) -> Answer:
    """Return the best undiscounted totals, or raise `EndlessError`."""
    merged = Merged(
        _without_zeros(model.transitions), model.rewards, model.rewards == 0, may_wait=True
    )
    refusals = Refusals(merged.model, lambda at: model.name(merged.origins[at]), model.minimize)
    refusals.check_graph()
    search = _Search(merged, effort, refusals)
    if initial is not None:
        search.bellman.move(np.r_[0, initial[merged.origins[1:]]])
    answer = search.run()
    if answer.bound == np.inf and answer.iterations < effort.max_iterations:
        answer = _past_cancelling_cycles(search, answer)
    for state in np.flatnonzero(merged.waits[np.arange(len(answer.policy)), answer.policy]):
        if answer.values[merged.places[merged.origins[state]]] <= answer.bound:
            note = f"From {refusals.name(state)} it is best to wait for ever, which is free."
            answer = replace(answer, note=note)
            break
    return _unmerged(answer, merged)


class _Search:
    """Shrinks the residual of a merged model until the bound meets the target."""

    def __init__(
        self, merged: Merged, effort: Effort, refusals: Refusals, doubt: float = 0.0
    ) -> None:
        self.model, self.effort, self.refusals = merged.model, effort, refusals
        self.bellman = Bellman(rows_of(self.model.transitions), self.model.rewards, 1.0)
        self._waits, self._doubt = merged.waits, doubt
        self._stepper = METHODS[effort.method](self.model, self.bellman, episodic=True)
        self._iterations = 0
        self._clock: FloatArray | None = None

    def run(self) -> Answer:
        if len(self.model.states) == 1:
            return Answer(np.zeros(1), np.zeros(1, np.int64), 0.0, 0)
        target = self.effort.target
        enough = target / GUESSED_STEPS
        while True:
            reason = self._improve(enough)
            self.evidence = Evidence(self.model, self.bellman, self._doubt)
            policy = self._policy()
            bound = self._bound(policy, last=reason is not None)
            if bound <= target or reason is not None:
                break
            enough = min(enough, self.bellman.spread) * np.clip(target / bound / 4, 1e-4, 0.25)
        if bound == np.inf:
            policy = _made_to_end(self.model, policy)
        if reason is None or (reason == ROUNDING and bound < np.inf):
            reason = ROUNDING
        elif self._iterations < self.effort.max_iterations:
            reason = _TOO_LONG
        steps = bound / (self.evidence.residual or np.inf)
        return Answer(self.evidence.values, policy, bound, self._iterations, reason, steps)

    def _improve(self, enough: float) -> str | None:
        """Bring the residual down to `enough`, or return why that cannot be done."""
        most = self.effort.max_iterations
        sweeping = not isinstance(self._stepper, PolicyIteration)
        limit = min(most, SWEEPING_PATIENCE) if sweeping else most
        check = self.refusals.check_gain
        count, reason = iterate(
            self.bellman, self._stepper, enough, limit - self._iterations, check
        )
        self._iterations += count
        if reason is not None and self._iterations == most:
            return capped(most)
        if reason is not None and sweeping:
            self._stepper = Auto(self.model, self.bellman, episodic=True)
            return self._improve(enough)
        return reason

    def _policy(self) -> IntArray:
        """Return the greedy policy, but one that ends rather than waits where that is as good."""
        policy = self.bellman.policy.copy()
        if not self._waits[np.arange(len(policy)), policy].any():
            return policy
        steps = route(self.model.transitions, self.evidence.tied(1) & ~self._waits, np.array([END]))
        return np.where(steps >= 0, steps, policy)

    def _bound(self, policy: IntArray, last: bool) -> float:
        evidence, target = self.evidence, self.effort.target
        # Where every step costs something, or every step pays, the values are a clock themselves.
        clock = np.abs(evidence.values) if self._clock is None else self._clock
        bound = evidence.bound(policy, clock)
        if bound > target * (1 if last else NEAR_MISS):
            slowest = evidence.slowest_clock()
            if slowest is not None and (sharper := evidence.bound(policy, slowest)) < bound:
                self._clock, bound = slowest, sharper
        return bound


def _past_cancelling_cycles(search: _Search, failed: Answer) -> Answer:
    """Solve a model that has cycles whose rewards are not zero, but sum to zero.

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
    name = search.refusals.name
    refusals = replace(
        search.refusals, model=merged.model, name=lambda at: name(merged.origins[at])
    )
    rest = _unmerged(_Search(merged, left, refusals, doubt).run(), merged)
    values = failed.values + rest.values
    earned = _totals(
        model.chain(rest.policy), model.rewards[np.arange(len(values)), rest.policy], effort
    )
    bound = max(rest.bound + doubt, float(np.abs(values - earned.values).max()) + earned.bound)
    bound += 4 * EPSILON * float(np.abs(failed.values).max() + np.abs(values).max())
    return replace(rest, values=values, bound=bound, iterations=failed.iterations + rest.iterations)


def _steps_across(model: Model, merged: Merged, effort: Effort) -> float:
    """Bound the expected steps from any state of a merged set to its first state."""
    members = np.flatnonzero(merged.inner.any(axis=1))
    firsts = members[np.unique(merged.labels[members], return_index=True)[1]]
    actions = route(model.transitions, merged.inner, firsts)
    rows = np.where(actions >= 0, np.arange(len(actions)) * model.rewards.shape[1] + actions, END)
    steps = _totals(model.transitions[rows], 1.0 * (actions >= 0), effort)
    return float(steps.values.max()) + steps.bound


def _totals(chain: Sparse, earned: FloatArray, effort: Effort) -> Answer:
    """Return the totals of a chain that is known to end."""
    merged = Merged(chain, earned[:, None], earned[:, None] == 0, may_wait=False)
    refusals = Refusals(merged.model, str, minimize=False)
    return _unmerged(_Search(merged, replace(effort, method="auto"), refusals).run(), merged)


def _unmerged(answer: Answer, merged: Merged) -> Answer:
    return replace(answer, values=answer.values[merged.places], policy=merged.policy(answer.policy))


def _made_to_end(model: Model, policy: IntArray) -> IntArray:
    """Return `policy`, changed in the states from which it never ends."""
    in_use = np.arange(model.rewards.shape[1]) == policy[:, None]
    ending = np.r_[END, np.flatnonzero(route(model.transitions, in_use, np.array([END])) >= 0)]
    steps = route(model.transitions, model.allowed, ending)
    return np.where(steps >= 0, steps, policy)


def _without_zeros(transitions: Sparse) -> Sparse:
    if transitions.data.all():
        return transitions
    transitions = transitions.copy()
    transitions.eliminate_zeros()
    return transitions
