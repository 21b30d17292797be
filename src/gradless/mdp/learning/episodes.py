"""Episodes under a softmax policy, from a model or from a Gymnasium environment."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.core.checks import require_memory
from gradless.jit import compiled
from gradless.mdp.forms import numbers
from gradless.mdp.model import Model
from gradless.mdp.rows import Indices, Rows, rows_of
from gradless.sampling.alias import build_table, draw_one

Features = Callable[[Any], Any]


class Batch(NamedTuple):
    """Sampling stops at the end of an episode, once it has this many of both."""

    episodes: int
    steps: int

    def most_steps(self, horizon: int) -> int:
        return max(self.episodes * horizon, self.steps + horizon)


@dataclass(frozen=True)
class Situations:
    """What a policy needs to know about some states.

    `features` is `(n, F)`, with parameters for each action, or `(n*A, F)`, with shared ones.
    """

    features: Any
    allowed: BoolArray
    shared: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the parameters."""
        return self.features.shape[1:] + (() if self.shared else self.allowed.shape[1:])

    def forward(self, parameters: FloatArray) -> FloatArray:
        """Return the logits."""
        return (self.features @ parameters).reshape(self.allowed.shape)

    def backward(self, slopes: FloatArray) -> FloatArray:
        """Turn a gradient in the logits into one in the parameters."""
        return self.features.T @ (slopes.ravel() if self.shared else slopes)

    def probabilities(self, parameters: FloatArray) -> FloatArray:
        return softmax(np.where(self.allowed, self.forward(parameters), -np.inf), axis=1)


@dataclass(frozen=True)
class Episodes:
    """Steps laid end to end. `places` are rows of `situations`, and `times` restart from 0."""

    situations: Situations
    places: IntArray
    actions: IntArray
    rewards: FloatArray
    times: IntArray


def situations_of(table: FloatArray, allowed: BoolArray) -> Situations:
    """Check `(n, F)` or `(n, A, F)` features."""
    if table.ndim not in (2, 3) or table.shape[:-1] != allowed.shape[: table.ndim - 1]:
        raise ValueError(
            f"features has shape {table.shape}, for {len(allowed)} states. Each state needs a flat "
            f"list of numbers, or one such list for each of the {allowed.shape[1]} actions."
        )
    if not np.isfinite(table).all():
        raise ValueError("features must be finite, and one is NaN or infinite.")
    return Situations(table.reshape(-1, table.shape[-1]), allowed, shared=table.ndim == 3)


class ModelSampler:
    """Draws episodes from a model in compiled code."""

    batch = Batch(episodes=64, steps=60_000)

    def __init__(self, model: Model, features: Any, horizon: int) -> None:
        self._model, self._horizon, count = model, horizon, len(model.states)
        allowed = model.allowed[:count]
        if features is None:
            self.situations = Situations(sparse.eye_array(count, format="csr"), allowed)
        else:
            listed = list(map(features, model.states)) if callable(features) else features
            self.situations = situations_of(numbers("features", listed), allowed)
        start = np.full(count, 1 / count) if model.start is None else model.start
        self._start = build_table(np.asarray(start))
        self._rows = rows_of(model.transitions)
        self._moves = _alias_rows(self._rows[0], self._rows[2])

    def chooser(self, parameters: FloatArray) -> Callable[[Any], Any]:
        """Return a function from a state to its most probable action."""
        model, best = self._model, self.situations.probabilities(parameters).argmax(axis=1)
        return lambda state: model.actions(model.index(state))[best[model.index(state)]]

    def sample(self, parameters: FloatArray, batch: Batch, rng: np.random.Generator) -> Episodes:
        chances = self.situations.probabilities(parameters)
        starts = np.arange(0, chances.size + 1, chances.shape[1], dtype=np.uint32)
        choices = _alias_rows(starts, chances.ravel())
        steps = np.empty((3, batch.most_steps(self._horizon)), np.int64)
        taken = _walk(
            self._rows, self._moves, choices, self._start, *batch, self._horizon, rng, steps
        )
        places, actions, times = steps[:, :taken]
        return Episodes(
            self.situations, places, actions, self._model.rewards[places, actions], times
        )


class EnvSampler:
    """Draws episodes by stepping an environment with discrete actions."""

    batch = Batch(episodes=8, steps=2000)

    def __init__(self, env: Any, features: Features | None, horizon: int) -> None:
        actions, observations = env.action_space, env.observation_space
        if not hasattr(actions, "start") or not hasattr(actions, "n"):
            raise TypeError(
                f"A softmax policy needs discrete actions, not {actions}. Use gl.search_policy."
            )
        if features is not None and not callable(features):
            raise TypeError("For an environment, features must be a function of an observation.")
        self._env, self._horizon = env, horizon
        self._actions = range(int(actions.start), int(actions.start + actions.n))
        self._features: Features | None = features
        if features is None:
            from gymnasium import spaces

            parts = getattr(observations, "spaces", [observations])
            if all(isinstance(part, spaces.Discrete) for part in parts):
                self._first = [int(part.start) for part in parts]
                self._sizes = [int(part.n) for part in parts]
            else:
                self._features = lambda seen: np.append(spaces.flatten(observations, seen), 1.0)
        if self._features is None:
            count = math.prod(self._sizes)
            require_memory(64 * count * len(self._actions), "A tabular policy", "Pass features.")
            table = sparse.eye_array(count, format="csr")
            self.situations = Situations(table, np.ones((count, len(self._actions)), bool))
        else:
            self.situations = self._described([self._features(env.reset(seed=0)[0])])

    def chooser(self, parameters: FloatArray) -> Callable[[Any], Any]:
        """Return a function from an observation to its most probable action."""
        return lambda seen: self._actions[self._look(seen, parameters)[1].argmax()]

    def sample(self, parameters: FloatArray, batch: Batch, rng: np.random.Generator) -> Episodes:
        steps: list[tuple[int, int, float]] = []
        looks = []
        for episode in itertools.count():
            if episode >= batch.episodes and len(steps) >= batch.steps:
                break
            seen, _ = self._env.reset(seed=None if episode else int(rng.integers(2**32)))
            for time in range(self._horizon):
                if time % 64 == 0:
                    # The largest noisy logit is a softmax draw. An alias table would be used once.
                    noise = rng.gumbel(size=(64, len(self._actions)))
                look, logits = self._look(seen, parameters)
                action = int((logits + noise[time % 64]).argmax())
                seen, reward, ended, cut, _ = self._env.step(self._actions[action])
                looks.append(look)
                steps.append((action, time, reward))
                if ended or cut:
                    break
        actions, times, rewards = np.array(steps, float).T
        if not np.isfinite(rewards).all():
            raise ValueError("The environment gave a reward that is NaN or infinite.")
        if self._features is None:
            situations, places = self.situations, np.array(looks)
        else:
            situations, places = self._described(looks), np.arange(len(looks))
        return Episodes(
            situations, places, actions.astype(np.int64), rewards.copy(), times.astype(np.int64)
        )

    def _look(self, seen: Any, parameters: FloatArray) -> tuple[Any, FloatArray]:
        """Return an observation's row of the table, or its features, and its logits."""
        if self._features is not None:
            features = np.array(self._features(seen), float)
            return features, features @ parameters
        place = 0
        parts = seen if isinstance(seen, tuple) else (seen,)
        for part, first, size in zip(parts, self._first, self._sizes, strict=True):
            place = place * size + int(part) - first
        return place, parameters[place]

    def _described(self, looks: list[Any]) -> Situations:
        allowed = np.ones((len(looks), len(self._actions)), bool)
        return situations_of(numbers("features", looks), allowed)


@compiled
def _alias_rows(starts: Indices, weights: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return an alias table for each row, laid out as the weights are."""
    accept, alias = np.empty(len(weights)), np.empty(len(weights), np.int64)
    for row in range(len(starts) - 1):
        first, last = starts[row], starts[row + 1]
        if last > first:
            accepts, aliases = build_table(weights[first:last])
            for at in range(len(accepts)):
                accept[first + at], alias[first + at] = accepts[at], aliases[at]
    return accept, alias


@compiled
def _walk(
    rows: Rows,
    moves: tuple[FloatArray, IntArray],
    choices: tuple[FloatArray, IntArray],
    start: tuple[FloatArray, IntArray],
    least_episodes: int,
    least_steps: int,
    horizon: int,
    rng: np.random.Generator,
    steps: IntArray,
) -> int:
    """Fill `steps` with states, actions and times, and return how many there are."""
    starts, columns = rows[:2]
    states = len(start[0])
    actions, episodes, taken = len(choices[0]) // states, 0, 0
    while episodes < least_episodes or taken < least_steps:
        episodes += 1
        state = draw_one(start[0], start[1], rng.random())
        for time in range(horizon):
            first, last = state * actions, (state + 1) * actions
            action = draw_one(choices[0][first:last], choices[1][first:last], rng.random())
            steps[0, taken], steps[1, taken], steps[2, taken] = state, action, time
            taken += 1
            first, last = starts[first + action], starts[first + action + 1]
            move = draw_one(moves[0][first:last], moves[1][first:last], rng.random())
            state = int(columns[first + move])
            if state == states:
                break
    return taken
