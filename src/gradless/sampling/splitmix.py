"""Random bits for compiled code, which can be read at any position of a stream."""

import numpy as np

from gradless.jit import inlined


@inlined
def subkey(key: np.uint64, number: int) -> np.uint64:
    """Return this output of SplitMix64 (Steele, Lea and Flood, 2014), when started from `key`."""
    bits = key + np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
