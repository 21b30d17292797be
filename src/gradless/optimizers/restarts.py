"""Running a method on a space: from its start, and then again from new points."""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.box import Bounds, Box
from gradless.core.search import Procedure, Search, Steps
from gradless.core.space import Space
from gradless.optimizers.choices import WithChoices
from gradless.sampling.streams import Seed, generator, resolve_seed

# A class such as CMAES, perhaps with options bound: `method(x0, sigma, bounds=..., seed=...)`.
Method = Callable[..., Search]

_MOST_DOUBLINGS = 9


def method_class(method: Method) -> Any:
    """Return the class behind a method whose options may be bound."""
    return getattr(method, "func", method)


class Runs(Procedure):
    """Tries the start, runs a method from there and, if `restart`, again from random points.

    Methods that search more globally with larger populations follow BIPOP (Hansen, 2009): runs
    with doubling populations share the evaluations equally with small, local runs.
    """

    def __init__(self, method: Method, space: Space, seed: Seed, restart: bool) -> None:
        self._method, self._space, self._restart = method, space, restart
        self._rng = generator(seed)
        # Built now, so that wrong options are refused before any evaluation.
        self._first = self._launch(space.box.start)
        super().__init__(space.start)

    def _run(self) -> Steps[str]:
        yield self._space.start[None]
        population = self._first.population
        reason = yield from self._follow(self._first)
        del self._first
        if not self._restart:
            return reason
        if getattr(method_class(self._method), "restarts_grow", False):
            return (yield from self._bipop(population))
        while True:
            yield from self._follow(self._launch())

    def _bipop(self, population: int) -> Steps[str]:
        doublings, small_total = 0, 0
        large_total = last_large = self.evaluations
        while True:
            before = self.evaluations
            if doublings and small_total < large_total:
                size, reach = self._rng.random(2)
                small = 2 * math.ceil(population * 2 ** ((doublings - 1) * size**2) / 2)
                search = self._launch(shrink=10 ** (-2 * reach), population=small)
                yield from self._follow(search, limit=last_large / 2)
                small_total += self.evaluations - before
            else:
                doublings = min(doublings + 1, _MOST_DOUBLINGS)
                yield from self._follow(self._launch(population=population * 2**doublings))
                last_large = self.evaluations - before
                large_total += last_large

    def _launch(self, start: FloatArray | None = None, shrink: float = 1, **options: int) -> Search:
        box, choices = self._space.box, self._space.choices
        if not box.dimension:
            return WithChoices(None, choices, self._rng)
        start = box.random_point(self._rng) if start is None else start
        seed = resolve_seed(self._rng)
        search = self._method(start, shrink * box.sigma, seed=seed, **box.options, **options)
        return WithChoices(search, choices, self._rng) if choices.size else search


class Restarts(Runs):
    """A method as an ask/tell search that restarts whenever it stops, with BIPOP for `CMAES`.

    Parameters
    ----------
    method : class
        Such as `CMAES` or `functools.partial(CMAES, population=30)`.
    x0, sigma, bounds, seed
        As for the method.

    Examples
    --------
    >>> import numpy as np
    >>> from gradless import CMAES
    >>> search = Restarts(CMAES, [4.0, 4.0], bounds=[(-5, 5)] * 2, seed=0)
    >>> while search.best_cost > 1e-9:
    ...     x = search.ask()
    ...     search.tell((x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1))
    >>> bool(abs(search.recommendation).max() < 1e-4)
    True
    """

    def __init__(
        self,
        method: Method,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        bounds: Bounds = None,
        seed: Seed = None,
    ) -> None:
        box = Box.read(x0, sigma, bounds)
        space = Space(box.start, box.options.get("bounds"), sigma=box.sigma)
        super().__init__(method, space, seed, restart=True)
