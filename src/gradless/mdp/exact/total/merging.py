"""A model without its free cycles, whose Bellman equation therefore has one solution."""

import numpy as np
from scipy import sparse

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.mdp.exact.total.graphs import end_components, route
from gradless.mdp.model import Model
from gradless.mdp.rows import Sparse

END = 0


class Merged:
    """Treats each set of states that `free` actions can tour as one state (de Alfaro, 1997).

    Entering such a set leads to a choice among all its ways out. A model has few actions a state,
    so that choice is a tree of extra states, whose leaves are the members that have a way out.
    Sets with no way out become the state `END`. Where `may_wait`, staying in a set for ever is
    one more way to end, at no reward.

    Attributes
    ----------
    model : Model
        `END`, then the states that remain, then the trees.
    inner : ndarray
        The given actions that stay within a set.
    waits : ndarray
        The actions of `model` that stand for staying for ever.
    places, origins : ndarray
        The state of `model` for each given state, and a given state for each of `model`.
    """

    def __init__(
        self, transitions: Sparse, rewards: FloatArray, free: BoolArray, *, may_wait: bool
    ) -> None:
        self._given, actions = transitions, rewards.shape[1]
        self.labels, self.inner = end_components(transitions, free)
        self._kept = np.flatnonzero(_any((rewards > -np.inf) & ~self.inner))
        self._members = _any(self.inner)
        self._first_branch = 1 + len(self._kept)
        leaves = 1 + np.flatnonzero(self._members[self._kept])
        roots = np.full(len(rewards), END)
        roots[self.labels[self._kept]] = np.arange(1, self._first_branch)
        self.origins = np.r_[0, self._kept]
        self._branches = self._grow_trees(leaves, roots, actions)
        self.places = roots[self.labels]
        self.waits = np.zeros((len(self.origins), actions), bool)
        self.waits[1 : self._first_branch] = self.inner[self._kept] & may_wait
        self.model = self._build(rewards)

    def policy(self, merged: IntArray) -> IntArray:
        """Return the given model's policy that walks to the way out that `merged` takes."""
        policy = self.inner.argmax(axis=1)
        policy[self._kept] = merged[1 : self._first_branch]
        walking = self._members & (self.places != END)
        chosen = np.unique(self.places[walking])
        while (high := chosen >= self._first_branch).any():
            chosen[high] = self._branches[chosen[high] - self._first_branch, merged[chosen[high]]]
        if walking.sum() == len(chosen):
            return policy
        steps = route(self._given, self.inner, self.origins[chosen])
        return np.where(steps >= 0, steps, policy)

    def _grow_trees(self, nodes: IntArray, roots: IntArray, width: int) -> IntArray:
        """Join each set's `nodes` under its root. Return the branches of the new states, or -1."""
        levels = [np.empty((0, width), np.int64)]
        nodes = nodes[np.argsort(self.labels[self.origins[nodes]], kind="stable")]
        while len(nodes):
            labels = self.labels[self.origins[nodes]]
            _, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
            roots[labels[firsts]] = nodes[firsts]
            joined = np.repeat(sizes > 1, sizes)
            slots = (np.arange(len(nodes)) - np.repeat(firsts, sizes))[joined] % width
            level = np.full((np.count_nonzero(slots == 0), width), -1)
            level[np.cumsum(slots == 0) - 1, slots] = nodes[joined]
            levels.append(level)
            nodes = len(self.origins) + np.arange(len(level))
            self.origins = np.r_[self.origins, self.origins[level[:, 0]]]
        return np.vstack(levels)

    def _build(self, rewards: FloatArray) -> Model:
        given, count, actions = self._given, *self.waits.shape
        # The given rows, then an empty one, then a sure move to each state.
        pool = sparse.csr_array(
            (
                np.r_[given.data, np.ones(count)],
                np.r_[
                    self.places.astype(np.int32)[given.indices], np.arange(count, dtype=np.int32)
                ],
                np.r_[given.indptr, given.nnz + np.arange(count + 1, dtype=np.int32)],
            ),
            shape=(rewards.size + 1 + count, count),
        )
        empty, to_state = rewards.size, rewards.size + 1
        own = np.where(self.inner, empty, np.arange(rewards.size).reshape(rewards.shape))
        ending = np.where(np.arange(actions), empty, to_state + END)
        picks = np.vstack([ending, own[self._kept], to_state + self._branches])
        picks[self.waits] = to_state + END
        earned = np.r_[rewards.ravel(), -np.inf, np.zeros(count)]
        return Model(pool[picks.ravel()], earned[picks])


def _any(table: BoolArray) -> BoolArray:
    """Return `table.any(axis=1)`, which NumPy is slow to compute along a short axis."""
    return table @ np.ones(table.shape[1], bool)
