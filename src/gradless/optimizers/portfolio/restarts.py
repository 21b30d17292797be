"""Running a method on a space: from its start, and then again from new points."""

import copy
import math
import sys
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.box import Bounds, Box
from gradless.core.search import Incumbent, Method, Procedure, Steps, Stop
from gradless.core.space import Space
from gradless.optimizers.launch import Builder, Launcher
from gradless.optimizers.portfolio.local import Local
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import Seed, generator, resolve_seed

Regime = Callable[[], Steps[Any]]

_GROWTH, _MOST_GROWTH = 3, 729
_WITHIN_TOLERANCE = 1e-5


class RestartLoop(Procedure):
    """Runs a method from the start and, given a budget, again and again from random points.

    Methods that search more globally with larger populations follow BIPOP (Hansen, 2009): runs
    with growing populations share the evaluations with small, local runs.
    """

    _faces_user = False

    def __init__(self, method: Builder, problem: Problem, skips_start: bool = False) -> None:
        super().__init__(problem.start, problem.outputs)
        self._problem, self._rng = problem, generator(problem.seed)
        self._launcher = Launcher(method, problem, self._rng)
        # Built now, so that wrong options are refused before any evaluation.
        self._first = self._launcher(start=problem.start)
        self._declared, self._population = self._launcher.declared, self._first.population
        self.is_local = self._declared.is_local
        self._skips_start = skips_start or self._declared.sees_to_start
        self._growth, self._last_large = 1, 0
        self._ends: list[FloatArray] = []
        self._latest = math.inf, math.inf
        self._polished = problem.incumbent(problem.start)

    @property
    def _polishes(self) -> bool:
        """Whether BFGS finishes each run. Sampling alone is slow to close in on an equality."""
        problem = self._problem
        helps = problem.gradient is not None or problem.outputs.has_equality
        return helps and not (problem.noisy or "gradient" in self._declared.takes)

    @property
    def _last_polish(self) -> int:
        budget = self._problem.budget or sys.maxsize
        return budget - min(budget // 10, 40 * (len(self._problem.start) + 1))

    @property
    def recommendation(self) -> FloatArray:
        """The best point of any run or, under noise, the present run's own guess."""
        # Under noise the best value is only the luckiest.
        if self._problem.noisy:
            return (self._current or self._first).recommendation
        return self.best.point.copy()

    @property
    def alternatives(self) -> list[FloatArray]:
        """What else the current run suggests, and where earlier ones ended."""
        return [*(self._current or self._first).alternatives[:3], *self._ends[::-1]]

    def _run(self) -> Steps[str]:
        reason = yield from self._opening()
        reason = yield from self._settle(reason)
        if self._problem.budget is not None:
            yield from self._restart(math.inf)
        return reason

    def _settle(self, reason: str) -> Steps[str]:
        """Check where the search has ended, and return why it has."""
        yield from ()
        return reason

    def _restart(self, limit: float) -> Steps[None]:
        """Share `limit` evaluations among the ways to restart."""
        end = self.evaluations + limit
        shares = self._regimes()
        spent = dict.fromkeys(shares, 0.0)
        results: list[tuple[tuple[float, float], Regime | None]] = [(self._latest, None)]
        while self.evaluations < end:
            regime, before = min(spent, key=spent.__getitem__), self.evaluations
            yield from regime()
            if limit == math.inf and self._problem.flat.is_outdated_by(self.best):
                yield from self._settle(Stop.CONVERGED)
            results = [*results[-200:], (self._latest, regime)]
            # A kind of run that has never come near the better results of the others gets little.
            own = min(result for result, kind in results if kind == regime)
            others = sorted(result for result, kind in results if kind != regime) or [own]
            poor = own > others[int(0.3 * len(others))] and regime != self._large_run
            spent[regime] += (self.evaluations - before) / (shares[regime] * (0.15 if poor else 1))

    def _opening(self) -> Steps[str]:
        if not self._skips_start:
            yield self._problem.start[None]
        return (yield from self._attempt(self._first))

    def _regimes(self) -> dict[Regime, float]:
        """Return the ways to restart, each with its share of the evaluations."""
        if not self._declared.restarts_grow:
            return {lambda: self._attempt(self._launch()): 1}
        return {self._large_run: 1} | ({} if self._problem.noisy else {self._small_run: 1})

    def _large_run(self) -> Steps[None]:
        self._growth, before = min(_GROWTH * self._growth, _MOST_GROWTH), self.evaluations
        population = self._population * self._growth
        # The last run is as large as can still converge within the budget.
        affordable = ((self._problem.budget or 0) - before) // (10 * (len(self.best.point) + 3))
        if affordable < 2.5 * population:
            population = max(affordable, self._population)
        yield from self._attempt(self._launch(population=_even(population), shrink=0.6))
        self._last_large = self.evaluations - before

    def _small_run(self) -> Steps[str]:
        size, reach = self._rng.random(2)
        population = _even(self._population * max(1, self._growth / 4) ** size**2)
        search = self._launch(shrink=10 ** (-2 * reach), population=population)
        return self._attempt(search, limit=max(1, self._last_large / 2))

    def _launch(self, **options: Any) -> Method:
        options.setdefault("rival", self.best.cost)
        return self._launcher(**options)

    def _attempt(self, search: Method, limit: float = math.inf) -> Steps[str]:
        """Follow one run, then polish what it found. The budget's end does not skip the polish."""
        end = self.evaluations + limit
        if self._polishes and self.evaluations < self._last_polish < end:
            yield from self._follow(search, self._last_polish - self.evaluations)
            yield from self._polish()
        reason = yield from self._follow(search, end - self.evaluations)
        self._note(search)
        if self._problem.noisy:
            self._ends = [*self._ends[-3:], search.recommendation]
        if (
            self._polishes
            and search.best
            and search.best.violation
            and self._problem.outputs.has_equality
        ):
            # Samples all but never meet an equality, so they could not earn a polish by leading.
            end_point = self._problem.allowed(search.recommendation[None])[0]
            yield from self._descend(self._local(self._problem.incumbent(end_point)))
        if self._polishes:
            yield from self._polish()
        return reason

    def _note(self, search: Method) -> None:
        best = search.best or self.best
        self._latest = best.violation, best.cost

    def _margin(self, least: float) -> float:
        """Return the share of the cost that is a gain. An equality's tolerance gives some."""
        return _WITHIN_TOLERANCE if self._problem.outputs.has_equality else least

    def _polish(self) -> Steps[None]:
        if self.best.beats(self._polished, margin=self._margin(1e-12)):
            yield from self._descend(self._local(self.best))
            self._polished = copy.copy(self.best)

    def _descend(self, local: Local) -> Steps[None]:
        yield from self._follow(local, limit=100 * (len(self.best.point) + 1))

    def _local(self, start: Incumbent) -> Local:
        return Local(self._problem, start, resolve_seed(self._rng))


def _even(number: float) -> int:
    return 2 * math.ceil(number / 2)


class Restarts(RestartLoop):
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
    >>> while search.best.cost > 1e-9:
    ...     x = search.ask()
    ...     search.tell((x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1))
    >>> bool(abs(search.recommendation).max() < 1e-4)
    True
    """

    _faces_user = True

    def __init__(
        self,
        method: Builder,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        bounds: Bounds = None,
        seed: Seed = None,
    ) -> None:
        box = Box.read(x0, sigma, bounds)
        space = Space(box.start, box.options.get("bounds"), sigma=box.sigma)
        problem = Problem(space, space.start, resolve_seed(seed), budget=sys.maxsize)
        super().__init__(method, problem)
