"""The first moves, before there is enough for a model: one variable at a time, from the best."""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.optimizers.bayes.cube import FIRST_STEP, Cube

# Each number is moved both ways if the budget has this many evaluations for each variable.
_BOTH_WAYS = 3
# The moves take at most this share of the budget, and go in groups if they must.
_MOST_SHARE = 0.5
# The model is left to try the options beyond so many.
_MOST_OPTIONS = 3
# Earlier values that span this share of a range stand in for a variable's moves, given this many
# rows for each variable.
_SPANNED, _ENOUGH_ROWS = 0.2, 1.5

Move = list[tuple[int, float]]


def opening_moves(
    cube: Cube,
    centre: FloatArray,
    axes: IntArray,
    earlier: FloatArray,
    budget: float,
    rng: np.random.Generator,
) -> list[Move]:
    """Return the values that some variables take in each move.

    Such points show each variable's own effect, and gain as they go. On as many points, a model
    does much worse after a Latin hypercube.
    """
    if len(earlier) > _ENOUGH_ROWS * len(axes):
        axes = axes[cube.gaps(earlier, centre).max(axis=0)[axes] < _SPANNED]
    ways = 2 if budget >= _BOTH_WAYS * len(axes) else 1
    values = {axis: _values(cube, centre, axis, ways, rng) for axis in axes.tolist()}
    turns = [(turn, axis, value) for axis in values for turn, value in enumerate(values[axis])]
    moves = [(axis, value) for _, axis, value in sorted(turns)]
    count = min(len(moves), math.ceil(_MOST_SHARE * min(budget, 2 * len(moves))))
    return [moves[first::count] for first in range(count)]


def _values(
    cube: Cube, centre: FloatArray, axis: int, ways: int, rng: np.random.Generator
) -> list[float]:
    if axis >= cube.numbers:
        others = rng.permutation(int(cube.high[axis]) + 1).tolist()
        return [option for option in others if option != centre[axis]][: _MOST_OPTIONS * ways // 2]
    # By a bound, both moves go the same way.
    steps = rng.choice([-1, 1]) * FIRST_STEP * np.array([1, -1, 2, -2])
    values = dict.fromkeys(cube.moved(centre, axis, step) for step in steps)
    return [value for value in values if abs(value - centre[axis]) > FIRST_STEP / 3][:ways]
