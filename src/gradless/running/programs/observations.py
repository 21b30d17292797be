"""What a study fits a model's values to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.outputs import as_numbers
from gradless.core.residuals import RESIDUALS
from gradless.running.objective import Domain, Objective, Simulator
from gradless.running.programs.output import OutputError


class NotFiniteError(OutputError):
    """The model's values are there, but some are NaN or infinite."""


@dataclass(frozen=True, eq=False)
class Observations:
    """Measured values, which are NaN where they are missing, and their uncertainties.

    `origin` says how they were read, for when their count is in doubt.
    """

    values: FloatArray
    uncertainties: FloatArray
    origin: str

    def digested(self) -> dict[str, bytes]:
        """Only the numbers count, so the file may be saved anew."""
        missing = np.isnan(self.values)
        numbers = np.array([self.values, self.uncertainties], "<f8")[:, ~missing]
        return {"the observations": missing.tobytes() + numbers.tobytes()}

    def residuals(self, source: str, model: FloatArray, count: int) -> FloatArray:
        """Compare the model's values, of which there were `count` in `source`."""
        if count != len(self.values):
            raise OutputError(
                f"The model gave {count:,} values in {source}, for {len(self.values):,} "
                f"observations.\n{self.origin}"
            )
        missing = np.isnan(self.values)
        if (bad := np.flatnonzero(~np.isfinite(model) & ~missing)).size:
            raise NotFiniteError(
                f"{len(bad):,} of the {count:,} values in {source} are NaN or infinite.\n"
                f"The first is value {bad[0] + 1:,}."
            )
        with np.errstate(over="ignore"):
            residuals = (model - self.values) / self.uncertainties
        return np.ma.masked_array(residuals, missing) if missing.any() else residuals


@dataclass(frozen=True)
class ObservedFunction(Simulator):
    """A function that returns the model's value for each observation, as a program prints them."""

    model: Callable[..., Any]
    observations: Observations

    def as_objective(self, domain: Domain, seed: int) -> Objective:
        return _ObservedObjective(self, domain, seed)

    def digested(self) -> dict[str, Any]:
        return {"the function": self.model} | self.observations.digested()


class _ObservedObjective(Objective):
    _always_named = True

    def __init__(self, function: ObservedFunction, domain: Domain, seed: int) -> None:
        super().__init__(function.model, domain, seed)
        self._observations = function.observations

    def _by_name(self, returned: Any, count: int) -> dict[str, Any]:
        try:
            model = as_numbers(returned).ravel()
        except (TypeError, ValueError):
            raise OutputError(
                f"The function must return a number for each observation, not {returned!r:.200}."
            ) from None
        return {RESIDUALS: self._observations.residuals("the function's result", model, len(model))}
