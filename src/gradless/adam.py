"""The Adam rule of Kingma and Ba, arXiv:1412.6980."""

import numpy as np

from gradless.arrays import FloatArray


class Adam:
    """Turns noisy gradients into directions whose entries are of size 1 or so, at any scale.

    `momentum` and `memory` are the shares kept, at each step, of the average gradient and of its
    average square. Gradients well below `floor` count as zero.
    """

    def __init__(
        self, shape: tuple[int, ...], momentum: float, memory: float, floor: float
    ) -> None:
        self._momentum, self._memory, self._floor = momentum, memory, floor
        self._mean, self._mean_square = np.zeros(shape), np.zeros(shape)
        self._steps = 0

    def direction(self, gradient: FloatArray) -> FloatArray:
        """Take in one more gradient, and return the direction of ascent."""
        self._steps += 1
        self._mean += (gradient - self._mean) * self._newest_share(self._momentum)
        self._mean_square += (gradient**2 - self._mean_square) * self._newest_share(self._memory)
        return self._mean / (np.sqrt(self._mean_square) + self._floor)

    def _newest_share(self, decay: float) -> float:
        # The divisor corrects for the start at zero.
        return (1 - decay) / (1 - decay**self._steps)
