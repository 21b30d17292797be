"""A car that laps a track known only as a cost map.

The state is (x, y, heading, speed) of a kinematic bicycle, and the controls are acceleration and
steering angle. `p["map"][i, j]` is the cost of the cell at `p["origin"] + p["cell"] * (i, j)`.
"""

from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.problems.control_task import ControlTask

DT = 0.05
WHEELBASE = 0.8
OFF_TRACK_COST = 100.0


def dynamics(x: FloatArray, u: FloatArray) -> FloatArray:
    """Return the state one step after `x`, under the control `u`."""
    _, _, heading, speed = x
    turning = speed * np.tan(u[1]) / WHEELBASE
    return x + DT * np.array([speed * np.cos(heading), speed * np.sin(heading), turning, u[0]])


def cost(x: FloatArray, u: FloatArray, p: dict[str, Any]) -> Any:
    """Return the map's cost at the car, plus costs for missing `p["speed"]` and for effort."""
    cells = (x[:2] - p["origin"]) / p["cell"]
    i, j = np.clip(cells, 0, np.array(p["map"].shape) - 1).astype(int)
    return p["map"][i, j] + (x[3] - p["speed"]) ** 2 + 0.01 * u[0] ** 2 + u[1] ** 2


def track_map(cell: float = 0.1) -> FloatArray:
    """Return the costs of a three-lobed circuit, about 3 m wide, in the square from -16 to 16 m."""
    x, y = np.mgrid[-16:16:cell, -16:16:cell] + cell / 2
    off_centre = np.abs(np.hypot(x, y) - (10 + 2 * np.cos(3 * np.arctan2(y, x)))) / 1.5
    return np.where(off_centre < 1, 5 * off_centre**2, OFF_TRACK_COST + off_centre)


def task() -> ControlTask:
    """Return the task of lapping at 6 m/s from a standing start.

    Examples
    --------
    >>> task().params["map"].shape
    (320, 320)
    """
    return ControlTask(
        dynamics,
        cost,
        start=np.array([12.0, 0.0, np.pi / 2, 0.0]),
        dt=DT,
        horizon=40,
        sigma=[1.5, 0.15],
        bounds=[(-5.0, 3.0), (-0.5, 0.5)],
        params={"map": track_map(), "origin": np.array([-16.0, -16.0]), "cell": 0.1, "speed": 6.0},
    )
