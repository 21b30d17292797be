"""Seeds, and the numbered random streams that objectives draw from."""

import secrets
from numbers import Integral
from typing import Any, cast

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

Seed = int | np.random.Generator | None


def resolve_seed(seed: Seed) -> int:
    """Return `seed` as a number, drawing one if it is None or a generator."""
    if seed is None:
        return secrets.randbits(63)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**63))
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed = {seed!r} is not a whole number of 0 or more, or None.")
    return int(seed)


def generator(seed: Seed) -> np.random.Generator:
    """Return a private generator. Passing a generator draws one number from it."""
    return np.random.Generator(np.random.SFC64(resolve_seed(seed)))


def fresh_streams(rng: np.random.Generator) -> int:
    """Return the first of a long run of stream numbers that, all but surely, nothing else uses."""
    return int(rng.integers(2**40, 2**62))


class Streams(ISpawnableSeedSequence):
    """Independent generators, each fixed by the seed and a number.

    One Philox generator is moved to each stream's counter, which is twenty times cheaper than
    seeding a new one. A generator is therefore good until the next is asked for. Acting as its
    seed sequence makes `rng.spawn` depend on the stream alone too.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._spawned = 0
        self._counter = [0, 0, 0, 0]
        self._bits = np.random.Philox(self)  # type: ignore[arg-type]
        self._generator = np.random.Generator(self._bits)
        self._state = cast(Any, self._bits.state)
        # Lists are read faster than arrays.
        self._state["buffer"] = [0, 0, 0, 0]
        key = self._state["state"]["key"].tolist()
        self._state["state"] = {"counter": self._counter, "key": key}

    def __call__(self, number: int) -> np.random.Generator:
        self._counter[2] = number
        self._spawned = 0
        self._bits.state = self._state
        return self._generator

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Streams, (self._seed,)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.random.SeedSequence(self._seed).generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        parent = np.random.SeedSequence(
            self._seed, spawn_key=(self._counter[2],), n_children_spawned=self._spawned
        )
        self._spawned += n_children
        return parent.spawn(n_children)
