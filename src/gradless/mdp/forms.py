"""The arrays and matrices that a model can be given as."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from gradless.arrays import FloatArray
from gradless.core.checks import one_of
from gradless.mdp.rows import EPSILON, Sparse

# An expected reward this small beside its terms is a fair bet, and only rounding says otherwise.
FAIR = 4 * EPSILON


def numbers(name: str, value: Any) -> FloatArray:
    """Return `value` as a float array."""
    try:
        return np.asarray(value.toarray() if sparse.issparse(value) else value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def shape_of(value: Any) -> tuple[int, ...]:
    """Return the shape of an array, a sparse matrix or nested lists of them, without a copy."""
    if isinstance(value, list | tuple) and value:
        return len(value), *shape_of(value[0])
    return np.shape(value)


def sizes_of(transitions: Any) -> tuple[int, int]:
    """Return the numbers of states and of actions that the shape of `transitions` suggests."""
    shape = shape_of(transitions)
    states = max(1, shape[-1]) if shape else 1
    return states, max(1, math.prod(shape) // states**2)


def depends_on_next_state(rewards: Any, transitions: Any) -> bool:
    """Whether `rewards` has one of the forms of `transitions`, and so is not `(S, A)`."""
    shape, (states, actions) = shape_of(rewards), sizes_of(transitions)
    return len(shape) == 3 or shape == (states * actions, states) != (states, actions)


def expected_rewards(
    moves: Sparse, rewards: Any, layout: str | None, forbidden: float
) -> FloatArray:
    """Average the reward of each move into `(S, A)`. Moves that cannot happen do not count."""
    size, states = moves.shape
    earned = stacked(rewards, states, size // states, layout, "rewards").astype(np.float64)
    rows, columns, chances = sparse.find(moves)
    amounts = np.asarray(earned[rows, columns]).ravel() if len(rows) else chances
    with np.errstate(invalid="ignore", over="ignore"):
        terms = chances * amounts
        total, spread, mass = (np.bincount(rows, x, size) for x in (terms, abs(terms), chances))
        expected = np.where(abs(total) < FAIR * spread, 0.0, total / np.where(mass > 0, mass, 1))
    expected[rows[amounts == forbidden]] = forbidden
    # A forbidden action may have been given no moves at all.
    marked = np.repeat(np.arange(size), np.diff(earned.indptr))[earned.data == forbidden]
    expected[marked[mass[marked] == 0]] = forbidden
    return expected.reshape(states, -1)


def stacked(
    given: Any, states: int, actions: int, layout: str | None, name: str = "transitions"
) -> Sparse:
    """Return any accepted form as CSR with row `s*A + a`."""
    if layout is not None:
        one_of("layout", layout, ("state_first", "action_first"))
    shape = (states * actions, states)
    if sparse.issparse(given):
        if given.shape == shape and layout == "action_first":
            return _by_state(given, states, actions)
        if given.shape in (shape, (states, actions, states)):
            return given.reshape(shape).tocsr()
        raise _misshapen(name, given.shape, states, actions)
    if isinstance(given, list | tuple) and given:
        if any(map(sparse.issparse, given)):
            shapes = {np.shape(matrix) for matrix in given}
            if len(given) != actions or shapes != {(states, states)}:
                raise _misshapen(name, (len(given), *max(shapes)), states, actions)
            return _by_state(sparse.vstack(list(map(_compressed, given))), states, actions)
        if layout is None and states == actions and isinstance(given[0], np.ndarray):
            layout = "action_first"
    dense = numbers(name, given)
    if dense.shape == shape:
        return stacked(_compressed(dense), states, actions, layout, name)
    state_first = dense.shape == (states, actions, states) and layout != "action_first"
    action_first = dense.shape == (actions, states, states) and layout != "state_first"
    if state_first and action_first and not np.array_equal(dense, dense.swapaxes(0, 1), True):
        raise ValueError(
            f"With {states} states and as many actions, {name} could be (S, A, S) or "
            "(A, S, S), which mean different things. Pass layout='state_first' or "
            "layout='action_first'."
        )
    if not state_first and not action_first:
        raise _misshapen(name, dense.shape, states, actions)
    return _compressed(dense if state_first else dense.swapaxes(0, 1))


def _by_state(by_action: Sparse, states: int, actions: int) -> Sparse:
    return by_action.tocsr()[np.arange(states * actions).reshape(actions, states).T.ravel()]


def _compressed(matrix: Any) -> Sparse:
    """Return CSR rows along the last axis. SciPy's own conversion takes three times as long."""
    if sparse.issparse(matrix):
        return matrix.tocsr()
    dense = numbers("A matrix", matrix)
    present, width = dense != 0, dense.shape[-1]
    starts = np.concatenate([[0], np.cumsum(np.count_nonzero(present, axis=-1))])
    columns = np.broadcast_to(np.arange(width, dtype=np.int32), dense.shape)[present]
    return sparse.csr_array((dense[present], columns, starts), shape=(len(starts) - 1, width))


def _misshapen(name: str, shape: tuple[int, ...], states: int, actions: int) -> ValueError:
    if name == "rewards":
        return ValueError(
            f"rewards has shape {shape}, but transitions has {states} states and {actions} "
            f"actions. Give {(states, actions)}, or the form of transitions if they depend on the "
            "next state. If they change with time, give a function of the time."
        )
    if len(shape) > 1 and sizes_of(np.broadcast_to(0, shape)) == (actions, states):
        return ValueError(
            f"rewards has shape {(states, actions)}, but transitions has {actions} states and "
            f"{states} actions. Transpose rewards, so that it has a row for each state."
        )
    return ValueError(
        f"{name} has shape {shape}, but rewards has {states} states and {actions} actions. "
        f"Give a dense {(states, actions, states)} array, a sparse {(states * actions, states)} "
        f"matrix, or a list of {actions} matrices of shape {(states, states)}."
    )
