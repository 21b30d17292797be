"""The covariance of a Gaussian process, and its most probable parameters.

With `z` a point's columns, each times its variable's weight, the covariance is the sum of a Matérn
5/2 term, a linear trend, a full and a diagonal quadratic one, smooth curves of one variable each,
a constant, and noise. So a bowl is learned from few points, a sum over variables from few more,
and anything smooth in the end.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.optimize import minimize

from gradless.arrays import FloatArray, IntArray

Priors = dict[str, tuple[float, float]]

# The mean and deviation of each parameter's logarithm: the Matérn term's inverse squared length,
# then the variances of the other terms, as multiples of that term's.
_PRIORS = {
    "roughness": (0.3, 2.0),
    "linear": (-1.0, 3.5),
    "quadratic": (-3.0, 3.5),
    "diagonal": (-2.0, 3.5),
    "curves": (-0.5, 3.5),
    "noise": (-11.0, 4.0),
}
# Likewise for each squared weight. A wider prior fits chance in the first points.
_WEIGHTS = 0.0, 1.0
# The first fit starts from this much noise at least, where the likelihood is smooth.
_FIRST_NOISE = -5.0
# Parameters stay within this many deviations.
_REACH = 5
# The constant has this many times the variance of the other terms, so that it can offset any.
_CONSTANT = 10.0
# The least noise, as a share of a point's variance, with which the factorization is stable.
_JITTER = 1e-13
# A variable's curve is a sum of so many waves. Their heights fall by this power of the frequency.
_WAVES, _WAVE_FALL = 4, 1.3
TINY = 1e-20


class Features(NamedTuple):
    """Rows of columns, and of their waves, with an axis for the columns and one for the waves."""

    columns: FloatArray
    waves: FloatArray

    @classmethod
    def of(cls, columns: FloatArray) -> "Features":
        turns = np.exp(1j * columns)[..., None].repeat(_WAVES, axis=2).cumprod(axis=2)
        return cls(columns, (turns * np.arange(1, _WAVES + 1) ** -_WAVE_FALL).view(float))


class _Terms(NamedTuple):
    """What the covariance and its derivatives share."""

    matrix: FloatArray
    z: FloatArray
    products: FloatArray
    slopes: FloatArray


class Covariance:
    """The covariance at one setting of the parameters. `owners` gives each column's variable."""

    def __init__(self, logs: FloatArray, owners: IntArray) -> None:
        size = len(logs) - len(_PRIORS)
        self._owners, self._squares = owners, np.exp(logs[owners]) / size
        self._roughness, self._linear, self._quadratic, diagonal, self._curves, self.noise = np.exp(
            logs[size:]
        ).tolist()
        self._diagonal = diagonal * size
        self._offsets = _CONSTANT * np.exp(logs[size + 1 : -1])
        self._constant = _CONSTANT + self._offsets.sum()

    def between(self, one: Features, other: Features) -> FloatArray:
        return self._terms(one, other).matrix

    def own(self, features: Features) -> FloatArray:
        """Return the variance at each row, without noise."""
        squares = features.columns**2 * self._squares
        total, waves = squares.sum(axis=1), (features.waves[0, 0] ** 2).sum() * self._squares.sum()
        trend = (self._linear + self._quadratic * total) * total
        return (
            trend + self._diagonal * (squares**2).sum(1) + self._curves * waves + 1 + self._constant
        )

    def whitening(self, features: Features) -> FloatArray:
        """Return the inverse of the Cholesky factor of the covariance of noisy values."""
        return self._whitening(self.between(features, features))

    def misfit(self, features: Features, values: FloatArray) -> tuple[float, FloatArray]:
        """Return minus the log likelihood at the best overall scale, and its gradient."""
        matrix, z, products, slopes = self._terms(features, features)
        inverse = self._whitening(matrix)
        variance = ((white := inverse @ values) @ white) / len(values) + TINY
        pulls = white @ inverse
        # A derivative is half the sum of this times the matrix's (Rasmussen and Williams, 5.9).
        gaps = inverse.T @ inverse - np.outer(pulls, pulls / variance)
        squares, waves = z * z, features.waves.reshape(len(z), -1)
        rough = gaps * slopes
        by_column = [
            2 * (rough.sum(axis=1) @ squares - _forms(rough, z)),
            self._linear * _forms(gaps, z),
            self._quadratic * _forms(gaps * products, z),
            self._diagonal * _forms(gaps, squares),
            self._curves * self._squares * _forms(gaps, waves).reshape(z.shape[1], -1).sum(axis=1),
        ]
        # The quadratic terms have each squared weight twice.
        by_weight = np.bincount(self._owners, np.dot([1, 1, 2, 2, 1], by_column))
        by_term = np.sum(by_column, 1) + np.append(0, self._offsets * gaps.sum())
        gradient = np.concatenate([by_weight, by_term, [self.noise * gaps.trace()]])
        return len(z) / 2 * math.log(variance) - np.log(inverse.diagonal()).sum(), gradient / 2

    def _terms(self, one: Features, other: Features) -> _Terms:
        weights = np.sqrt(self._squares)
        z, y = one.columns * weights, other.columns * weights
        products, z2, y2 = z @ y.T, z * z, y * y
        far = 5 * self._roughness * np.abs(z2.sum(axis=1)[:, None] + y2.sum(axis=1) - 2 * products)
        decay = np.exp(-(distances := np.sqrt(far)))
        slopes = (1 + distances) * decay
        waves = (other.waves * (self._curves * self._squares)[:, None]).reshape(len(y), -1)
        matrix = slopes + far / 3 * decay + (self._linear + self._quadratic * products) * products
        matrix += z2 @ (self._diagonal * y2.T) + one.waves.reshape(len(z), -1) @ waves.T
        matrix += self._constant
        return _Terms(matrix, z, products, -5 / 6 * self._roughness * slopes)

    def _whitening(self, matrix: FloatArray) -> FloatArray:
        diagonal, jitter = matrix.diagonal().copy(), _JITTER
        while jitter < 1:
            np.fill_diagonal(matrix, diagonal * (1 + jitter) + self.noise)
            factor, failed = dpotrf(matrix.T, lower=True)
            if not failed:
                return dtrtri(factor, lower=True, overwrite_c=True)[0]
            jitter *= 100
        return np.diag(diagonal**-0.5)


class Kernel:
    """The parameters, which each fit moves further towards the most probable.

    `changes` replaces any of the priors, or that of the "weights".
    """

    def __init__(self, owners: IntArray, changes: Priors) -> None:
        self._owners, self._size = owners, owners[-1] + 1
        priors = [changes.get("weights", _WEIGHTS)] * self._size
        priors += [changes.get(name, prior) for name, prior in _PRIORS.items()]
        self._means, self._deviations = np.array(priors).T
        self._scores = np.zeros(len(self._means))
        self._scores[-1] = max(0, (_FIRST_NOISE - self._means[-1]) / self._deviations[-1])

    @property
    def covariance(self) -> Covariance:
        return self._at(self._scores)

    @property
    def weights(self) -> FloatArray:
        """How quickly the function changes with each variable, with a geometric mean of 1."""
        logs = (self._scores * self._deviations)[: self._size] / 2
        return np.exp(logs - logs.mean())

    def fit(self, features: Features, values: FloatArray, steps: int) -> None:
        """Take about this many steps."""

        def misfit(scores: FloatArray) -> tuple[float, FloatArray]:
            value, gradient = self._at(scores).misfit(features, values)
            return value + float(scores @ scores) / 2, gradient * self._deviations + scores

        self._scores = minimize(
            misfit,
            self._scores,
            jac=True,
            method="L-BFGS-B",
            bounds=[(-_REACH, _REACH)] * len(self._scores),
            options={"maxfun": steps, "ftol": 1e-4},
        ).x

    def _at(self, scores: FloatArray) -> Covariance:
        return Covariance(self._means + self._deviations * scores, self._owners)


def _forms(matrix: FloatArray, columns: FloatArray) -> FloatArray:
    """Return `column @ matrix @ column` for each column."""
    return np.einsum("ij,ij->j", columns, matrix @ columns)
