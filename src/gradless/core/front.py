"""What a search with several objectives returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.archive import Archive
from gradless.core.checks import one_of
from gradless.core.constraints import read_ends
from gradless.core.designs import Designs, Scatter, feasible_designs
from gradless.core.digits import with_error
from gradless.core.dominance import corners, in_ranges, leading
from gradless.core.history import History, beside
from gradless.core.notebook import as_text, html_table, html_tables
from gradless.core.objectives import Goals, Objectives
from gradless.core.resolution import among
from gradless.core.result import describe, describe_point, failed_note, output_text

_TABLE_ROWS = 30
# Of designs that give up equally much in their worst objective, the best in the rest is suggested.
_TIE_BREAK = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """One design of a `Front`.

    Attributes
    ----------
    x : array or dict
        As `f` gets it.
    fun, stderr : array
        Each objective, and its standard error, which is 0 without noise.
    outputs : dict
        All that `f` returned by name, and the value of each constraint function.
    """

    x: Any
    fun: FloatArray
    stderr: FloatArray
    outputs: dict[str, Any]

    def __repr__(self) -> str:
        errors = dict(zip(self.outputs, self.stderr, strict=False))
        return f"Design(\n  x: {describe(self.x)}\n  outputs: {describe(self.outputs, errors)}\n)"


@dataclass(frozen=True, eq=False, repr=False)
class Front:
    """The answer of `pareto`: the feasible designs that no other beats in every objective.

    They are in the order of the first objective, best first. Of designs with equal objectives, it
    has the first that was found.

    Attributes
    ----------
    x : array or list of dicts
        A row for each design.
    fun : array, (designs, objectives)
        Their objectives, each in its own sign. Under noise, these are means of fresh evaluations.
    stderr : array
        The standard errors of `fun`, which are 0 without noise.
    objectives : dict
        The name and the goal of each column of `fun`.
    nfev, failures, success, status, message, history, seed
        As for a `Result`.
    """

    x: Any
    fun: FloatArray
    stderr: FloatArray
    objectives: Goals
    nfev: int
    failures: int
    success: bool
    status: str
    message: str
    history: History
    seed: int
    # All that could be an answer, and which of those are on the front.
    _designs: Designs = field(kw_only=True)
    _rows: IntArray = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.fun)

    def __getitem__(self, index: Any) -> Any:
        """Return a design or, for a slice or several indices, a list of them."""
        rows = self._rows[index]
        return list(map(self._design, rows)) if rows.ndim else self._design(rows)

    @property
    def compromise(self) -> Design | None:
        """The design that gives up least in its worst objective, as a share of the front's range.

        It is None if nothing was feasible.
        """
        return self.best() if len(self) else None

    def best(
        self, objective: str | None = None, *, within: Mapping[str, Any] | None = None
    ) -> Design:
        """Return the design that is best in one objective, or else the compromise, within limits.

        Parameters
        ----------
        objective : str, optional
            The name of the one to be best in.
        within : dict, optional
            The `(low, high)` of any outputs or numeric variables, in which None is open. All the
            designs that were tried count, as one that is off the front may be the best of those.

        Examples
        --------
        >>> from gradless import pareto
        >>> front = pareto(lambda x: (x[0], 1 - x[0]), bounds=[(0, 1)], seed=0)
        >>> front.best("f0", within={"f1": (None, 0.25)}).fun.round(1)
        array([0.8, 0.2])
        """
        names, rows = list(self.objectives), self._rows
        column = None if objective is None else names.index(one_of("objective", objective, names))
        if not len(self):
            raise ValueError(f"The front is empty. {self.message}")
        costs = self._designs.fun * self.history.signs
        if within:
            rows = self._within(within)
            rows = rows[leading(costs[rows])]
        shares = in_ranges(costs[rows], *corners(costs[rows]))
        if column is None:
            return self._design(
                rows[(shares.max(axis=1) + _TIE_BREAK * shares.sum(axis=1)).argmin()]
            )
        return self._design(rows[np.lexsort((shares.sum(axis=1), costs[rows, column]))[0]])

    def _within(self, limits: Mapping[str, Any]) -> IntArray:
        if not isinstance(limits, Mapping):
            raise TypeError(f"within = {limits!r} must be a dict, such as {{'mass': (None, 3)}}.")
        designs, rows = self._designs, np.arange(len(self._designs.fun))
        table = self.history.space.columns(designs.points) | designs.outputs
        for done, (name, pair) in enumerate(limits.items()):
            low, high = read_ends(f"within[{name!r}]", pair)
            entries = table[one_of("a key of within", name, table)][rows]
            try:
                values = np.array(entries.tolist(), float)
            except (TypeError, ValueError):
                raise TypeError(f"within limits {name!r}, which is not a number.") from None
            holds = ((low <= values) & (values <= high)).reshape(len(rows), -1).all(axis=1)
            if not holds.any():
                raise ValueError(
                    f"No design has {name} within {pair!r}. Among those that meet the "
                    f"{'limits before it' if done else 'constraints'}, it is from "
                    f"{np.fmin.reduce(values, None):.6g} to {np.fmax.reduce(values, None):.6g}."
                )
            rows = rows[holds]
        return rows

    def _design(self, row: int) -> Design:
        designs = self._designs
        x = self.history.space.arguments(designs.points[row : row + 1])[0]
        outputs = {name: designs.outputs[name].item(row) for name in self._output_names}
        return Design(x, designs.fun[row].copy(), designs.stderr[row].copy(), outputs)

    @property
    def _output_names(self) -> list[str]:
        return list({**self.objectives, **self._designs.outputs})

    def table(self) -> dict[str, Any]:
        """Return a column for each variable and each output, ready for `pandas.DataFrame`.

        Noise adds `stderr(name)` for each objective.
        """
        designs = self._designs.only(self._rows)
        columns = [(name, designs.outputs[name]) for name in self._output_names]
        if self.stderr.any():
            names = (f"stderr({name})" for name in self.objectives)
            columns += zip(names, designs.stderr.T, strict=True)
        return beside(self.history.space.columns(designs.points), columns)

    def plot(self, *, ax: Any = None, objectives: Sequence[str] | None = None, **style: Any) -> Any:
        """Draw the front with Matplotlib, and return the axes. It needs the `plot` extra.

        Two objectives are a scatter, and more are parallel axes with a line for each design.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. Scatters on the same axes are overlaid.
        objectives : list of str, optional
            Which to draw, and in what order. By default all.
        **style
            Passed to Matplotlib, such as `label` or `color`.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> from gradless import pareto
        >>> front = pareto(lambda x: (x[0], 1 - x[0]), bounds=[(0, 1)], seed=0)
        >>> front.plot(ax=Figure().add_subplot()).get_xlabel()
        'f0 (lower is better)'
        """
        from gradless.plots.front import plot

        return plot(self, ax, objectives, style)

    def spread(self, most: int) -> IntArray:
        """Return the indices of up to `most` designs: the ends, and then each in the widest gap."""
        if len(self) <= most:
            return np.arange(len(self))
        costs = self.fun * self.history.signs
        shares = np.minimum(in_ranges(costs, *corners(costs)), 1)
        distances, chosen = np.full(len(self), np.inf), list(dict.fromkeys(costs.argmin(axis=0)))
        for place in range(most):
            if place == len(chosen):
                chosen.append(distances.argmax())
            distances = np.minimum(distances, np.abs(shares - shares[chosen[place]]).sum(axis=1))
        return np.unique(chosen[:most])

    @cached_property
    def compromise_index(self) -> int:
        """The place of the `compromise` among the designs."""
        return int((self.fun == self.best().fun).all(axis=1).argmax())

    def objective_text(self, index: Any, column: int, sign: str = "±") -> str:
        """Return one objective of one design, with the digits that are known."""
        value, error = self.fun[index, column], self.stderr[index, column]
        return with_error(value, error, sign) if error else among(value, self.fun[:, column])

    def rows(self, indices: IntArray, sign: str = "±") -> list[list[str]]:
        """Return a header, and the variables and outputs of some designs, as text."""
        designs, goals = self._designs.only(self._rows), list(self.objectives)
        variables = self.history.space.columns(designs.points).items()
        others = [(name, designs.outputs[name]) for name in self._output_names[len(goals) :]]
        columns = [_column_texts(*each, indices) for each in variables]
        for column, name in enumerate(goals):
            columns.append([name, *(self.objective_text(i, column, sign) for i in indices)])
        columns += [_column_texts(*each, indices) for each in others]
        return list(map(list, zip(*columns, strict=True)))

    def facts(self) -> dict[str, Any]:
        """Return, as text, what is printed of it."""
        facts: dict[str, Any] = {"designs": f"{len(self):,}"}
        if compromise := self.compromise:
            for column, (name, goal) in enumerate(self.objectives.items()):
                values = self.fun[:, column]
                ends = values.argmin(), values.argmax(), self.compromise_index
                least, most, middle = (self.objective_text(row, column) for row in ends)
                facts[f"{name} ({goal})"] = f"{least} to {most}, and {middle} at the compromise"
            facts["compromise"] = describe_point(compromise.x, self.history.space)
        ending = {"success": self.success, "status": self.status, "message": self.message}
        return facts | {"nfev": f"{self.nfev:,}{failed_note(self.failures)}"} | ending

    def __repr__(self) -> str:
        return "Front(\n" + "".join(f"  {k}: {fact}\n" for k, fact in self.facts().items()) + ")"

    def _repr_html_(self) -> str:
        header, *rows = self.rows(self.spread(_TABLE_ROWS))
        return html_tables(self.facts() | {"seed": self.seed}, html_table(header, rows, len(self)))


def _column_texts(name: str, column: Any, indices: IntArray) -> list[str]:
    if column.dtype == float and column.ndim == 1:
        return [name, *(among(value, column) for value in column[indices])]
    texts = (
        output_text(v, 0) if isinstance(v, np.ndarray) else as_text(v) for v in column[indices]
    )
    return [name, *texts]


def front_fields(archive: Archive, history: History, scatter: Scatter | None) -> dict[str, Any]:
    """Return the fields of a `Front` that follow from the evaluations."""
    assert isinstance(archive.outputs, Objectives)
    designs = feasible_designs(archive, history, scatter)
    if designs.is_proven.any() and not designs.is_proven.all():
        designs = designs.only(designs.is_proven)
    costs = designs.fun * history.signs
    rows = leading(costs)
    rows = rows[np.lexsort(costs[rows].T[::-1])]
    return {
        "x": archive.space.arguments(designs.points[rows]),
        "fun": designs.fun[rows],
        "stderr": designs.stderr[rows],
        "objectives": dict(archive.outputs.goals),
        "nfev": archive.nfev,
        "failures": archive.failures,
        "history": history,
        "_designs": designs,
        "_rows": rows,
    }
