"""The controller: at each step, sample many plans, roll them out, and act on the good ones."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gradless.arrays import FloatArray
from gradless.control.batch_rollouts import BatchRollouts
from gradless.control.methods import METHODS, survey
from gradless.control.mujoco import MujocoDynamics
from gradless.control.plan import Plan
from gradless.control.sampler import Sampler
from gradless.control.settings import read_settings
from gradless.control.traced_rollouts import TracedRollouts
from gradless.core.box import Bounds, read_vector
from gradless.core.checks import whole_number
from gradless.core.cost_weights import Temperature, effective_sample_size
from gradless.jit import compiled
from gradless.kernels.tracing.model import Functions
from gradless.sampling.streams import Seed, generator, resolve_seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The costs, the weights and the number of usable rollouts of an iteration.
_Outcome = tuple[FloatArray, FloatArray, int]
_FLOAT = np.dtype(np.float64)


class NoUsableRolloutWarning(UserWarning):
    """No rollout had a finite cost, so the controller went on with its last plan."""


@dataclass(frozen=True)
class Rollouts:
    """Some of the last step's samples, best first.

    `paths` has the shape (count, horizon + 1, states) and begins with the state that `act` was
    given. `controls` has the shape (count, horizon, controls). Over all the samples, `weights`
    sum to 1.
    """

    paths: FloatArray = field(repr=False)
    controls: FloatArray = field(repr=False)
    costs: FloatArray
    weights: FloatArray


class Controller:
    """Model-predictive control by sampling, for a model written in plain NumPy.

    Parameters
    ----------
    dynamics
        `dynamics(x, u)` returns the next state, for one rollout.
    cost
        `cost(x, u)` returns a number, for that next state and the control that led to it.
        Each function may also name `p` (the `params`), `t` (the step within the horizon, from 0)
        or `rng` (a random generator).
    horizon
        The number of steps to plan ahead.
    sigma
        The standard deviation of the samples, one a control. 0 holds a control at its `plan`.
    bounds
        A `(low, high)` pair for each control. None is an open end.
    samples
        The number of rollouts in an iteration.
    method
        "mppi", "cem" or "predictive_sampling".
    temperature
        For MPPI: "auto", which works at any scale of cost, a number, or a `Spread`.
    terminal_cost
        `terminal_cost(x)` is added for the last state.
    params
        A dict of what changes between calls, such as a goal or a map. It is read at every `act`.
    plan
        The controls to start from: one value a control, or one row a step. The default is zero,
        or the nearest bound.
    max_change
        The most that each control may change from one step to the next.
    iterations
        The number of times to sample and improve the plan in each step.
    correlation
        That of the noise from one step to the next, from 0 to below 1. The default is 0.8.
    knots
        Draw the noise as a cubic spline with this many knots, in place of `correlation`.
    smoothing
        From 0 to below 1: a low-pass filter on changes to the plan, which the rollouts include.
    elite_fraction
        For CEM: the share of the samples that is averaged.
    dtype
        float32 or float64. By default a traced model runs in float32, and moves to float64 if
        rounding starts to matter. A batch model gets float64.
    batch
        Call the functions on plain arrays with one row a rollout, and do not trace them.
    seed
        Makes the actions repeatable, for any number of threads.
    threads
        By default, as many as pay.
    device
        "cpu" or "cuda".

    Examples
    --------
    >>> def dynamics(x, u):
    ...     return x + 0.1 * np.array([x[1], u[0]])
    >>> def cost(x, u, p):
    ...     return (x[0] - p["goal"]) ** 2 + 0.1 * x[1] ** 2
    >>> controller = Controller(
    ...     dynamics, cost, horizon=20, sigma=[0.5], bounds=[(-1, 1)], params={"goal": 2.0}, seed=0
    ... )
    >>> x = np.zeros(2)
    >>> for _ in range(80):
    ...     x = dynamics(x, controller.act(x))
    >>> print(round(x[0], 1))
    2.0
    """

    def __init__(
        self,
        dynamics: Callable[..., Any],
        cost: Callable[..., Any],
        *,
        horizon: int,
        sigma: ArrayLike,
        bounds: Bounds = None,
        samples: int = 1024,
        method: str = "mppi",
        temperature: Temperature = "auto",
        terminal_cost: Callable[..., Any] | None = None,
        params: dict[str, Any] | None = None,
        plan: ArrayLike | None = None,
        max_change: ArrayLike | None = None,
        iterations: int = 1,
        correlation: float | None = None,
        knots: int | None = None,
        smoothing: float = 0.0,
        elite_fraction: float = 0.05,
        dtype: DTypeLike | None = None,
        batch: bool = False,
        seed: Seed = None,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.seed = seed = resolve_seed(seed)
        self._given: dict[str, Any] = {
            name: value for name, value in locals().items() if name != "self"
        }
        self._settings = settings = read_settings(self._given)
        if not isinstance(params, dict | None):
            raise TypeError(f"params = {params!r} must be a dict, such as {{'goal': [1, 2]}}.")
        if isinstance(dynamics, MujocoDynamics) and not batch:
            raise TypeError("MujocoDynamics runs whole batches. Pass batch=True.")
        self._functions = Functions.read(
            params is not None, dynamics=dynamics, cost=cost, terminal_cost=terminal_cost
        )
        self.params = {} if params is None else params
        self._plan, self._method = Plan(settings), METHODS[settings.method](settings)
        self._sampler = Sampler(settings, self._plan, self._method.kept, generator(seed))
        # Judged against the best sample, the average could not follow a temperature that was set.
        self._must_beat_best = settings.method != "mppi" or settings.temperature == "auto"
        self._state = np.zeros(0)
        self._rollouts: TracedRollouts | BatchRollouts | None = None
        self._outcome: _Outcome | None = None
        self.success = True

    def act(self, x: ArrayLike) -> FloatArray:
        """Improve the plan from the state `x`, and return its first control.

        The first call traces and compiles the model.
        """
        rollouts, plan = self._prepare(x), self._plan
        self._outcome = None
        plan.begin_step()
        outcome = self._iterate(rollouts, new_step=True)
        usable = outcome[2]
        for _ in range(self._settings.iterations - 1):
            plan.begin_iteration()
            outcome = self._iterate(rollouts, new_step=False)
            usable += outcome[2]
        self._outcome, self.success = outcome, usable > 0
        action = plan.end_step()
        if not usable:
            warnings.warn(
                "No rollout had a finite cost, so the last plan goes on. Check the state and "
                "params, and give a large finite cost where an infinite one cannot be avoided.",
                NoUsableRolloutWarning,
                stacklevel=2,
            )
        return action

    def reset(self) -> None:
        """Start again from the initial plan and the seed, keeping the compiled model."""
        self._plan.reset()
        self._method.reset()
        self._sampler.rewind()
        self._outcome = None
        self.success = True

    def replace(self, **changes: Any) -> "Controller":
        """Return a controller with these arguments changed, which goes on from this one's plan.

        The two share `params` unless that is changed. Given a `plan`, the copy starts from that.
        """
        given = self.arguments
        if "horizon" in changes and np.ndim(given["plan"]) == 2:
            steps = np.arange(whole_number("horizon", changes["horizon"]))
            given["plan"] = self._settings.plan.take(steps, axis=0, mode="clip")
        other = Controller(**given | changes)
        if "plan" not in changes and other._settings.controls == self._settings.controls:
            other._plan.take_over(self._plan)
        return other

    @property
    def plan(self) -> FloatArray:
        """The planned controls, one row a step. The first is the action last returned."""
        return self._plan.current[1:].copy()

    @property
    def path(self) -> FloatArray:
        """The states that the plan should lead through, from the one that `act` was last given."""
        self._last_outcome()
        offsets = np.zeros((1, self._sampler.offsets.shape[1]), np.float32)
        return self._paths(offsets, self._plan.current, np.zeros(1, np.int64))[0]

    @property
    def effective_sample_size(self) -> float:
        """How many equally weighted samples would average as well as the last step's did."""
        _, weights, usable = self._last_outcome()
        return effective_sample_size(weights) if usable else 0.0

    @property
    def failed_rollouts(self) -> int:
        """How many of the last step's rollouts were dropped, as a cost or state was not finite."""
        costs, _, usable = self._last_outcome()
        return len(costs) - usable

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision in which the model runs now."""
        usual = self._settings.bits or (64 if self._settings.batch else 32)
        return np.dtype(f"float{self._rollouts.bits if self._rollouts else usual}")

    def best_rollouts(self, count: int = 10) -> Rollouts:
        """Return the last step's best samples: `count`, or as many as had a finite cost."""
        costs, weights, usable = self._last_outcome()
        order = np.argsort(np.where(np.isfinite(costs), costs, np.inf), kind="stable")
        samples = order[: whole_number("count", count)]
        offsets, centre = self._sampler.offsets_of(samples), self._plan.centre
        paths, controls = (
            self._paths(offsets, centre, samples),
            self._sampler.controls(offsets, centre),
        )
        return Rollouts(*(a[:usable] for a in (paths, controls, costs[samples], weights[samples])))

    def plot(
        self,
        kind: str = "rollouts",
        *,
        ax: "Axes | None" = None,
        states: int | Sequence[int] | None = None,
        count: int = 100,
    ) -> "Axes":
        """Draw the last step's best `count` "rollouts", shaded by weight, or the "plan".

        `states` is two indices into the state for a map, by default the first two, or one index to
        draw against time. It needs the `plot` extra. Without `ax`, it makes a new figure.
        """
        from gradless.plots.control import plot

        return plot(self, kind, ax, states, count)

    def __repr__(self) -> str:
        shown = ("method", "horizon", "samples", "device")
        return f"Controller({', '.join(f'{name}={self._given[name]!r}' for name in shown)})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Compiled kernels point into this controller's arrays, so a copy builds its own.
        return _restore, (
            self.arguments,
            self._plan.current,
            self._plan.started,
            self._sampler.keys,
        )

    @property
    def arguments(self) -> dict[str, Any]:
        """What this controller was built with, by name."""
        has_params = bool(self.params) or self._given["params"] is not None
        return self._given | {"params": self.params if has_params else None}

    def _prepare(self, x: ArrayLike) -> TracedRollouts | BatchRollouts:
        """Check the state, and bring the compiled model up to date with it and with the params."""
        plain = type(x) is np.ndarray and x.dtype is _FLOAT and x.ndim == 1
        state: Any = x if plain else read_vector("x", x)
        if self._rollouts is None:
            self._state = np.zeros(len(read_vector("x", state)))
        elif len(state) != len(self._state):
            raise ValueError(f"x has length {len(state)}, but the state has {len(self._state)}.")
        if (wrong := _copy_if_finite(state, self._state)) >= 0:
            raise ValueError(f"x[{wrong}] = {state[wrong]} is not finite. The plan is unchanged.")
        if self._rollouts is None or not self._rollouts.load(self.params):
            kind = BatchRollouts if self._settings.batch else TracedRollouts
            parts = (self._state, self._settings, self._plan, self._sampler)
            self._rollouts = kind(self._functions, self.params, *parts)
        return self._rollouts

    def _iterate(self, rollouts: TracedRollouts | BatchRollouts, new_step: bool) -> _Outcome:
        """Draw samples around the plan's centre, and set its candidate."""
        sampler, method, plan = self._sampler, self._method, self._plan
        sampler.advance()
        method.before_draw(sampler, new_step)
        costs = rollouts.sample_costs()
        weights = method.weights(costs)
        usable, best, mean_cost, all_tie = survey(costs, weights, sampler.weights)
        # With nothing to choose between, averaging clipped samples would only drag the plan.
        if usable and not all_tie:
            mean = sampler.weighted_offsets()
            plan.propose(mean)
            method.learn(sampler, plan, costs, mean)
            # The average of going left and going right hits the obstacle.
            if weights.item(best) < 1:
                # In a stochastic model, the best sample is also the luckiest.
                strict = self._must_beat_best and not rollouts.stochastic
                bar = costs.item(best) if strict else mean_cost
                if not -math.inf < rollouts.candidate_cost(best) <= bar:
                    plan.propose(sampler.offset_of(best))
        return costs, weights, usable

    def _last_outcome(self) -> _Outcome:
        if self._outcome is None:
            raise RuntimeError("There are no rollouts yet. Call act first.")
        return self._outcome

    def _paths(self, offsets: NDArray[np.float32], centre: FloatArray, samples: Any) -> FloatArray:
        assert self._rollouts is not None
        states, _ = self._rollouts.paths(offsets, centre, samples)
        return np.concatenate([np.tile(self._state, (len(states), 1, 1)), states], axis=1)


def _restore(given: dict[str, Any], plan: FloatArray, started: bool, keys: Any) -> Controller:
    controller = Controller(**given)
    controller._plan.current[:], controller._plan.started = plan, started
    controller._sampler.keys[:] = keys
    return controller


@compiled
def _copy_if_finite(source: FloatArray, target: FloatArray) -> int:
    """Return the index of the first value that is not finite, or else copy and return -1."""
    for i in range(len(source)):
        if not math.isfinite(source[i]):
            return i
    for i in range(len(source)):
        target[i] = source[i]
    return -1
