"""How much of a run the model-based search gets, before the other phases of `auto` take over.

It needs fewer evaluations than they do, but milliseconds for each, where they need microseconds. A
large budget says that evaluations are cheap, so its share falls to nothing.
"""

import math

import numpy as np

from gradless.core.space import Space
from gradless.optimizers.problem import Problem

MOST_VARIABLES = 2_000
# It has all of a budget of up to so many evaluations a variable, and so many in all.
_PER_VARIABLE, _MOST = 35, 400
# A budget is large at so many evaluations a variable, within these limits.
_LARGE_PER_VARIABLE, _LARGE = 20, (1_000, 3_000)
# With discrete variables it has so many a variable without a budget, and with a large one enough to
# move each.
_WITHOUT_BUDGET, _OPENING = 10, 2
# Averaging needs this share of a budget. A descent needs so many evaluations a variable to meet an
# equality, which the model can only come near.
_FOR_AVERAGING, _FOR_EQUALITY = 2 / 3, 20
# Bounds say little of where to look if they lie either side of zero, at this many times the size of
# the start, or of 1.
_DWARFING = 1e4


def model_share(problem: Problem, method: object, budget: int | None, noisy: bool) -> float:
    """Return the evaluations that it may have had when it hands over."""
    size, has_equality = len(problem.start), problem.outputs.has_equality
    whole = min(_PER_VARIABLE * size, _MOST)
    if method == "bayes":
        if size > MOST_VARIABLES:
            raise ValueError(
                f"method='bayes' takes up to {MOST_VARIABLES:,} variables, and there are {size:,}. "
                "Use method='auto'."
            )
        return max(0, budget - _FOR_EQUALITY * size * has_equality) if budget else whole
    if method != "auto" or has_equality or problem.gradient or size > MOST_VARIABLES:
        return 0
    is_mixed = bool(problem.space.whole_box.integer.any())
    if not (is_mixed or _has_telling_bounds(problem.space)):
        return 0
    if budget is None:
        return min(_WITHOUT_BUDGET * size, _MOST) * is_mixed
    if budget <= (_MOST if noisy else whole):
        return budget
    large = np.clip(_LARGE_PER_VARIABLE * size, *_LARGE)
    share = float(np.interp(budget, [_MOST, large], [whole, 0]))
    share = max(share, min(_OPENING * size, _MOST) * is_mixed)
    return math.floor(min(share, (1 - _FOR_AVERAGING * noisy) * budget))


def _has_telling_bounds(space: Space) -> bool:
    box = space.box
    dwarfs = np.minimum(-box.low, box.high) > _DWARFING * np.maximum(np.abs(box.start), 1)
    return bool(box.bounded.all() and (space.sigma_given or not dwarfs.any()))
