"""`learn_events`: the best action for each event, from one simulated path."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import require_memory, whole_number
from gradless.mdp.events.model import EventModel
from gradless.mdp.events.search import solve_events
from gradless.mdp.exact.solution import describe
from gradless.mdp.exploring import Actions, menu_maker
from gradless.sampling.streams import Seed, generator

Observe = Callable[[Any, np.random.Generator], Hashable]
Advance = Callable[[Any, Any, Any, np.random.Generator], tuple[Any, float]]

# The share of random actions in each equal stretch of the path. One more stretch has none.
EXPLORATION = (1.0, 0.5, 0.4, 0.3, 0.3, 0.2, 0.2)
BATCHES = 20
MOST_STATES = 20_000


@dataclass(frozen=True, repr=False, eq=False)
class LearnedEvents:
    """An event policy that was learned from a sample path.

    Attributes
    ----------
    policy : dict
        The action for each event that was seen.
    gain, stderr : float
        Its reward a step over the last eighth of the path, which played no part in choosing it,
        and the standard error of that by batch means.
    potentials : dict
        The estimated potential of each state that was seen while learning.
    """

    policy: dict[Any, Any]
    gain: float
    stderr: float
    potentials: dict[Any, float]

    def __repr__(self) -> str:
        return describe(self, "policy", "gain", "stderr")


def learn_events(
    observe: Observe,
    advance: Advance,
    start: Any,
    actions: Actions,
    *,
    steps: int = 200_000,
    summary: Callable[[Any], Hashable] | None = None,
    seed: Seed = None,
) -> LearnedEvents:
    """Learn an action for each event along one path of a simulator, which is never reset.

    After each stretch of the path, potentials are estimated from all the moves so far, and the
    policy is improved as in `solve_events`.

    Parameters
    ----------
    observe : callable
        `observe(state, rng)` returns the event, which must be hashable.
    advance : callable
        `advance(state, event, action, rng)` returns the next state and the reward.
    start : object
        The first state.
    actions : iterable or callable
        The actions, or a function that gives those of an event.
    steps : int
        The length of the path.
    summary : callable, optional
        Maps a state to what its potential mostly depends on. Use it where states are not hashable,
        or more than 20,000 are seen.
    seed : int, optional

    Examples
    --------
    >>> def advance(state, coin, guess, rng):
    ...     return state, float(guess == coin)
    >>> toss = lambda state, rng: "heads" if rng.random() < 0.5 else "tails"
    >>> learned = learn_events(toss, advance, 0, ["heads", "tails"], steps=1000, seed=0)
    >>> learned.policy["tails"], learned.gain
    ('tails', 1.0)
    """
    for name, function in (("observe", observe), ("advance", advance)):
        if not callable(function):
            raise TypeError(f"{name} = {function!r} must be a function.")
    stretches = len(EXPLORATION) + 1
    steps = whole_number("steps", steps, least=stretches * BATCHES)
    require_memory(120 * steps, f"A path of {steps:,} steps", "Use fewer.")
    length, rng = steps // stretches, generator(seed)
    path = _Path(observe, advance, start, actions, summary, rng)
    for stretch, exploration in enumerate(EXPLORATION):
        path.run(length, exploration)
        model, last = path.estimate(), stretch == len(EXPLORATION) - 1
        # An evaluation costs about as much as simulating a step for every few states.
        effort = min(5000, 20 + steps // len(path.states)) // (1 if last else 5)
        best = solve_events(
            model,
            initial_policy=path.policy,
            enumerate_up_to=effort if last else 0,
            restarts=10 if last else 0,
            max_evaluations=effort,
            seed=rng,
        )
        path.policy = best.policy.tolist()
    learned = len(path.rewards)
    potentials = dict(zip(path.states, best.potentials.tolist(), strict=True))
    path.run(steps - learned, 0.0)
    rewards = np.array(path.rewards[learned:])
    means = [batch.mean() for batch in np.array_split(rewards, BATCHES)]
    return LearnedEvents(
        {event: path.menus[kind][path.policy[kind]] for event, kind in path.events.items()},
        float(rewards.mean()),
        float(np.std(means, ddof=1)) / math.sqrt(BATCHES),
        potentials,
    )


class _Path:
    """The simulator's one path, with its states and events numbered as they appear."""

    def __init__(
        self,
        observe: Observe,
        advance: Advance,
        start: Any,
        actions: Actions,
        summary: Callable[[Any], Hashable] | None,
        rng: np.random.Generator,
    ) -> None:
        self._observe, self._advance, self._summary = observe, advance, summary
        self._state, self._menu_of, self._rng = start, menu_maker(actions), rng
        self.states: dict[Hashable, int] = {}
        self.events: dict[Hashable, int] = {}
        self.menus: list[tuple[Any, ...]] = []
        self.policy: list[int] = []
        self.rewards: list[float] = []
        self._moves: list[int] = []

    def run(self, steps: int, exploration: float) -> None:
        state, rng, summary = self._state, self._rng, self._summary
        for uniform in rng.random(steps).tolist():
            key = state if summary is None else summary(state)
            event = self._observe(state, rng)
            try:
                # The last stretch is only measured, so it adds no states.
                place = self.states.setdefault(key, len(self.states)) if exploration else 0
                kind = self.events.setdefault(event, len(self.events))
            except TypeError as error:
                raise TypeError(
                    f"The state {key!r} and the event {event!r} must be hashable. Use tuples, or "
                    "pass a summary of the state."
                ) from error
            if kind == len(self.menus):
                self._meet(event)
            if place == MOST_STATES:
                raise ValueError(
                    f"The path has seen over {MOST_STATES:,} states, the last being {key!r}. Pass "
                    "summary=, to group states that are worth about the same."
                )
            menu = self.menus[kind]
            exploring = uniform < exploration
            choice = int(uniform / exploration * len(menu)) if exploring else self.policy[kind]
            outcome = self._advance(state, event, menu[choice], rng)
            try:
                state, reward = outcome
                finite = math.isfinite(reward)
            except (TypeError, ValueError):
                finite = False
            if not finite:
                raise ValueError(
                    f"advance gave {outcome!r} for event {event!r} and action {menu[choice]!r} in "
                    f"state {key!r}. It must return the next state and a finite reward."
                )
            self._moves += place, kind, choice
            self.rewards.append(reward)
        self._state = state

    def estimate(self) -> EventModel:
        """Return the model whose frequencies are those of the path."""
        shape = len(self.states), len(self.events), max(map(len, self.menus))
        require_memory(100 * math.prod(shape), f"A table of shape {shape}", "Use fewer events.")
        sources, kinds, choices = np.array(self._moves).reshape(-1, 3).T
        # Closing the path into a loop leaves no state without a way on.
        targets, rewards = np.roll(sources, -1), np.array(self.rewards, float)
        situations = sources * shape[1] + kinds
        count = shape[0] * shape[1]
        seen, earned, moves = _tally(situations, count, targets, shape[0], rewards)
        rows = situations * shape[2] + choices
        tried, paid, went = _tally(rows, count * shape[2], targets, shape[0], rewards)
        # Each action also gets one average outcome of its state and event. So one that was never
        # tried looks neutral, and none can seem to trap the system in a lucky state.
        parent = np.arange(count).repeat(shape[2])
        share = 1 / np.maximum(seen, 1)[parent]
        transitions = (went + moves[parent].multiply(share[:, None])).multiply(
            1 / (tried + 1)[:, None]
        )
        means = ((paid + earned[parent] * share) / (tried + 1)).reshape(shape)
        listed = np.arange(shape[2]) < np.array([len(menu) for menu in self.menus])[:, None]
        frequencies = seen.reshape(shape[:2])
        return EventModel(
            frequencies / frequencies.sum(axis=1, keepdims=True),
            transitions,
            np.where(listed, means, -np.inf),
        )

    def _meet(self, event: Hashable) -> None:
        self.menus.append(self._menu_of(event))
        self.policy.append(0)
        if not self.menus[-1]:
            raise ValueError(f"There is no allowed action for event {event!r}.")


def _tally(
    rows: IntArray, count: int, targets: IntArray, states: int, rewards: FloatArray
) -> tuple[Any, Any, Any]:
    """Return each row's visits, total reward, and moves to each state."""
    moves = sparse.csr_array((np.ones(len(rows)), (rows, targets)), shape=(count, states))
    return np.bincount(rows, minlength=count), np.bincount(rows, rewards, count), moves
