"""Running counts, means and variances of noisy values."""

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.jit import compiled


class Tally:
    """Summarizes the replications of `size` designs. A value that is not finite is a failure.

    Attributes
    ----------
    counts, failures : int arrays
        The replications that gave a value, and those that did not.
    means : array
        NaN for a design without a value.
    squares : array
        The sum of squared deviations from the mean.
    skews : array
        The sum of cubed deviations over `squares`. It is near 0 for symmetric values. For values
        that are steady but for a rare event, it is near the size of that event.
    extremes : array
        A row for each design, with its least and its greatest value.

    Examples
    --------
    >>> tally = Tally(2)
    >>> tally.add([0, 0, 1, 1], [1.0, 3.0, 5.0, np.nan])
    >>> tally.means, tally.variances, tally.failures
    (array([2., 5.]), array([ 2., nan]), array([0, 1]))
    """

    def __init__(self, size: int) -> None:
        self.counts, self.failures = np.zeros(size, np.int64), np.zeros(size, np.int64)
        self.means, self.squares = np.full(size, np.nan), np.zeros(size)
        self.skews, self.extremes = np.zeros(size), np.full((size, 2), (np.inf, -np.inf))

    def add(self, designs: ArrayLike, values: ArrayLike) -> None:
        """Take one value for each of `designs`, which are indices and may repeat."""
        indices, numbers = np.asarray(designs, np.int64), np.asarray(values, float)
        if indices.shape != numbers.shape or indices.ndim != 1:
            raise ValueError(
                f"Each design needs one value, but the shapes are {indices.shape} and "
                f"{numbers.shape}."
            )
        moments = self.means, self.squares, self.skews
        _update(self.counts, self.failures, *moments, self.extremes, indices, numbers)

    @property
    def variances(self) -> FloatArray:
        """The sample variances, NaN below two values."""
        return self.squares / np.where(self.counts > 1, self.counts - 1, np.nan)

    @property
    def stderr(self) -> FloatArray:
        """The standard errors of the means, NaN below two values."""
        return np.sqrt(self.variances / self.counts)


@compiled
def _update(
    counts: IntArray,
    failures: IntArray,
    means: FloatArray,
    squares: FloatArray,
    skews: FloatArray,
    extremes: FloatArray,
    designs: IntArray,
    values: FloatArray,
) -> None:
    for row, i in enumerate(designs):
        if not 0 <= i < len(counts):
            raise IndexError("A design's index is outside the tally.")
        value = values[row]
        if not np.isfinite(value):
            failures[i] += 1
            continue
        counts[i] += 1
        extremes[i, 0], extremes[i, 1] = min(extremes[i, 0], value), max(extremes[i, 1], value)
        # Welford's update stays accurate when the mean dwarfs the spread.
        before = means[i] if counts[i] > 1 else value
        shift = (value - before) / counts[i]
        means[i] = before + shift
        added = (value - before) * (value - means[i])
        squares[i] += added
        if squares[i] > 0:
            # The update for cubes, divided through by the squares so that it cannot overflow.
            new = added / squares[i]
            skews[i] = (1 - new) * (skews[i] - 3 * shift) + new * shift * (counts[i] - 2)
