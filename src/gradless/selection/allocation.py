"""Optimal computing budget allocation (OCBA): how to spend the next replications.

The ratios are those of Chen, Lin, Yücesan and Chick (2000) for the best design, and of Chen, He,
Fu and Lee (2008) for the best m.
"""

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import whole_number
from gradless.jit import compiled

MOST_REPLICATIONS = 10**12
# A tie counts as a gap of this many standard deviations, so tied designs share the replications.
_LEAST_GAP = 1e-9


def allocate(
    means: ArrayLike,
    variances: ArrayLike,
    counts: ArrayLike,
    n: int,
    *,
    top: int = 1,
    maximize: bool = False,
) -> IntArray:
    """Split `n` more replications among designs, by OCBA.

    Parameters
    ----------
    means, variances, counts : array_like
        For each design, its sample mean, the variance of one replication, and the replications so
        far. A mean that is NaN or infinite marks a failed design, which gets none.
    n : int
    top : int
        How many of the best designs are wanted.
    maximize : bool

    Returns
    -------
    array of int
        The further replications for each design. They sum to `n`.

    Examples
    --------
    >>> allocate(means=[1, 2, 3, 9], variances=[4, 4, 4, 4], counts=[10, 10, 10, 10], n=100)
    array([49, 47,  4,  0])
    """
    n, top = whole_number("n", n, 0), whole_number("top", top)
    centres, spreads, done = (np.asarray(each, float) for each in (means, variances, counts))
    if centres.ndim != 1 or not centres.shape == spreads.shape == done.shape:
        raise ValueError(
            "means, variances and counts must each hold one number a design, but their shapes "
            f"are {centres.shape}, {spreads.shape} and {done.shape}."
        )
    live = np.isfinite(centres)
    if top > live.sum():
        raise ValueError(f"top = {top}, but only {live.sum()} of the means are finite numbers.")
    for name, given, fit, wanted in (
        ("variances", spreads, np.isfinite(spreads), "a finite number"),
        ("counts", done, np.isfinite(done) & (done == done.round()), "a whole number"),
    ):
        for i in np.flatnonzero(live & ~(fit & (given >= 0)))[:1]:
            raise ValueError(f"{name}[{i}] = {given[i]} must be {wanted} of 0 or more.")
    if n + done[live].sum() > MOST_REPLICATIONS:
        raise ValueError(f"n and counts add up to over the limit of {MOST_REPLICATIONS:.0e}.")
    costs = -centres[live] if maximize else centres[live]
    more = np.zeros(len(centres), np.int64)
    more[live] = apportion(ocba_shares(costs, spreads[live], top), done[live].astype(np.int64), n)
    return more


@compiled
def ocba_shares(means: FloatArray, variances: FloatArray, top: int) -> FloatArray:
    """Return the share of all replications that each design should have, up to a factor."""
    largest = variances.max()
    if largest == 0 or top >= len(means):
        return np.ones(len(means))
    last_in, first_out = boundary(means, top)
    # In units of the noise where the choice is made, nothing below overflows.
    unit = max(variances[last_in], variances[first_out]) or largest
    deviation, relative = np.sqrt(unit), np.minimum(variances / unit, 1e250)
    divide = means[last_in]
    if top > 1:
        # The divide lies equally many deviations from the designs on its two sides.
        inner, outer = np.sqrt(relative[last_in]), np.sqrt(relative[first_out])
        divide += (means[first_out] - divide) * (inner / (inner + outer) if inner * outer else 0.5)
    shares = np.empty(len(means))
    rivals = 0.0
    for i in range(len(means)):
        precision = 1 / max(abs(means[i] - divide) / deviation, _LEAST_GAP) ** 2
        shares[i] = relative[i] * precision
        if i != last_in:
            rivals += shares[i] * precision
    if top == 1:
        # N_b = σ_b √(Σ N_i² / σ_i²). Against rivals without noise, only the best is in doubt.
        shares[last_in] = np.sqrt(relative[last_in] * rivals) if rivals else 1.0
    return shares if shares.sum() > 0 else np.ones(len(means))


@compiled
def boundary(means: FloatArray, top: int) -> tuple[int, int]:
    """Return the last design among the `top` least means, and the first outside them."""
    if top > 1:
        order = np.argsort(means, kind="mergesort")
        return order[top - 1], order[min(top, len(means) - 1)]
    first, second = 0, len(means) - 1
    for i in range(1, len(means)):
        if means[i] < means[first]:
            first, second = i, first
        elif means[i] < means[second] or second == first:
            second = i
    return first, second


@compiled
def apportion(shares: FloatArray, counts: IntArray, n: int) -> IntArray:
    """Return whole numbers, summing to `n`, that bring `counts` nearest to the given shares."""
    more = np.zeros(len(shares), np.int64)
    if n == 0:
        return more
    # Designs that are already above their share are frozen, and the others split what is left.
    shares = shares / shares.max()
    open_ = np.flatnonzero(shares > 1e-100)  # Smaller ones would overflow the level.
    size, previous, level = len(open_), -1, 0.0
    while size != previous:
        total, weight = n, 0.0
        for i in open_[:size]:
            total, weight = total + counts[i], weight + shares[i]
        level, previous, size = total / weight, size, 0
        for i in open_[:previous]:
            if level * shares[i] >= counts[i]:
                open_[size] = i
                size += 1
    remainders = np.empty(size)
    for place, i in enumerate(open_[:size]):
        wanted = level * shares[i] - counts[i]
        more[i] = int(wanted)
        remainders[place] = more[i] - wanted
    for place in np.argsort(remainders, kind="mergesort")[: n - more.sum()]:
        more[open_[place]] += 1
    return more
