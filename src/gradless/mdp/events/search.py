"""`solve_events`: the best action for each event, from a model."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import whole_number
from gradless.mdp.events.model import EventEvaluation, EventModel
from gradless.mdp.exact.classes import MultichainError
from gradless.mdp.exact.linear import APERIODIC_PACE
from gradless.mdp.exact.solution import describe
from gradless.mdp.rows import EPSILON
from gradless.sampling.streams import Seed, generator


@dataclass(frozen=True, repr=False, eq=False)
class EventSolution(EventEvaluation):
    """The best event policy found, with the attributes of `EventEvaluation`.

    Attributes
    ----------
    optimal : bool
        Whether it is proven that no fixed choice of an action for each event earns more.
    error_bound : float
        No such choice earns more than `gain + error_bound`.
    history : ndarray
        The gain of each policy that was the best so far. It rises strictly.
    evaluations : int
        How many policies were evaluated.
    message : str
    """

    optimal: bool
    error_bound: float
    history: FloatArray
    evaluations: int
    message: str

    def __repr__(self) -> str:
        return describe(self, "policy", "gain", "optimal", "error_bound", "message")


def solve_events(
    model: EventModel,
    *,
    initial_policy: ArrayLike | None = None,
    enumerate_up_to: int = 1024,
    restarts: int = 10,
    max_evaluations: int = 5000,
    seed: Seed = 0,
) -> EventSolution:
    """Find the action for each event that earns the most reward a step in the long run.

    Potentials suggest changes, and a change is kept only if the gain truly rises, so the search
    cannot cycle.

    Parameters
    ----------
    model : EventModel
    initial_policy : array_like, optional
        Where to start. By default, the best immediate reward.
    enumerate_up_to : int
        If there are no more policies than this, try them all. 0 turns that off.
    restarts : int
        Stop when this many climbs in a row, from random policies, find nothing better.
    max_evaluations : int
        The most policies to evaluate, apart from an enumeration.
    seed : int, optional
        For the restarts.

    Examples
    --------
    >>> best = solve_events(EventModel([[0.5, 0.5]], np.ones((1, 2, 2, 1)), [[[1, 0], [0, 3]]]))
    >>> best.policy, best.gain, best.optimal
    (array([0, 1]), 2.0, True)
    """
    if not isinstance(model, EventModel):
        raise TypeError("model must be a gl.mdp.EventModel(events, transitions, rewards).")
    enumerate_up_to = whole_number("enumerate_up_to", enumerate_up_to, least=0)
    restarts, rng = whole_number("restarts", restarts, least=0), generator(seed)
    search = _Search(model, whole_number("max_evaluations", max_evaluations))
    first = search.weigh(model.rewards, np.ones(len(model.events))).argmax(axis=1)
    search.climb(first if initial_policy is None else model.evaluate(initial_policy).policy)

    enumerated = not search.proven and math.prod(map(len, search.menus)) <= enumerate_up_to
    if enumerated:
        for policy in itertools.product(*search.menus):
            search.evaluate(np.array(policy))
    fruitless = 0
    while fruitless < restarts and not (enumerated or search.finished):
        found = len(search.history)
        search.climb(np.array([rng.choice(menu) for menu in search.menus]))
        fruitless = 0 if len(search.history) > found else fruitless + 1

    best = search.best
    if best is None:
        raise MultichainError(f"No policy tried has a single average reward. {search.refusal}")
    if not (enumerated or search.proven):
        search.lower_ceiling(np.zeros_like(best.potentials), sweeps=50)
    optimal = search.proven or (enumerated and search.refusal is None)
    if optimal:
        how = "every policy was tried" if enumerated else "seeing the state would earn no more"
        message = f"It is optimal: {how}."
    elif search.finished and not enumerated:
        message = f"It is not proven optimal. Raise max_evaluations = {max_evaluations:,}."
    else:
        message = "It is not proven optimal, but no change of one action improves it."
    if search.refusal is not None and not optimal:
        message += " Multichain policies were left out."
    return EventSolution(
        **vars(best),
        optimal=optimal,
        error_bound=search.margin + (0.0 if optimal else search.ceiling - best.gain),
        history=np.array(search.history),
        evaluations=len(search.gains),
        message=message,
    )


class _Search:
    """Climbs from one policy after another, and remembers every gain."""

    def __init__(self, model: EventModel, budget: int) -> None:
        self._model, self._budget = model, budget
        self._usable = (model.events[..., None] > 0) & model.allowed
        # Any one action will do for an event that never happens.
        self.menus = [
            np.flatnonzero(allowed)[: None if chance else 1]
            for allowed, chance in zip(model.allowed, model.events.max(axis=0), strict=True)
        ]
        self.best: EventEvaluation | None = None
        self.gains: dict[bytes, float] = {}
        self.history: list[float] = []
        self.ceiling, self.margin = np.inf, 0.0
        self.refusal: MultichainError | None = None

    @property
    def proven(self) -> bool:
        return self.best is not None and self.ceiling <= self.best.gain + self.margin

    @property
    def finished(self) -> bool:
        return self.proven or len(self.gains) >= self._budget

    def weigh(self, table: FloatArray, shares: FloatArray) -> FloatArray:
        """Sum an `(S, E, A)` table over the states in which each event happens."""
        weights = shares[:, None] * self._model.events
        sums = np.einsum("se,sea->ea", weights, np.where(self._usable, table, 0))
        return np.where(self._model.allowed, sums, -np.inf)

    def evaluate(self, policy: IntArray) -> EventEvaluation | None:
        """Return what `policy` earns, or None if it is multichain."""
        try:
            found = self._model.evaluate(policy)
        except MultichainError as refusal:
            self.gains[policy.tobytes()], self.refusal = -np.inf, refusal
            return None
        self.gains[policy.tobytes()] = found.gain
        if self.best is None or found.gain > self.best.gain + self.margin:
            self.best = found
            self.history.append(found.gain)
            # A difference smaller than this could be rounding.
            paid = self._model.rewards[:, np.arange(len(policy)), policy]
            self.margin = 1e-10 * float(np.abs(paid[paid > -np.inf]).max())
            self.lower_ceiling(found.potentials, sweeps=1)
        return found

    def lower_ceiling(self, values: FloatArray, sweeps: int) -> None:
        """Bound the gain of a controller that would see the state too, by value iteration."""
        for _ in range(sweeps):
            ahead = np.where(self._usable, self._model.look_ahead(values), -np.inf).max(axis=2)
            informed = np.einsum("se,se->s", self._model.events, np.nan_to_num(ahead))
            rounding = 64 * EPSILON * np.abs(values).max()
            self.ceiling = min(self.ceiling, float((informed - values).max() + rounding))
            values = values + APERIODIC_PACE * (informed - values)

    def climb(self, policy: IntArray) -> None:
        current = self.evaluate(policy)
        while current is not None:
            current = self._first_better(current, self._neighbours(current))

    def _first_better(
        self, current: EventEvaluation, policies: Iterable[IntArray]
    ) -> EventEvaluation | None:
        for policy in policies:
            if self.finished:
                break
            if self.gains.get(policy.tobytes(), np.inf) > current.gain + self.margin:
                found = self.evaluate(policy)
                if found is not None and found.gain > current.gain + self.margin:
                    return found
        return None

    def _neighbours(self, current: EventEvaluation) -> Iterator[IntArray]:
        """Yield other policies, the most promising first."""
        # The floor lets an event that this policy never meets be judged too.
        scores = self.weigh(current.q_values, current.stationary + 1e-14)
        scores -= np.take_along_axis(scores, current.policy[:, None], axis=1)
        greedy, promise = scores.argmax(axis=1), scores.max(axis=1)
        ranked, count = np.argsort(-promise), int(np.count_nonzero(promise > 0))
        # Changing many actions shifts the states behind each event, which can undo the promise.
        while count > 1:
            policy = current.policy.copy()
            policy[ranked[:count]] = greedy[ranked[:count]]
            yield policy
            count //= 2
        for pair in np.argsort(-scores, axis=None):
            event, action = divmod(int(pair), scores.shape[1])
            if action in self.menus[event]:
                policy = current.policy.copy()
                policy[event] = action
                yield policy
