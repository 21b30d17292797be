"""Moves of several integers at once, where a limit stops each from moving alone."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Incumbent
from gradless.optimizers.problem import Problem

# Each integer moves by up to this many values. Short moves suit curved limits.
_REACHES = 1, 2, 4, 8
# Unlike a time limit, this ends every run of the solver at the same place.
_MOST_NODES = 200


def exchanges(
    problem: Problem, best: Incumbent, neighbours: FloatArray, values: FloatArray
) -> FloatArray:
    """Return the points that a linear model of the `neighbours` of `best` holds to be better."""
    from scipy.optimize import milp

    box, rows = (
        problem.box,
        np.vstack([np.atleast_1d(best.values), values.reshape(len(values), -1)]),
    )
    axes = np.flatnonzero(box.integer)
    if problem.region:
        rows = np.hstack([rows, problem.region.levels(np.vstack([best.point, neighbours]))])
    moves = neighbours - best.point
    usable = np.isfinite(rows[1:]).all(axis=1) & ~moves[:, box.dimension :].any(axis=1)
    moves, at = moves[usable][:, axes], best.point[axes]
    # On a log scale, the next value is many coordinates away.
    units = np.abs(moves).min(axis=0, initial=np.inf, where=moves != 0)
    points = []
    if np.isfinite(units).all() and np.isfinite(rows[0]).all():
        slopes = np.linalg.lstsq(moves / units, rows[1:][usable] - rows[0])[0]
        sizes = np.abs(slopes).max(axis=0)
        sizes[sizes == 0] = 1
        down, up = np.ceil((box.low[axes] - at) / units), np.floor((box.high[axes] - at) / units)
        for reach in _REACHES:
            found = milp(
                slopes[:, 0] / sizes[0],
                constraints=((slopes / sizes).T[1:], -np.inf, -(rows[0] / sizes)[1:]),
                integrality=1,
                bounds=(np.maximum(down, -reach), np.minimum(up, reach)),
                options={"node_limit": _MOST_NODES},
            )
            if found.x is not None and (best.violation or found.fun < 0):
                points.append(best.point.copy())
                points[-1][axes] += units * np.rint(found.x)
    return np.unique(np.reshape(points, (-1, len(best.point))), axis=0)
