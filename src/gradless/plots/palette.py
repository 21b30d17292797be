"""Okabe and Ito's colours, which stay apart under the common kinds of colour blindness."""

from gradless.arrays import FloatArray

BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
BLACK = "#111111"
GREY = "#999999"

SERIES = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, BLACK)
# A series differs in its dashes too. Lengths are in line widths, on then off.
DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.5, 1, 1.5), (2, 2), (8, 2), ())
# There is one fewer than there are colours, so that 42 pairs differ.
MARKERS = ("o", "s", "^", "D", "v", "P")


def opacities(weights: FloatArray) -> FloatArray:
    """Return how strongly to draw rollouts with these weights. The lightest still show."""
    return 0.12 + 0.8 * weights / weights.max(initial=1e-300)
