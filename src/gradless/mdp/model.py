"""A checked decision process."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.jit import vectorized
from gradless.mdp.forms import depends_on_next_state, expected_rewards, numbers, sizes_of, stacked
from gradless.mdp.rows import EPSILON, Rows, Sparse, row_maxima, rows_of

# Wide enough for float32, and too narrow for a typing slip.
SUM_TOLERANCE = 2e-6
LARGEST_REWARD = 1e200
MOST_ENTRIES = 2**31 - 1

Figure = TypeVar("Figure", float, FloatArray)


class Model:
    """A finite decision process, checked once for any number of solves.

    Parameters
    ----------
    transitions : array_like, sparse matrix or list of matrices
        Dense `(S, A, S)`, sparse `(S*A, S)` with row `s*A + a`, or a list of `A` matrices `(S, S)`.
    rewards : array_like, sparse matrix or list of matrices
        `(S, A)`, or in a form of `transitions` if they depend on the next state. `-inf` forbids an
        action, whose transitions are then ignored.
    minimize : bool
        Take `rewards` as costs, of which `inf` forbids. The attribute `.rewards` is always the
        `(S, A)` table to maximize, so it then holds the negated costs.
    layout : {"state_first", "action_first"}, optional
        Whether a dense array is `(S, A, S)` or `(A, S, S)`. Needed only where S equals A.
    states, actions : sequence, optional
        A label for each state, and for each state a sequence of labels for its actions.
    ends : bool
        Whether the last state stands for the end of an episode. It has no label, and is left out
        of policies and results.
    start : array_like, optional
        The probability that an episode starts in each state. By default all are alike.

    Examples
    --------
    >>> Model([[[0.5, 0.5]], [[0.0, 1.0]]], [[1.0], [0.0]])
    Model(2 states, 1 actions, 3 transitions)
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        *,
        minimize: bool = False,
        layout: str | None = None,
        states: Sequence[Hashable] | None = None,
        actions: Sequence[Sequence[Any]] | None = None,
        ends: bool = False,
        start: ArrayLike | None = None,
    ) -> None:
        self.minimize = minimize
        moves = None
        if depends_on_next_state(rewards, transitions):
            moves = stacked(transitions, *sizes_of(transitions), layout)
            rewards = expected_rewards(moves, rewards, layout, self.signed(-np.inf))
        table = self.signed(numbers("rewards", rewards))
        self.rewards: FloatArray = np.require(table, requirements=["C", "W"])
        if self.rewards.ndim != 2 or not self.rewards.size:
            raise ValueError(
                f"rewards has shape {self.rewards.shape}, and must be (S, A): one for each state "
                "and action. If they depend on the next state, give them the shape of transitions."
            )
        count, choices = self.rewards.shape
        self.ends, self.start = ends, None if start is None else distributions("start", start)
        self.states = range(count - ends) if states is None else states
        self._actions = actions
        for name, labels in (("states", states), ("actions", actions), ("start", self.start)):
            if labels is not None and len(labels) != count - ends:
                raise ValueError(f"{name} has {len(labels)} entries, for {count - ends} states.")
        self._check_rewards()
        moves = stacked(transitions, count, choices, layout) if moves is None else moves
        self.transitions: Sparse = self._checked(moves)

    def __repr__(self) -> str:
        return (
            f"Model({len(self.states):,} states, {self.rewards.shape[1]:,} actions, "
            f"{self.transitions.nnz:,} transitions)"
        )

    @property
    def allowed(self) -> BoolArray:
        return self.rewards > -np.inf

    @property
    def noun(self) -> str:
        return "cost" if self.minimize else "reward"

    def signed(self, figure: Figure) -> Figure:
        """Turn rewards into the user's own sign, or back."""
        return 0.0 - figure if self.minimize else figure  # Plain negation would print -0.

    def as_costs(self) -> "Model":
        """Return this model with the numbers that it was given taken as costs."""
        if self.minimize:
            return self
        twin = copy.copy(self)
        twin.minimize, twin.rewards = True, np.where(self.allowed, 0.0 - self.rewards, -np.inf)
        return twin

    def has_labels_of(self, other: "Model") -> bool:
        """Whether the numbers of states and actions mean the same in both models."""
        pairs = (self.states, other.states), (self._actions, other._actions)
        return all(
            one is two or (type(one) is range and one == two) or _listed(one) == _listed(two)
            for one, two in pairs
        )

    def actions(self, index: int) -> Sequence[Any]:
        """Return the labels of the actions in the state at `index`."""
        return range(self.rewards.shape[1]) if self._actions is None else self._actions[index]

    def index(self, state: Hashable) -> int:
        """Return the place of `state` in arrays of values and policies."""
        if state not in self._places:
            raise KeyError(f"{state!r} is not a state of this model. They are in its .states.")
        return self._places[state]

    def for_each_state(self, name: str, given: Any) -> Any:
        """Return a list for a function or a dict of your own states, and anything else as it is."""
        if isinstance(given, Mapping):
            for state in (state for state in self.states if state not in given):
                raise ValueError(f"{name} has no entry for the state {state!r}.")
            return [given[state] for state in self.states]
        return list(map(given, self.states)) if callable(given) else given

    def chain(self, policy: IntArray | FloatArray) -> Sparse:
        """Return the `(S, S)` transitions under an action a state, or `(S, A)` probabilities."""
        count, choices = self.rewards.shape
        if policy.ndim == 1:
            return self.transitions[np.arange(0, count * choices, choices) + policy]
        used = np.flatnonzero(policy)
        mixing = policy.flat[used], (used // choices, used)
        return sparse.csr_array(mixing, shape=(count, count * choices)) @ self.transitions

    def name(self, index: Any, action: Any = None) -> str:
        """Describe a state, or a state and an action, for a message."""
        if index >= len(self.states):
            return "the end of an episode"
        state = f"state {self.states[index]!r}"
        if action is None:
            return state
        labels = self.actions(index)
        return f"{state}, action {labels[action] if action < len(labels) else int(action)!r}"

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        return {state: index for index, state in enumerate(self.states)}

    def _check_rewards(self) -> None:
        rewards = self.rewards
        if rewards.min() >= -LARGEST_REWARD and rewards.max() <= LARGEST_REWARD:
            return
        for state, action in np.argwhere(~(abs(rewards) <= LARGEST_REWARD) & (rewards != -np.inf)):
            raise ValueError(
                f"The {self.noun} of {self.name(state, action)} is "
                f"{self.signed(rewards[state, action])}. It must be a number within "
                f"±{LARGEST_REWARD:g}, or {self.signed(-np.inf)} to forbid the action."
                + ("" if self.minimize else " For costs, pass minimize=True.")
            )
        for state in np.flatnonzero(row_maxima(rewards) == -np.inf):
            raise ValueError(
                f"There is no allowed action in {self.name(state)}. If the process ends there, "
                f"give it an action that stays put with {self.noun} 0."
            )

    def _checked(self, matrix: Sparse) -> Sparse:
        """Return `matrix` with each allowed row summing to 1, and the forbidden rows empty."""
        if max(matrix.nnz, matrix.shape[0]) > MOST_ENTRIES:
            raise ValueError(f"The model is over the limit of {MOST_ENTRIES:,} transitions.")
        starts, columns, weights = rows = rows_of(matrix)
        allowed, sums = self.allowed.ravel(), np.empty(matrix.shape[0])
        bad, tidy = _inspect(rows, allowed, matrix.shape[1], sums)
        if bad >= 0:
            where = self.name(*divmod(bad, self.rewards.shape[1]))
            entries = slice(starts[bad], starts[bad + 1])
            for column, weight in zip(columns[entries], weights[entries], strict=True):
                if column >= matrix.shape[1]:
                    raise ValueError(f"There is a transition from {where} to no state ({column}).")
                if not 0 <= weight < np.inf:
                    raise ValueError(
                        f"The probability of going from {where} to {self.name(column)} is "
                        f"{weight}, and must be between 0 and 1."
                    )
            raise ValueError(
                f"The probabilities of {where} sum to {sums[bad]:.10g}, and must sum to 1. "
                f"Correct them, or forbid the action with a {self.noun} of {self.signed(-np.inf)}."
            )
        if not tidy:
            lengths = np.diff(starts)
            kept = np.repeat(allowed, lengths)
            lengths *= allowed
            weights = weights[: len(kept)][kept] / np.repeat(sums, lengths)
            columns = columns[: len(kept)][kept]
            starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]).astype(np.uint32)
        return sparse.csr_array(
            (weights, columns.view(np.int32), starts.view(np.int32)), shape=matrix.shape
        )


@vectorized
def _inspect(rows: Rows, allowed: BoolArray, states: int, sums: FloatArray) -> tuple[int, bool]:
    """Return the first bad row or -1, and whether the rows can be used as they are."""
    starts, columns, weights = rows
    # Two long loops vectorize. The same tests inside each short row would not.
    suspect = False
    for entry in range(starts[-1]):
        suspect |= (weights[entry] < 0) | (columns[entry] >= np.uint32(states))
    tidy = True
    for row in range(len(sums)):
        first, last = starts[row], starts[row + 1]
        total = 0.0
        for entry in range(first, last):
            total += weights[entry]
        sums[row] = total
        if not allowed[row]:
            tidy &= first == last
            continue
        if not abs(total - 1) <= SUM_TOLERANCE:
            return row, False
        if suspect:
            for entry in range(first, last):
                if weights[entry] < 0 or columns[entry] >= states:
                    return row, False
        # The Bellman sweep's allowance for rounding covers a sum that is this close.
        tidy &= abs(total - 1) <= (last - first) * EPSILON
    return -1, tidy


def _listed(labels: Any) -> Any:
    """Return labels as nested lists, which compare by their items."""
    if isinstance(labels, list | tuple | range | np.ndarray):
        return [_listed(label) for label in labels]
    return labels


def action_numbers(name: str, value: Any, count: int, choices: int) -> IntArray:
    """Return `value` as `count` whole numbers below `choices`."""
    table = numbers(name, value)
    if table.shape != (count,):
        raise ValueError(f"{name} has shape {table.shape}, and must hold {count} actions.")
    for at in np.flatnonzero(table != table.round().clip(0, choices - 1)):
        raise ValueError(f"{name}[{at}] = {table[at]:g} must be an action from 0 to {choices - 1}.")
    return table.astype(np.int64)


def distributions(name: str, value: Any) -> FloatArray:
    """Return `value` as probabilities that sum to 1 along its last axis."""
    table = np.atleast_1d(numbers(name, value))
    for index in np.argwhere(~(table >= 0)):
        raise ValueError(f"{name}{index.tolist()} = {table[*index]} is not a probability.")
    sums = table.sum(axis=-1)
    for index in np.argwhere(abs(sums - 1) > SUM_TOLERANCE):
        where = f"{name}{index.tolist() or ''}"
        raise ValueError(f"{where} sums to {sums[*index]:.10g}, and must sum to 1.")
    return table / sums[..., None]
