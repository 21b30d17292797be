"""A pole hinged on a cart, to be swung up and balanced near the middle of the track.

The state is the cart's position and speed, and the pole's angle from upright and its rate.
The control is a force on the cart. The equations are those of Barto, Sutton and Anderson (1983),
without friction.
"""

from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.problems.control_task import ControlTask

DT = 0.02
GRAVITY = 9.8
POLE_MASS, TOTAL_MASS = 0.1, 1.1
HALF_LENGTH = 0.5


def dynamics(x: FloatArray, u: FloatArray) -> FloatArray:
    """Return the state one step after `x`, under the control `u`."""
    position, speed, angle, rate = x
    sin, cos = np.sin(angle), np.cos(angle)
    push = (u[0] + POLE_MASS * HALF_LENGTH * rate**2 * sin) / TOTAL_MASS
    spin = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS / TOTAL_MASS * cos**2))
    speed = speed + DT * (push - POLE_MASS * HALF_LENGTH / TOTAL_MASS * spin * cos)
    rate = rate + DT * spin
    return np.array([position + DT * speed, speed, angle + DT * rate, rate])


def cost(x: FloatArray, u: FloatArray) -> Any:
    """Return a cost for the pole's lean, the cart's distance from the middle, and motion."""
    position, speed, angle, rate = x
    effort = 0.1 * speed**2 + 0.05 * rate**2 + 0.001 * u[0] ** 2
    return 10 * (1 - np.cos(angle)) + position**2 + effort


def task() -> ControlTask:
    """Return the task of swinging up from hanging at rest.

    Examples
    --------
    >>> task().controller().plan.shape
    (50, 1)
    """
    start = np.array([0.0, 0.0, np.pi, 0.0])
    return ControlTask(dynamics, cost, start, DT, horizon=50, sigma=[4.0], bounds=[(-15.0, 15.0)])
