"""Deciding when noise has come to matter, so that averaging should take over from searching."""

import copy
import math

import numpy as np

from gradless.core.archive import Archive
from gradless.optimizers.noise.evidence import recent
from gradless.optimizers.noise.watch import NoiseWatch
from gradless.optimizers.problem import Problem

# Under noise, a point is clearly better, or clearly within a limit, by this many deviations.
CLEARLY = 4
# Noise is loud if the values vary by less than the first of these times its deviation. From the
# second to the third, it goes from mattering as soon as the search is stuck to hardly at all.
_LOUD, _CLEAR, _SLIGHT = 100, 1e3, 1e6
_MOST_SLIGHTNESS = 0.95
# Loudness is judged once the search has gone this share of a first step, so that values vary.
_FAR_ENOUGH = 0.1
# A search is young for, and stuck after, this many evaluations for each variable and three more.
_PATIENCE = 8
# Averaging begins only with this many evaluations left and, unless noise is loud, this many more
# for each variable.
_LEAST_LEFT, _LEAST_PER_VARIABLE = 48, 30
# Without averaging, the estimate gets this share of what slightness leaves, up to so many.
_ESTIMATING, MOST_ESTIMATING = 0.25, 30
# Without a budget, the evaluations for each variable: under loud noise, and the most before it.
_DEFAULT_BUDGET, _MOST_QUIET = 1_000, 8_000
# More workers than this that do not wait would spend those in too few steps, so they grow.
_MANY_WORKERS = 32
# However slight the noise seemed, averaging gets this many.
_LEAST_DEFAULT = 150


class Pacing:
    """Follows a search that goes by single values, though they are noisy.

    Attributes
    ----------
    slightness : float
        The share of a budget that is better spent on searching than on averaging.
    is_loud : bool
    seems_exact : bool
        Whether noise was declared, and many repeats have shown none.
    """

    def __init__(self, archive: Archive, problem: Problem) -> None:
        self._archive, self._size = archive, len(archive.space.start)
        self._problem = problem
        self.slightness, self.is_loud, self.seems_exact = 0.0, False, False
        self.begin()

    @property
    def _patience(self) -> float:
        return _PATIENCE * (self._size + 3) * self._problem.crowding

    @property
    def _allowance(self) -> float:
        return math.sqrt(max(1, self._problem.workers / _MANY_WORKERS))

    def begin(self) -> None:
        self._record = copy.copy(self._archive.best)
        self._begun_at = self._record_at = self._archive.asked

    def weigh(self, watch: NoiseWatch) -> None:
        """Set the noise against the variation that the search has seen."""
        clarity, is_seen = watch.clarity(), bool(watch.noise.any())
        # Wide bounds make any noise look slight, even one that is as large as the best value.
        size, noise = max(abs(self._archive.best.cost), 1), watch.noise.item(0)
        ratio = min(clarity / _CLEAR, size / noise if noise else math.inf)
        share = math.log(max(ratio, 1)) / math.log(_SLIGHT / _CLEAR)
        self.slightness = min(share, _MOST_SLIGHTNESS) * (is_seen or self.seems_exact)
        self.is_loud = clarity < _LOUD or (not is_seen and watch.sees_counts)

    def should_average(self, watch: NoiseWatch, budget: int | None, has_ended: bool) -> bool:
        """Take note of a generation, and say whether the time has come."""
        best, asked = self._archive.best, self._archive.asked
        gain = self._record.cost - best.cost
        if best.violation < self._record.violation or gain > CLEARLY * watch.noise[0]:
            self._record, self._record_at = copy.copy(best), asked
        if is_young := asked - self._begun_at <= self._patience:
            self.weigh(watch)
        left = (budget or math.inf) - asked
        if best.cost == math.inf or left < _LEAST_LEFT:
            return False
        if self.is_loud and (not is_young or self._has_looked_around()):
            return True
        is_stuck = asked - self._record_at > self._patience
        has_had_share = asked >= self.slightness * budget if budget else not self.slightness
        is_done = has_ended or (is_stuck and has_had_share)
        return is_done and left >= _LEAST_LEFT + _LEAST_PER_VARIABLE * self._size

    def quiet_end(self, budget: int | None) -> int:
        """Return when a search that never averages must end, to leave room for an estimate."""
        budget = budget or int(_MOST_QUIET * self._size * self._allowance)
        return budget - min(
            math.ceil(_ESTIMATING * (1 - self.slightness) * budget), MOST_ESTIMATING
        )

    def default_budget(self, quiet_part: int) -> int:
        whole = int(_DEFAULT_BUDGET * self._allowance * self._size * (1 - self.slightness))
        return max(whole, quiet_part + max(whole // 2, _LEAST_DEFAULT * self._size) + _LEAST_LEFT)

    def _has_looked_around(self) -> bool:
        space = self._archive.space
        coordinates = space.coordinates(recent(self._archive)[0])
        if len(coordinates) <= self._size + 3:
            return False
        return bool((np.ptp(coordinates, axis=0) / space.whole_box.sigma).max() >= _FAR_ENOUGH)
