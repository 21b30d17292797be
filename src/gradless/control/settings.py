"""A controller's settings, checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core import box
from gradless.core.checks import one_of, real_number, require_memory, whole_number
from gradless.core.cost_weights import Temperature, check_temperature
from gradless.kernels.codegen.scan import BLOCK, MAX_ELEMENTS, block_count, precision_bits

_METHODS = ("mppi", "cem", "predictive_sampling")
_CORRELATION = 0.8
_MOST_CONTROLS = 1000


@dataclass(frozen=True)
class Settings:
    """See `Controller`. Arrays have one entry a control, and `plan` has one row a step."""

    horizon: int
    samples: int
    method: str
    temperature: Temperature
    iterations: int
    elite_fraction: float
    sigma: FloatArray
    correlation: float
    knots: int | None
    smoothing: float
    low: FloatArray
    high: FloatArray
    max_change: FloatArray
    plan: FloatArray
    bits: int | None
    batch: bool
    threads: int | None
    device: str

    @property
    def controls(self) -> int:
        return len(self.sigma)

    @property
    def rows(self) -> int:
        """The number of values in a plan."""
        return self.horizon * self.controls


def read_settings(given: dict[str, Any]) -> Settings:
    """Check the arguments of `Controller`, given by name."""
    horizon = whole_number("horizon", given["horizon"])
    # One rollout is the plan itself, so a single sample needs a second.
    samples = max(2, whole_number("samples", given["samples"]))
    sigma = box.read_vector("sigma", given["sigma"])
    _require("sigma", sigma, np.isfinite(sigma) & (sigma >= 0), "must be finite, and 0 or more")
    low, high = _read_bounds(given["bounds"])
    plan = None if given["plan"] is None else np.array(given["plan"], float, ndmin=1)
    # One number stands for every control, when another argument says how many there are.
    controls = len(sigma)
    if np.ndim(given["sigma"]) == 0:
        controls = max(len(low), 1 if plan is None else plan.shape[-1])
    _check_size(samples, horizon, controls)
    sigma, low, high = (
        _each_control(name, values, controls)
        for name, values in (("sigma", sigma), ("bounds", low), ("bounds", high))
    )
    change = np.inf if given["max_change"] is None else given["max_change"]
    change = _each_control("max_change", box.read_vector("max_change", change), controls)
    _require("max_change", change, change >= 0, "must be 0 or more")
    knots = None if given["knots"] is None else whole_number("knots", given["knots"])
    correlation = given["correlation"]
    if knots is not None and correlation is not None:
        raise ValueError("knots and correlation both shape the noise in time. Give one of them.")
    if correlation is None:
        correlation = 0.0 if knots else _CORRELATION
    device = one_of("device", given["device"], ("cpu", "cuda"))
    if given["batch"] and device != "cpu":
        raise ValueError('device = "cuda" needs a traced model. Leave out batch=True or device.')
    elite_fraction = _fraction("elite_fraction", given["elite_fraction"])
    if not elite_fraction:
        raise ValueError("elite_fraction = 0 must be above zero.")
    return Settings(
        horizon=horizon,
        samples=samples,
        method=one_of("method", given["method"], _METHODS),
        temperature=check_temperature(given["temperature"]),
        iterations=whole_number("iterations", given["iterations"]),
        elite_fraction=elite_fraction,
        sigma=sigma,
        correlation=_fraction("correlation", correlation),
        knots=knots and min(knots, horizon),
        smoothing=_fraction("smoothing", given["smoothing"]),
        low=low,
        high=high,
        max_change=change,
        plan=_read_plan(plan, horizon, low, high),
        bits=None if given["dtype"] is None else precision_bits(given["dtype"]),
        batch=bool(given["batch"]),
        threads=None if given["threads"] is None else whole_number("threads", given["threads"]),
        device=device,
    )


def _read_bounds(bounds: Any) -> tuple[FloatArray, FloatArray]:
    return box.read_bounds([(None, None)] if bounds is None else bounds, None)


def _each_control(name: str, values: FloatArray, controls: int) -> FloatArray:
    if len(values) not in (1, controls):
        raise ValueError(
            f"{name} has {len(values)} entries, but sigma has {controls}. Give one a control."
        )
    return np.broadcast_to(values, controls).copy()


def _read_plan(plan: FloatArray | None, horizon: int, low: FloatArray, high: FloatArray) -> Any:
    shape = (horizon, len(low))
    if plan is None:
        return np.zeros(shape).clip(low, high)
    if plan.shape not in (shape, shape[1:], (1,)):
        raise ValueError(
            f"plan has shape {plan.shape}. Give one value a control, of shape {shape[1:]}, or one "
            f"row a step, of shape {shape}."
        )
    plan = np.broadcast_to(plan, shape).copy()
    inside = np.isfinite(plan) & (plan >= low) & (plan <= high)
    _require("plan", plan, inside, "must be finite and within the bounds")
    return plan


def _fraction(name: str, value: object) -> float:
    number = real_number(name, value)
    if not 0 <= number < 1:
        raise ValueError(f"{name} = {value!r} must be at least 0 and below 1.")
    return number


def _require(name: str, values: FloatArray, right: Any, rule: str) -> None:
    if not right.all():
        index = np.argwhere(~right)[0].tolist()
        raise ValueError(f"{name}{index} = {values[tuple(index)]} {rule}.")


def _check_size(samples: int, horizon: int, controls: int) -> None:
    what = f"Sampling {samples:,} plans of {horizon:,} steps and {controls:,} controls"
    way_out = "Use fewer samples or a shorter horizon."
    if controls > _MOST_CONTROLS:
        raise ValueError(f"There are {controls:,} controls, over the limit of {_MOST_CONTROLS:,}.")
    values = block_count(samples) * BLOCK * (horizon * controls + 3)
    if values > MAX_ELEMENTS:
        raise ValueError(f"{what} takes {values:,} numbers, over the limit of 2**31. {way_out}")
    require_memory(8 * values + 32 * samples, what, way_out)
