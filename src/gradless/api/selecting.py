"""Follows a run of `select`: its search and its result."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.result import Limit
from gradless.core.search import Stop
from gradless.running.evaluator import Evaluator
from gradless.selection.result import Selection
from gradless.selection.selector import Selector

if TYPE_CHECKING:
    from gradless.running.log.file import Rows

_LIMITS: dict[str, str] = {
    Limit.BUDGET: "The budget is spent.",
    Limit.MAX_TIME: "The time ran out.",
    Limit.INTERRUPTED: "The run was interrupted.",
}


class Resumable(Selector):
    """A selector that also takes replications which it did not ask for."""

    adopted = False

    def take(self, points: FloatArray, values: FloatArray) -> None:
        if len(values):
            self._designs = points[:, 0].astype(np.int64)
            self.tell_first(values)

    def adopt(self, rows: "Rows") -> None:
        """Take the replications of another search, which may have left streams out."""
        self.adopted = True
        if len(rows.ids) and not self._record.paired:
            self._first_stream = max(0, int(rows.streams.max()) + 1 - len(rows.ids))
        self.take(rows.points, rows.values)

    def succeed(self, other: "Resumable") -> None:
        """Carry on from a selector that had a smaller budget."""
        keys, costs = other._record.rows
        self.adopted, self._first_stream = other.adopted, other._first_stream
        self.take(keys.astype(float), -costs if self.maximize else costs)

    @property
    def guaranteed(self) -> bool:
        return super().guaranteed and not self.adopted


class Selecting:
    """The course of `select`: see `Course`. `unused` has been built for the user's budget."""

    search: Resumable
    negates = False

    def __init__(
        self,
        evaluator: Evaluator,
        designs: Sequence[Any],
        options: dict[str, Any],
        unused: dict[int | None, Resumable],
    ) -> None:
        self._evaluator, self._designs = evaluator, designs
        self._options, self._unused = options, unused
        self._rows: Rows | None = None

    def begin(self, budget: int | None) -> None:
        search = self._unused.pop(budget, None) or self._build(budget)
        # Kim and Nelson's procedure plans alike for any budget, and must not be broken off.
        least = self._evaluator.budget if search.method == "kn" else self._evaluator.count
        if search.budget < least:
            search = self._build(least)
        if hasattr(self, "search"):
            search.succeed(self.search)
        elif self._rows:
            search.adopt(self._rows)
        self.search = search

    def _build(self, budget: int | None) -> Resumable:
        return Resumable(len(self._designs), budget=budget, **self._options)

    def review(self, points: FloatArray, values: FloatArray) -> None:
        if self._evaluator.count > self.search.spent:
            self.keep(points, values)

    def keep(self, points: FloatArray, values: FloatArray) -> None:
        self.search.take(points, values)

    def adopt(self, rows: "Rows", state: dict[str, Any]) -> None:
        self._rows = rows

    def state(self) -> dict[str, Any]:
        return {}

    def progress(self) -> tuple[int, str]:
        return self._evaluator.count, f"pcs {self.search.pcs:.3f}"

    def result(self, status: str) -> Selection:
        search, evaluator, chosen = self.search, self._evaluator, self.search.chosen
        found = len(chosen) == search.top
        if not found and status in (Limit.BUDGET, Stop.CONVERGED):
            status = Stop.FAILED
        reached = status == Stop.CONVERGED or (search.confidence is None and found)
        return Selection(
            **findings(search, self._designs, chosen),
            nfev=evaluator.count,
            failures=evaluator.failures.total,
            success=reached and status != Limit.INTERRUPTED,
            status=str(status),
            message=_explain(search, evaluator, status),
            seed=evaluator.objective.seed,
        )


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
        "guaranteed": search.guaranteed,
        "designs": designs,
        "method": search.method,
        "maximize": search.maximize,
    }


def _explain(search: Resumable, evaluator: Evaluator, status: str) -> str:
    if status == Stop.FAILED:
        first = evaluator.failures.first
        cause = first.message if first else "The simulation returned NaN or infinity."
        return (
            f"Too few designs work: {evaluator.failures.total:,} of {evaluator.count:,} "
            f"replications failed. {cause}"
        )
    if search.guaranteed:
        message = (
            f"For normal outputs, the choice is right with probability {search.confidence:g} or "
            f"more if the best design leads by {search.indifference:g} or more."
        )
    elif status == Stop.CONVERGED and search.method == "kn":
        cause = "the procedure was begun again" if search.adopted else "some replications failed"
        message = f"One design is left, but the guarantee does not hold: {cause}."
    elif status == Stop.CONVERGED:
        alone = len(search.counts) - search.set_aside == search.top
        message = "There is no other design to choose." if alone else "The confidence was reached."
    else:
        message = _LIMITS[status]
        if search.method == "kn":
            message += " The procedure had not finished, so the guarantee does not hold."
        elif search.confidence is not None:
            message += (
                f" A confidence of {search.confidence:g} was not established. The best designs may "
                "be tied: give a larger budget, or an indifference."
            )
    if search.set_aside:
        message += f" Designs set aside because they kept failing: {search.set_aside:,}."
    return message
