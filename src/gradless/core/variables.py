"""The kinds of variable in a named space."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from decimal import ROUND_HALF_EVEN, Decimal
from typing import Any

import numpy as np

from gradless.core.checks import positive_number, real_number

# Beyond this, floats skip whole numbers.
LARGEST_INTEGER = 2**53


@dataclass(frozen=True)
class Real:
    """A real number from `low` to `high`. With `log=True`, each decade gets equal attention.

    With a `step`, it is `low` plus a whole number of steps, as on a dial.

    Examples
    --------
    >>> Real(20, 90, step=0.5)
    Real(low=20, high=90, log=False, step=0.5)
    """

    low: float
    high: float
    log: bool = False
    step: float | None = None


@dataclass(frozen=True)
class Rounded(Real):
    """A real that is written with so many `decimals`, significant `digits`, or both.

    A search moves it as any real, but its points hold the value as it is written.
    """

    decimals: int | None = None
    digits: int | None = None

    def round(self, value: float, mode: str = ROUND_HALF_EVEN) -> float:
        if not math.isfinite(value):
            return value
        exact = Decimal(repr(float(value)))
        last = max(self._last_place(exact), int(exact.as_tuple().exponent))
        return float(exact.quantize(Decimal(1).scaleb(last), mode)) + 0.0

    def gap(self, value: float) -> float:
        """Return how far apart the values are around this one."""
        return float(f"1e{self._last_place(Decimal(repr(float(value))))}")

    @property
    def count(self) -> float:
        """How many values it has. Significant digits give no end of them around zero."""
        if self.low == self.high:
            return 1
        if math.isinf(self.high - self.low) or (self.digits and self.low <= 0 <= self.high):
            return math.inf
        if not self.digits:
            return round((self.high - self.low) / self.gap(0)) + 1
        count, (value, end) = 1, sorted([abs(self.low), abs(self.high)])
        while value < end:
            top = min(end, float(f"1e{Decimal(repr(value)).adjusted() + 1}"))
            count, value = count + round((top - value) / self.gap(value)), top
        return count

    def _last_place(self, value: Decimal) -> int:
        places = [] if self.decimals is None else [-self.decimals]
        places += [] if self.digits is None else [value.adjusted() + 1 - self.digits]
        return max(places)


@dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included. `log` is as for `Real`.

    Examples
    --------
    >>> Integer(1, 8)
    Integer(low=1, high=8, log=False)
    """

    low: int
    high: int
    log: bool = False


@dataclass(frozen=True)
class Choice:
    """A variable that is one of some `options`, which may be any objects and have no order.

    Examples
    --------
    >>> Choice(["steel", "brass"])
    Choice(options=('steel', 'brass'))
    """

    options: tuple[Any, ...]

    def __init__(self, options: Iterable[Any]) -> None:
        # A string would split into letters, and a set's order changes between processes.
        if isinstance(options, str | Set) or not isinstance(options, Iterable):
            raise TypeError(f"Choice needs a list of options, not {options!r}.")
        object.__setattr__(self, "options", tuple(options))

    def index(self, value: Any) -> int | None:
        """Return the place of the option that equals `value`. As True == 1, types break ties."""
        equal = [i for i, o in enumerate(self.options) if o is value or np.array_equal(o, value)]
        return min(equal, key=lambda i: type(self.options[i]) is not type(value), default=None)


Variable = Real | Integer | Choice


def ends(variable: Variable) -> tuple[float, float]:
    if isinstance(variable, Choice):
        return 0, len(variable.options) - 1
    return variable.low, variable.high


def checked(variables: Mapping[str, Variable]) -> dict[str, Variable]:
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
        low, high = (real_number(f"a bound of space[{name!r}]", end) for end in ends(variable))
        if variable.log and low <= 0:
            raise ValueError(f"{label} is log-scaled, so its low end must be above zero.")
        if isinstance(variable, Integer):
            if not all(abs(end) <= LARGEST_INTEGER and end % 1 == 0 for end in ends(variable)):
                raise ValueError(f"{label} needs whole bounds, at most 2**53 in size.")
        elif variable.step is not None:
            step = positive_number(f"the step of space[{name!r}]", variable.step)
            if low < high and not 1 - 1e-9 <= (high - low) / step < LARGEST_INTEGER:
                raise ValueError(f"{label} needs finite bounds that are at least a step apart.")
    return dict(variables)


def as_number(label: str, variable: Variable | None, value: Any) -> float:
    """Return a variable's value as it stands in a point."""
    if isinstance(variable, Choice):
        if (index := variable.index(value)) is None:
            raise ValueError(f"{label} = {value!r} is not among its options {variable.options}.")
        return index
    number = real_number(label, value)
    if isinstance(variable, Integer) and not number.is_integer():
        raise ValueError(f"{label} = {value!r} must be a whole number.")
    return number
