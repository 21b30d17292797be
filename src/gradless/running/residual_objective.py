"""A function that returns residuals, packaged as an objective."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gradless.core.residuals import RESIDUALS, ResidualOutputs
from gradless.running.objective import Objective, kept


class ResidualObjective(Objective):
    """Puts the residuals under one name, beside any outputs that have limits."""

    _outputs: ResidualOutputs
    _always_named = True

    def _by_name(self, returned: Any, count: int) -> dict[str, Any]:
        if type(returned) is np.ndarray and returned.dtype == float and not self.batch:
            return {RESIDUALS: returned.copy()}
        source, outputs = self._outputs.source, {}
        if isinstance(returned, Mapping):
            if source is not None and source not in returned:
                raise ValueError(
                    f"The output {source!r} is missing. There are only: {list(returned)}."
                )
            others = [key for key in returned if key != source]
            others = others if source else [key for key in others if key in self._outputs.limits]
            outputs = {str(key): kept(returned[key]) for key in others}
            rest = {key: each for key, each in returned.items() if key not in others}
            returned = returned[source] if source else rest
        if isinstance(returned, Mapping):
            series = {str(key): _series(each, f"{key!r}") for key, each in returned.items()}
            rows = zip(*series.values(), strict=True) if self.batch else ()
            residuals: Any = [dict(zip(series, row, strict=True)) for row in rows] or series
        else:
            residuals = _series(returned, "The function's result")
            residuals = list(residuals) if self.batch and residuals.ndim else residuals
        if self.batch and not (isinstance(residuals, list) and len(residuals) == count):
            raise ValueError(
                f"With batch=True, the residuals need a row for each of {count} points."
            )
        return outputs | {RESIDUALS: residuals}


def _series(value: Any, label: str) -> Any:
    """Return a new float array, which keeps any mask."""
    try:
        has_masks = isinstance(value, list | tuple) and any(map(np.ma.isMaskedArray, value))
        array = np.ma.stack(value) if has_masks else np.asanyarray(value)
        if array.dtype.kind in "iuf" or (array.dtype.kind == "O" and None not in array.tolist()):
            return array.astype(float, subok=isinstance(array, np.ma.MaskedArray))
    except (TypeError, ValueError):
        pass
    raise TypeError(
        f"{label} must be an array of real residuals, but is {value!r:.200}. Return series of "
        "different lengths as a dict, and complex ones as their real and imaginary parts. If only "
        "one entry of a dict holds residuals, name it with objective=."
    )
