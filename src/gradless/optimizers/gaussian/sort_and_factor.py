"""Textbook routines, for sizes at which a call to NumPy or SciPy costs more than the work."""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.jit import in_place, vectorized_in_place


def ranking(costs: FloatArray) -> IntArray:
    """Return the indices from best to worst, NaN last."""
    order = np.empty(len(costs), np.int64)
    if len(costs):
        fill_ranking(costs, order)
    return order


@in_place
def fill_ranking(costs: FloatArray, order: IntArray) -> tuple[float, float, float]:
    """Write the `ranking`, by Shell's sort, and return the best, the median and the worst cost."""
    for k in range(len(order)):
        order[k] = k
    gap = len(order)
    while gap > 1:
        gap = gap * 3 // 11 if gap > 16 else 1
        for k in range(gap, len(order)):
            moving, place = order[k], k
            while place >= gap and not math.isnan(costs[moving]):
                if costs[order[place - gap]] <= costs[moving]:
                    break
                order[place] = order[place - gap]
                place -= gap
            order[place] = moving
    return costs[order[0]], costs[order[len(order) // 2]], costs[order[-1]]


@vectorized_in_place
def cholesky(matrix: FloatArray, factor: FloatArray) -> bool:
    """Fill the lower triangle of `factor`, or return False if `matrix` is too near singular."""
    # By columns, as the entries of one do not wait for each other.
    for j in range(len(factor)):
        inverse = 0.0
        for i in range(j, len(factor)):
            rest = matrix[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if i == j:
                if not rest > 1e-15 * matrix[j, j]:
                    return False
                inverse = 1 / math.sqrt(rest)
            factor[i, j] = rest * inverse
    return True
