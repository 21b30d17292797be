"""Beliefs about where a rare event can happen: everywhere, or up to some plane or ball."""

import math

import numpy as np
from scipy.special import expit, ndtr

from gradless.arrays import FloatArray

_PARTICLES = 2_000
# No point is taken to be safer than this, so that one event cannot rule out every particle.
_LEAST_CHANCE = 1e-6
# The plane lies up to this far from the origin. Beyond 1 it is as good as absent.
_FARTHEST = 1.5
# The change at the plane is sharp with this belief, as at a threshold in the user's code.
_SHARP, _SHARP_WIDTH = 0.5, 1e-5
# Otherwise its width is lognormal, as is the event's rate, with these deviations.
_WIDTH, _WIDTH_SPREAD, _RATE_SPREAD = 0.02, 1.0, 0.5
# The safe side may be a ball, which stands in for a corner too. Its curvature is this times the
# excess of a normal draw over this score.
_BEND, _BENT_FROM = 2.0, 0.5
# The plane's normal is this power of normal draws, as one variable is often most of the cause.
_SPARSITY = 3
# After resampling, the particles take so many Metropolis steps. Each moves this share of the draws,
# by a length between this and 1, as the data pin some down and leave others free.
_MOVES, _MOVED, _SHORTEST = 4, 0.5, 0.01
# A test is valued as if it went on for this many expected events, were its point not safe.
_HORIZONS = (1.0, 4.0)
# While this share of the trials that are left would expose an unsafe point, the harm is only to
# fall back on the best so far, which counts this many times. Otherwise each point would be proved
# safe before a nearer one was tried.
_CHECKING, _FALLBACK = 0.2, 2.0


class Hazard:
    """A particle filter (Gilks and Berzuini, 2001) for the chance of an event at `z`.

    That is about `rate` at the origin. `normals` turns a normal in the variables' own scales into
    one for `z`. A particle is a row of standard normal draws, which `_planes` interprets.
    """

    def __init__(self, normals: FloatArray, rate: float, rng: np.random.Generator) -> None:
        self._normals, self._rate, self._rng = normals, float(rate), rng
        self._particles = rng.standard_normal((_PARTICLES, len(normals) + 5))
        self._logs, self._weights = np.zeros(_PARTICLES), np.full(_PARTICLES, 1 / _PARTICLES)
        # Rows of a point, its events and its trials.
        self._data = np.empty((0, len(normals) + 2))

    def weigh(self, z: FloatArray, prices: FloatArray, left: int) -> tuple[FloatArray, FloatArray]:
        """Return each row's price plus its chance, and what a test of it is worth a trial.

        That is by how much it is expected to lower the least of those sums (Frazier's knowledge
        gradient), if it goes on until the event happens or the horizon is reached. The first
        row is the origin, and `left` is how many trials are.
        """
        chances, weights = self._chances(self._particles, z), self._weights.astype(np.float32)
        means = prices + weights @ chances
        fear = float(
            min(1, _FALLBACK * means.min() / means[0] + math.exp(-_CHECKING * self._rate * left))
        )
        weighted = weights[:, None] * (prices.astype(np.float32) + fear * chances)
        feared, worth = weighted.sum(axis=0), np.zeros(len(z))
        for horizon in _HORIZONS:
            struck = -np.expm1(np.log1p(-chances) * (horizon / self._rate))
            if_struck = struck.T @ weighted
            after = if_struck.min(axis=1) + (feared - if_struck).min(axis=1)
            worth = np.maximum(worth, (feared.min() - after) / (weights @ (struck / chances)))
        return means, worth

    def guesses(self, count: int) -> FloatArray:
        """Return the nearest points of some planes, drawn by belief."""
        chosen = self._rng.choice(_PARTICLES, count, p=self._weights)
        normals, distances, *_ = self._planes(self._particles[chosen])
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
        for _ in range(_MOVES):
            lengths = _SHORTEST ** rng.random((_PARTICLES, 1))
            lengths = lengths * (rng.random(particles.shape) < _MOVED)
            # This step keeps the prior as it is, so only the likelihood decides.
            moved = np.sqrt(1 - lengths**2) * particles
            moved += lengths * rng.standard_normal(particles.shape)
            new = self._likelihoods(moved, self._data)
            taken = new - logs > -rng.exponential(size=_PARTICLES)
            particles[taken], logs[taken] = moved[taken], new[taken]
        self._particles, self._logs = particles, logs
        self._weights = np.full(_PARTICLES, 1 / _PARTICLES)

    def _planes(self, particles: FloatArray) -> tuple[FloatArray, ...]:
        """Return each particle's normal, distance, bend, width and rate."""
        normals = particles[:, 5:] ** _SPARSITY @ self._normals
        widths = _WIDTH * np.exp(_WIDTH_SPREAD * particles[:, 1])
        return (
            normals / np.linalg.norm(normals, axis=1, keepdims=True),
            _FARTHEST * ndtr(particles[:, 0]) ** 2,
            _BEND * np.maximum(particles[:, 4] - _BENT_FROM, 0),
            np.where(ndtr(particles[:, 3]) < _SHARP, _SHARP_WIDTH, widths),
            expit(np.log(self._rate / (1 - self._rate)) + _RATE_SPREAD * particles[:, 2]),
        )

    def _chances(self, particles: FloatArray, z: FloatArray) -> FloatArray:
        """Return a row for each particle. Single precision halves the time of a round."""
        normals, *columns = (each.astype(np.float32) for each in self._planes(particles))
        distances, bends, widths, rates = (each[:, None] for each in columns)
        z = z.astype(np.float32)
        along = normals @ z.T
        depths = (
            distances - along + bends * ((z * z).sum(axis=1) - distances * (2 * along - distances))
        )
        return rates / 2 * (1 + np.tanh(depths / (2 * widths))) + _LEAST_CHANCE

    def _likelihoods(self, particles: FloatArray, rows: FloatArray) -> FloatArray:
        chances, events, trials = self._chances(particles, rows[:, :-2]), rows[:, -2], rows[:, -1]
        happened = events > 0
        logs = np.log(chances[:, happened]) @ events[happened]
        return logs + np.log1p(-chances) @ (trials - events)
