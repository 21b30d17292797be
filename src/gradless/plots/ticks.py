"""Ticks for a linear axis that are whole values, with no offset or factor in a corner."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import Formatter, MaxNLocator

from gradless.core.digits import to_resolution

# Matplotlib gives an axis's length in labels of three ems. This many characters fit in one.
_CHARACTERS_A_SPACE = 4.4
_GAP_CHARACTERS, _MOST_TICKS = 2, 8


class RoomyLocator(MaxNLocator):
    """Places as many round values as there is room to write out."""

    def __init__(self, integer: bool = False) -> None:
        super().__init__(steps=[1, 2, 5, 10], integer=integer, min_n_ticks=1 if integer else 2)

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        space, (low, high) = axis.get_tick_space(), sorted([vmin, vmax])
        for bins in range(int(np.clip(space, 1, _MOST_TICKS)), 0, -1):
            self.set_params(nbins=bins)
            ticks = np.asarray(super().tick_values(vmin, vmax))
            if axis.axis_name == "y" or len(ticks) < 2:
                break
            widest = max(map(len, axis.get_major_formatter().format_ticks(ticks)))
            room = _CHARACTERS_A_SPACE * space * (ticks[1] - ticks[0]) / (high - low)
            if widest + _GAP_CHARACTERS <= room:
                break
        else:  # Even one bin may round to several ticks.
            inside = ticks[(ticks >= low) & (ticks <= high)]
            if len(inside) > 2 and widest > room:
                stride = int(np.ceil((widest + _GAP_CHARACTERS) / max(room, 1)))
                return inside[(len(inside) - 1) % stride // 2 :: stride]
        return ticks


class WholeFormatter(Formatter):
    """Writes each tick down to the digit in which it differs from the next."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(f"{x:.12g}")

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        if len(values) < 2:
            return list(map(self, values))
        # Rounding may leave a step of 1 just short of it.
        step = 1.1 * abs(values[1] - values[0])
        return [self.fix_minus(to_resolution(value, step)) for value in values]
