"""Three ways to turn a batch's advantages into new parameters."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import rel_entr, xlogy

from gradless.adam import Adam
from gradless.arrays import FloatArray
from gradless.mdp.learning.estimator import Advantages

_TINY = 1e-300


class Reinforce:
    """One Adam step along the gradient (Williams, 1992).

    `units` is the size of each parameter's feature, so that a step moves every logit alike.
    """

    step_size, iterations = 0.1, 600

    def __init__(self, units: FloatArray) -> None:
        self._units = units
        self._adam = Adam(units.shape, momentum=0.8, memory=0.95, floor=_TINY)

    def step(
        self, parameters: FloatArray, batch: Advantages, size: float, bonus: float
    ) -> FloatArray:
        """Return new parameters. `bonus` rewards entropy, in units of a typical advantage."""
        chances = batch.situations.probabilities(parameters)
        weights = batch.gains + batch.losses + _entropy_weights(batch, chances, bonus)
        return parameters + size * self._ascent(batch.gradient(chances, weights))

    def _ascent(self, gradient: FloatArray) -> FloatArray:
        return self._adam.direction(gradient) / self._units


class PPO(Reinforce):
    """Several Adam steps on the clipped objective (Schulman and others, 2017)."""

    step_size, iterations = 0.025, 400
    _CLIP, _EPOCHS = 0.2, 8

    def step(
        self, parameters: FloatArray, batch: Advantages, size: float, bonus: float
    ) -> FloatArray:
        old = batch.situations.probabilities(parameters) + _TINY
        for _ in range(self._EPOCHS):
            chances = batch.situations.probabilities(parameters)
            ratios = chances / old
            gains = batch.gains * (ratios < 1 + self._CLIP)
            losses = batch.losses * (ratios > 1 - self._CLIP)
            weights = ratios * (gains + losses) + _entropy_weights(batch, chances, bonus)
            parameters = parameters + size * self._ascent(batch.gradient(chances, weights))
        return parameters


class TRPO(Reinforce):
    """A natural-gradient step within a mean KL divergence of `size` (Schulman and others, 2015)."""

    step_size, iterations = 0.01, 200
    _DAMPING, _MOST_LOG_ODDS = 1e-4, 1.0

    def step(
        self, parameters: FloatArray, batch: Advantages, size: float, bonus: float
    ) -> FloatArray:
        situations, units = batch.situations, self._units
        old, shares = situations.probabilities(parameters), batch.visits / batch.visits.sum()
        weights = batch.gains + batch.losses + _entropy_weights(batch, old, bonus)
        gradient = (batch.gradient(old, weights) / units).ravel()
        if not gradient.any():
            return parameters

        def fisher(direction: FloatArray) -> FloatArray:
            logits = situations.forward(direction.reshape(units.shape) / units)
            curved = batch.gradient(old, shares * old * logits) / units
            return curved.ravel() + self._DAMPING * direction

        system = LinearOperator((units.size, units.size), fisher, dtype=float)
        direction = cg(system, gradient / np.abs(gradient).max(), maxiter=20)[0]
        step = direction.reshape(units.shape) / units
        step *= np.sqrt(2 * size / (direction @ fisher(direction)))
        # The mean divergence hardly feels a rare state, where a noisy step could lock a choice in.
        step /= max(1.0, np.ptp(situations.forward(step), axis=1).max() / self._MOST_LOG_ODDS)
        for _ in range(12):
            chances = situations.probabilities(parameters + step)
            divergence = (shares * rel_entr(old, chances + _TINY)).sum()
            if divergence <= size and (weights * (chances - old) / (old + _TINY)).sum() > 0:
                return parameters + step
            step *= 0.7
        return parameters


def _entropy_weights(batch: Advantages, chances: FloatArray, bonus: float) -> FloatArray:
    """Return weights whose gradient is that of the entropy, which stops noise from locking in."""
    typical = (batch.gains - batch.losses).sum() / batch.visits.sum()
    return -bonus * typical * batch.visits * xlogy(chances, chances)


RULES = {"ppo": PPO, "trpo": TRPO, "reinforce": Reinforce}
