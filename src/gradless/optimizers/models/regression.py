"""A quadratic fitted to noisy values, trusted no further than the data allow."""

from dataclasses import dataclass

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.optimizers.models.quadratic import fill_hessian, fill_terms, term_counts

_MOST_FOR_FULL_MODEL = 30


@dataclass(frozen=True)
class Fit:
    """The model at the origin.

    `doubt` is the error of a curvature, `misfit` the variance that the model leaves, and `cubic`
    the F statistic of the cubic terms.
    """

    level: float
    gradient: FloatArray
    hessian: FloatArray
    doubt: float
    misfit: float
    cubic: float

    def at(self, z: FloatArray) -> FloatArray:
        """Return the quadratic's value at each row."""
        return self.level + z @ self.gradient + ((z @ self.hessian) * z).sum(axis=1) / 2


def regress(z: FloatArray, values: FloatArray, weights: FloatArray, groups: IntArray) -> Fit:
    """Fit rows `z`, with a free constant for each group of points that shared random numbers.

    The terms `z |z|²` take up what a lopsided valley would otherwise add to the gradient. They,
    the gradient and the departures from equal curvature are each shrunk by as much as the evidence
    says (MacKay, 1992), so that the fit holds with fewer points than terms.
    """
    count, d = z.shape
    size = term_counts(d)[2 if d <= _MOST_FOR_FULL_MODEL else 1]
    terms = np.empty((size + d + 1, count))
    fill_terms(np.ascontiguousarray(z.T), terms[:size])
    radius = (z * z).mean(axis=1)
    terms[0], terms[size:-1], terms[-1] = radius, z.T * radius, values
    means = terms @ weights / weights.sum()
    totals = np.bincount(groups, weights)
    for row in terms:
        row -= (np.bincount(groups, weights * row) / totals)[groups]
    terms *= np.sqrt(weights)
    # Rescaled, so that squares neither overflow nor underflow.
    unit = max(np.abs(terms[-1]).max(), 1e-300)
    terms[-1] /= unit
    products = terms @ terms.T
    gram, moments = products[:-1, :-1], products[:-1, -1]

    kinds = np.repeat([0, 1, 2, 3], [1, d, size - d - 1, d])
    ridges = np.array([1e-6, 1e-2, 1e-2, 1e-1])
    freedom = weights.sum() - totals @ (1 / np.bincount(groups))
    for _ in range(6):
        inverse = np.linalg.inv(gram + np.diag(ridges[kinds]))
        coefficients = inverse @ moments
        # How many coefficients of each kind the data have determined.
        determined = np.bincount(kinds, 1 - ridges[kinds] * inverse.diagonal())
        residuals = terms[-1] - coefficients @ terms[:-1]
        misfit = residuals @ residuals / max(freedom - determined.sum(), 1)
        spreads = np.bincount(kinds, coefficients**2) + 1e-300
        ridges[1:] = np.clip(
            misfit * determined / spreads, 1e-9 * count, np.array([1, 0.3, 10, 1]) * count
        )[1:]

    # The F statistic of the cubic terms: near 1 where they are only noise.
    lopsided = kinds == 3
    free = np.linalg.inv(gram + np.diag(np.where(lopsided, 1e-9 * count, ridges[kinds])))
    estimates = free[lopsided] @ moments
    evidence = (
        estimates @ np.linalg.solve(free[np.ix_(lopsided, lopsided)], estimates) / (d * misfit)
    )
    hessian = np.empty((d, d))
    fill_hessian(coefficients[:size], 2 * coefficients[0] / d, hessian)
    doubt = np.sqrt(misfit * (inverse.diagonal()[kinds == 2].mean() * d + 4 * inverse[0, 0] / d**2))
    return Fit(
        means[-1] - unit * coefficients @ means[:-1],
        unit * coefficients[1 : d + 1],
        unit * hessian,
        unit * doubt,
        unit**2 * misfit,
        float(evidence),
    )
