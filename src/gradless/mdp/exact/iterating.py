"""The loop that improves values until their residual is small, and what it is told and tells."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.mdp.exact.bellman import Bellman
from gradless.mdp.exact.steps import ValueIteration
from gradless.mdp.rows import EPSILON

ROUNDING = "Rounding allows no tighter proof for values of this size. Raise tol."
_TRAPPED = (
    "Some states take over 1e12 steps to leave, which is as good as multichain. Solve each part "
    "alone, or use a smaller discount."
)


@dataclass(frozen=True)
class Effort:
    """How to solve: by which method, to what error, and in how many steps at most."""

    method: str
    target: float
    max_iterations: int


@dataclass(frozen=True)
class Answer:
    """A solver's result, as rewards. `reason` explains the bound, should it be over `tol`."""

    values: FloatArray
    policy: IntArray
    bound: float
    iterations: int
    reason: str = ROUNDING
    steps: float = 1.0  # Over about how many steps an error in the model adds up.
    gain: float | None = None
    note: str = ""


def capped(max_iterations: int) -> str:
    return f"Raise max_iterations = {max_iterations:,}."


def iterate(
    bellman: Bellman,
    stepper: ValueIteration,
    target: float,
    max_iterations: int,
    check: Callable[[Bellman], None],
    largest: float = np.inf,
) -> tuple[int, str | None]:
    """Improve the values. Return the count of steps, and the reason if they fell short.

    Without a discount there may be no solution. `check` is called now and then, to raise if so.
    The loop gives up once a value is over the `largest` that is of use.
    """
    average = bellman.discount == 1
    # The spread of the residual at which the bound would meet the target.
    enough = 2 * target * (1.0 if average else 1 - bellman.discount)
    previous, record, best = np.inf, np.inf, bellman.values
    for iteration in itertools.count():
        spread = bellman.spread
        if spread + bellman.slack < enough and estimate(bellman)[1] <= target:
            return iteration, None
        if spread == 0:
            return iteration, ROUNDING
        if bellman.size > largest:
            return iteration, _TRAPPED
        if average and iteration >= 8 and iteration.bit_count() == 1:
            check(bellman)
        grain = 8 * EPSILON * bellman.size
        settled = spread < 1e4 * grain and bellman.stride < 1e-3 * bellman.size
        if bellman.base is None and enough < grain and settled:
            bellman.rebase()
        elif previous <= spread <= 2 * bellman.slack + grain * settled:
            reason = ROUNDING
            break
        if stepper.stuck or iteration == max_iterations:
            reason = _TRAPPED if stepper.stuck else capped(max_iterations)
            break
        if spread < record / 2 and bellman.base is None:
            record, best = spread, bellman.values.copy()
        step = stepper.step(0.5 * enough / spread)
        # A constant changes no decision, and values near zero are rounded least.
        bellman.move(step - (step.mean() + bellman.values.mean()))
        previous = spread
    if average:
        check(bellman)
    if spread > record:
        bellman.restart(best)
    return iteration, reason


def estimate(bellman: Bellman) -> tuple[FloatArray, float]:
    """Return the values, and a bound on their error or on that of the gain.

    With c = γ/(1 - γ), the true values lie between Tv + c min(Tv - v) and Tv + c max(Tv - v)
    (MacQueen, 1966). The true gain lies between the same two extremes (Odoni, 1969).
    """
    values = bellman.values if bellman.base is None else bellman.base + bellman.values
    low, high, discount = bellman.low, bellman.high, bellman.discount
    largest = max(-low, high)
    if discount == 1:
        return values - values[0], (high - low + bellman.slack) / 2 + 2 * EPSILON * largest
    below, above = (discount * low - bellman.slack), discount * high
    rounding = 4 * EPSILON * (float(np.abs(values).max()) + largest / (1 - discount))
    middle = values + bellman.residual + (above + below) / (2 * (1 - discount))
    return middle, (above - below) / (2 * (1 - discount)) + rounding
