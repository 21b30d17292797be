"""The shortest step that meets some linear inequalities."""

import numpy as np

from gradless.arrays import FloatArray


def least_distance(rows: FloatArray, room: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """Return the shortest `u` with `rows @ u <= room` and its multipliers, if there is one.

    This is Lawson and Hanson's reduction to non-negative least squares, over the rows that have
    been violated so far.
    """
    from scipy.optimize import nnls  # Slow to import, and only bounds and constraints need it.

    lengths = np.linalg.norm(rows, axis=1)
    usable = (lengths > 0) & np.isfinite(lengths)
    lengths[~usable] = 1
    rows, room = rows / lengths[:, None], np.where(usable, room / lengths, np.inf)
    shift, multipliers = np.zeros(rows.shape[1]), np.zeros(len(rows))
    working = np.zeros(len(rows), bool)
    unit = -room.min()
    while (violated := ~working & (rows @ shift > room)).any():
        working |= violated
        system = -np.vstack([rows[working].T, room[working] / unit])
        goal = np.append(np.zeros(len(shift)), 1)
        try:
            weights = nnls(system, goal, maxiter=30 * len(rows))[0]
        except (RuntimeError, ValueError):
            return None
        gap = 1 - system[-1] @ weights
        if gap < 1e-12:
            return None
        multipliers[working] = unit * weights / gap
        shift = -multipliers[working] @ rows[working]
    return shift, multipliers / lengths
