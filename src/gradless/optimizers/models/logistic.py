"""The chance of a 0/1 outcome, with log odds that are quadratic in each variable."""

import numpy as np
from scipy.special import expit

from gradless.arrays import BoolArray, FloatArray
from gradless.optimizers.models.regression import Fit

# The chances that it may rise to, and how much log likelihood each cut has to earn.
_CEILINGS, _PRICE = 0.25 ** np.arange(4), 2.0
# Prior deviations of the log odds at the origin, their slope and their curvature. Without them,
# events that a plane separates from the rest would have an endless slope.
_PRIORS = np.array([10.0, 4.0, 0.7])
_ITERATIONS, _LONGEST_STEP, _TOLERANCE = 25, 2.0, 1e-3


def logistic(z: FloatArray, events: BoolArray, weights: FloatArray) -> tuple[Fit, float]:
    """Return log odds and a ceiling, so that the chance is `ceiling * expit(odds.at(z))`."""
    d = z.shape[1]
    terms = np.column_stack([np.ones(len(z)), z, z * z / 2])
    prior, rate = _PRIORS.repeat([1, d, d]) ** -2, weights @ events / weights.sum()
    coefficients, fits = np.zeros(len(prior)), []
    for cuts, ceiling in enumerate(_CEILINGS[min(rate, 1) <= _CEILINGS].tolist()):
        for _ in range(_ITERATIONS):  # Fisher's scoring.
            share = expit(terms @ coefficients)
            ratios = weights * (1 - share) / (1 - ceiling * share).clip(1e-12)
            information = (terms.T * ratios * ceiling * share * (1 - share)) @ terms
            slope = (ratios * (events - ceiling * share)) @ terms - prior * coefficients
            change = np.linalg.solve(information + np.diag(prior), slope)
            coefficients = coefficients + change / max(1, np.abs(change).max() / _LONGEST_STEP)
            if change @ slope < _TOLERANCE:
                break
        chances = ceiling * expit(terms @ coefficients)
        likelihood = weights @ np.log(np.where(events, chances, 1 - chances).clip(1e-300))
        score = likelihood - prior @ coefficients**2 / 2 - _PRICE * cuts
        fits.append((score, ceiling, coefficients))
    _, ceiling, best = max(fits, key=lambda each: each[0])
    return Fit(best[0], best[1 : d + 1], np.diag(best[d + 1 :]), 0, 0, 0), ceiling
