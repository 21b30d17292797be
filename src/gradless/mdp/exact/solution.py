"""What the solvers return."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.mdp.model import Model


class ConvergenceWarning(UserWarning):
    """A solver stopped short of `tol`. The error bound of its result is still true."""


@dataclass(frozen=True, repr=False, eq=False)
class Solution:
    """Values and a policy, with a proven bound on their error.

    Attributes
    ----------
    values : ndarray
        One for each state. For a horizon H, `(H + 1, S)`, with row t for time t. For average
        reward, relative values: how much more each state earns than the first. They are
        costs if the model has costs, and so is `gain`.
    policy : ndarray
        An action's number for each state, or `(H, S)` for a horizon. It earns within twice
        `error_bound` of the best.
    error_bound : float
        No value is further than this from the truth. For average reward it bounds `gain`.
    converged : bool
        Whether `error_bound` is within `tol`.
    gain : float or None
        The average reward a step, if that was the aim.
    iterations : int
        How many times the values were improved.
    message : str
        Why the solver stopped.
    model : Model
        The model that was solved.
    """

    values: FloatArray
    policy: IntArray
    error_bound: float
    converged: bool
    gain: float | None
    iterations: int
    message: str
    model: Model

    def value(self, state: Hashable, time: int = 0) -> float:
        """Return the value of one of your own states."""
        values = _at(self.values, time) if self.values.ndim == 2 else self.values
        return float(values[self.model.index(state)])

    def action(self, state: Hashable, time: int = 0) -> Any:
        """Return which of your own actions to take in one of your own states."""
        policy = _at(self.policy, time) if self.values.ndim == 2 else self.policy
        index = self.model.index(state)
        return self.model.actions(index)[policy[index]]

    def __repr__(self) -> str:
        names = ["values", "policy"] if self.gain is None else ["gain", "policy", "values"]
        return describe(self, *names, "error_bound", "converged", "message")


def _at(rows: Any, time: int) -> Any:
    if not -len(rows) <= time < len(rows):
        raise IndexError(f"time = {time} is outside the horizon. Give 0 to {len(rows) - 1}.")
    return rows[time]


def describe(result: object, *names: str) -> str:
    """Return a repr that shows these attributes, one a line, with long arrays cut short."""
    with np.printoptions(threshold=12, edgeitems=3, precision=6):
        lines = [f"{name}: {getattr(result, name)}".replace("\n", "\n    ") for name in names]
    return "\n  ".join([type(result).__name__, *lines])
