"""Ordinal optimization: settle for a good enough design, and let a crude model find it."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gradless.api.select import select
from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import whole_number
from gradless.core.generations import Following, Plan
from gradless.core.outputs import Outputs
from gradless.core.search import Procedure, Steps, Stop
from gradless.running.loop import run
from gradless.running.objective import Objective
from gradless.running.study import Setup
from gradless.sampling.streams import Seed, generator, resolve_seed
from gradless.selection.alignment import (
    blind_alignment,
    blind_subset_size,
    race_alignment,
    race_subset_size,
    read_goal,
)
from gradless.selection.curves import PerformanceCurve, estimate_curve
from gradless.selection.designs import DESIGN_SPACE, MOST_DESIGNS, Designs
from gradless.selection.screening import Screening
from gradless.selection.subset import choose_subset

__all__ = [
    "PerformanceCurve",
    "Screening",
    "blind_alignment",
    "blind_subset_size",
    "estimate_curve",
    "race_alignment",
    "race_subset_size",
    "screen",
]

_PILOT_REPLICATIONS = 2
_KEPT_FROM_PILOT = 3
_BUDGET_PER_KEPT = 30


def screen(
    sample: Callable[[np.random.Generator], Any] | Iterable[Any],
    crude: Callable[..., Any],
    accurate: Callable[..., Any],
    *,
    designs: int | None = None,
    good: int | None = None,
    k: int = 1,
    confidence: float = 0.95,
    pilot: int = 30,
    budget: int | None = None,
    maximize: bool = False,
    seed: Seed = None,
    workers: int = 1,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Screening:
    """Rank many designs with a crude model, and `select` among the best with an accurate one.

    A pilot runs both models on a few designs. That measures the crude model's bias as well as its
    noise, and so how many designs must be kept, and from how far down the ranking.

    Parameters
    ----------
    sample : callable or iterable
        Takes a NumPy generator and returns a design. Or the designs themselves.
    crude, accurate : callable
        Each like the `simulate` of `select`. `crude` runs once a design, in any units.
    designs : int, optional
        How many to sample, by default 1,000. A list is used whole unless this is given.
    good, k, confidence
        Keep enough designs that, with this confidence, `k` of them are among the `good` best. By
        default `good` is 5% of the designs.
    pilot : int
        The designs in the pilot. Each takes two replications of `accurate`.
    budget : int, optional
        The most replications of `accurate`, the pilot's included. By default the pilot's, 100,
        and 30 for each design kept.
    maximize, seed, workers, timeout, progress
        As for `select`.

    Returns
    -------
    Screening

    Examples
    --------
    >>> found = screen(
    ...     sample=lambda rng: rng.uniform(-1, 1, 3),
    ...     crude=lambda x: np.abs(x).sum(),
    ...     accurate=lambda x, rng: x @ x + rng.normal(0, 0.1),
    ...     seed=0,
    ... )
    >>> len(found.kept) < 25, float(found.best @ found.best) < 0.1
    (True, True)
    """
    seed = resolve_seed(seed)
    rng = generator(seed)
    domain = _sampled(sample, designs, rng)
    size = len(domain.items)
    size, good, k = read_goal(size, math.ceil(size / 20) if good is None else good, k)
    blind_size = blind_subset_size(size, good, k, confidence)
    pilot = min(whole_number("pilot", pilot, 10), size)
    piloting = _PILOT_REPLICATIONS * pilot
    least = piloting + 2 * min(blind_size + _KEPT_FROM_PILOT, size)
    if budget is not None and whole_number("budget", budget) < least:
        raise ValueError(
            f"budget = {budget} cannot pay for the pilot and then {blind_size} designs, which a "
            f"poor crude model would need. The least that works is {least}."
        )
    running: dict[str, Any] = {"workers": workers, "timeout": timeout, "progress": progress}
    rough, exact = (Objective(f, domain, resolve_seed(rng)) for f in (crude, accurate))
    crude_values = _replicate(rough, np.arange(size), 1, **running)[:, 0]
    # Shuffled, so that the pilot is a fair sample and ties are broken at random.
    order = rng.permutation(size)
    piloted = order[np.argsort(np.isnan(crude_values[order]), kind="stable")[:pilot]]
    pilot_values = _replicate(exact, piloted, _PILOT_REPLICATIONS, **running)
    subset = choose_subset(crude_values, piloted, pilot_values, good, k, confidence, maximize, rng)
    if subset.ranked:
        costs = -crude_values if maximize else crude_values
        order = order[np.argsort(costs[order], kind="stable")]
    # The pilot was a blind pick, so its best few insure against a bias that misleads the ranking.
    pilot_costs = pilot_values.mean(axis=1) * (-1 if maximize else 1)
    insurance = piloted[np.argsort(pilot_costs, kind="stable")[:_KEPT_FROM_PILOT]]
    kept = order[subset.places]
    kept = np.concatenate([kept, np.setdiff1d(insurance, kept)])
    selection = select(
        accurate,
        [domain.items[i] for i in kept.tolist()],
        budget=100 + _BUDGET_PER_KEPT * len(kept) if budget is None else budget - piloting,
        maximize=maximize,
        seed=rng,
        **running,
    )
    return Screening(
        best=selection.best,
        index=None if selection.index is None else int(kept[selection.index]),
        selection=selection,
        designs=domain.items,
        crude_values=crude_values,
        kept=kept,
        alignment=subset.alignment,
        curve=subset.curve,
        nfev=piloting + selection.nfev,
        seed=seed,
    )


def _sampled(sample: Any, count: int | None, rng: np.random.Generator) -> Designs:
    if count is not None and (count := whole_number("designs", count)) > MOST_DESIGNS:
        raise ValueError(f"designs = {count:,} is over the limit of {MOST_DESIGNS:,}.")
    if callable(sample):
        return Designs([sample(rng) for _ in range(count or 1000)])
    given = Designs(sample)
    if count is None or count >= len(given.items):
        return given
    return Designs([given.items[i] for i in rng.choice(len(given.items), count, replace=False)])


def _replicate(objective: Objective, indices: IntArray, times: int, **running: Any) -> FloatArray:
    """Return `times` values for each design."""
    once, plan = _EachOnce(np.tile(indices, times)), Plan(times * len(indices))
    setup = Setup(DESIGN_SPACE, Outputs(), lambda archive, *_: Following(archive, once), plan=plan)
    return run(setup, objective, **running).reshape(times, -1).T


class _EachOnce(Procedure):
    """Gives each design a stream of its own.

    A shared one would tilt the whole ranking one way, where the horse race assumes independent
    errors.
    """

    def __init__(self, designs: IntArray) -> None:
        super().__init__(np.zeros(1))
        self._designs, self.streams = designs, list(range(len(designs)))

    def _run(self) -> Steps[str]:
        yield self._designs.astype(float)[:, None]
        return Stop.EXHAUSTED
