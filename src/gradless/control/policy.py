"""Linear and small neural feedback policies, written so that they can also be traced."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.checks import whole_number

MOST_WEIGHTS = 100_000


@dataclass(frozen=True, eq=False)
class Network:
    """Standardizes its inputs, then applies layers with tanh between them."""

    sizes: tuple[int, ...]
    shift: FloatArray
    scale: FloatArray

    @classmethod
    def fit(cls, samples: FloatArray, hidden: int | Sequence[int], outputs: int) -> Self:
        """Size a network for inputs like the rows of `samples`."""
        if not np.isfinite(samples).all():
            raise ValueError("The policy's first inputs hold NaN or infinity, and must be finite.")
        layers = [whole_number("hidden", size) for size in np.atleast_1d(hidden).tolist()]
        mean, deviation = samples.mean(axis=0), samples.std(axis=0)
        # Zero is often the set point, so only an input that keeps well away from it is centred.
        varies = deviation > 1e-9 * abs(mean)
        shift = np.where(varies & (abs(mean) > 5 * deviation), mean, 0.0)
        scale = np.sqrt(((samples - shift) ** 2).mean(axis=0))
        network = cls((len(mean), *layers, outputs), shift, np.where(scale > 0, scale, 1.0))
        if network.weight_count > MOST_WEIGHTS:
            raise ValueError(
                f"The policy would have {network.weight_count:,} weights, over the limit of "
                f"{MOST_WEIGHTS:,}. Use fewer features or smaller hidden layers."
            )
        return network

    @property
    def weight_count(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))

    def first_weights(self, rng: np.random.Generator) -> FloatArray:
        """Return random hidden layers and a last layer of zeros, so that the output is zero."""
        weights = rng.standard_normal(self.weight_count)
        weights[-(self.sizes[-2] + 1) * self.sizes[-1] :] = 0
        return weights

    def __call__(self, weights: Any, inputs: Any) -> Any:
        signal, used = (inputs - self.shift) / self.scale, 0
        for size, width in pairwise(self.sizes):
            layer = weights[used : used + (size + 1) * width].reshape(size + 1, width)
            signal = np.tanh(signal) if used else signal
            # Dividing by the root of the width lets one step size suit every layer.
            signal = (signal @ layer[:-1] + layer[-1]) / math.sqrt(size + 1)
            used += (size + 1) * width
        return signal


@dataclass(frozen=True, eq=False)
class Bounded:
    """Maps outputs from -1 to 1 onto each finite range, and clips to the bounds."""

    low: FloatArray
    high: FloatArray
    centre: FloatArray
    reach: FloatArray

    @classmethod
    def between(cls, low: FloatArray, high: FloatArray) -> Self:
        finite = np.isfinite(low) & np.isfinite(high)
        first, last = np.where(finite, low, -1.0), np.where(finite, high, 1.0)
        centre = np.where(finite, (first + last) / 2, np.clip(0.0, low, high))
        return cls(low, high, centre, (last - first) / 2)

    def __call__(self, outputs: Any) -> Any:
        return np.clip(self.centre + self.reach * outputs, self.low, self.high)


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A rule that a policy search found. Call it with an observation or a state to get the action.

    It can be pickled.

    Attributes
    ----------
    weights : ndarray
        Layer by layer, a row for each input and then the biases.
    """

    weights: FloatArray
    network: Network
    features: Callable[[Any], Any]
    decode: Callable[[Any], Any]

    def __call__(self, observation: Any) -> Any:
        inputs = np.asarray(self.features(observation), float)
        if inputs.shape != self.network.sizes[:1]:
            raise ValueError(
                f"The policy takes {self.network.sizes[0]} numbers, but got shape {inputs.shape}."
            )
        return self.decode(self.network(self.weights, inputs))

    def __repr__(self) -> str:
        layers = " → ".join(map(str, self.network.sizes))
        return f"Policy({layers}, {len(self.weights):,} weights)"
