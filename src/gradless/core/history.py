"""The record of a run's evaluations."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.space import Space

MOST_POINT_BYTES = 2**31


class Failed(NamedTuple):
    """Why an evaluation gave no value. `status` is "error", "timeout", "crash" or "nan"."""

    status: str
    error: str


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """Every evaluation, in the order in which the search asked for them.

    Attributes
    ----------
    x : array, (n, d)
        The points, with a choice as the index of its option. Points beyond the first 2 GiB are
        not kept.
    fun : array, (n,)
        Their values, NaN where the evaluation failed.
    constraints : array, (n, m)
    step_sizes : array, (k, 2)
        Pairs of an evaluation count and the step size then, as a multiple of the first.
    maximize : bool
    durations : array, (n,), or None
        The seconds that each took. Only a history that was read from a log has them.
    failed : dict or None
        Likewise, the `.status` and `.error` of each failed evaluation, by its index.
    """

    x: FloatArray
    fun: FloatArray
    constraints: FloatArray
    step_sizes: FloatArray
    space: Space
    maximize: bool
    durations: FloatArray | None = None
    failed: dict[int, Failed] | None = None

    @property
    def best(self) -> FloatArray:
        """The best feasible value so far, after each evaluation."""
        feasible = np.where((self.constraints <= 0).all(axis=1), self.fun, np.nan)
        return np.asarray((np.fmax if self.maximize else np.fmin).accumulate(feasible))

    def table(self) -> dict[str, Any]:
        """Return a column for each variable and one for `fun`, ready for `pandas.DataFrame`.

        Constraints are `g0`, `g1` and so on. A log adds `status`, `error` and `duration`.
        """
        columns = self.space.columns(self.x)
        results: dict[str, Any] = {"fun": self.fun} | {
            f"g{i}": g for i, g in enumerate(self.constraints.T)
        }
        if self.failed is not None and self.durations is not None:
            status, error = np.full(len(self), "ok", object), np.full(len(self), "", object)
            for index, failed in self.failed.items():
                status[index], error[index] = failed
            results |= {"status": status, "error": error, "duration": self.durations}
        for name, values in results.items():
            while name in columns:
                name += "_"
            columns[name] = values[: len(self.x)]
        return columns

    def __len__(self) -> int:
        return len(self.fun)

    def __repr__(self) -> str:
        return f"History({len(self):,} evaluations of {self.x.shape[1]:,} variables)"


class Recorder:
    """Collects a history in byte arrays, which grow in place and waste an eighth at most."""

    def __init__(self, space: Space, constraints: int, maximize: bool) -> None:
        self._space, self._width, self._maximize = space, 1 + constraints, maximize
        self._points, self._values = bytearray(), bytearray()
        self.step_sizes: list[list[float]] = []
        self._count = self._next_step = 0

    def add(self, points: FloatArray, values: FloatArray, search: object = None) -> None:
        if len(self._points) < MOST_POINT_BYTES:
            self._points += points.tobytes()
        self._values += values.tobytes()
        self._count += len(values)
        if self._count >= self._next_step:
            # Thinned, as no plot can show more.
            self._next_step = self._count + max(self._count // 50, 30)
            self.step_sizes.append([self._count, getattr(search, "step_size", np.nan)])

    def history(self) -> History:
        """Return what was collected, without copying. Nothing can be added afterwards."""
        values = np.frombuffer(self._values).reshape(-1, self._width)
        return History(
            x=np.frombuffer(self._points).reshape(-1, len(self._space.low)),
            fun=values[:, 0],
            constraints=values[:, 1:],
            step_sizes=np.array(self.step_sizes, float).reshape(-1, 2),
            space=self._space,
            maximize=self._maximize,
        )
