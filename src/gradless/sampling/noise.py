"""Standard normal noise for the continuous searches."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.jit import in_place

_BLOCK = 16_384


class NormalNoise:
    """Draws many generations of noise at once, as a call costs more than a small generation."""

    def __init__(
        self, rng: np.random.Generator, count: int, dimension: int, orthogonal: bool
    ) -> None:
        self._rng, self._orthogonal = rng, orthogonal
        self._shape = (min(128, max(1, _BLOCK // (count * dimension))), count, dimension)
        self._ready: list[FloatArray] = []

    def draw(self) -> FloatArray:
        """Return a `(count, dimension)` array, which is the caller's to change."""
        if not self._ready:
            block = np.empty(self._shape)
            _fill(self._rng, block.reshape(-1))
            self._ready = list(orthogonalize(block) if self._orthogonal else block)
        return self._ready.pop()


def orthogonalize(noise: FloatArray) -> FloatArray:
    """Turn each block of d rows at right angles to each other. Each row stays standard normal."""
    turned = np.empty_like(noise)
    count, dimension = noise.shape[-2:]
    for first in range(0, count, dimension):
        rows = noise[..., first : first + dimension, :]
        axes, triangle = np.linalg.qr(rows.mT)
        lengths = np.copysign(np.linalg.norm(rows, axis=-1), np.linalg.diagonal(triangle))
        turned[..., first : first + dimension, :] = axes.mT * lengths[..., None]
    return turned


@in_place
def _fill(rng: np.random.Generator, block: FloatArray) -> None:
    # Numba's build of NumPy's algorithm runs at nearly three times the speed.
    for i in range(len(block)):
        block[i] = rng.standard_normal()
