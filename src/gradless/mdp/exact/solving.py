"""`solve`: checks what is asked, hands it to the solver for that aim, and reports."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.checks import one_of, positive_number, real_number, whole_number
from gradless.mdp.exact.bellman import Bellman
from gradless.mdp.exact.classes import MultichainCheck
from gradless.mdp.exact.horizons import as_stages, horizon_of, induct
from gradless.mdp.exact.iterating import ROUNDING, Answer, Effort, estimate, iterate
from gradless.mdp.exact.solution import ConvergenceWarning, Solution
from gradless.mdp.exact.steps import METHODS
from gradless.mdp.exact.total.solving import solve_total
from gradless.mdp.exploring import as_model
from gradless.mdp.forms import numbers
from gradless.mdp.model import LARGEST_REWARD, Model
from gradless.mdp.rows import EPSILON, row_maxima, rows_of


def solve(
    transitions: Any,
    rewards: Any = None,
    discount: float | None = None,
    method: str = "auto",
    tol: float = 1e-6,
    *,
    horizon: int | None = None,
    average: bool = False,
    minimize: bool = False,
    terminal_values: Any = None,
    initial_values: ArrayLike | None = None,
    max_iterations: int = 1_000_000,
    layout: str | None = None,
) -> Solution:
    """Find the policy that earns the most reward, and prove how close the answer is.

    Parameters
    ----------
    transitions : array_like, sparse matrix, list of matrices, Model or Gymnasium environment
        Dense `(S, A, S)`, sparse `(S*A, S)` with row `s*A + a`, or a list of `A` matrices `(S, S)`.
        With a horizon, also a list of models, or a function of the time that returns any of these
        or a pair `(transitions, rewards)`.
    rewards : array_like, sparse matrix or list of matrices
        `(S, A)`, or in a form of `transitions` if they depend on the next state. `-inf` forbids an
        action. With a horizon, also a function of the time. A model or an environment has its own.
    discount : float, optional
        From 0 to 1. By default 0.99, or 1 with a horizon. With 1 and no horizon, the aim is the
        total reward until the episode ends, and an `EndlessError` is raised if that is not finite.
    method : {"auto", "value_iteration", "policy_iteration", "modified_policy_iteration"}
        `auto` chooses by the progress that it sees. A horizon is always solved backwards.
    tol : float
        The error to allow in each value, or in the average reward.
    horizon : int, optional
        Maximize the reward of this many steps.
    average : bool
        Maximize the long-run reward a step.
    minimize : bool
        Take `rewards` as costs, and minimize them. Values are then costs too, and `inf` forbids.
    terminal_values : array_like, dict or callable, optional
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

    The least expected cost of reaching state 1, by a sure move or a cheap one that mostly fails:

    >>> moves = [[[0, 1], [0.75, 0.25]], [[0, 1], [0, 1]]]
    >>> solve(moves, [[5, 1], [0, 0]], 1, minimize=True, layout="state_first").values.round(3)
    array([4., 0.])
    """
    one_of("method", method, METHODS)
    tol = positive_number("tol", tol)
    max_iterations = whole_number("max_iterations", max_iterations)
    horizon = horizon_of(transitions, horizon)
    is_default, discount = discount is None, checked_discount(discount, horizon, average)
    if horizon is None:
        if terminal_values is not None:
            raise ValueError("terminal_values needs a horizon, at which they are earned.")
        model = as_model(transitions, rewards, layout, minimize)
        target = _target(model, tol)
        effort = Effort(method, target, max_iterations)
        initial = _per_state("initial_values", initial_values, model)
        if discount == 1 and not average:
            answer = solve_total(model, effort, initial)
        else:
            answer = _solve_endless(model, discount, effort, initial)
    else:
        if initial_values is not None:
            raise ValueError(
                "initial_values has no use with a horizon. Did you mean terminal_values?"
            )
        horizon = whole_number("horizon", horizon)
        stages = as_stages(transitions, rewards, layout, minimize)
        model = stages(horizon - 1)
        target = _target(model, tol)
        terminal = _per_state("terminal_values", terminal_values, model)
        answer = induct(stages, model, horizon, discount, terminal)
    if is_default and discount < 1:
        answer = replace(answer, note=f"Each step is discounted by {discount}, the default.")
    return _report(answer, model, tol, target)


def relative_values(model: Model, target: float) -> FloatArray:
    """Return the average-reward values, to a residual of `target` or as near as rounding allows."""
    return _solve_endless(model, 1.0, Effort("auto", target, 1000), None).values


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
    return discount


def _per_state(name: str, given: Any, model: Model) -> FloatArray | None:
    if given is None:
        return None
    values = numbers(name, model.for_each_state(name, given))
    if values.shape != (len(model.states),):
        raise ValueError(f"{name} has shape {values.shape}, for {len(model.states)} states.")
    for index in np.flatnonzero(~(abs(values) <= LARGEST_REWARD)):
        raise ValueError(
            f"{name} is {values[index]} in {model.name(index)}, and must be finite. For a state "
            "that is to be avoided, give a large penalty."
        )
    return np.append(model.signed(values), [0.0] * model.ends)


def _target(model: Model, tol: float) -> float:
    """Give small rewards a smaller error, so that their policy is as good as that of large ones."""
    return tol * min(1.0, float(np.ptp(row_maxima(model.rewards))) or 1.0)


def _solve_endless(
    model: Model, discount: float, effort: Effort, initial: FloatArray | None
) -> Answer:
    """Find the discounted values, or with a discount of 1 the average reward."""
    bellman = Bellman(rows_of(model.transitions), model.rewards, discount)
    if initial is not None:
        bellman.move(initial)
    stepper, check = METHODS[effort.method](model, bellman), MultichainCheck(model)
    iterations, reason = iterate(bellman, stepper, effort.target, effort.max_iterations, check)
    values, bound = estimate(bellman)
    gain = (bellman.high + bellman.low - bellman.slack) / 2 if discount == 1 else None
    steps = 1 / (1 - discount or 1)
    return Answer(values, bellman.policy, bound, iterations, reason or ROUNDING, steps, gain)


def _report(answer: Answer, model: Model, tol: float, target: float) -> Solution:
    # The bound is for rows that sum to exactly 1, which 0.1 and 0.9 do not in binary. As far as
    # tol leaves room, it also covers taking them as they are stored, as a plain solve does.
    as_stored = 32 * EPSILON * answer.steps * float(np.abs(answer.values).max())
    bound = max(answer.bound, min(target, as_stored))
    message = f"The error is at most {bound:.2g}."
    if not bound <= tol:
        message = (
            f"The error may be up to {bound:.2g}, which is over tol = {tol:g}. {answer.reason}"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    shown = ..., slice(len(model.states))
    return Solution(
        values=model.signed(answer.values[shown]),
        policy=answer.policy[shown],
        error_bound=bound,
        converged=bound <= tol,
        gain=None if answer.gain is None else model.signed(answer.gain),
        iterations=answer.iterations,
        message=f"{message} {answer.note}".strip(),
        model=model,
    )
