"""Which variables matter, as `Result.importance` returns it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gradless.core.notebook import as_text, html_table, html_tables

_MOST_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Mapping[str, float]):
    """Each variable's share of the objective's variation, by name, the largest first.

    Attributes
    ----------
    shares : dict
        They add up to 1. All are NaN unless the model is `reliable`.
    explained : float
        The share of the variation that the model accounts for, at points that it has not seen.
    reliable : bool
        Whether the model is good enough to give shares.
    message : str
        How far to trust the shares, or why there are none.
    """

    shares: dict[str, float]
    explained: float
    message: str

    @property
    def reliable(self) -> bool:
        return not any(map(math.isnan, self.shares.values()))

    def __getitem__(self, name: str) -> float:
        return self.shares[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.shares)

    def __len__(self) -> int:
        return len(self.shares)

    def plot(self, *, ax: Any = None, **style: Any) -> Any:
        """Draw the largest shares as bars, and return the axes. It needs the `plot` extra."""
        from gradless.plots.importance import plot

        return plot(self, ax, style)

    def _rows(self) -> list[tuple[str, str]]:
        shown = list(self.items())[: _MOST_SHOWN * self.reliable]
        return [(as_text(name), f"{share:.1%}") for name, share in shown]

    def __repr__(self) -> str:
        rows = self._rows()
        if rows and len(rows) < len(self):
            rest = sum(list(self.values())[len(rows) :])
            rows.append((f"{len(self) - len(rows):,} more", f"{rest:.1%}"))
        lines = "".join(f"  {name}: {share}\n" for name, share in rows)
        return f"Importance(\n{lines}  {self.message}\n)"

    def _repr_html_(self) -> str:
        table = html_table(("variable", "share"), self._rows(), len(self)) * self.reliable
        return html_tables({"message": self.message}, table)
