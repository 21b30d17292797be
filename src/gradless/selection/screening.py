"""How many designs to keep after ranking them with a crude model, and what a screening returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.notebook import html_tables
from gradless.selection.alignment import (
    MOST_RACE_DRAWS,
    TRIALS,
    blind_alignment,
    blind_subset_size,
    race_sizes,
)
from gradless.selection.curves import PerformanceCurve, estimate_curve, replication_noise
from gradless.selection.result import Selection

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Screening:
    """The answer of `screen`.

    Attributes
    ----------
    best, index
        The chosen design and its place in `designs`.
    selection : Selection
        The accurate model's comparison of the kept designs, in the order of `kept`.
    designs : sequence
        All that were sampled.
    crude_values : array
        One for each design, NaN where the crude model failed.
    kept : int array
        The places of the designs that went on to the accurate model: the subset, then the best
        three of the pilot.
    alignment : float
        The estimated chance that the kept designs hold `k` good ones.
    curve : PerformanceCurve or None
        In the crude model's units, with its error as the noise. None if the pilot could not show
        that the crude model helps, in which case `alignment` is that of a blind pick.
    nfev : int
        The replications of the accurate model, the pilot's included.
    seed : int
    """

    best: Any
    index: int | None
    selection: Selection
    designs: Sequence[Any]
    crude_values: FloatArray
    kept: IntArray
    alignment: float
    curve: PerformanceCurve | None
    nfev: int
    seed: int

    def plot(self, kind: str = "curve", *, ax: "Axes | None" = None) -> "Axes":
        """Draw the performance "curve" with the kept designs, or their "means" or "budget".

        It needs the `plot` extra. Without `ax`, it makes a new figure.
        """
        from gradless.plots.selection import plot_screening

        return plot_screening(self, kind, ax)

    def _facts(self) -> dict[str, Any]:
        return {
            "kept": f"{len(self.kept):,} of {len(self.designs):,} designs",
            "alignment": f"{self.alignment:.3f}",
            "curve": self.curve or "none, as the crude model was not shown to help",
            "nfev": f"{self.nfev:,}",
        }

    def __repr__(self) -> str:
        facts = self._facts() | {"selection": repr(self.selection).replace("\n", "\n  ")}
        lines = "".join(f"  {name}: {fact}\n" for name, fact in facts.items())
        return f"Screening(\n{lines})"

    def _repr_html_(self) -> str:
        return html_tables(self._facts(), self.selection._repr_html_())


class Subset(NamedTuple):
    """`ranked` says whether to keep the best by the crude model, or else to pick blindly."""

    size: int
    alignment: float
    curve: PerformanceCurve | None
    ranked: bool


def size_subset(
    crude: FloatArray,
    piloted: IntArray,
    accurate: FloatArray,
    good: int,
    k: int,
    confidence: float,
    maximize: bool,
    rng: np.random.Generator,
) -> Subset:
    """Size the subset, from every design's `crude` value and the `accurate` ones of the pilot."""
    designs = len(crude)
    blind = blind_subset_size(designs, good, k, confidence)
    whole = np.isfinite(crude[piloted]) & np.isfinite(accurate).all(axis=1)
    paired, accurate = crude[piloted][whole], accurate[whole]
    correlation, least = _correlation(paired, accurate)
    if least <= 0:
        return Subset(blind, blind_alignment(designs, good, blind, k), None, correlation > 0)
    # The crude values show the curve in detail, but blurred, and the pilot shows it sharply, but
    # at a few points. Each can make the best designs stand out too much, so the harder one counts.
    error = math.sqrt(1 - least**2)
    spread = max(paired.std(ddof=1), np.nanstd(crude))
    curve = estimate_curve(crude, noise=error * spread, maximize=maximize)
    sharp = estimate_curve(accurate, maximize=maximize)
    trials = min(max(TRIALS, math.ceil(20 / (1 - confidence))), 10**6, MOST_RACE_DRAWS // designs)
    needed = np.maximum(
        *(
            np.sort(race_sizes(designs, good, k, each, noise, trials, rng))
            for each, noise in ((curve, None), (sharp, sharp.values.std() * error / least))
        )
    )
    # With equal noise, a horse race is never worse than a blind pick.
    size = min(int(np.quantile(needed, confidence, method="inverted_cdf")), blind)
    alignment = max(float(np.mean(needed <= size)), blind_alignment(designs, good, size, k))
    return Subset(size, alignment, curve, True)


def _correlation(crude: FloatArray, accurate: FloatArray) -> tuple[float, float]:
    """Return the correlation of the two models, and a lower bound on that with the true means."""
    means = accurate.mean(axis=1)
    if len(crude) < 5 or not np.ptp(crude) or not np.ptp(means):
        return 0.0, 0.0
    correlation = float(np.corrcoef(crude, means)[0, 1])
    # Fisher's one-sided 95% bound.
    score = math.atanh(min(max(correlation, 0.0), 1 - 1e-12))
    least = math.tanh(score - 1.645 / math.sqrt(len(crude) - 3))
    # The accurate model's own noise lowers the correlation, and is no fault of the crude one. At
    # most half of the disagreement is put down to it, as both are estimates.
    noise_share = replication_noise(accurate) ** 2 / accurate.shape[1] / means.var(ddof=1)
    return correlation, least / math.sqrt(1 - min(noise_share, (1 - least**2) / 2))
