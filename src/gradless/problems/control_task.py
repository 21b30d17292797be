"""What the ready control models share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.control.controller import Controller
from gradless.core.checks import whole_number
from gradless.kernels.tracing.signature import ModelFunction


@dataclass(frozen=True, eq=False)
class ControlTask:
    """A model with a start and controller settings that suit it. A step lasts `dt` seconds.

    Examples
    --------
    >>> from gradless.problems import pendulum
    >>> task = pendulum.task()
    >>> states, actions = task.simulate(task.controller(samples=256, seed=0), steps=100)
    >>> print(np.cos(states[-1, 0]).round(2))
    1.0
    """

    dynamics: Callable[..., Any] = field(repr=False)
    cost: Callable[..., Any] = field(repr=False)
    start: FloatArray
    dt: float
    horizon: int
    sigma: list[float]
    bounds: list[tuple[float, float]]
    plan: list[float] | None = None
    params: dict[str, Any] | None = field(default=None, repr=False)

    def controller(self, **options: Any) -> Controller:
        """Return a controller for this task. `options` are further arguments of `Controller`."""
        names = ("horizon", "sigma", "bounds", "plan", "params")
        usual = {name: getattr(self, name) for name in names}
        return Controller(self.dynamics, self.cost, **usual | options)

    def simulate(
        self, controller: Controller, steps: int, start: ArrayLike | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Close the loop, and return the `steps + 1` states and the `steps` actions."""
        dynamics = ModelFunction("dynamics", self.dynamics, has_params=True)
        states, actions = [np.array(self.start if start is None else start, float)], []
        for _ in range(whole_number("steps", steps)):
            actions.append(controller.act(states[-1]))
            states.append(dynamics(states[-1], actions[-1], p=controller.params))
        return np.array(states), np.array(actions)
