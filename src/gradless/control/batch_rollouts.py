"""Rolls out the samples of a model that takes whole batches, such as a neural network."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradless.arrays import FloatArray, IntArray
from gradless.control.mujoco import MujocoDynamics
from gradless.control.plan import Plan
from gradless.control.sampler import Sampler
from gradless.control.settings import Settings
from gradless.kernels.tracing.model import MODEL_KEY, Functions
from gradless.kernels.tracing.signature import ModelFunction
from gradless.sampling.streams import generator


class BatchRollouts:
    """Calls the model once a step, with one row a rollout. It has `TracedRollouts`'s methods.

    MuJoCo is given whole plans instead.
    """

    def __init__(
        self,
        functions: Functions,
        params: Mapping[str, Any],
        state: FloatArray,
        settings: Settings,
        plan: Plan,
        sampler: Sampler,
    ) -> None:
        self._functions, self._params, self._state = functions, params, state
        self._plan, self._sampler = plan, sampler
        self.bits = settings.bits or 64
        self._dtype = np.dtype(f"float{self.bits}")
        self.stochastic = any("rng" in f.extras for f in vars(functions).values() if f)
        self._samples = np.arange(settings.samples)
        sampler.open_device(0)
        self._draw = sampler.job([], {})

    def load(self, params: Mapping[str, Any]) -> bool:
        self._params = params
        return True

    def sample_costs(self) -> FloatArray:
        self._draw.run()
        offsets = self._sampler.offsets_of(self._samples)
        return self._costs(self._sampler.controls(offsets, self._plan.centre))

    def candidate_cost(self, sample: int) -> float:
        # Only a batch of the same size gives a row the same draws again.
        count, row = (len(self._samples), sample) if self.stochastic else (1, 0)
        return float(self._costs(np.tile(self._plan.candidate[1:], (count, 1, 1)))[row])

    def paths(self, offsets: NDArray[np.float32], centre: FloatArray, samples: IntArray) -> Any:
        states: list[FloatArray] = []
        costs = self._costs(self._sampler.controls(offsets, centre), states)
        return np.stack(states, axis=1, dtype=np.float64), costs

    def _costs(self, plans: FloatArray, record: list[FloatArray] | None = None) -> FloatArray:
        count, horizon, _ = plans.shape
        functions, total = self._functions, np.zeros(count)
        controls = np.array(plans.swapaxes(0, 1), self._dtype, order="C")
        key = self._sampler.arrays[MODEL_KEY.name].view(np.uint64).item()
        extras = {"p": self._params, "rng": generator(key) if self.stochastic else None}
        # Some rollouts are expected to diverge, and are dropped.
        with np.errstate(all="ignore"):
            for t, states in enumerate(self._states(controls, extras)):
                total += _cost(functions.cost, states.copy(), controls[t], t=t, **extras)
                if record is not None:
                    record.append(states.copy())
            diverged = ~np.isfinite(states).all(axis=1)
            if functions.terminal_cost:
                total += _cost(functions.terminal_cost, states, t=horizon, **extras)
        total[diverged] = np.nan
        return total

    def _states(self, controls: FloatArray, extras: dict[str, Any]) -> Iterator[FloatArray]:
        dynamics = self._functions.dynamics
        if isinstance(dynamics.function, MujocoDynamics):
            paths = dynamics.function.rollout(self._state, controls.swapaxes(0, 1))
            yield from paths.swapaxes(0, 1)
            return
        states = np.tile(self._state.astype(self._dtype), (controls.shape[1], 1))
        for t, control in enumerate(controls):
            shape = states.shape
            with dynamics.naming_shapes(states, control):
                result = dynamics(states, control.copy(), t=t, **extras)
            states = np.asarray(result, self._dtype)
            if states.shape != shape:
                raise ValueError(
                    f"dynamics was given states of shape {shape}, and returned shape "
                    f"{states.shape}. With batch=True both have one row a rollout."
                )
            yield states


def _cost(function: ModelFunction, *args: FloatArray, **extras: Any) -> FloatArray:
    count = len(args[0])
    with function.naming_shapes(*args):
        costs = np.asarray(function(*args, **extras), np.float64)
    if costs.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{function.role} returned shape {costs.shape} for {count} rollouts. With batch=True "
            "it returns one number for each, so sum with axis=-1."
        )
    return costs.reshape(count)
