"""The losses of a fit: how much each residual costs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.checks import one_of, positive_number


def _huber(z: FloatArray) -> Any:
    root = np.sqrt(np.maximum(z, 1))
    return np.where(z > 1, 2 * root - 1, z), 1 / root, (z > 1) * -0.5 / root**3


def _soft_l1(z: FloatArray) -> Any:
    root = np.sqrt(1 + z)
    return 2 * z / (root + 1), 1 / root, -0.5 / root**3


# Each returns ρ(z) and its first two derivatives, where z is a squared residual.
_RHO: dict[str, Callable[[FloatArray], Any] | None] = {
    "linear": None,
    "soft_l1": _soft_l1,
    "huber": _huber,
    "cauchy": lambda z: (np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2),
    "arctan": lambda z: (np.arctan(z), 1 / (1 + z * z), -2 * z / (1 + z * z) ** 2),
}


class Loss:
    """The sum of `scale**2 * ρ((r / scale)**2)`, which for the linear loss is that of squares."""

    def __init__(self, rho: Any = "linear", scale: float = 1.0) -> None:
        self.given, self.scale = rho, positive_number("f_scale", scale)
        self._rho = rho if callable(rho) else _RHO[one_of("loss", rho, _RHO)]
        self.is_robust = self._rho is not None
        if callable(rho) and np.shape(rho(np.arange(2.0))) != (3, 2):
            raise ValueError("loss must return three rows: ρ(z), and its first two derivatives.")

    def total(self, residuals: FloatArray) -> Any:
        """Return the cost of a row of residuals, or of each row."""
        if not self.is_robust:
            return np.vecdot(residuals, residuals)
        return self.scale**2 * self._terms(residuals)[0].sum(axis=-1)

    def weights(self, residuals: FloatArray) -> FloatArray:
        """Return the weights whose sum of squares has the same slope here as a robust loss."""
        return self._terms(residuals)[1]

    def pulls(self, residuals: FloatArray) -> FloatArray:
        """Return half the loss's slope in each residual."""
        return residuals * self.weights(residuals) if self.is_robust else residuals

    def variance(self, residuals: FloatArray, freedom: int) -> float:
        """Return the factor from the inverse of JᵀJ to the parameters' covariance.

        This is Huber's (Robust Statistics, 1981), which for the linear loss is the usual one.
        """
        if not self.is_robust:
            return float(residuals @ residuals / freedom)
        _, first, second = self._terms(residuals)
        pulls, slopes = residuals * first, first + 2 * second * (residuals / self.scale) ** 2
        if not (mean := slopes.mean()) > 0:
            return np.nan
        correction = 1 + (1 - freedom / len(residuals)) * slopes.var() / mean**2
        return float((correction / mean) ** 2 * (pulls @ pulls) / freedom)

    def _terms(self, residuals: FloatArray) -> FloatArray:
        squares = np.square(residuals / self.scale)
        return np.reshape(self._rho(squares.ravel()), (3, *squares.shape))  # type: ignore[misc]
