"""What one evaluation of a fit returns, and how that becomes a row of numbers and a cost."""

import base64
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gradless.arrays import BoolArray, FloatArray
from gradless.core.constraints import Limits
from gradless.core.losses import Loss
from gradless.core.outputs import ABSENT, Columns, Outputs

# The output under which residuals travel. It is an array, or a dict of arrays.
RESIDUALS = "residuals"


class Layout(NamedTuple):
    """The shape of each series, of which a lone array has the name "", and what is missing."""

    shapes: dict[str, tuple[int, ...]]
    missing: BoolArray | None

    @property
    def size(self) -> int:
        """How many residuals are not missing."""
        whole = sum(map(math.prod, self.shapes.values()))
        return whole if self.missing is None else whole - int(self.missing.sum())

    def shaped(self, row: FloatArray) -> Any:
        """Return a row of residuals as the function would."""
        if self.missing is not None:
            whole = np.zeros(len(self.missing))
            whole[~self.missing] = row
            row = np.ma.masked_array(whole, self.missing)
        series, start = {}, 0
        for name, shape in self.shapes.items():
            series[name] = row[start : (start := start + math.prod(shape))].reshape(shape).copy()
        return series[""] if list(series) == [""] else series

    def as_fields(self) -> dict[str, Any]:
        bits = self.missing is not None and base64.b64encode(np.packbits(self.missing).data)
        return {
            "shapes": [[k, list(shape)] for k, shape in self.shapes.items()],
            "missing": bits and bits.decode(),
        }

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        layout = cls({name: tuple(shape) for name, shape in fields["shapes"]}, None)
        if not fields["missing"]:
            return layout
        bits = np.frombuffer(base64.b64decode(fields["missing"]), np.uint8)
        return layout._replace(missing=np.unpackbits(bits, count=layout.size).astype(bool))


class ResidualOutputs(Outputs):
    """Outputs whose objective is the loss of some residuals.

    Attributes
    ----------
    source : str or None
        The output that holds the residuals. With None, they are all outputs but the limited ones.
    layout : Layout or None
        The first evaluation that works lays it down.
    """

    def __init__(self, source: str | None, limits: Limits, loss: Loss) -> None:
        if not isinstance(source, str | None):
            raise TypeError(f"objective = {source!r} must be the name of an output.")
        super().__init__(None, limits)
        self.source, self.loss = source, loss
        self.layout: Layout | None = None

    def state(self) -> dict[str, Any]:
        return super().state() | {"layout": self.layout and self.layout.as_fields()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if state.get("layout"):
            self.layout = Layout.from_fields(state["layout"])

    @np.errstate(all="ignore")
    def reduce(self, columns: Columns, count: int) -> tuple[Columns, FloatArray | None]:
        if RESIDUALS not in columns:
            return columns, None
        residuals = self._stacked(columns[RESIDUALS])
        costs = self.loss.total(residuals)
        if self.loss.is_robust:  # A bounded loss would hide an infinity.
            costs[~np.isfinite(np.vecdot(residuals, residuals))] = np.nan
        columns = columns | {self.name: costs}
        del columns[RESIDUALS]
        return columns, residuals

    def _stacked(self, column: Sequence[Any]) -> FloatArray:
        rows, layout = [], self.layout
        shape = layout and layout.missing is None and layout.shapes.get("")
        for each in column:
            is_plain = type(each) is np.ndarray and each.shape == shape
            rows.append(each.ravel() if is_plain else self._flattened(each))
        if any(row is None for row in rows):
            blank = np.full(self.layout.size if self.layout else 1, np.nan)
            rows = [blank if row is None else row for row in rows]
        return np.array(rows)

    def _flattened(self, returned: Any) -> FloatArray | None:
        """Return the residuals that are not missing, or None for a failure."""
        layout = self.layout
        if returned is ABSENT:
            return None
        series = returned if isinstance(returned, Mapping) else {"": returned}
        shapes = {name: each.shape for name, each in series.items()}
        if layout and shapes == layout.shapes and len(series) > 1:
            series = {name: series[name] for name in layout.shapes}
        parts, missing = [each.ravel() for each in series.values()], None
        row = np.concatenate([np.ma.getdata(each) for each in parts] or [np.empty(0)])
        if any(map(np.ma.is_masked, parts)):
            missing = np.concatenate([np.ma.getmaskarray(each) for each in parts])
            row = row[~missing]
        if layout and shapes == layout.shapes and _same(missing, layout.missing):
            return row
        # NumPy's masked division also masks a NaN, so a mask that has grown is a failure too.
        first = layout.missing if layout and shapes == layout.shapes else None
        has_grown = missing is not None and (first is None or (missing >= first).all())
        if (has_grown and (layout or shapes == {"": ()})) or not np.isfinite(row).all():
            return None
        if not len(row):
            raise ValueError("The function returned no residuals, or only masked ones.")
        _check(shapes, missing, layout)
        self.layout = Layout(shapes, missing)
        return row


def _same(mask: BoolArray | None, other: BoolArray | None) -> bool:
    return mask is other or np.array_equal(mask, other)  # type: ignore[arg-type]


def _check(shapes: dict[str, Any], missing: BoolArray | None, first: Layout | None) -> None:
    """Refuse residuals that cannot be fitted. As failures, they would steer the fit unseen."""
    if shapes == {"": ()}:
        raise TypeError(
            "The function returned one number. least_squares needs the residuals themselves, as in "
            "model(x) - data, not the sum of their squares. For one number, use minimize."
        )
    if first and shapes != first.shapes:
        old, new = (each.get("", each) for each in (first.shapes, shapes))
        raise ValueError(
            f"The residuals changed their shape from {old} to {new}. Their length must be the same "
            "at every point. Mask a missing observation, and return NaN if the model fails."
        )
    if first:
        old, new = (0 if each is None else each.sum() for each in (first.missing, missing))
        raise ValueError(
            f"The residuals that are masked changed: {old} were, and now {new} are. A mask marks "
            "missing observations, which are the same at every point. NumPy also masks what is "
            "undefined, so start where the model is defined."
        )
