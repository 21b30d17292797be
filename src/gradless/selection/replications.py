"""What one replication of a selection returns."""

import math
from numbers import Real
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.constraints import Constraints, Limits
from gradless.core.outputs import Columns, Outputs

# Penalties such as 1e300 are cut down to a size that can be squared.
LARGEST_VALUE = 1e150


class Replication(Outputs):
    """The layout of a replication. Its sign is left to the selector."""

    def __init__(self, objective: str | None, limits: Limits, by_quantile: bool) -> None:
        super().__init__(objective, limits)
        self._by_quantile = by_quantile

    def state(self) -> dict[str, Any]:
        return super().state() | {"flags": list(self.flags)}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.flags = state.get("flags") or self.flags

    def bounded(self, values: FloatArray) -> FloatArray:
        """A quantile only counts values, so an infinite one is as good as any other."""
        return values.clip(-LARGEST_VALUE, LARGEST_VALUE) if self._by_quantile else values

    def read(self, columns: Columns, count: int) -> tuple[FloatArray, dict[int, Exception]]:
        if self._by_quantile and self.name in columns:
            columns = columns | {self.name: list(map(_bounded, columns[self.name]))}
        return super().read(columns, count)

    def _row(self, outputs: dict[str, Any]) -> Any:
        is_first, row = self.shapes is None, super()._row(outputs)
        if is_first and self.shapes is not None:
            self.flags = [name for name in self.limits if np.asarray(outputs[name]).dtype == bool]
        return row

    def _wrong_shape(self, name: str, shape: tuple[int, ...]) -> str | None:
        wrong = super()._wrong_shape(name, shape)
        if wrong and name != self.name and self.shapes is not None:
            # As a mere failure, it would leave the choice to whichever design came first.
            raise TypeError(
                f"The output {name!r} {wrong}. Its mean is limited entry by entry, so every "
                "design must give it one shape. Pad it with values that meet the limit."
            )
        return wrong


def read_outputs(objective: str | None, constraints: Any, quantile: float | None = None) -> Outputs:
    given = Constraints.read(constraints, objective)
    if given.functions or given.linear:
        raise TypeError(
            "A selection's constraints are limits on the means of outputs, as in "
            "{'late': (None, 0.2)}. Return each as an output, or leave out the designs that "
            "break it."
        )
    for name, (low, high) in given.limits.items():
        if (low == high).any():
            raise ValueError(
                f"constraints[{name!r}] is an equality, which no replications can show a mean to "
                "meet. Give it some room, or None for an end that does not matter."
            )
    limits = {name: ends for name, ends in given.limits.items() if np.isfinite(ends).any()}
    return Replication(objective, limits, quantile is not None)


def unbounded(values: FloatArray) -> FloatArray:
    """Return values with those at a bound as the infinities that they stand for."""
    return np.where(np.abs(values) >= LARGEST_VALUE, np.copysign(np.inf, values), values)


def _bounded(value: Any) -> Any:
    is_infinite = isinstance(value, Real) and abs(value) == math.inf
    return math.copysign(LARGEST_VALUE, value) if is_infinite else value
