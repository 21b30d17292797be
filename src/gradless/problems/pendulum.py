"""A pendulum whose motor is too weak to lift it directly, with the physics of Pendulum-v1.

The state is the angle from upright and its rate. The control is a torque.
"""

from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.problems.control_task import ControlTask

DT = 0.05


def dynamics(x: FloatArray, u: FloatArray) -> FloatArray:
    """Return the state one step after `x`, under the control `u`."""
    angle, rate = x
    rate = np.clip(rate + DT * (15 * np.sin(angle) + 3 * u[0]), -8, 8)
    return np.array([angle + DT * rate, rate])


def cost(x: FloatArray, u: FloatArray) -> Any:
    """Return the squared angle from upright, plus a little for the rate and the torque."""
    angle, rate = x
    from_upright = (angle + np.pi) % (2 * np.pi) - np.pi
    return from_upright**2 + 0.1 * rate**2 + 0.001 * u[0] ** 2


def task() -> ControlTask:
    """Return the task of swinging up from hanging at rest.

    Examples
    --------
    >>> task().controller().plan.shape
    (20, 1)
    """
    start = np.array([np.pi, 0.0])
    return ControlTask(dynamics, cost, start, DT, horizon=20, sigma=[1.0], bounds=[(-2.0, 2.0)])
