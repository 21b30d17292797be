"""The controller: at each step, sample many plans, roll them out, and act on the good ones."""

import dataclasses
import difflib
import inspect
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gradless.arrays import FloatArray
from gradless.control.arguments import ARRAYS, Arguments
from gradless.control.mujoco import MujocoDynamics
from gradless.control.outcomes import COST, FAILED, FEASIBLE, VIOLATION, ranking
from gradless.control.pace import Pace
from gradless.control.planner import Planner
from gradless.control.scenarios import variants
from gradless.control.settings import read_applied, read_candidates, read_plan, read_settings
from gradless.core.box import Bounds, read_vector
from gradless.core.checks import whole_number
from gradless.core.cost_weights import Temperature, effective_sample_size
from gradless.jit import in_place
from gradless.kernels.tracing.model import Functions
from gradless.sampling.streams import Seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MODEL = "dynamics", "cost", "terminal_cost", "constraints"
_FLOAT = np.dtype(np.float64)


class NoUsableRolloutWarning(UserWarning):
    """No rollout had a finite cost, so the plan is the one that fails last, or `fallback`."""


@dataclass(frozen=True)
class Rollouts:
    """Some of the last step's samples, best first.

    `paths` has the shape (count, delay + horizon + 1, states), and begins with the state that `act`
    was given. They are those of the first scenario. `controls` has the shape (count, horizon,
    controls). Over all the samples, `weights` sum to 1.
    """

    paths: FloatArray = field(repr=False)
    controls: FloatArray = field(repr=False)
    costs: FloatArray
    weights: FloatArray
    violations: FloatArray


class Controller:
    """Model-predictive control by sampling, for a model written in plain NumPy.

    At each step it draws many plans, each a sequence of controls, and simulates them with the
    model. Each such simulation is a rollout. `act` returns the first control of the best plan.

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
        The rough size of a useful change, one a control. 0 holds a control at its `plan`.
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
    constraints
        `constraints(x, u)`, or a list of such, returns numbers that are kept at or below 0 at every
        step and in every scenario.
    fallback
        The controls for when every rollout fails alike. The default is the initial `plan`.
    scenarios
        A list of dicts that replace some of the `params`, or how many sets of draws a model with
        `rng` gets. Every plan is tried in all of them.
    risk
        How a plan's costs in the scenarios count: "mean", "worst", or a share such as 0.1 for the
        mean of the worst tenth.
    delay
        The number of steps before an action takes effect.
    max_time
        The seconds that a step may take. It iterates while there is time, up to any `iterations`.
    params
        A dict of what changes between calls, such as a goal or a map. It is read at every `act`.
    plan
        The controls to start from: one value a control, or one row a step. The default is zero,
        or the nearest bound.
    max_change
        The most that each control may change from one step to the next.
    iterations
        The number of times to sample and improve the plan in each step. The default is 1, but
        the first step takes more.
    correlation
        How alike the random changes to a plan are from one step to the next, from 0 to below 1.
        By default it varies.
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
    >>> controller.bounds = [(-0.5, 0.5)]  # Any argument can be assigned between steps.
    """

    params: dict[str, Any]
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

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
        constraints: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
        fallback: ArrayLike | None = None,
        scenarios: int | Sequence[Mapping[str, Any]] | Mapping[str, Any] | None = None,
        risk: str | float | None = None,
        delay: int = 0,
        max_time: float | None = None,
        params: dict[str, Any] | None = None,
        plan: ArrayLike | None = None,
        max_change: ArrayLike | None = None,
        iterations: int | None = None,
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
        given = {name: value for name, value in locals().items() if name != "self"}
        self._begin(Arguments.of(given))

    def act(
        self, x: ArrayLike, candidates: ArrayLike | None = None, applied: ArrayLike | None = None
    ) -> FloatArray:
        """Improve the plan from the state `x`, and return its first control.

        `candidates` is a list of plans of your own. If one beats the present plan, the search
        goes on from it. `applied` is what was sent in place of the last action, if that was
        overridden. The first call traces and compiles the model.
        """
        if pace := self._pace:
            pace.begin_step()
            if pace.has_changed():
                self._configure(self._with({}), self._planner)
        planner = self._planner
        plans = None if candidates is None else read_candidates(candidates, planner.settings)
        scenarios, params = self._given["scenarios"], self.params
        planner.load(
            self._take_in(x), [params] if scenarios is None else variants(scenarios, params)
        )
        if applied is not None:
            planner.plan.correct(read_applied(applied, planner.settings))
        action = planner.step(plans, pace)
        if planner.standing == FAILED:
            warnings.warn(
                "No rollout had a finite cost, so the action is that of the plan which fails last, "
                "or the fallback. Check the state and params. Give hard limits as constraints.",
                NoUsableRolloutWarning,
                stacklevel=2,
            )
        return action

    def reset(self) -> None:
        """Start again from the initial plan and the seed, keeping the compiled model."""
        self._planner.reset()

    def replace(self, **changes: Any) -> "Controller":
        """Return a controller with these arguments changed, which goes on from this one's plan.

        The two share `params` unless that is changed. Given a `plan`, the copy starts from that.
        """
        other = object.__new__(Controller)
        other._begin(self._with(changes))
        if "plan" not in changes:
            other._planner.take_over(self._planner)
        return other

    @property
    def plan(self) -> FloatArray:
        """The planned controls, one row a step. The first is the action last returned.

        Controls that are assigned to it are those from which the next step starts.
        """
        plan = self._planner.plan
        return _read_only(plan.ahead(plan.current))

    @plan.setter
    def plan(self, controls: ArrayLike) -> None:
        settings = self._planner.settings
        limits = settings.horizon, settings.low, settings.high
        self._planner.start_from(read_plan("plan", controls, *limits))

    @property
    def success(self) -> bool:
        """Whether the last step's plan meets the constraints, and has a finite cost."""
        return self._planner.standing == FEASIBLE

    @property
    def violation(self) -> float:
        """By how much that plan breaks the constraints, at its worst step in any scenario."""
        return self._planner.violation

    @property
    def path(self) -> FloatArray:
        """The states that the plan should lead through, from the one that `act` was last given."""
        self._last_outcomes()
        offsets = np.zeros((1, self._planner.settings.padded_rows), np.float32)
        return self._paths(offsets, self._planner.plan.current)[0]

    @property
    def effective_sample_size(self) -> float:
        """How many equally weighted samples would average as well as the last step's did."""
        is_usable = np.isfinite(self._last_outcomes()[COST]).any()
        return effective_sample_size(self._planner.weights) if is_usable else 0.0

    @property
    def failed_rollouts(self) -> int:
        """How many of the last step's rollouts were dropped, as a cost or state was not finite."""
        return int(np.count_nonzero(~np.isfinite(self._last_outcomes()[COST])))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision in which the model runs now."""
        settings, rollouts = self._planner.settings, self._planner.rollouts
        usual = settings.bits or (64 if settings.batch else 32)
        return np.dtype(f"float{rollouts.bits if rollouts else usual}")

    def best_rollouts(self, count: int = 10) -> Rollouts:
        """Return the last step's best samples: `count`, or as many as had a finite cost."""
        outcomes, sampler = self._last_outcomes(), self._planner.sampler
        centre = self._planner.plan.centre
        samples = ranking(outcomes)[: whole_number("count", count)]
        # The extra one keeps the batch from being empty.
        offsets = sampler.offsets_of(np.append(samples, 0))
        paths, controls = self._paths(offsets, centre)[:-1], sampler.controls(offsets, centre)[:-1]
        weights = self._planner.weights[samples]
        return Rollouts(
            paths, controls, outcomes[COST, samples], weights, outcomes[VIOLATION, samples]
        )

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
        return _restore, (self._with({}), self._planner.memory)

    @property
    def arguments(self) -> dict[str, Any]:
        """What this controller was built with, or has been assigned, by name."""
        return self._given | {"params": self._with({}).wanted["params"]}

    def __setattr__(self, name: str, value: Any) -> None:
        is_ours = name.startswith("_") or name == "params" or hasattr(Controller, name)
        if name in getattr(self, "_given", ()) and name not in ("params", "plan"):
            self._configure(self._with({name: value}), self._planner)
        elif is_ours or type(self) is not Controller:
            super().__setattr__(name, value)
        else:
            near = difflib.get_close_matches(name, self._given, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise AttributeError(f"A Controller has no setting {name!r}.{hint}")

    def _with(self, changes: dict[str, Any]) -> Arguments:
        has_params = bool(self.params) or self._given["params"] is not None
        return self._arguments.changed({"params": self.params if has_params else None} | changes)

    def _begin(self, arguments: Arguments) -> None:
        self._state = np.zeros(0)
        self._pace: Pace | None = None
        self._configure(arguments)

    def _configure(self, arguments: Arguments, before: Planner | None = None) -> None:
        """Take on these arguments, or raise and change nothing."""
        given, pace = arguments.fitted, self._pace
        settings, params = read_settings(given), given["params"]
        if not isinstance(params, dict | None):
            raise TypeError(f"params = {params!r} must be a dict, such as {{'goal': [1, 2]}}.")
        if isinstance(given["dynamics"], MujocoDynamics) and not settings.batch:
            raise TypeError("MujocoDynamics runs whole batches. Pass batch=True.")
        variants(given["scenarios"], params or {})
        functions = Functions.read(params is not None, **{role: given[role] for role in _MODEL})
        if pace and (pace.seconds, pace.most) == (settings.max_time, settings.samples):
            settings = dataclasses.replace(settings, samples=pace.samples)
        else:
            pace = Pace(settings.max_time, settings.samples) if settings.max_time else None
        planner = Planner(settings, functions, given["seed"])
        if before:
            planner.succeed(before, is_reseeded=given["seed"] != self._given["seed"])
        self._arguments: Arguments = arguments
        self._given: dict[str, Any] = given
        self._planner, self._pace = planner, pace
        self.params = {} if params is None else params

    def _take_in(self, x: ArrayLike) -> FloatArray:
        """Check the state, and copy it to where the kernels read it."""
        plain = type(x) is np.ndarray and x.dtype is _FLOAT and x.ndim == 1
        state: Any = x if plain else read_vector("x", x)
        if self._planner.rollouts is None:
            self._state = np.zeros(len(read_vector("x", state)))
        elif len(state) != len(self._state):
            raise ValueError(f"x has length {len(state)}, but the state has {len(self._state)}.")
        if (wrong := _copy_if_finite(state, self._state)) >= 0:
            raise ValueError(f"x[{wrong}] = {state[wrong]} is not finite. The plan is unchanged.")
        return self._state

    def _last_outcomes(self) -> FloatArray:
        if (outcomes := self._planner.outcomes) is None:
            raise RuntimeError("There are no rollouts yet with these settings. Call act first.")
        return outcomes[:, : self._planner.settings.samples]

    def _paths(self, offsets: NDArray[np.float32], centre: FloatArray) -> FloatArray:
        assert self._planner.rollouts is not None
        states = self._planner.rollouts.paths(offsets, centre)
        return np.concatenate([np.tile(self._state, (len(states), 1, 1)), states], axis=1)


def _setting(name: str) -> property:
    """Return the attribute that reads an argument. `__setattr__` sees to assignments."""

    def read(controller: Controller) -> Any:
        settings = controller._planner.settings
        if name == "bounds":
            return tuple(zip(settings.low.tolist(), settings.high.tolist(), strict=True))
        return _read_only(getattr(settings, name)) if name in ARRAYS else controller._given[name]

    return property(read)


for _name in inspect.signature(Controller).parameters.keys() - {"params", "plan", "dtype"}:
    setattr(Controller, _name, _setting(_name))


def _read_only(array: FloatArray) -> FloatArray:
    array = array.copy()
    array.flags.writeable = False
    return array


def _restore(arguments: Arguments, memory: Any) -> Controller:
    controller = object.__new__(Controller)
    controller._begin(arguments)
    controller._planner.memory = memory
    return controller


@in_place
def _copy_if_finite(source: FloatArray, target: FloatArray) -> int:
    """Return the index of the first value that is not finite, or else copy and return -1."""
    for i in range(len(source)):
        if not math.isfinite(source[i]):
            return i
    for i in range(len(source)):
        target[i] = source[i]
    return -1
