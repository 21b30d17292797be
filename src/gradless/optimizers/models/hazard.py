"""Beliefs about where a rare event can happen: everywhere, or on one side of some plane."""

import numpy as np
from scipy.special import expit, ndtr

from gradless.arrays import FloatArray

_PARTICLES = 2_000
# The plane lies up to this far from the origin. Beyond 1 it is as good as absent.
_FARTHEST = 1.5
# The width of the change at the plane and the event's rate are lognormal, with these deviations.
_WIDTH, _WIDTH_SPREAD, _RATE_SPREAD = 0.01, 1.5, 0.5
# The plane's normal is this power of normal draws, as one variable is often most of the cause.
_SPARSITY = 3
# After resampling, the particles take Metropolis steps of these lengths.
_MOVES = (0.5, 0.2, 0.05)


class Hazard:
    """A particle filter (Gilks and Berzuini, 2001) for the chance of an event at `z`.

    That is about `rate` at the origin. `normals` turns a normal in the variables' own scales into
    one for `z`. A particle is a row of standard normal draws, which `_planes` interprets.
    """

    def __init__(self, normals: FloatArray, rate: float, rng: np.random.Generator) -> None:
        self._normals, self._rate, self._rng = normals, rate, rng
        self._particles = rng.standard_normal((_PARTICLES, len(normals) + 3))
        self._logs, self._weights = np.zeros(_PARTICLES), np.full(_PARTICLES, 1 / _PARTICLES)
        # Rows of a point, its events and its trials.
        self._data = np.empty((0, len(normals) + 2))

    def chance(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return, for each row, the expected chance, and the belief that it is beyond the plane."""
        share, rates = self._shares(self._particles, z)
        return (self._weights * rates) @ share, 1 - self._weights @ share

    def guesses(self, count: int) -> FloatArray:
        """Return the nearest points of some planes, drawn by belief."""
        chosen = self._rng.choice(_PARTICLES, count, p=self._weights)
        normals, distances, _, _ = self._planes(self._particles[chosen])
        return normals * distances[:, None]

    def note(self, z: FloatArray, events: FloatArray, trials: FloatArray) -> None:
        rows = np.column_stack([z, events, trials])
        self._data = np.vstack([self._data, rows])
        self._logs += (logs := self._likelihoods(self._particles, rows))
        self._weights = self._weights * np.exp(logs - logs.max()) + 1e-300
        self._weights /= self._weights.sum()
        if self._weights @ self._weights > 2 / _PARTICLES:
            self._renew()

    def _renew(self) -> None:
        rng = self._rng
        chosen = rng.choice(_PARTICLES, _PARTICLES, p=self._weights)
        particles, logs = self._particles[chosen], self._logs[chosen]
        for length in _MOVES:
            # This step keeps the prior as it is, so only the likelihood decides.
            moved = np.sqrt(1 - length**2) * particles + length * rng.standard_normal(
                particles.shape
            )
            new = self._likelihoods(moved, self._data)
            taken = new - logs > -rng.exponential(size=_PARTICLES)
            particles[taken], logs[taken] = moved[taken], new[taken]
        self._particles, self._logs = particles, logs
        self._weights = np.full(_PARTICLES, 1 / _PARTICLES)

    def _planes(self, particles: FloatArray) -> tuple[FloatArray, ...]:
        """Return each particle's normal, distance, width and rate."""
        normals = particles[:, 3:] ** _SPARSITY @ self._normals
        return (
            normals / np.linalg.norm(normals, axis=1, keepdims=True),
            _FARTHEST * ndtr(particles[:, 0]) ** 2,
            _WIDTH * np.exp(_WIDTH_SPREAD * particles[:, 1]),
            expit(np.log(self._rate / (1 - self._rate)) + _RATE_SPREAD * particles[:, 2]),
        )

    def _shares(self, particles: FloatArray, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        normals, distances, widths, rates = self._planes(particles)
        return expit((distances[:, None] - normals @ z.T) / widths[:, None]), rates

    def _likelihoods(self, particles: FloatArray, rows: FloatArray) -> FloatArray:
        shares, rates = self._shares(particles, rows[:, :-2])
        chances, events, trials = shares * rates[:, None], rows[:, -2], rows[:, -1]
        happened = events > 0
        logs = np.log(chances[:, happened] + 1e-6) @ events[happened]
        return logs + np.log1p(-chances) @ (trials - events)
