"""The plan from one step to the next: shifting it, moving it, and keeping it within its limits."""

import numpy as np
from numpy.typing import NDArray

from gradless.arrays import FloatArray
from gradless.control.settings import Settings
from gradless.jit import compiled


class Plan:
    """Three sequences of controls. Row 0 of each is the action before its first step.

    `current` is the outcome of the last step, and changes only when a step has ended. Within a
    step, samples are drawn around `centre`, and what they suggest goes in `candidate`.
    """

    def __init__(self, settings: Settings) -> None:
        self._initial = settings.plan
        self._all = np.zeros((3, settings.horizon + 1, settings.controls))
        self.current, self.centre, self.candidate = self._all
        self.limits = np.array([settings.low, settings.high, settings.max_change])
        self._action = self.current[1]
        self.reset()

    def reset(self) -> None:
        self.current[0], self.current[1:] = self._initial[0], self._initial
        _keep_within(self.current, self.limits)
        self.started = False

    def take_over(self, other: "Plan") -> None:
        """Go on from `other`, cut short or held at its last control to fit."""
        rows = np.minimum(np.arange(len(self.current)), len(other.current) - 1)
        self.current[:] = other.current[rows].clip(*self.limits[:2])
        _keep_within(self.current, self.limits)
        self.started = other.started

    def begin_step(self) -> None:
        """Centre the samples on what remains of the current plan."""
        _shift(self._all, self.started)

    def begin_iteration(self) -> None:
        self.centre[...] = self.candidate

    def propose(self, changes: NDArray[np.float32]) -> None:
        """Set the candidate to the centre plus the sum of the rows of `changes`."""
        _propose(self._all, changes, self.limits)

    def end_step(self) -> FloatArray:
        self.current[...] = self.candidate
        self.started = True
        return self._action.copy()


@compiled
def _shift(plans: FloatArray, steps: int) -> None:
    last = plans.shape[1] - 1
    for t in range(last + 1):
        for j in range(plans.shape[2]):
            plans[1, t, j] = plans[2, t, j] = plans[0, min(t + steps, last), j]


@compiled
def _propose(plans: FloatArray, changes: NDArray[np.float32], limits: FloatArray) -> None:
    controls = plans.shape[2]
    total = np.zeros(changes.shape[1])
    for part in range(len(changes)):
        for i in range(len(total)):
            total[i] += changes[part, i]
    for t in range(1, plans.shape[1]):
        for j in range(controls):
            change = total[(t - 1) * controls + j]
            # Only a sigma that overflows float32 makes a change that is not finite.
            plans[2, t, j] = plans[1, t, j] + (change if abs(change) < np.inf else 0.0)
    _keep_within(plans[2], limits)


@compiled
def _keep_within(plan: FloatArray, limits: FloatArray) -> None:
    for t in range(1, len(plan)):
        for j in range(plan.shape[1]):
            low = max(limits[0, j], plan[t - 1, j] - limits[2, j])
            high = min(limits[1, j], plan[t - 1, j] + limits[2, j])
            plan[t, j] = min(max(plan[t, j], low), high)
