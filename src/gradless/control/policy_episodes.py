"""Episodes of a Gymnasium environment under a `Policy`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.control.policy import Bounded, Network, Policy
from gradless.core.checks import whole_number

SCOUTING_STEPS = 1000


class Episodes:
    """Knows how an environment's observations and actions meet a network."""

    def __init__(
        self,
        env: Any,
        hidden: int | Sequence[int],
        features: Callable[[Any], Any] | None,
        steps: int | None,
        rng: np.random.Generator,
    ) -> None:
        if not hasattr(env, "action_space"):
            raise TypeError(
                f"env = {env!r} must be a Gymnasium environment, from gymnasium.make. For "
                "functions of your own, use gl.search_model_policy."
            )
        from gymnasium import spaces

        steps = getattr(env.spec, "max_episode_steps", None) if steps is None else steps
        if steps is None:
            raise ValueError("The environment has no time limit. Pass steps=, to end episodes.")
        self._env, self._steps = env, whole_number("steps", steps)
        self._features = features or partial(spaces.flatten, env.observation_space)
        if features is None and isinstance(env.observation_space, spaces.Box):
            self._features = np.ravel
        actions = env.action_space
        self._decode: Callable[[Any], Any]
        if isinstance(actions, spaces.Discrete):
            outputs, self._decode = int(actions.n), partial(_greatest, int(actions.start))
        elif isinstance(actions, spaces.Box) and actions.dtype.kind == "f":
            bounded = Bounded.between(
                *(np.ravel(x).astype(float) for x in (actions.low, actions.high))
            )
            outputs, self._decode = actions.low.size, _InBox(bounded, actions.shape, actions.dtype)
        else:
            raise TypeError(f"The actions must be Discrete, or a Box of floats, not {actions}.")
        self.network = Network.fit(self._scout(outputs, rng), hidden, outputs)

    def policy(self, weights: FloatArray) -> Policy:
        return Policy(weights, self.network, self._features, self._decode)

    def play(self, weights: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
        """Return the total reward of each of `count` episodes."""
        policy, totals = self.policy(weights), np.zeros(count)
        for episode, seed in enumerate(rng.integers(2**32, size=count).tolist()):
            observation, total = self._env.reset(seed=seed)[0], 0.0
            for _ in range(self._steps):
                observation, reward, ended, cut, _ = self._env.step(policy(observation))
                total += float(reward)
                if ended or cut:
                    break
            totals[episode] = total
        return totals

    def _scout(self, outputs: int, rng: np.random.Generator) -> FloatArray:
        """Return the features that random actions meet."""
        seen, left = [], 0
        for noise in rng.uniform(-1, 1, (SCOUTING_STEPS, outputs)):
            if not left:
                observation, left = self._env.reset(seed=int(rng.integers(2**32)))[0], self._steps
            seen.append(np.array(self._features(observation), float))
            observation, _, ended, cut, _ = self._env.step(self._decode(noise))
            left = 0 if ended or cut else left - 1
        return checked_features(seen)


def checked_features(rows: list[FloatArray]) -> FloatArray:
    shapes = {row.shape for row in rows}
    if len(shapes) > 1 or rows[0].ndim != 1:
        raise ValueError(f"features gave shapes {shapes}, and must give one flat list of numbers.")
    return np.array(rows)


def _greatest(first: int, outputs: FloatArray) -> int:
    return first + int(outputs.argmax())


@dataclass(frozen=True, eq=False)
class _InBox:
    bounded: Bounded
    shape: tuple[int, ...]
    dtype: Any

    def __call__(self, outputs: FloatArray) -> Any:
        return self.bounded(outputs).astype(self.dtype).reshape(self.shape)
