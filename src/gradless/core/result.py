"""What a search for the best point returns, and the words for why it stopped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.digits import with_error
from gradless.core.history import History
from gradless.core.importance import Importance
from gradless.core.notebook import as_text, html_table, html_tables
from gradless.core.resolution import digits_for, variable_rows
from gradless.core.space import Space

_TABLE_ROWS = 100
_OUTPUT_CHARACTERS = 80
LEAST_FOR_STDERR = 5


class Limit(StrEnum):
    """Why a run was ended from outside the search, or that it has not been."""

    BUDGET = "budget"
    TARGET = "target"
    MAX_TIME = "max_time"
    CALLBACK = "callback"
    INTERRUPTED = "interrupted"
    RUNNING = "running"


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The best so far, as `callback` sees it. `fun` is NaN until an evaluation succeeds.

    With several objectives, `x` and `fun` have a row for each design of the front.
    """

    x: Any
    fun: Any
    nfev: int
    failures: int


@dataclass(frozen=True)
class Estimate:
    """A point's mean cost over `count` evaluations. `stderr` is NaN if it cannot be trusted.

    `violation` is that of the mean levels, which may be none although that is not `is_proven`.
    """

    point: FloatArray
    cost: float
    stderr: float = math.nan
    violation: float = 0.0
    count: int = 0
    is_proven: bool = True

    def as_fields(self, sign: float) -> dict[str, Any]:
        """Return it as the log keeps it, with the value in the user's sign."""
        fields = vars(self) | {"point": self.point.tolist()}
        return {"fun": sign * fields.pop("cost")} | fields

    @classmethod
    def from_fields(cls, fields: dict[str, Any] | None, sign: float) -> "Estimate | None":
        if not fields:
            return None
        rest = fields["stderr"], fields["violation"], fields["count"], fields.get("is_proven", True)
        return cls(np.array(fields["point"]), sign * fields["fun"], *rest)


def widening(freedom: Any) -> Any:
    """Return the factor by which Student's t widens an error, so that 1.96 of them cover 95%."""
    return 1 + 1.21 / freedom + 1.44 / freedom**2 + 1.4 / freedom**3 + 1.45 / freedom**4


def snapshot(archive: Archive, estimate: Estimate | None) -> Snapshot:
    """Return the answer so far: the estimate under noise, and otherwise the archive's best."""
    best = estimate or archive.best
    fun = archive.outputs.sign * best.cost if best.cost < math.inf else math.nan
    return Snapshot(
        archive.space.arguments(best.point[None])[0], fun, archive.nfev, archive.failures
    )


def answer(archive: Archive, estimate: Estimate | None) -> dict[str, Any]:
    """Return the fields of a `Result` that are about the answer."""
    rows: Any = [int(archive.best.number)] if archive.best.cost < math.inf else []
    if estimate:
        points = archive.points
        there = archive.is_eligible()[: len(points)] & (points == estimate.point).all(axis=1)
        rows = np.flatnonzero(there)[-estimate.count :]
    return vars(snapshot(archive, estimate)) | {
        "stderr": estimate.stderr if estimate else 0.0,
        "outputs": archive.outputs_of(rows),
        "outputs_stderr": _errors(archive, rows, estimate) if estimate else {},
    }


@np.errstate(over="ignore", invalid="ignore")
def _errors(archive: Archive, rows: Any, estimate: Estimate) -> dict[str, Any]:
    """Return the standard errors of a named objective, and of each limited output in these rows."""
    errors: dict[str, Any] = {}
    for name, whole in archive.outputs.named(archive.values).items():
        if name in archive.outputs.limits and (count := len(rows)):
            error = (whole[rows] - whole[rows[0]]).std(axis=0) / math.sqrt(max(count - 1, 1))
            # A 0/1 outcome that never happened here might at the next try.
            low, high = np.nanmin(whole, axis=0), np.nanmax(whole, axis=0)
            is_coin = ~((low < whole) & (whole < high)).any(axis=0)
            error = np.maximum(error, is_coin * (high - low) / count)
            error *= widening(count - 1) if count >= LEAST_FOR_STDERR else math.nan
            errors[name] = error if error.ndim else float(error)
        elif name == archive.outputs.objective:
            errors[name] = estimate.stderr
    return errors


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The answer of `minimize` or `maximize`.

    Attributes
    ----------
    x : array or dict
        The best point. If every evaluation failed, the start.
    fun : float
        Its value, in the objective's own sign.
    stderr : float
        The standard error of `fun`, which is 0 without noise.
    outputs : dict
        What `f` returned at `x`, if that was a dict, and the value of each constraint function.
        Under noise, numbers are means, as `fun` is.
    outputs_stderr : dict
        Under noise, the standard error of the objective, if named, and of each output with limits.
    nfev, failures : int
        The evaluations made, and how many of those failed.
    success : bool
        Whether the run ended well, with an answer that meets the constraints.
    status : str
        Why the run ended. It did as asked: "converged", "budget", "target", "max_time",
        "callback" or "exhausted". It met trouble: "stalled", "flat", "unproven", "infeasible",
        "diverged" or "failed". It is not over: "running" or "interrupted".
    message : str
        The reason in full, and what to do about it.
    history : History
        Every evaluation. See `History` below.
    seed : int
        Pass it as `seed` to repeat the run.
    """

    x: Any
    fun: float
    stderr: float
    outputs: dict[str, Any]
    outputs_stderr: dict[str, Any]
    nfev: int
    failures: int
    success: bool
    status: str
    message: str
    history: History
    seed: int

    def plot(
        self,
        kind: str = "best",
        *,
        ax: Any = None,
        variables: Sequence[str] | None = None,
        **style: Any,
    ) -> Any:
        """Draw the run with Matplotlib, and return the axes. It needs the `plot` extra.

        Parameters
        ----------
        kind : "best", "variables" or "step_size"
            The best value so far, each variable against the objective, or the step size.
        ax : Axes, optional
            Where to draw, which overlays runs. For "variables", one for each variable.
        variables : list of str, optional
            Which to draw. By default, the first 24 that are not fixed.
        **style
            Passed to Matplotlib, such as `label` or `color`.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> from gradless import minimize
        >>> result = minimize(lambda x: x @ x, [1, 2], budget=50, seed=0)
        >>> result.plot(ax=Figure().add_subplot(), label="auto").get_xlabel()
        'evaluations'
        """
        from gradless.plots.search import plot

        return plot(self, kind, ax, variables, style)

    def importance(self) -> Importance:
        """Return each variable's share of the objective's variation within the bounds.

        It comes from a model of the evaluations that were made, and costs no more. If that model
        is too poor to tell, the shares are NaN and `.message` says so.

        Examples
        --------
        >>> from gradless import minimize
        >>> result = minimize(lambda x: x[0] + 3 * x[1], bounds=[(0, 1)] * 2, budget=30, seed=0)
        >>> {name: round(share, 1) for name, share in result.importance().items()}
        {'x1': 0.9, 'x0': 0.1}
        """
        from gradless.optimizers.models.importance import importance

        return importance(self.history)

    def _facts(self) -> dict[str, Any]:
        return {
            "fun": with_error(self.fun, self.stderr) if self.stderr else f"{self.fun:.8g}",
            **({"outputs": describe(self.outputs, self.outputs_stderr)} if self.outputs else {}),
            "nfev": f"{self.nfev:,}{failed_note(self.failures)}",
            "success": self.success,
            "status": self.status,
            "message": self.message,
        }

    def __repr__(self) -> str:
        facts = {"x": describe_point(self.x, self.history.space)} | self._facts()
        lines = "".join(f"  {name}: {fact}\n" for name, fact in facts.items())
        return f"Result(\n{lines})"

    def _repr_html_(self) -> str:
        rows = variable_rows(self.history, self.x, _TABLE_ROWS)
        point = html_table(("variable", "value", "in full"), rows, len(self.x))
        return html_tables(self._facts() | {"seed": self.seed}, point)


def failed_note(failures: int) -> str:
    """Return what follows a count of evaluations."""
    return f" ({failures:,} failed)" if failures else ""


def plus_minus(error: Any, sign: str = "±") -> str:
    """Return what follows a value with this standard error, or with the largest of these."""
    return f" {sign} {np.max(error):.2g}" if np.max(error, initial=0) > 0 else ""


def describe_point(x: Any, space: Space) -> str:
    """Return a point with enough digits to tell where in each range it lies, however narrow."""
    digits = digits_for(list(x.values()) if isinstance(x, dict) else x.tolist(), space)
    if not isinstance(x, dict):
        return np.array2string(x, precision=max(digits, default=0), threshold=20, prefix="  x: ")
    return ", ".join(
        f"{name}={value:.{count}g}" if isinstance(value, float) else describe({name: value})
        for (name, value), count in zip(x.items(), digits, strict=True)
    )


def describe(x: Any, errors: dict[str, Any] | None = None) -> str:
    if isinstance(x, dict):
        texts = (output_text(value, (errors or {}).get(name, 0)) for name, value in x.items())
        pairs = zip(x, texts, strict=True)
        return ", ".join(f"{name}={as_text(text, _OUTPUT_CHARACTERS)}" for name, text in pairs)
    return np.array2string(x, precision=6, threshold=20, prefix="  x: ")


def output_text(value: Any, error: Any, sign: str = "±") -> str:
    """Return a number with its standard error, or anything else with the largest of its errors."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return with_error(value, error, sign)
    if isinstance(value, np.ndarray):
        text = np.array2string(value, precision=4, threshold=6, separator=", ")
        return " ".join(text.split()) + plus_minus(error, sign)
    return as_text(repr(value))
