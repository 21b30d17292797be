"""The `rng` that a model gets while it is traced."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gradless.kernels.codegen.graph import Node
from gradless.kernels.codegen.random import Pair, normal_pair, threefry, uniform
from gradless.kernels.tracing.array_functions import as_array
from gradless.kernels.tracing.refusals import refuse
from gradless.kernels.tracing.traced import Traced, lift


class TracedGenerator:
    """The common part of NumPy's `Generator`. Each draw has a key of its own."""

    def __init__(self, key: Pair, counter: Pair) -> None:
        self.used = False
        pairs = (threefry((key[0], key[1] + draw), counter) for draw in itertools.count())
        self._uniforms = _flatten(pairs, lambda pair: (uniform(pair[0]), uniform(pair[1])))
        self._normals = _flatten(pairs, normal_pair)

    def _draw(self, source: Iterator[Node], size: Any, *parameters: Any) -> Any:
        self.used = True
        if size is None:
            size = np.broadcast_shapes(*(np.shape(as_array(value)) for value in parameters))
        items = np.empty(size, object)
        for index in np.ndindex(items.shape):
            items[index] = next(source)
        return Traced(items)

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        return self._draw(self._uniforms, size)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        return self._draw(self._normals, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._draw(self._uniforms, size, low, high) * (as_array(high) - low) + low

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw(self._normals, size, loc, scale) * scale + loc

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return np.exp(self.normal(mean, sigma, size))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return -np.log(self._draw(self._uniforms, size, scale)) * scale

    def integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        low, high = (0, low) if high is None else (low, high)
        return np.minimum(np.floor(self.uniform(low, high, size)), as_array(high) - 1)

    def choice(self, a: Any, size: Any = None) -> Any:
        if np.ndim(a) == 0:
            return self.integers(a, size=size)
        return Traced(lift(a))[self.integers(len(a), size=size)]

    def multivariate_normal(self, mean: Any, cov: Any) -> Any:
        # Unlike Cholesky's, this factor exists for a singular covariance.
        variances, axes = np.linalg.eigh(np.asarray(cov, float))
        return (axes * np.sqrt(variances.clip(0))) @ self.standard_normal(len(axes)) + mean

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        known = ", ".join(n for n in vars(TracedGenerator) if not n.startswith("_"))
        raise refuse(f"rng.{name} cannot be traced. Build it from these: {known}.")


def _flatten(pairs: Iterator[Pair], transform: Callable[[Pair], Pair]) -> Iterator[Node]:
    return itertools.chain.from_iterable(map(transform, pairs))
