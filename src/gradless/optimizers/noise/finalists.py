"""Comparing the finalists of a noisy search, by replications."""

import math
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Steps
from gradless.optimizers.noise.evidence import Judge, working
from gradless.sampling.streams import fresh_streams

# A finalist's limits must hold by this many standard errors, so that they pass a fresh test too.
_ERRORS = 2
# The fewest replications with which a finalist is worth comparing.
_LEAST_EACH = 4


class Replicating:
    """Lets a generator compare and estimate noisy points. `_paired` shares random numbers."""

    streams: list[int] | None
    _rng: np.random.Generator
    _paired: bool
    # How many standard errors a challenger must lead the favourite by.
    _doubt = 0.0

    def _replicate(self, point: FloatArray, count: int) -> Steps[FloatArray]:
        """Evaluate `point` on random numbers that nothing else has seen."""
        return self._afresh(np.tile(point, (count, 1)))

    def _afresh(self, points: FloatArray) -> Steps[FloatArray]:
        self.streams = list(range(first := fresh_streams(self._rng), first + len(points)))
        values = yield points
        self.streams = None
        return values

    def _choose(self, points: FloatArray, budget: int, in_haste: bool = False) -> Steps[int]:
        """Return the index of the best point. The first is the favourite, and wins near ties."""
        from gradless.selection.selector import Selector  # A run without noise need not load it.

        points = points[: budget // _LEAST_EACH]
        if len(points) < 2:
            return 0
        first = fresh_streams(self._rng)
        # With workers that would wait for each round, there are only two.
        rounds: Any = (
            {"first_stage": budget // (2 * len(points)), "step": budget} if in_haste else {}
        )
        rule = Selector(
            len(points),
            budget=budget,
            common_random_numbers=self._paired,
            first_stream=first,
            **rounds,
        )
        while rule.stop_reason is None:
            designs = rule.ask()
            self.streams = rule.streams
            values = (yield points[designs]).reshape(len(designs), -1)[:, 0]
            rule.tell(np.where(np.abs(values) < 1e150, values, np.nan))
        self.streams = None
        winner = rule.recommendation or 0
        # A run of equal values has no error of its own, so each is given the larger deviation.
        lead, counts = rule.means[0] - rule.means[winner], rule.counts[[0, winner]]
        deviation = np.fmax.reduce(rule.stderr[[0, winner]] * np.sqrt(counts))
        return 0 if lead < self._doubt * deviation * math.sqrt((1 / counts).sum()) else winner

    def _feasible(self, points: FloatArray, budget: int, judge: Judge) -> Steps[FloatArray]:
        """Return the points whose constraints surely hold on average, or else the nearest one."""
        points = points[:budget]
        each, violations = budget // len(points), np.zeros(len(points))
        for i, point in enumerate(points):
            violations[i] = judge.violation(
                working((yield from self._replicate(point, each))), _ERRORS
            )
        return points[violations == 0] if violations.min() == 0 else points[[violations.argmin()]]
