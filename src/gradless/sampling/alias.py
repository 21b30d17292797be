"""Draws from a discrete distribution in constant time, by Vose's alias method (1991).

`build_table` and `draw_one` can be called from other compiled code.
"""

from numbers import Real
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.jit import compiled
from gradless.sampling.splitmix import subkey
from gradless.sampling.streams import Seed, generator

_BLOCK = 1024


class AliasTable:
    """A discrete distribution, set up in linear time for draws in constant time.

    Parameters
    ----------
    weights : array_like
        One finite weight of zero or more for each outcome. They need not sum to 1.

    Attributes
    ----------
    accept, alias : read-only arrays
        A draw picks a bucket `i` uniformly, and gives `i` with probability `accept[i]` and
        `alias[i]` otherwise.

    Examples
    --------
    >>> draws = AliasTable([1, 0, 3]).draw(100_000, np.random.default_rng(0))
    >>> (np.bincount(draws) / len(draws)).round(2)
    array([0.25, 0.  , 0.75])
    """

    def __init__(self, weights: ArrayLike) -> None:
        self.accept, self.alias = build_table(read_weights(weights))
        self.accept.flags.writeable = self.alias.flags.writeable = False

    @overload
    def draw(self, n: None = None, rng: Seed = None) -> int: ...
    @overload
    def draw(self, n: int, rng: Seed = None) -> IntArray: ...
    def draw(self, n: int | None = None, rng: Seed = None) -> int | IntArray:
        """Return `n` outcomes, or one as an int. `rng` is a NumPy generator or a seed."""
        uniform = (rng if isinstance(rng, np.random.Generator) else generator(rng)).random()
        if n is None:
            return draw_one(self.accept, self.alias, uniform)
        if type(n) is not int or n < 0:
            if isinstance(n, bool) or not isinstance(n, Real) or n < 0 or not float(n).is_integer():
                raise ValueError(f"n = {n!r} must be a whole number of draws, 0 or more.")
            n = int(n)
        outcomes = np.empty(n, np.int64)
        _draw_many(self.accept, self.alias, uniform, outcomes)
        return outcomes

    def __len__(self) -> int:
        return len(self.accept)

    def __repr__(self) -> str:
        return f"AliasTable({len(self):,} outcomes)"


def read_weights(weights: ArrayLike, name: str = "weights") -> FloatArray:
    """Return `weights` as a contiguous float array that is fit for `build_table`."""
    given = np.asarray(weights)
    if given.dtype.kind not in "biufO":
        raise TypeError(f"{name} must be real numbers, but has the type {given.dtype}.")
    if given.ndim != 1 or not given.size:
        raise ValueError(
            f"{name} has shape {given.shape}, and must be a flat list of at least one number."
        )
    values = np.ascontiguousarray(given, float)
    largest = values.max()
    if not (values.min() >= 0 and largest < np.inf):
        i = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))[0]
        raise ValueError(f"{name}[{i}] = {values[i]} must be a finite number of 0 or more.")
    if largest == 0:
        raise ValueError(f"{name} are all zero. At least one must be above zero.")
    return values


@compiled
def build_table(weights: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return `accept` and `alias` for finite weights of zero or more, not all zero."""
    n = len(weights)
    heaviest = weights.argmax()
    # Dividing by the largest first keeps the sum from overflowing.
    accept = weights / weights[heaviest]
    accept *= n / accept.sum()
    alias = np.arange(n)
    # Light buckets are stacked from the front, and heavy ones from the back.
    stacks = np.empty(n, np.int64)
    light, heavy = 0, n
    for i in range(n):
        if accept[i] < 1:
            stacks[light] = i
            light += 1
        else:
            heavy -= 1
            stacks[heavy] = i
    while light > 0 and heavy < n:
        taker, giver = stacks[light - 1], stacks[heavy]
        alias[taker] = giver
        accept[giver] = (accept[giver] + accept[taker]) - 1
        if accept[giver] < 1:
            stacks[light - 1] = giver
            heavy += 1
        else:
            light -= 1
    # What is left is full but for rounding, which must never give a weight of zero a chance.
    for i in stacks[:light]:
        accept[i], alias[i] = (1.0, i) if weights[i] > 0 else (0.0, heaviest)
    for i in stacks[heavy:]:
        accept[i] = 1.0
    return accept, alias


@compiled
def draw_one(accept: FloatArray, alias: IntArray, uniform: float) -> int:
    """Turn one uniform number in [0, 1) into an outcome."""
    position = uniform * len(accept)
    bucket = int(position)
    # An unsigned index needs no check for wrapping.
    threshold, other = accept[np.uint64(bucket)], alias[np.uint64(bucket)]
    # All ones if accepted. A comparison would compile to a branch that no processor can predict.
    accepted = int(np.floor(position - bucket - threshold))
    return other + ((bucket - other) & accepted)


@compiled
def _draw_many(accept: FloatArray, alias: IntArray, key: float, outcomes: IntArray) -> None:
    # SplitMix64 is inlined and vectorized, where each call into a NumPy generator would cost more
    # than the draw.
    start = subkey(np.uint64(key * 2.0**53), 0)
    uniforms = np.empty(_BLOCK)
    for first in range(0, len(outcomes), _BLOCK):
        block = outcomes[first : first + _BLOCK]
        for i in range(len(block)):
            bits = subkey(start, first + i)
            uniforms[i] = np.int64(bits >> np.uint64(11)) * 2.0**-53
        for i in range(len(block)):
            block[i] = draw_one(accept, alias, uniforms[i])
