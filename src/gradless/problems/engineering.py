"""Three constrained design problems from the literature, with their best known values.

Each constraint is to be kept at or below zero.

>>> import gradless as gl
>>> result = gl.minimize(SPRING.cost, bounds=SPRING.bounds, constraints=SPRING.constraints, seed=0)
>>> round(result.fun / SPRING.best_known, 4)
1.0
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from gradless.arrays import FloatArray

Function = Callable[[FloatArray], float]


@dataclass(frozen=True)
class DesignProblem:
    """The arguments for `minimize` of `SPRING`, `PRESSURE_VESSEL` or `WELDED_BEAM`."""

    name: str
    cost: Function
    constraints: list[Function]
    bounds: list[tuple[float, float]]
    best_known: float


# Arora's spring: the wire's diameter, the coil's diameter and the number of turns.
SPRING = DesignProblem(
    "coil spring",
    lambda x: (x[2] + 2) * x[1] * x[0] ** 2,
    [
        lambda x: 1 - x[1] ** 3 * x[2] / (71785 * x[0] ** 4),
        lambda x: (
            (4 * x[1] - x[0]) * x[1] / (12566 * (x[1] - x[0]) * x[0] ** 3)
            + 1 / (5108 * x[0] ** 2)
            - 1
        ),
        lambda x: 1 - 140.45 * x[0] / (x[1] ** 2 * x[2]),
        lambda x: (x[0] + x[1]) / 1.5 - 1,
    ],
    [(0.05, 2), (0.25, 1.3), (2, 15)],
    0.0126652,
)

# Sandgren's vessel, with continuous plates: the shell's and head's thickness, radius and length.
PRESSURE_VESSEL = DesignProblem(
    "pressure vessel",
    lambda x: (
        0.6224 * x[0] * x[2] * x[3]
        + 1.7781 * x[1] * x[2] ** 2
        + x[0] ** 2 * (3.1661 * x[3] + 19.84 * x[2])
    ),
    [
        lambda x: 0.0193 * x[2] - x[0],
        lambda x: 0.00954 * x[2] - x[1],
        lambda x: 1_296_000 - math.pi * x[2] ** 2 * (x[3] + 4 / 3 * x[2]),
    ],
    [(0.0625, 6.1875), (0.0625, 6.1875), (10, 200), (10, 200)],
    5885.33,
)

_LOAD, _LENGTH, _YOUNG, _SHEAR_MODULUS = 6000, 14, 30e6, 12e6


def _weld_stress(x: FloatArray) -> float:
    weld, length, height, _ = x
    direct = _LOAD / (math.sqrt(2) * weld * length)
    radius = math.hypot(length, weld + height) / 2
    inertia = 2 * math.sqrt(2) * weld * length * (length**2 / 12 + (weld + height) ** 2 / 4)
    twisting = _LOAD * (_LENGTH + length / 2) * radius / inertia
    return math.sqrt(direct**2 + direct * twisting * length / radius + twisting**2)


def _buckling_load(x: FloatArray) -> float:
    euler = 4.013 * _YOUNG * x[2] * x[3] ** 3 / (6 * _LENGTH**2)
    return euler * (1 - x[2] / (4 * _LENGTH) * math.sqrt(_YOUNG / _SHEAR_MODULUS))


# The welded beam, in Coello's form: the weld's size and length, and the bar's height and width.
WELDED_BEAM = DesignProblem(
    "welded beam",
    lambda x: 1.10471 * x[0] ** 2 * x[1] + 0.04811 * x[2] * x[3] * (_LENGTH + x[1]),
    [
        lambda x: _weld_stress(x) - 13_600,
        lambda x: 6 * _LOAD * _LENGTH / (x[3] * x[2] ** 2) - 30_000,
        lambda x: x[0] - x[3],
        lambda x: 0.10471 * x[0] ** 2 + 0.04811 * x[2] * x[3] * (_LENGTH + x[1]) - 5,
        lambda x: 0.125 - x[0],
        lambda x: 4 * _LOAD * _LENGTH**3 / (_YOUNG * x[2] ** 3 * x[3]) - 0.25,
        lambda x: _LOAD - _buckling_load(x),
    ],
    [(0.1, 2), (0.1, 10), (0.1, 10), (0.1, 2)],
    1.724852,
)

PROBLEMS = (SPRING, PRESSURE_VESSEL, WELDED_BEAM)
