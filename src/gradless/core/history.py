"""The record of a run's evaluations, as the user sees it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.core.outputs import ABSENT
from gradless.core.space import Space
from gradless.core.trials import Failed


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """Every evaluation, in the order in which the search asked for them, and any earlier results.

    Attributes
    ----------
    x : array, (n, d)
        The points, with a choice as the index of its option. Points beyond the first 2 GiB are
        not kept.
    fun : array, (n,)
        Their values, NaN where the evaluation failed. Several objectives have a column each.
    constraints : array, (n, m)
        By how much each limit is broken. At or below zero, it holds.
    known : bool array, (n,)
        Which rows are earlier results, from `known` or `Study.add`.
    barred : int array
        Those of them that cannot be the answer, such as points outside the bounds.
    outputs : dict
        A column for each named output and each constraint function.
    step_sizes : array, (k, 2)
        Pairs of an evaluation count and the step size then, as a multiple of the first.
    maximize : bool, or one for each objective
    failed : dict
        The `.status` and `.error` of each failed evaluation, by its index.
    durations : array, (n,), or None
        The seconds that each took. Only a history that was read from a log has them.
    spans : array, (k, 3), or None
        Likewise, for each task of a worker: its number, and the task's start and length in seconds.
    """

    x: FloatArray
    fun: FloatArray
    constraints: FloatArray
    known: BoolArray
    barred: IntArray
    outputs: dict[str, Any]
    step_sizes: FloatArray
    space: Space
    maximize: Any
    failed: dict[int, Failed]
    durations: FloatArray | None
    spans: FloatArray | None

    @property
    def feasible(self) -> BoolArray:
        """Which rows have a value, and meet every constraint."""
        first = self.fun if self.fun.ndim == 1 else self.fun[:, 0]
        feasible = ~np.isnan(first) & (self.constraints <= 0).all(axis=1)
        feasible[self.barred] = False
        return feasible

    @property
    def signs(self) -> Any:
        """What turns `fun` into costs: -1 for an objective that is maximized, and otherwise 1."""
        return np.where(self.maximize, -1, 1)

    @property
    def best(self) -> FloatArray:
        """The best feasible value so far, after each evaluation."""
        sign = self.signs
        return sign * np.fmin.accumulate(np.where(self.feasible, (sign * self.fun).T, np.nan).T)

    def of_objective(self, column: int) -> "History":
        """Return the history as if one of several objectives were the only one."""
        return replace(self, fun=self.fun[:, column], maximize=bool(self.maximize[column]))

    def table(self) -> dict[str, Any]:
        """Return a column for each variable, `fun` and each output, ready for `pandas.DataFrame`.

        The cells of an array output are arrays. Constraint functions are `g0`, `g1` and so on.
        Earlier results add `known`, and a log adds `status`, `error` and `duration`.
        """
        results: list[tuple[str, Any]] = [("fun", self.fun)] if self.fun.ndim == 1 else []
        results += [(name, as_column(each)) for name, each in self.outputs.items()]
        if self.known.any():
            results.append(("known", self.known))
        if self.durations is not None:
            status, error = np.array([["ok"], [""]], object).repeat(len(self), axis=1)
            for index, failed in self.failed.items():
                status[index], error[index] = failed
            results += [("status", status), ("error", error), ("duration", self.durations)]
        return beside(self.space.columns(self.x), [(k, v[: len(self.x)]) for k, v in results])

    def __len__(self) -> int:
        return len(self.fun)

    def __repr__(self) -> str:
        return f"History({len(self):,} evaluations of {self.x.shape[1]:,} variables)"


def beside(columns: dict[str, Any], others: list[tuple[str, Any]]) -> dict[str, Any]:
    """Add columns to a table. A name that is taken gains an underscore."""
    for name, values in others:
        while name in columns:
            name += "_"
        columns[name] = values
    return columns


def as_column(entries: Any) -> Any:
    """Return numbers as floats, with NaN for a gap, and all else as objects, with None."""
    if isinstance(entries, np.ndarray) and entries.size == len(entries):
        return entries.reshape(-1)
    kinds = set(map(type, entries)) - {type(ABSENT), type(None)}
    if all(
        issubclass(kind, float | int | np.floating | np.integer) and kind is not bool
        for kind in kinds
    ):
        return np.array([None if each is ABSENT else each for each in entries], float)
    return np.fromiter((None if each is ABSENT else each for each in entries), object, len(entries))
