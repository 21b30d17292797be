"""A point mass under acceleration control, which must reach a goal past round obstacles.

The state is (x, y, vx, vy), in metres and seconds. `p["obstacles"]` has rows of (x, y, radius).
"""

from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.problems.control_task import ControlTask

DT = 0.1
MARGIN = 0.25
COLLISION_COST = 160.0


def dynamics(x: FloatArray, u: FloatArray) -> FloatArray:
    """Return the state one step after `x`, under the control `u`."""
    velocity = x[2:] + DT * u
    return np.concatenate([x[:2] + DT * velocity, velocity])


def cost(x: FloatArray, u: FloatArray, p: dict[str, Any]) -> Any:
    """Return the squared distance to `p["goal"]`, plus costs for speed and for a collision."""
    position, velocity, obstacles = x[:2], x[2:], p["obstacles"]
    squared = np.sum((position - obstacles[:, :2]) ** 2, axis=1)
    inside = np.any(squared < (obstacles[:, 2] + MARGIN) ** 2)
    return (
        np.sum((position - p["goal"]) ** 2) + 0.05 * velocity @ velocity + COLLISION_COST * inside
    )


def clearance(states: FloatArray, obstacles: FloatArray) -> float:
    """Return the least distance from these states to an obstacle, which is negative inside one."""
    gaps = np.linalg.norm(states[..., None, :2] - obstacles[:, :2], axis=-1) - obstacles[:, 2]
    return float(gaps.min())


def task() -> ControlTask:
    """Return the task, with one obstacle dead ahead and one on either side.

    Examples
    --------
    >>> scene = task()
    >>> states, _ = scene.simulate(scene.controller(seed=0), steps=80)
    >>> clearance(states, scene.params["obstacles"]) > 0
    True
    """
    obstacles = np.array([[0.0, 0.0, 0.9], [-1.9, 0.7, 0.6], [1.6, -0.9, 0.7]])
    return ControlTask(
        dynamics,
        cost,
        start=np.array([-4.0, -2.0, 0.0, 0.0]),
        dt=DT,
        horizon=25,
        sigma=[1.5, 1.5],
        bounds=[(-4.0, 4.0)] * 2,
        params={"goal": np.array([4.0, 2.0]), "obstacles": obstacles},
    )
