"""The step to the minimum of a quadratic model, within bounds and linearized constraints."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.optimizers.constraints.least_distance import least_distance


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
        solved = least_distance(rows, np.concatenate([room, up - newton, newton - down]))
        if solved is not None:
            shift, multipliers = solved
            step = newton + root @ shift
            # A variable held by a bound lands on it exactly.
            held_up, held_down = multipliers[len(levels) :].reshape(2, -1) > 0
            step = np.where(held_up, up, np.where(held_down, down, step))
            return np.clip(step, down, up), multipliers[: len(levels)]
    return np.clip(newton, down, up), np.zeros(len(levels))
