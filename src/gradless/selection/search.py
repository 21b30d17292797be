"""The search behind `select`: a selector on a study's archive, and the words for its result."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradless.arrays import IntArray
from gradless.core.archive import Archive
from gradless.core.generations import Generations, Plan
from gradless.core.quorum import Quorum, gathered
from gradless.core.result import Limit
from gradless.core.search import Steps, Stop
from gradless.core.trials import Trials
from gradless.selection.ahead import following, unheard
from gradless.selection.result import Selection
from gradless.selection.selector import MOST_BUDGET, NO_NOISE, Selector

# Replications are planned ahead for this share of the workers at a time.
_FORESEEN = 0.5

_ENDINGS: dict[str, str] = {
    Limit.BUDGET: "The budget is spent.",
    Limit.MAX_TIME: "The time ran out.",
    Limit.INTERRUPTED: "The run was interrupted.",
    NO_NOISE: "No confidence can be given.",
}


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
        self._selector = unused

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
            selector.tell((yield designs.astype(float)[:, None]))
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
        return f"pcs {self._selector.pcs:.3f}"

    def result(self, status: str) -> Selection:
        if self._has_gaps and self._selector.spent < self.archive.nfev:
            self._build()
        search, archive = self._selector, self.archive
        if search.spent < min(archive.nfev, self._counted()):  # A round was cut short.
            _catch_up(search, archive, self._counted())
            if search.stop_reason in (Stop.CONVERGED, NO_NOISE) and status == Limit.BUDGET:
                status = search.stop_reason
        found_out = findings(search, self._designs, chosen := search.chosen)
        found_out["guaranteed"] &= not self._took_over
        found = len(chosen) == search.top
        if not found and status in (Limit.BUDGET, Stop.CONVERGED):
            status = Stop.FAILED
        reached = status == Stop.CONVERGED or (search.confidence is None and found)
        return Selection(
            **found_out,
            nfev=archive.nfev,
            failures=archive.failures,
            success=reached and status != Limit.INTERRUPTED,
            status=str(status),
            message=_explain(search, archive, status, self._took_over),
            seed=self._seed,
        )


def selector_of(
    archive: Archive, designs: int, options: dict[str, Any], budget: int | None, end: int | None
) -> Selector:
    """Return a selector that has been told what the archive holds before the trial `end`."""
    selector = Selector(designs, budget=budget and max(budget, archive.nfev), **options)
    if selector.method == "kn" and budget:
        selector = Selector(designs, budget=MOST_BUDGET, **options)
    if archive.nfev:
        _catch_up(selector, archive, end)
    return selector


def _catch_up(selector: Selector, archive: Archive, end: int | None) -> None:
    rows = np.flatnonzero(archive.is_finished()[:end])[selector.spent :]
    selector.take(archive.points[rows, 0].astype(np.int64), archive.values[rows])


def findings(search: Selector, designs: Sequence[Any], chosen: IntArray) -> dict[str, Any]:
    """Return the fields of a `Selection` that are about the designs."""
    top = [designs[i] for i in chosen.tolist()]
    return {
        "best": top[0] if top else None,
        "index": int(chosen[0]) if top else None,
        "top": top,
        "top_indices": chosen,
        "means": search.means,
        "stderr": search.stderr,
        "counts": search.counts,
        "pcs": search.pcs,
        "unseen_loss": search.unseen_loss,
        "unseen_gain": search.unseen_gain,
        "guaranteed": search.guaranteed,
        "designs": designs,
        "method": search.method,
        "maximize": search.maximize,
    }


def _explain(search: Selector, archive: Archive, status: str, took_over: bool) -> str:
    if status == Stop.FAILED:
        return (
            f"Too few designs work: {archive.failures:,} of {archive.nfev:,} "
            f"replications failed. {archive.first_cause()}"
        )
    if search.guaranteed and not took_over:
        message = (
            f"For normal outputs, the choice is right with probability {search.confidence:g} or "
            f"more if the best design leads by {search.indifference:g} or more."
        )
    elif status == Stop.CONVERGED and search.method == "kn":
        cause = "the procedure was begun again" if took_over else "some replications failed"
        message = f"One design is left, but the guarantee does not hold: {cause}."
    elif status == Stop.CONVERGED:
        alone = len(search.counts) - search.set_aside == search.top
        message = "There is no other design to choose." if alone else "The confidence was reached."
    else:
        message = _ENDINGS[status]
        if search.confidence is not None and status != NO_NOISE:
            message += _why_unsure(search, search.confidence)
    if search.set_aside:
        message += f" Designs set aside because they kept failing: {search.set_aside:,}."
    return message + _what_was_unseen(search)


def _why_unsure(search: Selector, confidence: float) -> str:
    if search.method == "kn":
        return " The procedure had not finished, so the guarantee does not hold."
    for_chosen, for_rivals = search.least_counts
    least = search.top * for_chosen + (len(search.counts) - search.top) * for_rivals
    advice = "The best designs may be tied: give a larger budget, or an indifference."
    if search.spent < least:
        advice = f"Looking for rare events takes at least {least:,} replications."
    return f" A confidence of {confidence:g} was not established. {advice}"


def _what_was_unseen(search: Selector) -> str:
    if len(search.counts) - search.set_aside <= search.top or search.recommendation is None:
        return ""
    missed = (
        f" The run could have missed an event with a chance under {_percent(search.unseen_loss)} "
        f"in the choice, or under {_percent(search.unseen_gain)} in another design."
    )
    return missed + search.constant * (
        " No replication differed from another of the same design. If the simulation has no noise, "
        "the choice is exact. If it sets its own seed, the choice rests on one draw: take the "
        "random numbers from a parameter named rng."
    )


def _percent(chance: float) -> str:
    return f"{100 * chance:.2g}%" if chance < 0.1 else f"{chance:.0%}"
