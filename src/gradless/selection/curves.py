"""Ordered performance curves: the true costs of all designs, sorted from best to worst."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.checks import one_of, real_number
from gradless.core.notebook import html_tables

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each class is the quantile function of a beta distribution, after Lau and Ho (1997).
CLASSES = {
    "flat": (0.6, 3.0),
    "u_shaped": (0.4, 0.4),
    "neutral": (1.0, 1.0),
    "bell": (3.0, 3.0),
    "steep": (3.0, 0.6),
}
_BINS = 200
_EM_STEPS = 300


@dataclass(frozen=True, eq=False, repr=False)
class PerformanceCurve:
    """An estimate of the ordered performance curve.

    Attributes
    ----------
    values : array
        The true means from best to worst, in the pilot's units and sign.
    kind : str
        The nearest class: "flat" (many good designs), "u_shaped" (many good and many bad),
        "neutral", "bell" (many middling) or "steep" (many bad).
    noise : float
        The standard deviation of one observation.
    maximize : bool
    """

    values: FloatArray
    kind: str
    noise: float
    maximize: bool

    @property
    def noise_level(self) -> float:
        """The noise as a fraction of the curve's range."""
        span = float(np.ptp(self.values))
        return self.noise / span if span else np.inf

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve, with a band for the noise. It needs the `plot` extra."""
        from gradless.plots.selection import plot_curve

        return plot_curve(self, ax)

    def _repr_html_(self) -> str:
        return html_tables(
            {
                "kind": self.kind,
                "values": f"{self.values[0]:.4g} to {self.values[-1]:.4g}",
                "designs": f"{len(self.values):,}",
                "noise": f"{self.noise:.3g}",
                "noise_level": f"{self.noise_level:.2g}",
            }
        )

    def __repr__(self) -> str:
        return (
            f"PerformanceCurve({self.kind}, {len(self.values):,} designs from {self.values[0]:.4g} "
            f"to {self.values[-1]:.4g}, noise {self.noise:.3g}, "
            f"{self.noise_level:.2g} of the range)"
        )


def estimate_curve(
    pilot: ArrayLike, *, noise: float | None = None, maximize: bool = False
) -> PerformanceCurve:
    """Estimate the ordered performance curve, its class and the noise from a pilot.

    Sorted observations spread wider than the truth, so the noise is taken back out of them.

    Parameters
    ----------
    pilot : array_like, (designs, replications)
        Values of designs that were sampled at random. Designs with a failure are left out.
    noise : float, optional
        The standard deviation of one value. By default it is estimated, which needs two
        replications. What all values in a column share cannot change the order, and is not noise.
    maximize : bool

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> curve = estimate_curve(rng.normal(rng.exponential(size=(500, 1)), 0.5, (500, 3)))
    >>> curve.kind, round(curve.noise, 1)
    ('flat', 0.5)
    """
    table = np.asarray(pilot, float)
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or not table.size:
        raise ValueError(f"pilot has shape {table.shape}, and must be (designs, replications).")
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) < 3:
        raise ValueError(f"pilot has {len(table)} designs without a failure, and needs 3 or more.")
    if noise is None:
        if table.shape[1] < 2:
            raise ValueError("One replication cannot show the noise. Give a second, or noise=.")
        noise = replication_noise(table)
    elif not 0 <= real_number("noise", noise) < np.inf:
        raise ValueError(f"noise = {noise!r} must be a finite number of 0 or more.")
    sign = -1 if maximize else 1
    costs = _deconvolved(np.sort(sign * table.mean(axis=1)), noise / np.sqrt(table.shape[1]))
    return PerformanceCurve(sign * costs, _nearest_class(costs), float(noise), maximize)


def replication_noise(table: FloatArray) -> float:
    """Return the standard deviation that is left when rows and columns have had their say."""
    within = table - table.mean(axis=1, keepdims=True)
    return float(np.sqrt(within.var(axis=0, ddof=1).sum() / (table.shape[1] - 1)))


def curve_values(
    curve: str | PerformanceCurve | ArrayLike, noise: ArrayLike | None, designs: int
) -> tuple[FloatArray, FloatArray]:
    """Return the sorted cost of each of `designs` designs, and the noise of each."""
    if isinstance(curve, PerformanceCurve):
        noise = curve.noise if noise is None else noise
        costs = -curve.values if curve.maximize else curve.values
    elif isinstance(curve, str):
        costs = _class_values(one_of("curve", curve, CLASSES), designs)
    else:
        costs = np.asarray(curve, float)
        if costs.ndim != 1 or not costs.size or not np.isfinite(costs).all():
            raise ValueError("curve must be the name of a class, or a flat list of finite costs.")
    if noise is None:
        raise ValueError("A horse race needs noise, the standard deviation of an observed cost.")
    deviations = np.asarray(noise, float)
    if deviations.shape not in ((), costs.shape):
        raise ValueError(f"noise has shape {deviations.shape}. Give one number, or {len(costs)}.")
    for bad in deviations[~(np.isfinite(deviations) & (deviations >= 0))][:1]:
        raise ValueError(f"noise = {bad} must be a finite number of 0 or more.")
    order, places = np.argsort(costs, kind="stable"), np.linspace(0, len(costs) - 1, designs)
    ranks = np.arange(len(costs))
    deviations = np.broadcast_to(deviations, costs.shape)
    return np.interp(places, ranks, costs[order]), np.interp(places, ranks, deviations[order])


def _class_values(kind: str, designs: int) -> FloatArray:
    from scipy.special import betaincinv

    return betaincinv(*CLASSES[kind], (np.arange(designs) + 0.5) / designs)


def _nearest_class(costs: FloatArray) -> str:
    if costs[0] == costs[-1]:
        return "flat"
    sample = np.quantile((costs - costs[0]) / np.ptp(costs), (np.arange(_BINS) + 0.5) / _BINS)
    if sample[0] == sample[-1]:
        return "flat" if sample[0] < 0.5 else "steep"
    return max(CLASSES, key=lambda kind: np.corrcoef(sample, _class_values(kind, _BINS))[0, 1])


def _deconvolved(observed: FloatArray, noise: float) -> FloatArray:
    """Return the sorted costs that, with normal noise added, would look like `observed`."""
    if noise <= 1e-12 * np.ptp(observed) or not np.ptp(observed):
        return observed
    # Bins narrow towards the ends, as the best few designs matter most.
    size = len(observed)
    edges = np.unique(np.round(size * np.sin(np.linspace(0, np.pi / 2, _BINS + 1)) ** 2))
    shares = np.diff(edges) / size
    points = np.add.reduceat(observed, edges[:-1].astype(int)) / np.diff(edges)
    likelihood = np.exp(-0.5 * ((points[:, None] - points) / noise) ** 2)
    # The EM algorithm for a mixing distribution. Stopping it early keeps the answer smooth.
    weights = shares.copy()
    for _ in range(_EM_STEPS):
        weights *= (shares / (likelihood @ weights)) @ likelihood
    return np.interp((np.arange(size) + 0.5) / size, np.cumsum(weights) - weights / 2, points)
