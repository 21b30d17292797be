"""Holding workers back where the length of an evaluation follows its point.

A search that goes by whichever results come first would drift to where they come quickly, and spend
its budget there. So while neighbouring points are seen to take alike, trials go out in waves.
"""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.archive import Archive
from gradless.core.trials import Trials

# The trials that are examined: the latest so many for each worker, at least and at most so many.
_EACH, _LEAST, _MOST = 4, 48, 128
# They are examined again after this share of the workers have answered, and at least so many.
_SPACING, _LEAST_SPACING = 0.25, 4
# Lengths follow the points if they correlate this well with a trend, or with those of so many
# neighbours, and by so many standard errors.
_NEIGHBOURS, _CORRELATION, _ERRORS = 5, 0.45, 3.2
# A wave ends when only this share of the workers are still busy.
_STRAGGLERS = 0.25


class Waves:
    """Tells a trial's length by how many others came back while it was out, and needs no clock."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._due = archive, 0.0
        # For each recent trial: the results that were in when it went out, and when it came back.
        self._times: dict[int, list[float]] = {}
        self._is_wanted = self._is_out = False

    def note_sent(self, trials: Trials, workers: int) -> None:
        archive = self._archive
        self._times |= {each: [archive.nfev, math.inf] for each in range(trials.first, trials.end)}
        self._is_out = archive.asked - archive.nfev >= workers

    def note_back(self, trials: Trials) -> None:
        for number in range(trials.first, trials.end):
            if times := self._times.get(number):
                times[1] = self._archive.nfev

    def holds(self, workers: int) -> bool:
        """Say whether free workers should wait."""
        archive = self._archive
        if archive.nfev >= self._due:
            self._due = archive.nfev + max(_SPACING * workers, _LEAST_SPACING)
            self._times = dict(list(self._times.items())[-max(_EACH * workers, _LEAST) :])
            self._is_wanted = self._follow_points()
        self._is_out &= archive.asked - archive.nfev > _STRAGGLERS * workers
        return self._is_wanted and self._is_out

    def _follow_points(self) -> bool:
        archive = self._archive
        numbers = list(self._times)[:: -math.ceil(len(self._times) / _MOST) or 1]
        if len(numbers) <= 2 * _NEIGHBOURS or numbers[0] >= len(archive.points):
            return False
        sent, back = np.array([self._times[number] for number in numbers]).T
        # Gehan's scores: how many it surely outlasted, less how many surely outlasted it.
        outlasts = (np.minimum(back, archive.nfev) - sent)[:, None] > back - sent
        scores = outlasts.sum(axis=1) - outlasts.sum(axis=0)
        points = archive.space.coordinates(archive.points[numbers])
        with np.errstate(all="ignore"):
            points = np.nan_to_num((points - points.mean(axis=0)) / points.std(axis=0))
            least = max(_CORRELATION, _ERRORS / math.sqrt(len(numbers)))
            return bool((np.corrcoef(scores, _foretold(points, scores))[0, 1:] > least).any())


def _foretold(points: FloatArray, scores: IntArray) -> FloatArray:
    """Return two guesses at each score from the others: by a trend, and by its neighbours."""
    products = points @ points.T
    distances = products.diagonal() - 2 * products
    np.fill_diagonal(products, 0)
    np.fill_diagonal(distances, np.inf)
    nearest = distances.argpartition(_NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    return np.array([products @ scores, scores[nearest].sum(axis=1)])
