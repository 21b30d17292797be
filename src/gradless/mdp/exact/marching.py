"""Passes that carry news of a distant reward across a whole model. A sweep moves it one step."""

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.jit import compiled
from gradless.mdp.rows import Rows, Sparse, row_maxima, rows_of

_WAITING, _SETTLED = -1, -2


def march(transitions: Sparse, rewards: FloatArray, discount: float) -> FloatArray:
    """Guess the values by settling states from the most valuable down, as Dijkstra's method does.

    A move to a state that is not yet settled counts as staying put. That is exact for shortest
    paths, and close where noise only blurs them.
    """
    values = row_maxima(rewards) / (1 - discount)
    _march(rows_of(transitions.tocsc()), rewards, discount, values, np.argsort(-values))
    return values


@compiled
def _march(
    arrivals: Rows, rewards: FloatArray, discount: float, values: FloatArray, order: IntArray
) -> None:
    starts, sources, weights = arrivals
    actions = np.uint32(rewards.shape[1])
    # An action's value is earned / leaving.
    earned = rewards.flatten()
    leaving = np.full(earned.size, 1 - discount)
    # Only states that have gained go on the heap, which keeps it small. The rest wait in `order`.
    # Numba's heapq cannot raise an entry in place, and is several times slower here.
    heap, keys, size = np.empty(len(values), np.int64), np.empty(len(values) + 1), 0
    places = np.full(len(values), _WAITING)

    def put(place: int, state: int, key: float) -> None:
        heap[place], keys[place], places[state] = state, key, place

    def lift(place: int, state: int, key: float) -> None:
        while place and keys[(place - 1) >> 1] < key:
            parent = (place - 1) >> 1
            put(place, heap[parent], keys[parent])
            place = parent
        put(place, state, key)

    for waiting in order:
        while places[waiting] != _SETTLED:
            target = waiting
            if size and keys[0] >= values[waiting]:
                target, size, hole = heap[0], size - 1, 0
                while 2 * hole + 1 < size:
                    child = 2 * hole + 1
                    child += (keys[child + 1] > keys[child]) & (child + 1 < size)
                    put(hole, heap[child], keys[child])
                    hole = child
                lift(hole, heap[size], keys[size])
            places[target] = _SETTLED
            for entry in range(starts[target], starts[target + 1]):
                row = sources[entry]
                state = int(row // actions)
                if places[state] != _SETTLED:
                    earned[row] += discount * weights[entry] * values[target]
                    leaving[row] += discount * weights[entry]
                    if earned[row] > values[state] * leaving[row]:
                        values[state] = max(values[state], earned[row] / leaving[row])
                        if places[state] == _WAITING:
                            places[state], size = size, size + 1
                        lift(places[state], state, values[state])


@compiled
def relax(
    rows: Rows, rewards: FloatArray, discount: float, gain: float, values: FloatArray
) -> None:
    """Improve `values` in place by a Gauss-Seidel pass each way, earning `gain` less a step."""
    starts, columns, weights = rows
    states, actions = rewards.shape
    for count in range(2 * states):
        state = min(count, 2 * states - 1 - count)
        best = -np.inf
        for action in range(actions):
            if rewards[state, action] > -np.inf:
                row = np.uint64(state * actions + action)
                onward = 0.0
                for entry in range(starts[row], starts[row + np.uint64(1)]):
                    onward += weights[entry] * values[columns[entry]]
                best = max(best, rewards[state, action] + discount * onward)
        values[state] = best - gain
