"""Two textbook routines, for compiled loops in which a library call costs more than the work.

Together they take a third off a small generation of CMA-ES, and seconds off its compilation.
"""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.jit import compiled, vectorized


@compiled
def ranking(costs: FloatArray) -> IntArray:
    """Return the indices from best to worst, NaN last, by Shell's sort."""
    order = np.empty(len(costs), np.int64)
    for k in range(len(order)):
        order[k] = k
    gap = len(order)
    while gap > 1:
        gap = max(1, gap * 3 // 11) if gap > 16 else 1
        for k in range(gap, len(order)):
            moving, place = order[k], k
            while place >= gap and not math.isnan(costs[moving]):
                if costs[order[place - gap]] <= costs[moving]:
                    break
                order[place] = order[place - gap]
                place -= gap
            order[place] = moving
    return order


@vectorized
def cholesky(matrix: FloatArray, factor: FloatArray) -> bool:
    """Fill the lower triangle of `factor`, or return False if `matrix` is too near singular."""
    for i in range(len(factor)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = rest / factor[j, j]
            elif rest > 1e-15 * matrix[i, i]:
                factor[i, i] = math.sqrt(rest)
            else:
                return False
    return True
