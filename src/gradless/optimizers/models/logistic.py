"""The chance of an event, as a smooth step across a plane."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from gradless.arrays import BoolArray, FloatArray

# The chances that the step may rise to, and how much log likelihood each halving has to earn.
_CEILINGS, _PRICE = 0.5 ** np.arange(8), 0.5
# Prior deviations of the log odds at the origin, and of their slope. Without them, events that a
# plane separates from the rest would have an endless slope.
_LEVEL_PRIOR, _SLOPE_PRIOR = 10.0, 4.0
_ITERATIONS, _LONGEST_STEP = 25, 2.0


@dataclass(frozen=True)
class Logistic:
    """The chance at `z` is `ceiling / (1 + exp(-level - gradient @ z))`.

    `evidence` is the log likelihood that this gains over a chance that is the same everywhere.
    """

    level: float
    gradient: FloatArray
    ceiling: float
    evidence: float

    def at(self, z: FloatArray) -> FloatArray:
        """Return the chance at each row."""
        return self.ceiling * expit(self.level + z @ self.gradient)


def logistic(z: FloatArray, events: BoolArray, weights: FloatArray) -> Logistic:
    """Fit by Fisher's scoring, for each ceiling that the events allow."""
    terms = np.column_stack([np.ones(len(z)), z])
    prior = np.append(_LEVEL_PRIOR, np.full(z.shape[1], _SLOPE_PRIOR)) ** -2

    def likelihood(chances: FloatArray) -> float:
        return float(weights @ np.log(np.where(events, chances, 1 - chances).clip(1e-300)))

    rate = weights @ events / weights.sum()
    level = likelihood(np.full(len(z), rate))
    best, best_score, coefficients = None, -np.inf, np.zeros(len(prior))
    for halvings, ceiling in enumerate(_CEILINGS[(rate <= _CEILINGS) | (_CEILINGS == 1)]):
        for _ in range(_ITERATIONS):
            step = expit(terms @ coefficients)
            ratios = weights * (1 - step) / (1 - ceiling * step).clip(1e-12)
            information = (terms.T * ratios * ceiling * step * (1 - step)) @ terms + np.diag(prior)
            slope = (ratios * (events - ceiling * step)) @ terms - prior * coefficients
            change = np.linalg.solve(information, slope)
            coefficients = coefficients + change / max(1, np.abs(change).max() / _LONGEST_STEP)
            if change @ slope < 1e-3:
                break
        gained = likelihood(ceiling * expit(terms @ coefficients)) - level
        score = gained - prior @ coefficients**2 / 2 - _PRICE * halvings
        if best is None or score > best_score:
            fitted = coefficients[0], coefficients[1:], ceiling
            best, best_score = Logistic(*fitted, gained), score
    assert best is not None
    return best
