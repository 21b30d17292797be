"""A quadrotor that flies to a goal and hovers there.

The 13 states are position, velocity, the attitude quaternion (w, x, y, z) and the body rates.
The controls are the thrusts, in newtons, of rotors on the body's +x, +y, -x and -y arms.
"""

from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.problems.control_task import ControlTask

DT = 0.02
MASS, GRAVITY = 1.0, 9.81
INERTIA = np.array([0.02, 0.02, 0.04])
ARM, DRAG = 0.17, 0.016
# From the four thrusts to the torques about the body's axes.
MIXER = np.array([[0, ARM, 0, -ARM], [-ARM, 0, ARM, 0], [DRAG, -DRAG, DRAG, -DRAG]])
HOVER = MASS * GRAVITY / 4


def dynamics(x: FloatArray, u: FloatArray) -> FloatArray:
    """Return the state one step after `x`, under the control `u`."""
    position, velocity, attitude, rates = x[:3], x[3:6], x[6:10], x[10:]
    w, i, j, k = attitude
    up = np.array([2 * (i * k + w * j), 2 * (j * k - w * i), 1 - 2 * (i * i + j * j)])
    velocity = velocity + DT * (np.sum(u) / MASS * up - np.array([0, 0, GRAVITY]))
    rates = rates + DT / INERTIA * (MIXER @ u - np.cross(rates, INERTIA * rates))
    turn = np.array([[-i, -j, -k], [w, -k, j], [k, w, -i], [-j, i, w]]) @ rates
    attitude = attitude + DT / 2 * turn
    attitude = attitude / np.linalg.norm(attitude)
    return np.concatenate([position + DT * velocity, velocity, attitude, rates])


def cost(x: FloatArray, u: FloatArray, p: dict[str, Any]) -> Any:
    """Return a cost for the distance to `p["goal"]`, tilt, motion and thrust beyond hover."""
    miss, velocity, tilt, rates, effort = x[:3] - p["goal"], x[3:6], x[7:10], x[10:], u - HOVER
    motion = velocity @ velocity + 10 * (tilt @ tilt) + 0.1 * (rates @ rates)
    return 10 * (miss @ miss) + motion + 0.1 * (effort @ effort)


def task() -> ControlTask:
    """Return the task of flying 3 m from a hover.

    Examples
    --------
    >>> task().controller().plan[0]
    array([2.4525, 2.4525, 2.4525, 2.4525])
    """
    return ControlTask(
        dynamics,
        cost,
        start=np.eye(13)[6],
        dt=DT,
        horizon=50,
        sigma=[0.2] * 4,
        bounds=[(0.0, 6.0)] * 4,
        plan=[HOVER] * 4,
        params={"goal": np.array([2.0, 2.0, 1.0])},
    )
