"""A controller under sliders."""

import math
import time
from collections import deque
from statistics import median
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.control.controller import Controller, Rollouts
from gradless.control.methods import METHODS
from gradless.core.cost_weights import Spread
from gradless.playground import widgets
from gradless.playground.widgets import Ladder, round_numbers, whole_numbers

_SHOWN_ROLLOUTS = 40
# Only so many of the best are rolled out again to be drawn.
_MOST_RANKED = 2048
_MOST_NOISE_SLIDERS = 3


class Tuner:
    """Drives copies of `controller`. `call` is what the Python line passes the settings to."""

    def __init__(self, controller: Controller, call: str, cost_scale: float = 10.0) -> None:
        self.controller, self._call = controller, call
        given = controller.arguments
        samples, horizon, temperature = (
            int(given["samples"]),
            int(given["horizon"]),
            given["temperature"],
        )
        self._first_sigma = np.broadcast_to(given["sigma"], controller.plan.shape[1]).astype(float)
        counts = {2**power for power in range(2, max(13, samples.bit_length() + 1) + 1)}
        heats = round_numbers(cost_scale / 1e4, cost_scale * 1e3)
        if not isinstance(temperature, str | Spread):
            heats = sorted({*heats, temperature := float(temperature)})
        unusual = [temperature] if isinstance(temperature, Spread) else []
        self._method = widgets.menu("Method", METHODS, given["method"])
        self._sliders = {
            "samples": Ladder("Samples", sorted(counts | {samples}), samples),
            "horizon": Ladder("Horizon", whole_numbers(2, max(70, 3 * horizon), horizon), horizon),
            "temperature": Ladder("Temperature", ["auto", *unusual, *heats], temperature),
        }
        self._noise = self._noise_sliders()
        *sizes, heat = self._sliders.values()
        self.widgets = [self._method, *(s.widget for s in (*sizes, *self._noise.values(), heat))]
        widgets.enable_for(heat.widget, self._method, "mppi")
        self._applied = self._settings()
        self._seconds: deque[float] = deque(maxlen=15)

    def _noise_sliders(self) -> dict[int | None, Ladder]:
        """Return a slider for each control that has noise or, for many, one factor under None."""
        noisy = {i: sigma for i, sigma in enumerate(self._first_sigma.tolist()) if sigma}
        if len(noisy) > _MOST_NOISE_SLIDERS:
            return {None: Ladder("Noise, times your σ", round_numbers(0.03, 10), 1)}
        return {
            i: Ladder(f"Noise σ on u[{i}]", round_numbers(sigma / 50, sigma * 10, sigma), sigma)
            for i, sigma in noisy.items()
        }

    def _settings(self) -> dict[str, Any]:
        sigma = self._first_sigma.tolist()
        for control, slider in self._noise.items():
            if control is None:
                sigma = [float(f"{each * slider.value:.6g}") for each in sigma]
            else:
                sigma[control] = slider.value
        values = {name: slider.value for name, slider in self._sliders.items()}
        return {"method": self._method.value, "sigma": sigma, **values}

    def code(self) -> str:
        """Return the Python line for the settings in use."""
        # A Spread can only be the controller's own, so it needs no mention.
        plain = {key: each for key, each in self._applied.items() if not isinstance(each, Spread)}
        listed = ", ".join(f"{key}={each!r}" for key, each in plain.items())
        return f"controller = {self._call}({listed})"

    def act(self, state: FloatArray) -> FloatArray:
        """Return the action, under the settings that the sliders have now."""
        if (settings := self._settings()) != self._applied:
            self.controller, self._applied = self.controller.replace(**settings), settings
            self._seconds.clear()
        began = time.perf_counter()
        action = self.controller.act(state)
        self._seconds.append(time.perf_counter() - began)
        return action

    def rollouts(self) -> Rollouts:
        """Return the best rollouts, and as many again from all down the ranking."""
        ranked = self.controller.best_rollouts(_MOST_RANKED)
        count, half = len(ranked.costs), _SHOWN_ROLLOUTS // 2
        spaced = np.linspace(0, count - 1, min(half, count)).astype(int)
        shown = np.union1d(np.arange(min(half, count)), spaced)
        return Rollouts(**{name: values[shown] for name, values in vars(ranked).items()})

    def status(self, rollouts: Rollouts) -> str:
        controller, samples = self.controller, self._applied["samples"]
        parts = [
            f"update {1e3 * median(self._seconds):.2f} ms",
            f"effective sample size {controller.effective_sample_size:.1f} of {samples:,}",
        ]
        if self._applied["method"] == "mppi" and (heat := _temperature(rollouts)):
            parts.append(f"temperature {heat:.3g}")
        if controller.failed_rollouts:
            parts.append(f"{controller.failed_rollouts:,} rollouts were not finite")
        return " · ".join(parts)


def _temperature(rollouts: Rollouts) -> float | None:
    """Return the temperature that softmax weights were made with, if they show it."""
    costs, weights = rollouts.costs, rollouts.weights
    lighter = np.flatnonzero((weights > 0) & (weights < weights[:1]))
    if not lighter.size:
        return None
    return (costs[lighter[-1]] - costs[0]) / math.log(weights[0] / weights[lighter[-1]])
