"""What one evaluation returns, and how that becomes a cost and a violation."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.constraints import Limits, mirrors

# Outputs by name, each with an entry for every evaluation.
Columns = dict[str, Sequence[Any]]
# The entry of an evaluation that did not return this output. Unlike None, it is never a value.
ABSENT = ...

# An equality holds to this share of its size.
EQUALITY_TOLERANCE = 1e-6
# Where a size is only estimated, the tolerance exceeds 1e-6 itself only to stay above this share.
_LEAST_TOLERANCE = 1e-9
# Two inequalities that leave no room between them can hold only to rounding.
_ROUNDING = 1e-10


class UnreadableError(ValueError):
    """What an evaluation returned does not have the layout that was asked for."""


class Outputs:
    """The layout of an evaluation: an objective, outputs that have limits, and extras.

    *Values* are the objective and the limited outputs, flattened into a row, in the user's signs.
    *Costs* are what a search is told: the cost, then a *level* for each finite limit, which should
    be at most zero. Without limits, both are flat arrays. A failed evaluation is all NaN.

    Attributes
    ----------
    objective : str or None
        The output to optimize. None if the function returns that number alone.
    shapes : dict or None
        The shape of each limited output, which the first evaluation that works lays down.
    tolerance : array
        How far above zero each level may be. That is 0 but for the two sides of an equality.
    flags : sequence of str
        The limited outputs that are known to be given as True or False.
    """

    flags: Sequence[str] = ()

    def __init__(
        self, objective: str | None = None, limits: Limits | None = None, maximize: bool = False
    ) -> None:
        if not isinstance(objective, str | None):
            raise TypeError(f"objective = {objective!r} must be the name of an output.")
        self.objective, self.limits = objective, limits or {}
        self.maximize: Any = maximize
        self.name, self.sign = objective or "fun", -1.0 if maximize else 1.0
        self.shapes: dict[str, tuple[int, ...]] | None = None
        self.width, self.has_equality, self.has_zero_equality = 1, False, False
        self._places: dict[str, tuple[tuple[int, ...], slice]] = {}
        if limits:
            self._lay_out({name: low.shape for name, (low, _) in limits.items()})

    def state(self) -> dict[str, Any]:
        """Return, as plain data, what the evaluations have laid down."""
        return {"shapes": {name: list(shape) for name, shape in (self.shapes or {}).items()}}

    def restore(self, state: dict[str, Any]) -> None:
        self._fix_shapes(state.get("shapes"))

    def _fix_shapes(self, shapes: dict[str, Sequence[int]] | None) -> None:
        if shapes and self.shapes is None:
            self.shapes = {name: tuple(shapes[name]) for name in self.limits}
            self._lay_out(self.shapes)

    def _lay_out(self, shapes: dict[str, tuple[int, ...]]) -> None:
        self.width, self._places = 1, {}
        for name, shape in shapes.items():
            self._places[name] = shape, slice(self.width, self.width + math.prod(shape))
            self.width += math.prod(shape)
        low, high = np.hstack(
            [[spread(end, shapes[name]) for end in self.limits[name]] for name in shapes]
        )
        ends = np.column_stack([high, low])
        entries, sides = np.isfinite(ends).nonzero()
        self._sources, self._signs = np.append(0, 1 + entries), np.append(self.sign, 1 - 2 * sides)
        self._ends, self.equal = np.append(0, ends[entries, sides]), (low == high)[entries]
        self.has_equality = bool(self.equal.any())
        self.has_zero_equality = bool((self.equal & (self._ends[1:] == 0)).any())
        self.tolerance = self._tolerance(np.ones(len(entries)))

    def blank(self, count: int) -> FloatArray:
        """Return the values of `count` failed evaluations."""
        return np.full((count, self.width) if self.limits else count, np.nan)

    def bounded(self, values: FloatArray) -> FloatArray:
        """Return plain values, with a finite stand-in for any infinite one that is no failure."""
        return values

    def reduce(self, columns: Columns, count: int) -> tuple[Columns, FloatArray | None]:
        """Return the columns with any residuals replaced by their cost, and the residuals."""
        return columns, None

    def read(self, columns: Columns, count: int) -> tuple[FloatArray, dict[int, Exception]]:
        """Return the values, and what is wrong with each row that cannot be read."""
        with contextlib.suppress(KeyError, TypeError, ValueError):
            return self._whole_columns(columns, count), {}
        rows, errors = {}, dict[int, Exception]()
        for row in range(count):
            try:
                rows[row] = self._row({key: column[row] for key, column in columns.items()})
            except ValueError as error:
                errors[row] = error
        values = self.blank(count)
        for row, numbers in rows.items():
            values.reshape(count, -1)[row] = numbers
        return values, errors

    def expect(self, names: Sequence[str]) -> None:
        """Hear the names of the columns of some earlier results."""

    def objective_of(self, values: FloatArray) -> FloatArray:
        return values[:, 0] if self.limits else values

    def extras(self, columns: Columns) -> Columns:
        return {k: each for k, each in columns.items() if k != self.name and k not in self.limits}

    def _whole_columns(self, columns: Columns, count: int) -> FloatArray:
        values = as_numbers(columns[self.name]).reshape(count)
        if not self.limits:
            return values
        blocks = [as_numbers(columns[name]) for name in self.limits]
        if [block.shape[1:] for block in blocks] != list((self.shapes or {}).values()):
            raise ValueError("Some row is not as the first was.")
        return np.concatenate([each.reshape(count, -1) for each in (values, *blocks)], axis=1)

    def _row(self, outputs: dict[str, Any]) -> Any:
        found = {}
        for name in (self.name, *self.limits):
            if (value := outputs.get(name, ABSENT)) is ABSENT:
                given = [key for key, each in outputs.items() if each is not ABSENT]
                raise UnreadableError(f"The output {name!r} is missing. There are only: {given}.")
            try:
                found[name] = as_numbers(value)
            except (TypeError, ValueError):
                raise UnreadableError(
                    f"The output {name!r} = {value!r:.200} is not a number."
                ) from None
            if not np.isfinite(found[name]).all():
                return np.nan
            if wrong := self._wrong_shape(name, found[name].shape):
                raise UnreadableError(f"The output {name!r} {wrong}.")
        self._fix_shapes({name: found[name].shape for name in self.limits})
        return np.concatenate([found[name].ravel() for name in (self.name, *self.limits)])

    def _wrong_shape(self, name: str, shape: tuple[int, ...]) -> str | None:
        single = math.prod(shape) == 1
        if name == self.name:
            return None if single else f"has shape {shape}, and as the objective must be one number"
        if self.shapes is not None:
            same = shape == (first := self.shapes[name]) or (single and math.prod(first) == 1)
            return None if same else f"has changed its shape from {first} to {shape}"
        try:
            spread(self.limits[name][0], shape)
        except ValueError:
            return f"has shape {shape}, and its limits {self.limits[name][0].shape}"
        return None

    def named(self, values: FloatArray) -> dict[str, FloatArray]:
        """Return a column for the objective, if it has a name, and for each limited output."""
        rows = values.reshape(len(values), self.width)
        columns = {self.objective: rows[:, 0]} if self.objective else {}
        for name, (shape, place) in self._places.items():
            columns[name] = rows[:, place].reshape(len(rows), *shape)
        return columns

    def name_of_level(self, level: int) -> str:
        return self.name_of_value(self._sources[1 + level])

    def name_of_value(self, column: int) -> str:
        names = (name for name, (_, place) in self._places.items() if column < place.stop)
        return next(names) if column else self.name

    def costs(self, values: FloatArray) -> FloatArray:
        if values.ndim == 1:
            return -values if self.maximize else values
        return (values.take(self._sources, axis=1) - self._ends) * self._signs

    def moves(self, levels: FloatArray) -> FloatArray:
        """Return the changes of values that change the levels by these rows. Others are NaN."""
        values = np.full((len(levels), self.width), np.nan)
        values[:, self._sources[1:]] = levels * self._signs[1:]
        return values

    def violations(self, costs: FloatArray) -> FloatArray:
        """Return by how much each row of costs breaks its limits, in all."""
        return excess(costs, self.tolerance)

    def measure(self, values: FloatArray, distances: FloatArray) -> None:
        """Set the tolerances from some values, at these many first steps from the first of them.

        An equality's size is the value that it must have. If that is 0, it is how much the output
        changes over a first step, or is off at the start.
        """
        levels, apart = self.costs(values)[:, 1:], distances > 0
        if not apart.any():
            return
        with np.errstate(all="ignore"):
            slopes = (levels[apart] - levels[0]) / distances[apart, None]
        profile = np.nan_to_num(np.vstack([levels[0], slopes]))
        sizes = np.abs(profile).max(axis=0)
        self.tolerance = self._tolerance(np.where(sizes > 0, sizes, 1))
        if len(slopes) > 1:
            one, other = mirrors(profile)
            # The two ends of one output are the user's own band, however narrow.
            separate = self._sources[1 + one] != self._sources[1 + other]
            pairs = np.append(one[separate], other[separate])
            self.tolerance[pairs] = np.maximum(self.tolerance, _ROUNDING * sizes)[pairs]
            self.has_equality = bool(self.tolerance.any())

    def tighten(self, values: FloatArray, others: FloatArray, distances: FloatArray) -> bool:
        """Size equalities again from pairs of values at these relative distances, the best first.

        An output can be far smaller at the answer than at the start. Returns whether any was.
        """
        levels = self.costs(values)[:, 1:]
        with np.errstate(all="ignore"):
            changes = np.abs(self.costs(others)[:, 1:] - levels)
            sizes = np.fmax.reduce(changes / distances[:, None], initial=0)
        # Far from where it holds, an equality may be flat.
        sizes = np.maximum(sizes, np.abs(levels[0]))
        tighter = self._tolerance(sizes) < np.where(sizes > 0, self.tolerance / 2, 0)
        tighter &= self.equal
        self.tolerance = np.where(tighter, self._tolerance(sizes), self.tolerance)
        return bool(tighter.any())

    def _tolerance(self, sizes: FloatArray) -> FloatArray:
        estimated = np.maximum(EQUALITY_TOLERANCE * np.minimum(sizes, 1), _LEAST_TOLERANCE * sizes)
        ends = np.abs(self._ends[1:])
        return np.where(ends > 0, EQUALITY_TOLERANCE * ends, estimated) * self.equal


def as_columns(rows: list[dict[str, Any]]) -> Columns:
    names = rows[0] if len(rows) == 1 else {name: None for row in rows for name in row}
    return {name: [row.get(name, ABSENT) for row in rows] for name in names}


def excess(costs: FloatArray, tolerance: Any = 0) -> FloatArray:
    return np.maximum(costs[:, 1:] - tolerance, 0).sum(axis=1)


def as_numbers(values: Any) -> FloatArray:
    """Return a new float array. A masked entry is NaN."""
    array = np.asanyarray(values)
    # Objects such as Decimal and Fraction are numbers, but NumPy would also read None as NaN.
    kind = array.dtype.kind
    if kind not in "biufO" or (kind == "O" and any(each is None for each in array.flat)):
        raise TypeError("These are not real numbers.")
    numbers = array.astype(float)
    return numbers if type(numbers) is np.ndarray else np.asarray(np.ma.filled(numbers, np.nan))


def spread(end: FloatArray, shape: tuple[int, ...]) -> FloatArray:
    return np.broadcast_to(end.item() if end.size == 1 else end, shape).ravel()
