"""Guessing the slopes at the end of a step from its values, to save measuring them."""

import numpy as np

from gradless.arrays import FloatArray

# One step may change the model's curvature along it by no more than these factors. Wider limits
# mend a poor model sooner, but follow a concave stretch too far.
_FLATTEST, _STEEPEST = 0.2, 10


def guess_after(
    step: FloatArray,
    changes: FloatArray,
    gradients: FloatArray,
    multipliers: FloatArray,
    root: FloatArray,
    sizes: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the gradients and the model's root after a step that changed the values so much.

    Along the step, a parabola through the old slope and the new value is exact for a quadratic.
    Across it there is only the model's own curvature to go by.
    """
    bends = 2 * (changes - step @ gradients)
    whitened = np.linalg.solve(root, step)
    expected = whitened @ whitened
    ratio = np.clip(bends @ np.append(1, multipliers) / expected, _FLATTEST, _STEEPEST)
    along = step / sizes**2 / ((step / sizes) @ (step / sizes))
    guess = gradients + np.outer(along, bends)
    guess[:, 0] += ratio * (np.linalg.solve(root.T, whitened) - along * expected)
    return guess, root + np.outer(step, whitened) / expected * (ratio**-0.5 - 1)
