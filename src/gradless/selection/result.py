"""What a selection returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.constraints import Limits
from gradless.core.digits import to_error, with_error
from gradless.core.history import as_column, beside
from gradless.core.notebook import html_table, html_tables
from gradless.core.result import failed_note
from gradless.selection.limits import Reading, brief, readings, tightest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INTERVAL_CONFIDENCE = 0.95
_TABLE_ROWS = 10


def student_intervals(means: FloatArray, stderr: FloatArray, counts: IntArray) -> FloatArray:
    from scipy.special import stdtrit

    reach = stdtrit(np.maximum(counts - 1, 1), (1 + INTERVAL_CONFIDENCE) / 2) * stderr
    return np.column_stack([means - reach, means + reach])


def rate_intervals(rates: FloatArray, counts: IntArray) -> FloatArray:
    """Return Clopper and Pearson's intervals, which stay between 0 and 1."""
    from scipy.special import betaincinv

    hits, tail = rates * counts, (1 - INTERVAL_CONFIDENCE) / 2
    low = np.where(hits <= 0, 0, betaincinv(hits, counts - hits + 1, tail))
    high = np.where(hits >= counts, 1, betaincinv(hits + 1, counts - hits, 1 - tail))
    return np.column_stack([low, high])


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The answer of `select`.

    Attributes
    ----------
    best, index
        The best design and its place in `designs`. Both are None if every design kept failing, or
        none meets the constraints.
    top, top_indices
        The same for the `top` best designs, best first.
    means, stderr : arrays
        Each design's estimated mean, in the simulation's own sign, and its standard error. With
        common random numbers, a mean is corrected for the luck of the streams that it saw. Both
        are NaN for a design that kept failing, and every error is NaN if no replication differed.
    quantiles, quantile_intervals : arrays or None
        In a choice by a `quantile`, each design's sample quantile, and a row with the ends of its
        95% interval. An end is infinite if the design has too few values to bound it.
    output_means, output_stderr : dicts
        For each named output that is a number or an array, a row for each design.
    p_feasible : array
        A cautious estimate of the chance that each design meets all the constraints.
    counts : int array
        Each design's replications, failed ones included.
    pcs : float
        The estimated probability of correct selection, to within any `indifference`. It covers
        the constraints too. If no design was chosen, it is the probability that none is feasible.
    unseen_loss, unseen_gain : float
        How rare an event the run could have missed, as its chance in one replication: in a chosen
        design, and in the least replicated of the others. A commoner event would have shown, with
        probability `confidence` (or 0.95).
    guaranteed : bool
        Whether Kim and Nelson's guarantee holds.
    nfev, failures : int
        The replications made, and how many of those failed.
    success : bool
    status : str
        One word for why the run ended.
    message : str
        The reason in full, and what to do about it.
    designs : sequence
    objective, constraints, quantile, method, maximize
        What was asked. An end of a limit that was None is infinite.
    seed : int
        Pass it as `seed` to repeat the run.
    """

    best: Any
    index: int | None
    top: list[Any]
    top_indices: IntArray
    means: FloatArray
    stderr: FloatArray
    quantiles: FloatArray | None
    quantile_intervals: FloatArray | None
    output_means: dict[str, FloatArray]
    output_stderr: dict[str, FloatArray]
    p_feasible: FloatArray
    counts: IntArray
    pcs: float
    unseen_loss: float
    unseen_gain: float
    guaranteed: bool
    nfev: int
    failures: int
    success: bool
    status: str
    message: str
    designs: Sequence[Any]
    objective: str | None
    constraints: Limits
    quantile: float | None
    method: str
    maximize: bool
    seed: int
    _events: dict[str, float]

    def table(self) -> dict[str, Any]:
        """Return a row for each design, as columns that are ready for `pandas.DataFrame`."""
        columns = {"design": list(self.designs), "mean": self.means, "stderr": self.stderr}
        if self.quantiles is not None:
            low, high = self.intervals.T
            columns |= {"quantile": self.quantiles, "low": low, "high": high}
        columns["count"] = self.counts
        if self.constraints:
            columns["p_feasible"] = self.p_feasible
        others = [name for name in self.output_means if name != self.objective]
        return beside(columns, [(name, as_column(self.output_means[name])) for name in others])

    @property
    def outputs(self) -> dict[str, Any]:
        """The mean of each named output, for the best design."""
        if self.index is None:
            return {}
        best = {name: means[self.index] for name, means in self.output_means.items()}
        return {name: mean if mean.ndim else float(mean) for name, mean in best.items()}

    @property
    def estimates(self) -> FloatArray:
        """What the designs are ranked by: their `quantiles` if there are any, or their `means`."""
        return self.means if self.quantiles is None else self.quantiles

    @cached_property
    def intervals(self) -> FloatArray:
        """A row for each design, with the ends of a 95% interval around its estimate."""
        if self.quantile_intervals is not None:
            return self.quantile_intervals
        return student_intervals(self.means, self.stderr, self.counts)

    @property
    def ranking(self) -> IntArray:
        """The index of every design: the chosen ones, then the rest from best to worst.

        Under constraints, the rest are in order of their distance from the choice, or if there is
        none, of their chance to be feasible.
        """
        costs = -self.estimates if self.maximize else self.estimates
        if self.constraints:
            with np.errstate(invalid="ignore"):
                costs = -self.p_feasible if self.index is None else abs(costs - costs[self.index])
        order = np.argsort(costs, kind="stable")
        return np.concatenate([self.top_indices, order[~np.isin(order, self.top_indices)]])

    def readings(self, index: int) -> list[Reading]:
        """Return where a design stands against the limit on each output, at its tightest entry."""
        limits = self.constraints if np.isfinite(self.means[index]) else {}
        return readings(limits, self.output_means, self.output_stderr, index)

    def plot(self, kind: str = "means", *, ax: "Axes | None" = None) -> "Axes":
        """Draw the best designs' "means" with 95% intervals, or where the "budget" went.

        In a choice by a quantile, the first draws that. "limits" draws the output whose limit
        binds, at each design's tightest entry.
        It needs the `plot` extra. Without `ax`, it makes a new figure.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> from gradless import select
        >>> result = select(lambda mean, rng: rng.normal(mean), [1, 2, 3], budget=100, seed=0)
        >>> result.plot("budget", ax=Figure().add_subplot()).get_xlabel()
        'replications'
        """
        from gradless.plots.selection import plot

        return plot(self, kind, ax)

    @property
    def measure(self) -> str:
        """The words for `estimates`, such as "mean cost"."""
        statistic = "mean" if self.quantile is None else f"{self.quantile:g} quantile"
        if self.objective is None:
            return statistic
        return f"{statistic} {'' if self.quantile is None else 'of '}{self.objective}"

    def describe(self, index: int) -> str:
        """Return a design's mean with its standard error, or its quantile with its interval."""
        if self.quantiles is None:
            return with_error(self.means[index], self.stderr[index])
        low, high = self.intervals[index]
        value = self.quantiles[index]
        # An end of a 95% interval, if it is finite, lies about two standard errors off.
        gaps = float(value) - float(low), float(high) - float(value)
        error = max((gap for gap in gaps if gap < np.inf), default=0) / 2
        value, low, high = (to_error(each, error) for each in (value, low, high))
        return f"{value} (95%: {low} to {high})"

    def _facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"best": brief(self.best)}
        if (i := self.index) is not None:
            facts |= {"index": i, self.measure: self.describe(i)}
            if self.constraints:
                facts["limits"] = "; ".join(map(str, self.readings(i)))
        if len(self.top) > 1:
            facts["top"] = brief(self.top)
        return facts | {
            # Rounded down, so that it does not claim more than is known.
            "pcs": f"{np.floor(self.pcs * 1000) / 1000:.3f}",
            "nfev": f"{self.nfev:,} over {len(self.counts):,} designs{failed_note(self.failures)}",
            "success": self.success,
            "status": self.status,
            "message": self.message,
        }

    def __repr__(self) -> str:
        lines = "".join(f"  {name}: {fact}\n" for name, fact in self._facts().items())
        return f"Selection(\n{lines})"

    def _repr_html_(self) -> str:
        shown, header = self.ranking[:_TABLE_ROWS].tolist(), ["design", self.measure, "count"]
        rows = [[self.designs[i], self.describe(i), f"{self.counts[i]:,}"] for i in shown]
        if self.constraints:
            header += ["p_feasible", "tightest limit"]
            for row, i in zip(rows, shown, strict=True):
                found = self.readings(i)
                row += [f"{self.p_feasible[i]:.3f}", tightest(found) if found else ""]
        designs = html_table(header, rows, len(self.counts))
        return html_tables(self._facts() | {"seed": self.seed}, designs)
