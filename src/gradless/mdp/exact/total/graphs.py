"""Where a process can stay for ever, and how to get from there to somewhere else.

These functions read only which moves are possible, so the matrices may store no zeros.
"""

import itertools
import math

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from gradless.arrays import BoolArray, IntArray
from gradless.jit import compiled, inlined
from gradless.mdp.rows import Rows, Sparse, rows_of


def state_graph(transitions: Sparse, usable: BoolArray) -> Sparse:
    """Return the `(S, S)` graph of the moves that the `(S, A)` usable actions can make."""
    moves, _, firsts = _usable_rows(transitions, usable)
    graph = sparse.csr_array(
        (moves.data, moves.indices, moves.indptr[firsts]), shape=(len(usable),) * 2
    )
    graph.sum_duplicates()
    return graph


def end_components(transitions: Sparse, usable: BoolArray) -> tuple[IntArray, BoolArray]:
    """Find the largest sets of states that the usable actions can tour for ever.

    Return a label for each state, which those of one set share with no other, and the actions
    that stay within their set. A state with none of those is in no set.
    """
    moves, numbers, firsts = _usable_rows(transitions, usable)
    rows, arrivals = rows_of(moves), rows_of(moves.tocsc())
    owners, kept = numbers // usable.shape[1], np.ones(len(numbers), bool)
    inner = usable.copy()
    for round_ in itertools.count():
        labels = connected_components(state_graph(transitions, inner), connection="strong")[1]
        reach = min(2**round_, math.isqrt(len(usable)))
        if not _prune(rows, arrivals, owners, firsts, labels, reach, kept):
            break
        inner.flat[numbers] = kept
    return labels, inner


def route(transitions: Sparse, usable: BoolArray, targets: IntArray) -> IntArray:
    """Return for each state a usable action that may bring a target nearer, or -1 if none does."""
    backward = state_graph(transitions, usable).T
    distances = dijkstra(backward, indices=targets, unweighted=True, min_only=True)
    distances = distances.clip(max=len(usable))
    moves, numbers, _ = _usable_rows(transitions, usable)
    nearest = np.minimum.reduceat(distances[moves.indices], moves.indptr[:-1])
    nearer = nearest < distances[numbers // usable.shape[1]]
    # Any such action arrives in the end, but one that mostly drifts away could take ages.
    expected = np.full(usable.shape, np.inf)
    expected.flat[numbers[nearer]] = (moves @ distances)[nearer]
    return np.where(expected.min(axis=1) < np.inf, expected.argmin(axis=1), -1)


def _usable_rows(transitions: Sparse, usable: BoolArray) -> tuple[Sparse, IntArray, IntArray]:
    """Return a copy of the usable rows, their numbers, and where each state's begin."""
    numbers = np.flatnonzero(usable)
    counts = np.bincount(numbers // usable.shape[1], minlength=len(usable))
    return transitions[numbers], numbers, np.r_[0, counts.cumsum()]


@compiled
def _prune(
    rows: Rows,
    arrivals: Rows,
    owners: IntArray,
    firsts: IntArray,
    labels: IntArray,
    reach: int,
    kept: BoolArray,
) -> bool:
    """Drop the rows that may leave their strong component. Return whether there were any.

    That can close off a few states, and no row that enters those can be part of a tour. Dropping
    such rows at once, for up to `reach` states, spares a round for every rung of a ladder.
    """
    starts, columns, _ = rows
    arrival_starts, sources, _ = arrivals
    pending, is_pending = np.empty(len(labels), np.int64), np.zeros(len(labels), np.bool_)
    found, seen = np.empty(reach, np.int64), np.zeros(len(labels), np.int64)
    count = search = 0
    for row in range(len(kept)):
        for entry in range(starts[row], starts[row + 1]):
            if kept[row] and labels[columns[entry]] != labels[owners[row]]:
                count = _drop(row, owners, kept, pending, is_pending, count)
    while count:
        count, search = count - 1, search + 1
        found[0], is_pending[pending[count]] = pending[count], False
        for state in found[: _closed_set(rows, firsts, kept, found, seen, search)]:
            for entry in range(arrival_starts[state], arrival_starts[state + 1]):
                row = int(sources[entry])
                if kept[row] and seen[owners[row]] != search:
                    count = _drop(row, owners, kept, pending, is_pending, count)
    return search > 0


@inlined
def _drop(
    row: int,
    owners: IntArray,
    kept: BoolArray,
    pending: IntArray,
    is_pending: BoolArray,
    count: int,
) -> int:
    """Drop a row and put its state among the `count` pending ones. Return their new count."""
    kept[row] = False
    if is_pending[owners[row]]:
        return count
    pending[count], is_pending[owners[row]] = owners[row], True
    return count + 1


@inlined
def _closed_set(
    rows: Rows, firsts: IntArray, kept: BoolArray, found: IntArray, seen: IntArray, search: int
) -> int:
    """List all that `found[0]` can reach. Return how many, or 0 if `found` cannot hold them."""
    starts, columns, _ = rows
    seen[found[0]], size, done = search, 1, 0
    while done < size:
        for row in range(firsts[found[done]], firsts[found[done] + 1]):
            if kept[row]:
                for entry in range(starts[row], starts[row + 1]):
                    if seen[columns[entry]] != search:
                        if size == len(found):
                            return 0
                        found[size], seen[columns[entry]] = columns[entry], search
                        size += 1
        done += 1
    return size
