"""The user's designs, as a run needs them."""

import copy
from collections.abc import Iterable, Sequence
from itertools import islice
from numbers import Number
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.checks import whole_number
from gradless.core.space import Space
from gradless.core.variables import Integer

MOST_DESIGNS = 10**7
DESIGN_SPACE = Space(variables={"index": Integer(0, MOST_DESIGNS)})
_CHANGEABLE = (dict, list, set, np.ndarray)


class Designs:
    """Turns points, an `(n, 1)` array of design numbers, into designs."""

    def __init__(self, designs: Iterable[Any] | int) -> None:
        self.items = _as_sequence(designs)
        if not len(self.items):
            raise ValueError("designs is empty. Give at least one design.")
        if len(self.items) > MOST_DESIGNS:
            raise ValueError(f"designs is over the limit of {MOST_DESIGNS:,}. Take a sample.")
        # A simulation that changes its argument must not change the design.
        self._copied = isinstance(self.items, list) and any(
            issubclass(kind, _CHANGEABLE) for kind in set(map(type, self.items))
        )

    def arguments(self, points: FloatArray) -> Any:
        indices, items = points[:, 0].astype(np.int64), self.items
        if isinstance(items, np.ndarray):
            return items[indices]
        picked = [items[i] for i in indices.tolist()]
        return list(map(_private, picked)) if self._copied else picked

    batch = arguments


def _private(design: Any) -> Any:
    return copy.copy(design) if isinstance(design, _CHANGEABLE) else design


def _as_sequence(designs: Any) -> Sequence[Any]:
    if isinstance(designs, Number):
        return range(whole_number("designs", designs))
    if isinstance(designs, range) or (isinstance(designs, np.ndarray) and designs.ndim):
        return designs  # type: ignore[return-value]
    if hasattr(designs, "columns") and hasattr(designs, "to_dict"):
        # Iterating over a DataFrame would give the names of its columns.
        return list(designs.to_dict("records"))
    if isinstance(designs, str | bytes | set | frozenset) or not isinstance(designs, Iterable):
        raise TypeError(
            f"designs is a {type(designs).__name__}, and must be a list of designs in a fixed "
            "order, or their number."
        )
    return list(islice(designs, MOST_DESIGNS + 1))
