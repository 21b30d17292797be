"""`solve`: the loop that improves values until their error is proven small."""

import itertools
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.checks import one_of, positive_number, real_number, require_memory, whole_number
from gradless.mdp.exact.bellman import Bellman
from gradless.mdp.exact.classes import MultichainCheck
from gradless.mdp.exact.solution import ConvergenceWarning, Solution
from gradless.mdp.exact.steps import METHODS
from gradless.mdp.exploring import as_model
from gradless.mdp.model import LARGEST_REWARD, Model, numbers
from gradless.mdp.rows import EPSILON, rows_of

_ROUNDING = "Rounding allows no tighter proof for values of this size. Raise tol."
_TRAPPED = (
    "Some states take over 1e12 steps to leave, which is as good as multichain. Solve each part "
    "alone, or use a smaller discount."
)


def solve(
    transitions: Any,
    rewards: ArrayLike | None = None,
    discount: float | None = None,
    method: str = "auto",
    tol: float = 1e-6,
    *,
    horizon: int | None = None,
    average: bool = False,
    terminal_values: ArrayLike | None = None,
    initial_values: ArrayLike | None = None,
    max_iterations: int = 1_000_000,
    layout: str | None = None,
) -> Solution:
    """Find the policy that earns the most reward, and prove how close the answer is.

    Parameters
    ----------
    transitions : array_like, sparse matrix, list of matrices, Model or Gymnasium environment
        Dense `(S, A, S)`, sparse `(S*A, S)` with row `s*A + a`, or a list of `A` matrices `(S, S)`.
    rewards : array_like, shape (S, A)
        `-inf` forbids an action. A model or an environment has its own.
    discount : float, optional
        From 0 to below 1, and 0.99 by default. With a horizon it may be 1, and is by default.
    method : {"auto", "value_iteration", "policy_iteration", "modified_policy_iteration"}
        `auto` chooses by the progress that it sees. A horizon is always solved backwards.
    tol : float
        The error to allow in each value, or in the average reward.
    horizon : int, optional
        Maximize the reward of this many steps.
    average : bool
        Maximize the long-run reward a step.
    terminal_values : array_like, optional
        What each state is worth at the horizon. Zero by default.
    initial_values : array_like, optional
        A guess, such as the values of a similar model.
    max_iterations : int
        Reaching this gives `converged=False` and a `ConvergenceWarning`.
    layout : {"state_first", "action_first"}, optional
        Whether a dense array is `(S, A, S)` or `(A, S, S)`. Needed only where S equals A.

    Returns
    -------
    Solution

    Examples
    --------
    >>> wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    >>> forest = solve([wait, cut], [[0, 0], [0, 1], [4, 2]], discount=0.9)
    >>> forest.values.round(3), forest.policy
    (array([26.244, 29.484, 33.484]), array([0, 0, 0]))
    """
    one_of("method", method, METHODS)
    tol = positive_number("tol", tol)
    max_iterations = whole_number("max_iterations", max_iterations)
    discount = checked_discount(discount, horizon, average)
    if horizon is None and terminal_values is not None:
        raise ValueError("terminal_values needs a horizon, at which they are earned.")
    if horizon is not None and initial_values is not None:
        raise ValueError("initial_values has no use with a horizon. Did you mean terminal_values?")
    model = as_model(transitions, rewards, layout)
    bellman = Bellman(rows_of(model.transitions), model.rewards, discount)
    # Small rewards get a smaller error, so that their policy is as good as that of large ones.
    target = tol * min(1.0, bellman.spread or 1.0)
    for name, given in (("terminal_values", terminal_values), ("initial_values", initial_values)):
        if given is not None:
            bellman.move(_per_state(name, given, model))

    gain = None
    if horizon is not None:
        iterations, reason = whole_number("horizon", horizon), _ROUNDING
        values, policy, bound = _induct(bellman, iterations)
    else:
        iterations, reason = _iterate(model, bellman, method, target, max_iterations)
        values, bound = _estimate(bellman)
        policy = bellman.policy
        if average:
            gain = (bellman.high + bellman.low - bellman.slack) / 2
    # The bound is for rows that sum to exactly 1, which 0.1 and 0.9 do not in binary. As far as
    # tol leaves room, it also covers taking them as they are stored, as a plain solve does.
    steps = iterations if horizon else 1 if average else 1 / (1 - discount)
    bound = max(bound, min(target, 32 * EPSILON * steps * float(np.abs(values).max())))

    message = f"The error is at most {bound:.2g}."
    if not bound <= tol:
        message = f"The error may be up to {bound:.2g}, which is over tol = {tol:g}. {reason}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    shown = ..., slice(len(model.states))
    return Solution(
        values[shown], policy[shown], bound, bound <= tol, gain, iterations, message, model
    )


def relative_values(model: Model, target: float) -> FloatArray:
    """Return the average-reward values, to a residual of `target` or as near as rounding allows."""
    bellman = Bellman(rows_of(model.transitions), model.rewards, 1.0)
    _iterate(model, bellman, "auto", target, 1000)
    return _estimate(bellman)[0]


def checked_discount(discount: float | None, horizon: int | None, average: bool) -> float:
    if average and horizon is not None:
        raise ValueError("average=True is for an endless run. Leave out either it or the horizon.")
    if discount is None:
        return 1.0 if average or horizon is not None else 0.99
    discount = real_number("discount", discount)
    if not 0 <= discount <= 1:
        raise ValueError(f"discount = {discount} must be between 0 and 1.")
    if average and discount < 1:
        raise ValueError(f"average=True has no discount. Leave out discount = {discount}.")
    if discount == 1 and horizon is None and not average:
        raise ValueError(
            "With discount = 1 an endless run has no finite total. Pass average=True for the "
            "average reward a step, a horizon, or a discount below 1."
        )
    return discount


def _per_state(name: str, given: ArrayLike, model: Model) -> FloatArray:
    values = numbers(name, given)
    if values.shape != (len(model.states),):
        raise ValueError(f"{name} has shape {values.shape}, for {len(model.states)} states.")
    for index in np.flatnonzero(~(abs(values) <= LARGEST_REWARD)):
        raise ValueError(f"{name} is {values[index]} in {model.name(index)}, and must be finite.")
    return np.append(values, [0.0] * model.ends)


def _induct(bellman: Bellman, horizon: int) -> tuple[FloatArray, Any, float]:
    """Work back from the horizon. Return the values, the policy and the bound."""
    states = len(bellman.values)
    require_memory(16 * horizon * states, f"horizon = {horizon:,}", "Use a discount instead.")
    values, policy = np.empty((horizon + 1, states)), np.empty((horizon, states), np.int64)
    values[horizon] = bellman.values
    error = bound = 0.0
    for time in reversed(range(horizon)):
        policy[time], slack = bellman.policy, bellman.slack
        bellman.move(bellman.residual.copy())
        values[time] = bellman.values
        error = bellman.discount * error + slack + EPSILON * bellman.size
        bound = max(bound, error)
    return values, policy, bound


def _iterate(
    model: Model, bellman: Bellman, method: str, target: float, max_iterations: int
) -> tuple[int, str]:
    """Improve the values. Return the count of steps, and the reason in case they fell short."""
    stepper, refuse_multichain = METHODS[method](model, bellman), MultichainCheck(model)
    average = bellman.discount == 1
    # The spread of the residual at which the bound would meet the target.
    enough = 2 * target * (1.0 if average else 1 - bellman.discount)
    previous, record, best = np.inf, np.inf, bellman.values
    for iteration in itertools.count():
        spread = bellman.spread
        if spread == 0 or (spread + bellman.slack <= enough and _estimate(bellman)[1] <= target):
            return iteration, _ROUNDING
        if average and iteration >= 8 and iteration.bit_count() == 1:
            refuse_multichain(bellman)
        grain = 8 * EPSILON * bellman.size
        settled = spread < 1e4 * grain and bellman.stride < 1e-3 * bellman.size
        if bellman.base is None and enough < grain and settled:
            bellman.rebase()
        elif previous <= spread <= 2 * bellman.slack + grain * settled:
            reason = _ROUNDING
            break
        if stepper.stuck or iteration == max_iterations:
            capped = f"Raise max_iterations = {max_iterations:,}."
            reason = _TRAPPED if stepper.stuck else capped
            break
        if spread < record / 2 and bellman.base is None:
            record, best = spread, bellman.values.copy()
        step = stepper.step(0.5 * enough / spread)
        # A constant changes no decision, and values near zero are rounded least.
        bellman.move(step - (step.mean() + bellman.values.mean()))
        previous = spread
    if average:
        refuse_multichain(bellman)
    if spread > record:
        bellman.restart(best)
    return iteration, reason


def _estimate(bellman: Bellman) -> tuple[FloatArray, float]:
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
