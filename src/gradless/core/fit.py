"""What `least_squares` returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.checks import probability
from gradless.core.digits import to_error
from gradless.core.notebook import as_text, html_table, html_tables
from gradless.core.residuals import ResidualOutputs
from gradless.core.result import Estimate, Result, answer
from gradless.core.variables import Choice

_MOST_SHOWN = 100
# A parameter lies on a bound that is within this share of its value.
_ON_BOUND = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """The answer of `least_squares`: a `Result`, with what the data say about each parameter.

    Attributes
    ----------
    fun : float
        The sum of squares at `x`, or of the robust loss.
    residuals : array or dict
        Those at `x`, as the function returns them. None if no evaluation worked.
    x_stderr : array or dict
        The standard error of each parameter, shaped as `x`. It is infinite or large for one that
        is undetermined, 0 for one that is fixed, and NaN where the message says that there is none.
    covariance, correlation : array, (d, d)
        In the order and the units of the parameters.
    undetermined : list of str
        The parameters that the data cannot determine.
    at_bound : list of str
        Those that lie on a bound.
    degrees_of_freedom : int
        The residuals, less the directions in which the data determine the parameters.
    """

    residuals: Any
    x_stderr: Any
    covariance: FloatArray
    undetermined: list[str]
    at_bound: list[str]
    degrees_of_freedom: int

    @property
    def correlation(self) -> FloatArray:
        errors = np.sqrt(self.covariance.diagonal())
        with np.errstate(all="ignore"):
            return np.clip(self.covariance / errors / errors[:, None], -1, 1)

    def interval(self, confidence: float = 0.95) -> Any:
        """Return each parameter's `(low, high)` by Student's t, within its bounds.

        That of a log-scaled parameter is symmetric in its logarithm.

        Examples
        --------
        >>> from gradless import least_squares
        >>> least_squares(lambda x: x - [9.0, 10.0, 11.0], [1]).interval().round(2)
        array([[ 7.52, 12.48]])
        """
        from scipy.special import stdtrit

        space, share = self.history.space, (1 + probability("confidence", confidence)) / 2
        reach = stdtrit(self.degrees_of_freedom, share) * np.sqrt(self.covariance.diagonal())
        point, logs = space.point(self.x), space.columns_of_coordinates[space.is_log]
        offsets = np.outer([-1, 1], np.where(self.covariance.diagonal() == 0, 0, reach))
        ends = point + offsets
        with np.errstate(over="ignore"):
            ends[:, logs] = point[logs] * np.exp(offsets[:, logs] / point[logs])
        ends = np.clip(ends, space.low, space.high).T
        if space.variables is None:
            return ends
        return dict(zip(space.names, map(tuple, ends.tolist()), strict=True))

    def plot(
        self,
        kind: str = "residuals",
        *,
        ax: Any = None,
        variables: Sequence[str] | None = None,
        **style: Any,
    ) -> Any:
        """Draw "residuals", "correlation" or any plot of a `Result`, and return the axes.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> from gradless import least_squares
        >>> fit = least_squares(lambda x: x - [9.0, 10.0, 11.0], [1])
        >>> fit.plot(ax=Figure().add_subplot()).get_ylabel()
        'residual'
        """
        from gradless.plots.fit import plot

        return plot(self, kind, ax, variables, style)

    def rows(self) -> list[tuple[str, str, str, str]]:
        """Return each parameter's name, value, standard error and any remark, as text."""
        values = self.x.values() if isinstance(self.x, dict) else self.x.tolist()
        errors, rows = np.sqrt(self.covariance.diagonal()).tolist(), []
        for name, value, error in zip(self.history.space.names, values, errors, strict=True):
            remarks = ["undetermined"] * (name in self.undetermined)
            remarks += ["on a bound"] * (name in self.at_bound)
            shown = "" if math.isnan(error) else to_error(error, error)
            rows.append((name, _to_its_error(value, error), shown, ", ".join(remarks)))
        return rows

    def _facts(self) -> dict[str, Any]:
        facts, freedom = super()._facts(), self.degrees_of_freedom
        return facts | {"fun": facts["fun"] + f" on {freedom:,} degrees of freedom" * (freedom > 0)}

    def __repr__(self) -> str:
        rows = self.rows()
        names, values = (max(len(row[i]) for row in rows[:_MOST_SHOWN]) for i in (0, 1))
        lines = [
            f"{name:{names}} = {value:{values}} {error and '± '}{error}  {remark}".rstrip()
            for name, value, error, remark in rows[:_MOST_SHOWN]
        ]
        lines += [f"and {len(rows) - _MOST_SHOWN:,} more"] * (len(rows) > _MOST_SHOWN)
        lines += [f"{name}: {fact}" for name, fact in self._facts().items()]
        return "Fit(\n" + "".join(f"  {line}\n" for line in lines) + ")"

    def _repr_html_(self) -> str:
        rows, header = self.rows(), ("parameter", "value", "standard error", "")
        table = html_table(header, rows, len(rows))
        return html_tables(self._facts() | {"seed": self.seed}, table)


def _to_its_error(value: Any, error: float) -> str:
    if not isinstance(value, float):
        return as_text(value if isinstance(value, int) else repr(value))
    # An error that dwarfs its value would leave no digit of it.
    return to_error(value, min(error, abs(value)) if error < math.inf else 0)


def fit_fields(
    archive: Archive, estimate: Estimate | None, errors: dict[str, Any] | None
) -> dict[str, Any]:
    """Return the fields of a `Fit` that are about the answer.

    `errors` is what the search worked out for the answer in its `rows`, which may be outdated.
    """
    space, outputs, best = archive.space, archive.outputs, estimate or archive.best
    assert isinstance(outputs, ResidualOutputs)
    if not (errors and (estimate or errors["rows"] == [archive.best.number])):
        errors = {"rows": [archive.best.number]}
    kept = [archive.residuals[row] for row in errors["rows"] if row in archive.residuals]
    residuals = outputs.layout.shaped(np.mean(kept, axis=0)) if kept and outputs.layout else None
    size, free = len(best.point), space.low < space.high
    covariance = errors.get("covariance", np.where(np.outer(free, free), np.nan, 0.0))
    stderr = np.sqrt(covariance.diagonal())
    gaps = np.minimum(best.point - space.low, space.high - best.point)
    held = free & (gaps <= _ON_BOUND * np.abs(best.point))
    kinds = list(space.variables.values()) if space.variables else [None] * size
    return answer(archive, estimate) | {
        "residuals": residuals,
        "x_stderr": dict(zip(space.names, stderr.tolist(), strict=True)) if kinds[0] else stderr,
        "covariance": covariance.copy(),
        "undetermined": list(errors.get("undetermined", [])),
        "at_bound": [
            space.names[i] for i in np.flatnonzero(held) if not isinstance(kinds[i], Choice)
        ],
        "degrees_of_freedom": errors.get("freedom", 0),
    }
