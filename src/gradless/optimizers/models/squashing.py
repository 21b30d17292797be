"""Monotone maps that make values more like those of a Gaussian process."""

import numpy as np

from gradless.arrays import FloatArray

# A logarithm that squashes the high values bends at these multiples of the median's height.
_LOW_KNEES = 10 ** np.array([-2, -1.5, -1, -0.5, 0, 0.5, 1, 2, 4, 12])
# One that squashes the low values, as of a narrow well, bends at these shares of the range.
_HIGH_KNEES = np.array([0.01, 0.03, 0.1, 0.3, 1])
# At the most, the map is a straight line.
_LEAST_KNEE, _MOST_KNEE = 1e-100, 1e12


class Squashing:
    """The likeliest map of `values`, to a mean of 0 and a deviation of 1.

    `whitening` is that of their covariance. No map bends within `blur` of an end, as it would
    magnify noise. Each is defined at `limit` too.
    """

    def __init__(
        self, values: FloatArray, whitening: FloatArray, blur: float, limit: float | None
    ) -> None:
        # Halves, as the range itself may overflow.
        ends = np.append(values, [] if limit is None else limit) / 2
        self._low, self._range = ends.min(), np.ptp(ends) or 1.0
        heights = self._heights(values)
        knees = np.append(_LOW_KNEES * (np.median(heights) or 1), _HIGH_KNEES)[:, None]
        knees = np.clip(knees, max(float(blur) / 2 / float(self._range), _LEAST_KNEE), _MOST_KNEE)
        is_high = (np.arange(len(knees)) >= len(_LOW_KNEES))[:, None]
        gaps = np.where(is_high, 1 - heights, heights)
        logs = np.log1p(gaps / knees)
        means, deviations = logs.mean(axis=1, keepdims=True), logs.std(axis=1, keepdims=True)
        deviations[deviations == 0] = 1
        white = ((logs - means) / deviations) @ whitening.T
        misfits = np.log((white**2).mean(axis=1) + _LEAST_KNEE) / 2
        misfits += np.log((gaps + knees) * deviations).mean(axis=1)
        best = misfits.argmin()
        self._knee, self._mean, self._is_high = (
            knees.item(best),
            means.item(best),
            is_high.item(best),
        )
        self._deviation = deviations.item(best) * (-1 if self._is_high else 1)

    def __call__(self, values: FloatArray) -> FloatArray:
        heights = self._heights(values)
        gaps = 1 - heights if self._is_high else heights
        return (np.log1p(gaps / self._knee) - self._mean) / self._deviation

    def undone(self, squashed: FloatArray) -> FloatArray:
        """Return the heights of which these are the map: 0 for the least value, 1 for the most."""
        gaps = self._knee * np.expm1(squashed * self._deviation + self._mean)
        return 1 - gaps if self._is_high else gaps

    def _heights(self, values: FloatArray) -> FloatArray:
        return (values / 2 - self._low) / self._range
