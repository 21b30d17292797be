"""The default method: a portfolio of searches. docs/methods.md explains it in a page."""

import copy
import dataclasses
import functools
import math
from typing import Any, cast

import numpy as np

from gradless.arrays import BoolArray, FloatArray
from gradless.core.search import Incumbent, Method, Steps, Stop
from gradless.optimizers.gaussian.cmaes import CMAES
from gradless.optimizers.gaussian.sep_cmaes import SepCMAES
from gradless.optimizers.models.surrogate import with_surrogate
from gradless.optimizers.noise.auto import NoisyAuto
from gradless.optimizers.portfolio.coordinate_scan import CoordinateScan
from gradless.optimizers.portfolio.full_batches import FullBatches
from gradless.optimizers.portfolio.local import Local
from gradless.optimizers.portfolio.restarts import Regime
from gradless.optimizers.portfolio.settling import MOST_RESUMES, SettlingLoop
from gradless.optimizers.portfolio.spare import spare_search
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import resolve_seed

_MOST_FOR_MATRICES = 500
# For each variable.
_SAMPLES_ON_EQUALITY = 300
# The steps with which CMA-ES goes on from a stalled descent, as a share of the first.
_FINISHING_SHARE = 0.01


def portfolio(problem: Problem) -> Method:
    """Return the default search for `problem`."""
    if problem.noisy:
        return NoisyAuto(problem, portfolio)
    if len(problem.start) > _MOST_FOR_MATRICES:
        return SettlingLoop(functools.partial(SepCMAES, population=problem.filling(24)), problem)
    search = Auto(problem)
    return FullBatches(search, spare_search(problem), problem) if problem.width > 1 else search


class Auto(SettlingLoop):
    """BFGS, then surrogate-assisted CMA-ES that inherits its shape, then restarts of both."""

    _polishes, _is_proven = True, False

    def __init__(self, problem: Problem) -> None:
        super().__init__(functools.partial(CMAES, orthogonal=True), problem)

    def _opening(self) -> Steps[str]:
        problem = self._problem
        local = self._local(problem.incumbent(problem.start))
        yield from self._descend(local)
        if local.stop_reason == Stop.FAILED and problem.budget is None:
            return Stop.FAILED
        for _ in range(MOST_RESUMES):
            if self.best.cost == math.inf or problem.has_run_off(self.best.point):
                break
            if not (yield from self._survey(local.doubtful))[1]:
                break
            yield from self._descend(local := self._local(self.best))
        # On the thin set that an equality leaves, sampling costs far more than the descent.
        self._is_proven = problem.has_equality and problem.budget is None and local.found_optimum
        if self._is_proven:
            return Stop.CONVERGED
        box = problem.box
        if problem.smooth and box.bounded.all() and self.best.cost < math.inf:
            yield from self._scan()
            yield from self._polish()
        # Errors in the values end a descent long before they would hinder sampling.
        cut_short = problem.smooth and (local.stop_reason is None or local.error)
        if cut_short and (root := local.learned_root()) is not None:
            yield from self._attempt(
                self._launch(start=self.best.point, root=root), limit=100 * box.dimension
            )
        yield from self._attempt(self._launch(start=problem.start, shrink=0.6), self._patience)
        if problem.budget is None:
            yield from self._finish(_FINISHING_SHARE)
        return Stop.CONVERGED

    def _run_from(self, start: Incumbent) -> Steps[Any]:
        return self._descend(self._local(start))

    def _unsure(self) -> BoolArray:
        return super()._unsure() & (not self._is_proven)

    def _resume(self, scales: FloatArray) -> Steps[str]:
        yield from self._finish(np.fmin(1, scales / self._problem.box.sigma))
        return Stop.CONVERGED

    @property
    def _patience(self) -> float:
        """The most evaluations for a sampling run, which on an equality may never settle."""
        unsettled = self._problem.outputs.has_equality
        return _SAMPLES_ON_EQUALITY * len(self._problem.start) if unsettled else super()._patience

    def _scan(self) -> Steps[str]:
        patience = 100 if self._problem.budget else 30
        return self._follow(CoordinateScan(self._problem.box, self.best, self._rng, patience))

    def _finish(self, shrink: Any) -> Steps[None]:
        """Earlier phases may have been cut short, so go on until neither method gains."""
        before = self._problem.incumbent(self.best.point)
        while self.best.beats(before, margin=self._margin(1e-9)):
            yield from self._follow(local := self._local(self.best))
            if self._problem.outputs.has_equality and self._problem.sigma is not None:
                # Scales were far off, so the way along the equality may cross many decades.
                (local := self._local(self.best)).work_in_ratios()
                yield from self._descend(local)
            before = copy.copy(self.best)
            if local.stop_reason == Stop.CONVERGED or not self._problem.space.box.dimension:
                return
            yield from self._follow(
                self._launch(start=self.best.point, shrink=shrink, rival=math.inf), self._patience
            )

    def _descend(self, local: Local) -> Steps[None]:
        """Follow a local search while the cost behaves as a smooth one, and it can still win."""
        size = len(self.best.point) + 1
        yield from self._follow(local, limit=3 * size)
        while local.stop_reason is None and local.evaluations < (300 + 10 * size) * size:
            gap = local.best.cost - self.best.cost
            if local.bfgs and (local.bfgs.roughness > 0.8 or local.bfgs.recent_gain < 0.01 * gap):
                break
            yield from self._follow(local, limit=1)
        if local.stop_reason is not None and not self.best.beats(local.best):
            self._polished = copy.copy(self.best)

    def _regimes(self) -> dict[Regime, float]:
        return {self._local_run: 0.3} | super()._regimes()

    def _local_run(self) -> Steps[None]:
        problem = self._problem
        # Scales that were learned in one valley may not suit another.
        if problem.sigma is not None and self._rng.random() < 0.5:
            problem = dataclasses.replace(problem, sigma=None)
        local = Local(problem, problem.incumbent(problem.start), resolve_seed(self._rng))
        local.start_elsewhere(self._rng)
        yield from self._descend(local)
        self._note(local)

    def _launch(self, root: FloatArray | None = None, **options: Any) -> Method:
        options["population"] = self._problem.filling(options.get("population", self._population))
        if self._problem.constrained or self._problem.space.choices.size:
            return super()._launch(**options)
        search = cast(CMAES, super()._launch(**options))
        if root is not None:
            search.start_from(root)
        return with_surrogate(search, self._problem)
