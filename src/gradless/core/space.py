"""The user's variables, and their translation to and from the coordinates that a search moves.

A *point* is a float row in the user's units, with a choice as the index of its option. Search
*coordinates* leave out fixed variables, take logs where asked, and put the choices last.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core import box
from gradless.core.box import Bounds, Box
from gradless.core.checks import one_of, real_number
from gradless.core.variables import Choice, Integer, Real, Variable

Start = ArrayLike | Mapping[str, Any] | None
# Beyond this, floats skip whole numbers.
_LARGEST_INTEGER = 2**53


class Space:
    """A checked problem domain, from `x0` and `bounds` or from named variables.

    Attributes
    ----------
    variables : dict or None
        The named variables, if any.
    low, high : array
        The limits of a point.
    box : Box
        The numeric coordinates.
    choices : array
        The number of options of each choice coordinate.
    start : array
        The first coordinates to try.
    """

    def __init__(
        self,
        x0: Start = None,
        bounds: Bounds = None,
        variables: Mapping[str, Variable] | None = None,
        sigma: Start = None,
    ) -> None:
        self.variables = None if variables is None else _checked(variables)
        if self.variables is None:
            start = self._read_arrays(x0, bounds)
        elif bounds is None:
            start = self._read_named(self.variables, x0)
        else:
            raise ValueError("Give bounds or space, not both: a space holds its own bounds.")
        kinds = list((self.variables or {}).values())
        self._log = np.flatnonzero([isinstance(v, Real) and v.log for v in kinds])
        self._whole = np.flatnonzero([not isinstance(v, Real) for v in kinds])
        is_choice = np.zeros(len(start), bool)
        is_choice[: len(kinds)] = [isinstance(v, Choice) for v in kinds]

        free = self.low < self.high
        if not free.any():
            raise ValueError(
                "Every variable is fixed, as each low equals its high. If the bounds are "
                "[lows, highs], pass list(zip(lows, highs)) instead."
            )
        numeric = np.flatnonzero(free & ~is_choice)
        self._free = np.concatenate([numeric, np.flatnonzero(free & is_choice)])
        self._plain = self.variables is None and bool(free.all())

        low, high = self._logged(self.low), self._logged(self.high)
        start = self._with_middles(start, low, high)
        steps = self._read_sigma(sigma, box.default_sigma(start, low, high))
        integer = np.bincount(self._whole, minlength=len(start))[numeric] > 0
        self.box = Box(start[numeric], steps[numeric], low[numeric], high[numeric], integer)
        self.choices: IntArray = self.high[free & is_choice].astype(np.int64) + 1
        self.start = start[self._free]

    @property
    def names(self) -> list[str]:
        """A name for each column of a point."""
        return list(self.variables or (f"x{i}" for i in range(len(self.low))))

    @property
    def whole_box(self) -> Box:
        """All the coordinates, with each choice as an integer."""
        box, sizes = self.box, self.choices
        return Box(
            self.start,
            np.append(box.sigma, sizes / 4),
            np.append(box.low, 0 * sizes),
            np.append(box.high, sizes - 1),
            np.append(box.integer, sizes > 0),
        )

    def points(self, coordinates: FloatArray) -> FloatArray:
        """Translate rows of search coordinates into points."""
        if self._plain:
            return coordinates
        points = np.empty((len(coordinates), len(self.low)))
        points[:] = self.low
        points[:, self._free] = coordinates
        if self._log.size:
            with np.errstate(over="ignore"):
                points[:, self._log] = 10.0 ** points[:, self._log]
        if self._whole.size:
            points[:, self._whole] = np.rint(points[:, self._whole])
        return np.minimum(np.maximum(points, self.low, out=points), self.high, out=points)

    def coordinates(self, point: FloatArray) -> FloatArray:
        """Translate one point into search coordinates."""
        return self._logged(point)[self._free]

    def slopes(self, point: FloatArray, gradient: Any) -> FloatArray:
        """Translate the user's gradient at `point`, an array or a dict, into search coordinates."""
        if isinstance(gradient, Mapping):
            kinds = (self.variables or {}).items()
            gradient = [gradient[name] if isinstance(kind, Real) else 0 for name, kind in kinds]
        slopes = np.array(gradient, float, ndmin=1)
        if slopes.shape != point.shape:
            raise ValueError(f"gradient returned shape {slopes.shape} for {len(point)} variables.")
        slopes[self._log] *= point[self._log] * np.log(10)
        return slopes[self._free]

    def columns(self, points: FloatArray) -> dict[str, Any]:
        """Return each variable's values as an array, with choices as their options."""
        columns: dict[str, Any] = dict(zip(self.names, points.T, strict=True))
        for name, variable in (self.variables or {}).items():
            if isinstance(variable, Integer):
                columns[name] = columns[name].astype(np.int64)
            elif isinstance(variable, Choice):
                options = np.fromiter(variable.options, dtype=object)
                columns[name] = options[columns[name].astype(np.int64)]
        return columns

    def arguments(self, points: FloatArray) -> Any:
        """Return what the objective gets for each point: a copy, which it may change."""
        if self.variables is None:
            return points.copy()
        rows = [dict(zip(self.variables, row, strict=True)) for row in points.tolist()]
        for name, variable in self.variables.items():
            if not isinstance(variable, Real):
                for row in rows:
                    index = int(row[name])
                    row[name] = variable.options[index] if isinstance(variable, Choice) else index
        return rows

    def batch(self, points: FloatArray) -> Any:
        """Return what a batched objective gets: the rows, or a dict of columns."""
        return points.copy() if self.variables is None else self.columns(points.copy())

    def _read_arrays(self, x0: Start, bounds: Bounds) -> FloatArray:
        """Set the limits and return the start, which is NaN where none was given."""
        if x0 is None and bounds is None:
            raise ValueError("Say where to search: give x0, bounds or space.")
        if isinstance(x0, Mapping):
            raise TypeError(
                "x0 is a dict, so its variables need a space, such as {'a': Real(0, 1)}."
            )
        start = None if x0 is None else box.read_vector("x0", x0)
        self.low, self.high = box.read_bounds(bounds, None if start is None else len(start))
        if start is None:
            return np.full(len(self.low), np.nan)
        box.check_start(start, self.low, self.high)
        return start

    def _read_named(self, variables: dict[str, Variable], x0: Start) -> FloatArray:
        """Like `_read_arrays`. The start may leave variables out."""
        self.low, self.high = np.array([_limits(v) for v in variables.values()], float).T.copy()
        box.check_bounds(self.low, self.high, self.names)
        if x0 is not None and not isinstance(x0, Mapping):
            raise TypeError(f"With a space, x0 is a dict with keys among {self.names}.")
        given = {
            one_of("a key of x0", name, variables): value for name, value in (x0 or {}).items()
        }
        start = np.array(
            [_number(n, v, given[n]) if n in given else np.nan for n, v in variables.items()]
        )
        known = ~np.isnan(start)
        names = [name for name in variables if name in given]
        box.check_start(start[known], self.low[known], self.high[known], names)
        return start

    def _with_middles(self, start: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
        """Return the start in logs where asked, and mid-range where none was given."""
        missing = np.isnan(start)
        if (endless := missing & np.isinf(high - low)).any():
            name = self.names[endless.argmax()]
            raise ValueError(f"{name} has an infinite bound, so it needs a start. Give it in x0.")
        start = self._logged(start)
        start[missing] = low[missing] / 2 + high[missing] / 2
        start[self._whole] = np.rint(start[self._whole])
        return start

    def _read_sigma(self, sigma: Start, default: FloatArray) -> FloatArray:
        if isinstance(sigma, Mapping):
            given = {one_of("a key of sigma", key, self.names): sigma[key] for key in sigma}
            sigma = [given.get(name, step) for name, step in zip(self.names, default, strict=True)]
        return box.read_sigma(sigma, default, self.names if self.variables else None)

    def _logged(self, point: FloatArray) -> FloatArray:
        logged = point.copy()
        logged[self._log] = np.log10(point[self._log])
        return logged


def _checked(variables: Mapping[str, Variable]) -> dict[str, Variable]:
    if not isinstance(variables, Mapping) or not variables:
        raise TypeError("space must be a dict of variables, such as {'a': Real(0, 1)}.")
    for name, variable in variables.items():
        label = f"space[{name!r}] = {variable!r}"
        if not isinstance(name, str):
            raise TypeError(f"{label} must have a string for its name.")
        if not isinstance(variable, Variable):
            raise TypeError(
                f"{label} must be Real(low, high), Integer(low, high) or Choice([...])."
            )
        if isinstance(variable, Choice):
            if not variable.options:
                raise ValueError(f"{label} needs at least one option.")
            continue
        ends = [real_number(f"a bound of space[{name!r}]", end) for end in _limits(variable)]
        if isinstance(variable, Integer):
            if not all(end.is_integer() and abs(end) <= _LARGEST_INTEGER for end in ends):
                raise ValueError(f"{label} needs whole bounds, at most 2**53 in size.")
        elif variable.log and ends[0] <= 0:
            raise ValueError(f"{label} is log-scaled, so its low end must be above zero.")
    return dict(variables)


def _limits(variable: Variable) -> tuple[float, float]:
    if isinstance(variable, Choice):
        return 0, len(variable.options) - 1
    return variable.low, variable.high


def _number(name: str, variable: Variable, value: Any) -> float:
    label = f"x0[{name!r}]"
    if isinstance(variable, Choice):
        for index, option in enumerate(variable.options):
            if option is value or np.array_equal(option, value):
                return index
        raise ValueError(f"{label} = {value!r} is not among its options {variable.options}.")
    number = real_number(label, value)
    if isinstance(variable, Integer) and not number.is_integer():
        raise ValueError(f"{label} = {value!r} must be a whole number.")
    return number
