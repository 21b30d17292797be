"""BiCGSTAB for (I - γP)x = b, preconditioned by one sweep in each direction.

With I - γP = Λ - L - U, the preconditioner is the incomplete factorization (D - L)D⁻¹(D - U).
Eisenstat's trick (1981) applies it and the matrix together for the price of the matrix alone.
benchmarks/mdp_krylov.py measures what this gains over SciPy's solvers.
"""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.jit import compiled, vectorized
from gradless.mdp.rows import Indices, Rows

# The weight on the adjacent state, one other column and its weight, and the remaining entries.
# Queues and grids have few remaining, so their sweeps seldom branch, and the adjacent state's
# value stays in a register.
Triangle = tuple[FloatArray, Indices, FloatArray, Rows]


class Krylov:
    """Solves one system after another in the same space."""

    def __init__(self, states: int) -> None:
        self._space = np.empty((7, states))
        self._lower, self._upper = _triangle(states, 0), _triangle(states, 0)

    def factor(self, chain: Rows, discount: float, relaxation: float) -> None:
        """Set the system. D offsets the share `relaxation` of what factoring adds to a row."""
        scales, excess = self._space[5:]
        entries = len(chain[1])
        if entries > len(self._lower[3][1]):
            self._lower, self._upper = (_triangle(len(scales), 2 * entries) for _ in range(2))
        _factor(chain, discount, relaxation, scales, excess)
        _gather(chain, discount, scales, -1, self._lower)
        _gather(chain, discount, scales, 1, self._upper)

    def solve(self, b: FloatArray, reduction: float) -> tuple[FloatArray, float]:
        """Try to shrink the residual by `reduction`. Return x, and how far it did shrink."""
        scales, excess = self._space[5:]
        # The steps that a plane grid needs grow with its side.
        limit = 100 + 2 * math.isqrt(len(b))
        return _bicgstab(
            self._lower, self._upper, excess, b * scales, self._space, reduction, limit
        )


def _triangle(states: int, entries: int) -> Triangle:
    rest = np.zeros(states + 1, np.uint32), np.empty(entries, np.uint32), np.empty(entries)
    return np.empty(states), np.empty(states, np.uint32), np.empty(states), rest


@compiled
def _factor(
    rows: Rows, discount: float, relaxation: float, scales: FloatArray, excess: FloatArray
) -> None:
    """Fill `scales` with D⁻¹, and `excess` with D⁻¹Λ - 2."""
    starts, columns, weights = rows
    onward = np.empty(len(scales))  # The row sums of D⁻¹U.
    for state in range(len(scales)):
        diagonal, fill, forward = 1.0, 0.0, 0.0
        for entry in range(starts[state], starts[state + 1]):
            column, weight = columns[entry], discount * weights[entry]
            if column < state:
                fill += weight * onward[column]
            elif column > state:
                forward += weight
            else:
                diagonal -= weight
        scale = 1 / (diagonal - relaxation * fill)
        scales[state], excess[state], onward[state] = scale, diagonal * scale - 2, forward * scale


@compiled
def _gather(rows: Rows, discount: float, scales: FloatArray, side: int, into: Triangle) -> None:
    """Fill in D⁻¹L for side -1, or D⁻¹U for side 1."""
    starts, columns, weights = rows
    adjacent, far_columns, far_weights, (rest_starts, rest_columns, rest_weights) = into
    count = 0
    for state in range(len(scales)):
        near, far, far_column = 0.0, 0.0, np.uint32(state)
        scale = discount * scales[state]
        for entry in range(starts[state], starts[state + 1]):
            column, weight = columns[entry], scale * weights[entry]
            distance = side * (np.int64(column) - state)
            if distance == 1:
                near += weight
            elif distance > 1 and far == 0:
                far, far_column = weight, column
            elif distance > 1:
                rest_columns[count], rest_weights[count] = column, weight
                count += 1
        adjacent[state], far_columns[state], far_weights[state] = near, far_column, far
        rest_starts[state + 1] = count


@vectorized
def _substitute(triangle: Triangle, b: FloatArray, x: FloatArray, backward: bool) -> None:
    """Solve (I - triangle)x = b. The two may be one array."""
    adjacent, far_columns, far_weights, (starts, columns, weights) = triangle
    last = 0.0
    for count in range(len(x)):
        state = np.uint64(len(x) - 1 - count if backward else count)
        total = b[state] + far_weights[state] * x[far_columns[state]]
        for entry in range(starts[state], starts[state + np.uint64(1)]):
            total += weights[entry] * x[columns[entry]]
        x[state] = last = total + adjacent[state] * last


@vectorized
def _apply(
    lower: Triangle,
    upper: Triangle,
    excess: FloatArray,
    x: FloatArray,
    out: FloatArray,
    work: FloatArray,
) -> None:
    _substitute(upper, x, work, True)
    for i in range(len(x)):
        out[i] = x[i] + excess[i] * work[i]
    _substitute(lower, out, out, False)
    for i in range(len(x)):
        out[i] += work[i]


@vectorized
def _dot(a: FloatArray, b: FloatArray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@vectorized
def _bicgstab(
    lower: Triangle,
    upper: Triangle,
    excess: FloatArray,
    residual: FloatArray,
    space: FloatArray,
    reduction: float,
    limit: int,
) -> tuple[FloatArray, float]:
    n = len(residual)
    x = np.zeros(n)
    shadow, direction, image, other, work = space[0], space[1], space[2], space[3], space[4]
    _substitute(lower, residual, residual, False)
    for i in range(n):
        shadow[i] = direction[i] = residual[i]
        work[i] = 0.0  # A row with no far entry reads its own place, so that must be finite.
    start = size = _dot(residual, residual)
    rho = _dot(shadow, residual)
    steps = 0
    while steps < limit and size > reduction**2 * start:
        steps += 1
        _apply(lower, upper, excess, direction, image, work)
        alpha = rho / _dot(shadow, image)
        for i in range(n):
            residual[i] -= alpha * image[i]
        _apply(lower, upper, excess, residual, other, work)
        # The first half of the step may have been exact.
        omega = _dot(other, residual) / (_dot(other, other) + 1e-300)
        for i in range(n):
            x[i] += alpha * direction[i] + omega * residual[i]
            residual[i] -= omega * other[i]
        previous, rho, size = rho, _dot(shadow, residual), _dot(residual, residual)
        beta = rho / previous * alpha / omega
        for i in range(n):
            direction[i] = residual[i] + beta * (direction[i] - omega * image[i])
    _substitute(upper, x, x, True)
    return x, math.sqrt(size / start)
