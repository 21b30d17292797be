"""When each worker was busy."""

from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from gradless.arrays import FloatArray
from gradless.plots.palette import BLUE, SKY

# Beyond this many bars, they are drawn as pixels, which keeps a page small.
_MOST_SHAPES = 2_000
# The share of a worker's row that its bars fill, and the shades that tell neighbours apart.
_THICKNESS, _SHADES = 0.8, (BLUE, SKY)


def plot_spans(spans: FloatArray, unit: str, ax: Any) -> None:
    """Draw a bar for each row of a worker, a start and a length."""
    workers, starts, lengths = spans[np.lexsort((spans[:, 1], spans[:, 0]))].T
    starts = starts - starts.min()
    across = starts[:, None] + lengths[:, None] * [0, 1, 1, 0]
    down = 1 + workers[:, None] + _THICKNESS / 2 * np.array([-1, -1, 1, 1])
    bars = PolyCollection(np.stack([across, down], axis=2), facecolors=_SHADES, linewidths=0)  # type: ignore[arg-type]
    bars.set_rasterized(len(spans) > _MOST_SHAPES)
    ax.add_collection(bars)
    count, end = workers.max() + 1, across.max() or 1
    ax.set(xlim=(0, end), ylim=(count + 0.5, 0.5), xlabel=f"running time ({unit})", ylabel="worker")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
