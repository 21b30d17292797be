"""The chain of a changing policy, packed so that a sweep reads nothing else."""

import numpy as np
from scipy import sparse

from gradless.arrays import IntArray
from gradless.jit import compiled
from gradless.mdp.rows import AHEAD, Rows, Sparse, prefetch, row_maxima, rows_of


class FollowingChain:
    """Gives each state a slot for its row, and rewrites only those whose action has changed."""

    def __init__(self, rows: Rows, states: int, actions: int) -> None:
        self._rows, self._actions = rows, actions
        self._lengths = np.diff(rows[0])
        self._longest = row_maxima(self._lengths.reshape(states, actions))
        self._policy = np.full(states, -1)
        self._slots = np.zeros_like(self._longest)
        self._matrix: Sparse = None

    def under(self, policy: IntArray) -> Sparse:
        """Return the `(S, S)` transitions of `policy`, which are good until the next call."""
        changed = np.flatnonzero(policy != self._policy)
        if (self._lengths[changed * self._actions + policy[changed]] > self._slots[changed]).any():
            changed = np.arange(len(policy))
            self._lay_out(self._lengths[changed * self._actions + policy])
        self._policy[:] = policy
        sources = changed * self._actions + policy[changed]
        _copy(self._rows, sources, rows_of(self._matrix), changed)
        return self._matrix

    def _lay_out(self, needed: IntArray) -> None:
        # Room for every action spares another layout, unless it would mostly be padding.
        self._slots = self._longest if self._longest.sum() <= 1.5 * needed.sum() else needed
        starts = np.concatenate([[0], self._slots.cumsum()]).astype(np.int32)
        entries = np.empty(starts[-1]), np.zeros(starts[-1], np.int32), starts
        self._matrix = sparse.csr_array(entries, shape=(len(needed), len(needed)))


@compiled
def _copy(rows: Rows, sources: IntArray, slots: Rows, states: IntArray) -> None:
    starts, columns, weights = rows
    slot_starts, slot_columns, slot_weights = slots
    for at in range(len(sources)):
        soon = sources[min(at + AHEAD, len(sources) - 1)]
        prefetch(columns, starts[soon], starts[soon + 1])
        prefetch(weights, starts[soon], starts[soon + 1])
        row, state = sources[at], states[at]
        place = np.uint64(slot_starts[state])
        for entry in range(starts[row], starts[row + 1]):
            slot_columns[place], slot_weights[place] = columns[entry], weights[entry]
            place += np.uint64(1)
        for spare in range(place, slot_starts[state + 1]):
            slot_columns[spare], slot_weights[spare] = state, 0.0
