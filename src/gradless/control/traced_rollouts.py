"""Rolls out the samples of a traced model, in float32 for as long as that is precise enough."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradless.arrays import FloatArray, IntArray
from gradless.control.plan import Plan
from gradless.control.sampler import CENTRE, OFFSETS, Sampler, control_nodes
from gradless.control.settings import Settings
from gradless.core.checks import require_memory
from gradless.jit import compiled
from gradless.kernels.codegen.scan import (
    BLOCK,
    MAX_ELEMENTS,
    Arrays,
    Buffer,
    get_lanes,
    lane_array,
    set_lanes,
)
from gradless.kernels.tracing.model import COSTS, PATHS, STREAMS, Functions, TracedModel

_STATE = Buffer("state")
# float32 is compared with float64 this often, and whenever a number has grown fourfold.
_CHECK_EVERY = 250
_GROWTH = 4.0
# The largest rounding error to accept, as a share of a step or of the spread of the best costs.
_TOLERANCE = 0.003


class TracedRollouts:
    """The compiled kernels of one model, bound to a sampler's arrays and to `state`."""

    def __init__(
        self,
        functions: Functions,
        params: Mapping[str, Any],
        state: FloatArray,
        settings: Settings,
        plan: Plan,
        sampler: Sampler,
    ) -> None:
        self._settings, self._plan, self._sampler, self._state = settings, plan, sampler, state
        self._model = TracedModel(functions, params, len(state), control_nodes(settings.controls))
        self._params, self.stochastic = self._model.params, self._model.stochastic
        start = [_STATE[i] for i in range(len(state))]
        self._scan, self._recording = self._model.scan(start), self._model.scan(start, record=True)
        sampler.open_device(self._model.operations)
        costs = lane_array(settings.samples, 1, np.float64)
        self._costs = costs.reshape(-1)[: settings.samples]
        self._own_cost, self._own_stream = np.zeros(BLOCK), np.zeros(BLOCK, np.uint32)
        streams = np.arange(costs.size, dtype=np.uint32)
        own: Arrays = {_STATE.name: state, STREAMS.name: streams, COSTS.name: costs}
        self._arrays = sampler.arrays | own
        self._no_offsets = lane_array(1, sampler.offsets.shape[1], np.float32)
        # How large the state and the params have been at a check, and likewise a cost.
        self._checked = np.full(len(state) + len(self._params.numbers), 16.0)
        self._checked_cost, self._until_check = 0.0, 0
        self._compile(settings.bits or 32)

    def _compile(self, bits: int) -> None:
        self.bits, self._watchful = bits, bits == 32 and self._settings.bits is None
        device, rollout = self._sampler.device, (self._scan, bits)
        arrays = self._arrays | self._params.arrays
        self._all = self._sampler.job([rollout], arrays)
        arrays |= {CENTRE.name: self._plan.candidate, OFFSETS.name: self._no_offsets}
        arrays |= {COSTS.name: self._own_cost, STREAMS.name: self._own_stream}
        self._one = device.job([rollout], 1, arrays)

    def load(self, params: Mapping[str, Any]) -> bool:
        """Take in the params, or return False if their layout needs a new trace."""
        if not self._params.load(params):
            return False
        if moved := self._params.moved:
            self._all.bind(moved)
            self._one.bind(moved)
            moved.clear()
        self._model.check_captures()
        return True

    def sample_costs(self) -> FloatArray:
        """Draw the samples and return their costs."""
        self._all.run()
        if self._watchful:
            self._until_check -= 1
            grown = _grown(self._state, self._params.numbers, self._checked)
            cost = abs(self._costs.item(0))
            if grown or self._until_check < 0 or not cost <= self._checked_cost:
                self._check_precision(cost)
        return self._costs

    def candidate_cost(self, sample: int) -> float:
        """Return the cost of the plan's candidate, with the random draws that this sample had."""
        if self.stochastic:
            self._own_stream[0] = sample
        self._one.run()
        return self._own_cost.item(0)

    def paths(self, offsets: NDArray[np.float32], centre: FloatArray, samples: IntArray) -> Any:
        """Return the states that these samples pass through, and their costs, in float64."""
        count, rows = len(samples), self._settings.horizon * len(self._state)
        size = (count + BLOCK) * rows
        require_memory(24 * size, f"Recording {count:,} rollouts", "Ask for fewer.")
        if size > MAX_ELEMENTS:
            raise ValueError(f"Recording {count:,} rollouts takes over 2**31 numbers.")
        own: Arrays = {
            OFFSETS.name: lane_array(count, offsets.shape[1], np.float32),
            STREAMS.name: lane_array(count, 1, np.uint32),
            COSTS.name: lane_array(count, 1, np.float64),
            PATHS.name: lane_array(count, rows, np.float64),
            CENTRE.name: centre,
        }
        set_lanes(own[OFFSETS.name], offsets)
        set_lanes(own[STREAMS.name], samples[:, None])
        arrays = self._arrays | self._params.arrays | own
        job = self._sampler.device.job([(self._recording, 64)], count, arrays)
        job.run()
        states = get_lanes(own[PATHS.name], np.arange(count)).reshape(count, -1, len(self._state))
        return states, own[COSTS.name].reshape(-1)[:count]

    def _check_precision(self, cost: float) -> None:
        self._until_check = _CHECK_EVERY
        if np.isfinite(cost):
            self._checked_cost = max(self._checked_cost, _GROWTH * cost)
        samples = np.arange(min(BLOCK, len(self._costs)))
        states, exact = self.paths(self._sampler.offsets_of(samples), self._plan.centre, samples)
        best = np.argsort(exact)[: max(4, len(exact) // 4)]
        best = best[np.isfinite(exact[best])]
        with np.errstate(all="ignore"):
            coarse = len(best) > 0 and (
                _loses_steps(self._state, states[best])
                or _loses_order(self._costs[best], exact[best])
            )
        if coarse:
            self._compile(64)
            self._all.run()


@compiled
def _grown(state: FloatArray, numbers: FloatArray, checked: FloatArray) -> bool:
    """Return whether any number is larger than was checked, and count it as checked from now."""
    grown = False
    for i in range(len(checked)):
        size = abs(state[i] if i < len(state) else numbers[i - len(state)])
        if checked[i] < size < np.inf:
            checked[i], grown = _GROWTH * size, True
    return grown


def _loses_steps(start: FloatArray, states: FloatArray) -> bool:
    """Return whether some part of the state is too large beside its steps for float32."""
    step = np.maximum(
        abs(states[:, 0] - start).max(axis=0), np.ptp(states, axis=1).max(axis=0) / states.shape[1]
    )
    rounding = 2.0**-24 * abs(start)
    return bool(np.any((step > 0) & (rounding > _TOLERANCE * step)))


def _loses_order(rough: FloatArray, exact: FloatArray) -> bool:
    """Return whether rounding blurs these costs. Medians forgive a rollout that grazes a wall."""
    errors = rough - exact
    blur = np.sort(abs(errors - np.sort(errors)[len(errors) // 2]))[len(errors) // 2]
    return not blur <= _TOLERANCE * np.ptp(exact)
