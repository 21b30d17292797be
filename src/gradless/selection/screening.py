"""What a screening returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gradless.arrays import FloatArray, IntArray
from gradless.core.notebook import html_tables
from gradless.selection.curves import PerformanceCurve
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
