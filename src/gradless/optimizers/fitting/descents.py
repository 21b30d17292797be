"""Running the descents of a fit on its study: their evaluations, their turns and who leads."""

import dataclasses
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.box import Box
from gradless.core.checks import require_memory
from gradless.core.fit import Fit
from gradless.core.generations import Generations
from gradless.core.residuals import ResidualOutputs
from gradless.core.search import Method, Steps, Stop
from gradless.optimizers.constraints.linear import Polytope
from gradless.optimizers.fitting.charts import Scales
from gradless.optimizers.fitting.findings import findings
from gradless.optimizers.fitting.gauss_newton import GaussNewton
from gradless.optimizers.fitting.terrain import Terrain
from gradless.optimizers.fitting.uncertainty import Uncertainty, uncertainty
from gradless.optimizers.launch import Builder
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import generator

# The end of a budget is kept for the error bars: forward differences if it has this many
# evaluations a parameter, and central ones from this many.
_FOR_FORWARD, _FOR_CENTRAL = 3, 12
# A search on the cost alone gets at most this share of the evaluations that are left.
_SAMPLING_SHARE = 0.7
# A fit holds about this many copies of the residuals for each parameter.
_COPIES = 12


@dataclass
class Descent:
    """A `GaussNewton` under way, on the reals of `origin`.

    Attributes
    ----------
    status : str or None
        Why it ended.
    is_settled : bool
        Whether its end has been checked.
    follows_sampling : bool
        Whether it began where a search on the cost alone had converged.
    stopped : list of int
        The coordinates that have no effect at its end, though they have one elsewhere.
    rows, residuals
        Under loud noise, the evaluations of its answer, and their mean.
    """

    search: GaussNewton
    origin: FloatArray
    real: Any
    status: str | None = None
    is_settled: bool = False
    follows_sampling: bool = False
    is_near_end: bool = False
    stopped: list[int] = field(default_factory=list)
    uncertainty: Uncertainty | None = None
    rows: list[int] | None = None
    residuals: FloatArray | None = None
    steps: Steps[Any] | None = None
    waiting: FloatArray | None = None

    def embedded(self, points: FloatArray) -> FloatArray:
        if points.shape[1] == len(self.origin):
            return points
        coordinates = np.tile(self.origin, (len(points), 1))
        coordinates[:, self.real] = points
        return coordinates

    @property
    def coordinates(self) -> FloatArray:
        return self.embedded(self.search.point[None])[0].copy()


class Descents(Generations[Fit]):
    """The half of `Fitting` that evaluates. The descent that has found the best point leads."""

    _limit: int

    def __init__(self, archive: Archive, problem: Problem, is_noisy: bool) -> None:
        super().__init__(archive)
        space, box = problem.space, problem.space.box
        self._problem, self._is_noisy = problem, is_noisy
        self._outputs = cast(ResidualOutputs, archive.outputs)
        self._polytope = space.linear and Polytope(space, space.linear)
        if self._polytope:
            problem.region = self._polytope.region
            problem.start = problem.allowed(problem.start[None])[0]
        real = self._real = np.flatnonzero(~box.integer)
        self._box = Box(*(each[real] for each in vars(box).values()))
        self._scales = self._scales_at(self._box.start)
        self._lead: Any = None
        # The best row when a descent last led, and the evaluations that each point gets.
        self._led, self._repeats = math.inf, 1

    @cached_property
    def _rng(self) -> np.random.Generator:
        return generator(self._problem.seed + 16 * self.archive.asked)

    def _scales_at(self, start: FloatArray) -> Scales:
        space, box = self._problem.space, dataclasses.replace(self._box, start=start)
        return Scales(box, space.is_log[self._real], space.sigma_given)

    def _points_of(self, coordinates: FloatArray) -> FloatArray:
        points = self._problem.space.points(coordinates)
        return self._polytope.nearest(points) if self._polytope else points

    def _best_coordinates(self) -> FloatArray:
        return self._problem.space.coordinates(self.archive.best.point)

    def _has_reached_target(self) -> bool:
        target = self._plan.target
        return (
            target is not None and (best := self.archive.best).cost <= target and not best.violation
        )

    def _room(self) -> int:
        """Return how many evaluations are left before those for the error bars."""
        count = len(self._real)
        kept = count * (self._limit >= _FOR_FORWARD * count)
        kept += (count + 2) * (self._limit >= _FOR_CENTRAL * count)
        kept = kept * self._repeats + self._repeats * (self._repeats > 1)
        return 0 if self._hurried else self._limit - self.archive.asked - kept

    def _has_room(self) -> bool:
        return self._room() > 0 and not self._has_reached_target()

    def _evaluate(self, coordinates: FloatArray, first_stream: int = 0) -> Steps[FloatArray]:
        """Return a row of residuals and levels for each point, which is NaN if it failed."""
        archive, repeats, points = self.archive, self._repeats, self._points_of(coordinates)
        # Every point gets the same random numbers, so that differences are free of them.
        self.streams = list(range(first_stream, first_stream + repeats)) * len(points)
        first = archive.size
        costs = yield points if repeats == 1 else points.repeat(repeats, axis=0)
        numbers, kept = range(first, first + len(costs)), archive.residuals
        if self._outputs.limits:
            archive.measure()
        if math.isnan(costs.sum()):
            layout = self._outputs.layout
            blank = np.full(layout.size if layout and archive.best.cost < math.inf else 1, np.nan)
            rows = np.array([blank if each in archive.failed else kept[each] for each in numbers])
        else:
            rows = np.array([kept[number] for number in numbers])
        if costs.ndim > 1:
            rows = np.hstack([rows, costs[:, 1:]])
        best = archive.best.number
        archive.residuals = {best: kept[best].copy()} if best in kept else {}
        if repeats == 1:
            return rows
        archive.residuals |= {each: kept[each] for each in numbers[-repeats:] if each in kept}
        return rows.reshape(len(points), repeats, -1).mean(axis=1)

    def _begun(self, start: FloatArray, rescales: bool = False) -> Steps[Descent | None]:
        """Evaluate a start, and return a descent from it unless it failed."""
        start = self._problem.allowed(start[None])[0]
        values = (yield from self._evaluate(start[None]))[0]
        return None if math.isnan(values[0]) else self._descent(start, values, rescales)

    def _descent(self, start: FloatArray, values: FloatArray, rescales: bool = False) -> Descent:
        real, problem, size = self._real, self._problem, self._outputs.layout.size  # type: ignore[union-attr]
        what = f"A fit of {len(real):,} parameters to {size:,} residuals"
        require_memory(8 * _COPIES * len(real) * size, what, "Thin the data out.")
        descent = Descent(None, start, real)  # type: ignore[arg-type]
        region = problem.region and problem.region.through(
            descent.embedded, lambda rows: rows[:, real]
        )
        scales = self._scales_at(start[real]) if rescales else self._scales.copy()
        terrain = Terrain(self._box, region, scales, self._outputs.loss, size, problem.width)
        descent.search = GaussNewton(terrain, start[real], values, self._is_noisy)
        return descent

    def _is_led_astray(self) -> bool:
        """Say whether the best point is one that no descent has found."""
        return self.archive.best.number != self._led

    def _take_up_best(self) -> Steps[None]:
        """Let a new descent lead, from the best point."""
        best, kept = self.archive.best, self.archive.residuals
        if best.cost < math.inf and (self._is_led_astray() or not self._lead):
            if best.number in kept:
                values = np.append(kept[int(best.number)], np.atleast_1d(best.values)[1:])
                self._lead = self._descent(self._best_coordinates(), values)
            else:
                self._lead = (yield from self._begun(self._best_coordinates())) or self._lead
            self._led = self.archive.best.number

    def _challenge(self, start: FloatArray, patience: int, rescales: bool = False) -> Steps[None]:
        """Descend from another start for as long as it may yet take the lead."""
        if self._has_room() and (descent := (yield from self._begun(start, rescales))):
            self._heed_best(descent)
            yield from self._drive(descent, patience)

    def _heed_best(self, descent: Descent) -> None:
        best = self.archive.best
        if best.number != self._led:
            self._lead, self._led = descent, best.number
        descent.search.rival = math.inf if self._lead is descent or best.violation else best.cost

    def _drive(self, descent: Descent, patience: int) -> Steps[None]:
        """Go on with a descent, for so many evaluations a parameter, or as many rounds."""
        end = patience * (len(self._real) + 1) * self._repeats * self._problem.width
        end += self.archive.asked
        if not len(self._real):
            descent.status = Stop.CONVERGED
        try:
            if descent.steps is None and not descent.status:
                descent.steps = descent.search.run()
                descent.waiting = next(descent.steps)
            while (
                not descent.status and self.archive.asked < end and not self._has_reached_target()
            ):
                assert descent.steps is not None and descent.waiting is not None
                if self._room() <= 0:
                    break
                rows = yield from self._evaluate(descent.embedded(descent.waiting))
                self._heed_best(descent)
                descent.waiting = descent.steps.send(rows)
        except StopIteration as ended:
            descent.status = ended.value

    def _close(self, descent: Descent) -> Steps[None]:
        """Break a descent off, with its slopes measured for the error bars if there is room."""
        if descent.status:
            return
        steps, descent.steps = (
            descent.search.close((self._limit - self.archive.asked) // self._repeats),
            None,
        )
        try:
            points = next(steps)
            while len(points) * self._repeats <= self._limit - self.archive.asked:
                points = steps.send((yield from self._evaluate(descent.embedded(points))))
        except StopIteration as ended:
            descent.is_near_end = ended.value
        self._heed_best(descent)

    def _sampler(self, method: str | Builder) -> Method:
        from gradless.optimizers.registry import build

        best, problem = self.archive.best, self._problem
        start = self._best_coordinates() if best.cost < math.inf else problem.start
        return build(
            method,
            dataclasses.replace(problem, start=start, seed=problem.seed + self.archive.asked),
        )

    def _sample(self, method: str | Builder) -> Steps[str | None]:
        """Search on the cost alone, from the best point, and return why that ended."""
        search, archive = self._sampler(method), self.archive
        end = archive.asked + _SAMPLING_SHARE * self._room()
        while not search.stop_reason and archive.asked < end and self._has_room():
            first = archive.size
            yield from self._evaluate(search.ask())
            search.tell(archive.outputs.costs(archive.values[first:]))
        return search.stop_reason

    def _findings(self, lead: Descent) -> dict[str, Any]:
        search, best, outputs = lead.search, self.archive.best, self._outputs
        found = {
            "rows": lead.rows or [int(best.number)],
            "has_converged": lead.status in (Stop.CONVERGED, Stop.FLAT) or lead.is_near_end,
        }
        if not (search.measurement and search.is_fresh):
            return found
        terrain, taken = search.terrain, search.measurement
        scales, normals = terrain.scales.chart(taken.point).scales, np.empty((0, len(self._real)))
        if outputs.has_equality:
            normals = taken.found.gradients(scales)[:, terrain.size :].T[outputs.tolerance > 0]
        residuals = search.values[: terrain.size] if lead.residuals is None else lead.residuals
        lead.uncertainty = uncertainty(terrain, taken, residuals, normals)
        point = self._points_of(lead.coordinates[None])[0]
        return found | findings(self._problem.space, point, self._real, lead.uncertainty)
