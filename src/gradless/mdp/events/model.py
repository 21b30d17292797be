"""Systems whose controller sees only events, after Cao's event-based optimization."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.mdp.exact.chains import stationary, stationary_potentials
from gradless.mdp.exact.linear import DENSE_STATES
from gradless.mdp.exact.solution import describe
from gradless.mdp.forms import numbers
from gradless.mdp.model import Model, action_numbers, distributions
from gradless.sampling.alias import AliasTable


@dataclass(frozen=True, repr=False, eq=False)
class EventEvaluation:
    """What one event policy earns.

    Attributes
    ----------
    policy : ndarray, shape (E,)
    gain : float
        The average reward a step.
    stationary, potentials : ndarray, shape (S,)
    q_values : ndarray, shape (S, E, A)
        The reward plus the expected potential of the next state; -inf where it cannot happen.
    """

    policy: IntArray
    gain: float
    stationary: FloatArray
    potentials: FloatArray
    q_values: FloatArray

    def __repr__(self) -> str:
        return describe(self, "policy", "gain", "stationary", "potentials")


class EventModel:
    """In each step an event happens, the controller sees it and acts, and the state moves on.

    Parameters
    ----------
    events : array_like, shape (S, E)
        The probability of each event in each state.
    transitions : array_like or sparse matrix
        Dense `(S, E, A, S)`, or sparse `(S*E*A, S)` with row `(s*E + e)*A + a`.
    rewards : array_like, shape (S, E, A)
        `-inf` forbids an action for that event. Entries of an event that cannot happen in a state
        are ignored.

    Examples
    --------
    >>> coin = EventModel([[0.5, 0.5]], np.ones((1, 2, 2, 1)), [[[1, 0], [0, 3]]])
    >>> coin.evaluate([0, 1]).gain
    2.0
    """

    def __init__(self, events: ArrayLike, transitions: Any, rewards: ArrayLike) -> None:
        self.events = distributions("events", events)
        rewards = numbers("rewards", rewards)
        if rewards.ndim != 3 or rewards.shape[:2] != self.events.shape:
            raise ValueError(
                f"events has shape {self.events.shape} and rewards {rewards.shape}. "
                "They must be (S, E) and (S, E, A)."
            )
        states, kinds, actions = rewards.shape
        if not sparse.issparse(transitions):
            transitions = numbers("transitions", transitions)
        if transitions.shape not in ((*rewards.shape, states), (rewards.size, states)):
            raise ValueError(
                f"transitions has shape {transitions.shape}. Give a dense "
                f"{(*rewards.shape, states)} array or a sparse {(rewards.size, states)} matrix."
            )
        possible = self.events[..., None] > 0
        self.rewards = np.where(possible, rewards, -np.inf)
        self.allowed: BoolArray = ((rewards != -np.inf) | ~possible).all(axis=0)
        for event in np.flatnonzero(~self.allowed.any(axis=1)):
            raise ValueError(f"No action is allowed in every state where event {event} can happen.")
        self._model = _Pairs(transitions.reshape(-1, states), self.rewards)
        entries = self._model.transitions.tocoo()
        self._sources, pairs = np.divmod(entries.row.astype(np.int64), kinds * actions)
        self._kinds, self._actions = np.divmod(pairs, actions)
        self._targets = entries.col
        self._weights = entries.data * self.events[self._sources, self._kinds]
        self._tables: dict[int, tuple[AliasTable, Any]] = {}

    def __repr__(self) -> str:
        return "EventModel({:,} states, {:,} events, {:,} actions)".format(*self.rewards.shape)

    def evaluate(self, policy: ArrayLike) -> EventEvaluation:
        """Return what an action for each event earns. A multichain policy is refused."""
        chosen = action_numbers("policy", policy, *self.allowed.shape)
        kinds = np.arange(len(chosen))
        for event in kinds[~self.allowed[kinds, chosen]]:
            raise ValueError(
                f"The policy uses action {chosen[event]}, forbidden for event {event}."
            )
        paid = np.where(self.events > 0, self.rewards[:, kinds, chosen], 0)
        earned = (self.events * paid).sum(axis=1)
        shares, potentials = self._long_run(chosen[self._kinds] == self._actions, earned)
        gain = float(shares @ earned)
        return EventEvaluation(chosen, gain, shares, potentials, self.look_ahead(potentials))

    def look_ahead(self, potentials: FloatArray) -> FloatArray:
        """Return each reward plus the expected potential of the next state, as `(S, E, A)`."""
        return self.rewards + (self._model.transitions @ potentials).reshape(self.rewards.shape)

    def observe(self, state: int, rng: np.random.Generator) -> int:
        """Draw the event that happens in `state`."""
        if ~state not in self._tables:
            self._tables[~state] = AliasTable(self.events[state]), None
        return self._tables[~state][0].draw(rng=rng)

    def advance(
        self, state: int, event: int, action: int, rng: np.random.Generator
    ) -> tuple[int, float]:
        """Draw the next state, and return it with the reward."""
        _, kinds, actions = self.rewards.shape
        row = (state * kinds + event) * actions + action
        if row not in self._tables:
            moves = self._model.transitions[[row]]
            self._tables[row] = AliasTable(moves.data), moves.indices.tolist()
        table, targets = self._tables[row]
        return targets[table.draw(rng=rng)], self.rewards.item(row)

    def _long_run(self, used: BoolArray, earned: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the stationary distribution and potentials of the chain of the `used` entries."""
        count = len(earned)
        sources, targets, weights = self._sources[used], self._targets[used], self._weights[used]
        if count <= DENSE_STATES:
            # A search evaluates thousands of small chains, and one inverse serves both purposes.
            chain = np.bincount(sources * count + targets, weights, count**2).reshape(count, count)
            with suppress(np.linalg.LinAlgError):
                inverse = np.linalg.inv(np.eye(count) - chain + 1 / count)
                if np.abs(inverse).max() < 1e5:
                    shares, relative = inverse.mean(axis=0).clip(0), inverse @ earned
                    return shares, relative + shares @ (earned - relative)
        matrix = sparse.csr_array((weights, (sources, targets)), shape=(count, count))
        shares = stationary(matrix, self._model.name)
        return shares, stationary_potentials(matrix, earned, shares)


class _Pairs(Model):
    """The model whose actions are pairs of an event and an action, named so in messages."""

    def __init__(self, transitions: Any, rewards: FloatArray) -> None:
        self._choices = rewards.shape[2]
        super().__init__(transitions, rewards.reshape(len(rewards), -1))

    def name(self, index: Any, action: Any = None) -> str:
        if action is None:
            return super().name(index)
        return "state {}, event {}, action {}".format(index, *divmod(action, self._choices))
