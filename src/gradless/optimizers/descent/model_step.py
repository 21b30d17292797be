"""The step to the minimum of a quadratic model, within bounds and linearized constraints."""

import numpy as np

from gradless.arrays import FloatArray


def model_step(
    root: FloatArray, gradients: FloatArray, levels: FloatArray, down: FloatArray, up: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the step, and the Lagrange multiplier of each constraint.

    The model's inverse Hessian is `root @ root.T`. `gradients` has a column for the cost and for
    each constraint, and `levels` holds the constraints' values. The step lies from `down` to `up`.
    Violations that cannot all be removed are reduced.
    """
    newton = -root @ (root.T @ gradients[:, 0])
    normals = gradients[:, 1:].T
    if not len(levels) and ((down <= newton) & (newton <= up)).all():
        return newton, levels
    rows = np.concatenate([normals @ root, root, -root])
    for share in (1, 0.3, 0.03, 0):
        room = -np.where(levels > 0, share * levels, levels) - normals @ newton
        solved = _least_distance(rows, np.concatenate([room, up - newton, newton - down]))
        if solved is not None:
            shift, multipliers = solved
            step = newton + root @ shift
            # A variable held by a bound lands on it exactly.
            held_up, held_down = multipliers[len(levels) :].reshape(2, -1) > 0
            step = np.where(held_up, up, np.where(held_down, down, step))
            return np.clip(step, down, up), multipliers[: len(levels)]
    return np.clip(newton, down, up), np.zeros(len(levels))


def _least_distance(rows: FloatArray, room: FloatArray) -> tuple[FloatArray, FloatArray] | None:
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
