"""The search behind `select`: a selector on a study's archive."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradless.core.archive import Archive
from gradless.core.generations import Generations, Plan
from gradless.core.quorum import Quorum, gathered
from gradless.core.result import Limit
from gradless.core.search import Steps, Stop
from gradless.core.trials import Trials
from gradless.selection.ahead import following, unheard
from gradless.selection.findings import findings
from gradless.selection.result import Selection
from gradless.selection.selector import MOST_BUDGET, NO_NOISE, Selector
from gradless.selection.verdict import verdict

# Replications are planned ahead for this share of the workers at a time.
_FORESEEN = 0.5


class SelectionSearch(Generations[Selection]):
    """Runs a `Selector` with these `options`, and a new one on the same data for a new budget.

    Workers that do not wait run ahead of it. It still hears the replications in the order in which
    they were started, and in rounds whose sizes are fixed beforehand, so that it cannot tell a
    quick one from a slow one.

    `unused` may hold one that has been built already, by its budget.
    """

    def __init__(
        self,
        archive: Archive,
        designs: Sequence[Any],
        options: dict[str, Any],
        seed: int,
        unused: dict[Any, Selector],
    ) -> None:
        super().__init__(archive)
        self._designs, self._options, self._seed, self._unused = designs, options, seed, unused
        self._took_over = archive.size > 0
        self._selector: Any = None
        # The designs and streams that free workers are to take, the next last.
        self._ahead: list[tuple[int, int]] = []

    def plan(self, plan: Plan) -> None:
        is_same_way = bool(plan.workers) == bool(self._plan.workers)
        super().plan(plan)
        # Kim and Nelson's procedure plans alike for any budget, and must not be broken off.
        if self._selector is None or self._selector.method != "kn":
            self._build()
            self._begin_again()
        elif not (is_same_way or self.stop_reason):
            self._begin_again()

    def _build(self) -> None:
        archive, budget = self.archive, self._plan.budget
        unused, self._has_gaps = self._unused.pop(budget, None), bool(archive.pending)
        if unused is None or unused.method == "kn" or archive.nfev:
            unused = selector_of(
                archive, len(self._designs), self._options, budget, self._countable()
            )
        self._selector, unused.outputs = unused, archive.outputs

    def _countable(self) -> int:
        """Return the number of the first trial that may not be counted yet."""
        archive = self.archive
        return min(archive.pending if self._plan.workers else (), default=archive.size)

    def _run(self) -> Steps[str]:
        if self._plan.workers:
            return (yield from self._run_ahead())
        if self._selector.spent < self.archive.nfev:  # A round of the last plan has since come in.
            self._build()
        selector, self._has_gaps = self._selector, False
        while selector.stop_reason is None:
            designs = selector.ask()
            self.streams = selector.streams
            selector.take(designs, (yield designs.astype(float)[:, None]))
        return selector.stop_reason

    def _run_ahead(self) -> Steps[str]:
        selector, self._has_gaps = self._selector, False
        while selector.stop_reason is None:
            first, out = selector.spent, unheard(selector, self.archive)
            size, self._ahead = selector.reach(out), []
            designs = out[:size]
            self.streams, numbers = [0] * len(designs), range(first, first + len(designs))
            if lacking := size - len(designs):
                more, streams = following(selector, self.archive, lacking, self._options, False)
                designs = np.append(designs, more[:lacking])
                self.streams += streams[:lacking]
            quorum = Quorum.of_any(size, size, numbers)
            selector.take(
                designs, (yield from gathered(self, designs.astype(float)[:, None], quorum))
            )
        return selector.stop_reason

    def _meanwhile(self) -> Trials | None:
        if not self._plan.workers:
            return None
        if not self._ahead:
            count = math.ceil(_FORESEEN * self._plan.workers)
            designs, streams = following(self._selector, self.archive, count, self._options, True)
            self._ahead = list(zip(designs.tolist(), streams, strict=True))[count - 1 :: -1]
        design, stream = self._ahead.pop()
        return Trials(self.archive.size, np.full((1, 1), float(design)), [stream])

    def _counted(self) -> int:
        """Return the number of the first trial that the answer so far leaves out."""
        return (
            self._selector.spent if self._plan.workers and self.stop_reason else self._countable()
        )

    def state(self) -> dict[str, Any]:
        return {"counted": self._counted() if self._plan.workers else None}

    def progress(self) -> str:
        return f"pcs {np.floor(self._selector.pcs * 1000) / 1000:.3f}"

    def result(self, status: str) -> Selection:
        if self._has_gaps and self._selector.spent < self.archive.nfev:
            self._build()
        search, archive = self._selector, self.archive
        if search.spent < min(archive.nfev, self._counted()):  # A round was cut short.
            _catch_up(search, archive, self._counted())
            if search.stop_reason in (Stop.CONVERGED, NO_NOISE) and status == Limit.BUDGET:
                status = search.stop_reason
        found_out = findings(search, archive, self._designs, search.chosen)
        found_out["guaranteed"] &= not self._took_over
        return Selection(
            **found_out,
            **verdict(search, archive, found_out, status, self._took_over),
            seed=self._seed,
        )


def selector_of(
    archive: Archive, designs: int, options: dict[str, Any], budget: int | None, end: int | None
) -> Selector:
    """Return a selector that has been told what the archive holds before the trial `end`."""
    selector = Selector(designs, budget=budget and max(budget, archive.nfev), **options)
    if selector.method == "kn" and budget:
        selector = Selector(designs, budget=MOST_BUDGET, **options)
    selector.outputs = archive.outputs  # Those of the archive learn the shapes.
    if archive.nfev:
        _catch_up(selector, archive, end)
    return selector


def _catch_up(selector: Selector, archive: Archive, end: int | None) -> None:
    rows = np.flatnonzero(archive.is_finished()[:end])[selector.spent :]
    costs = archive.outputs.costs(archive.values[rows])
    selector.take(archive.points[rows, 0].astype(np.int64), costs)
