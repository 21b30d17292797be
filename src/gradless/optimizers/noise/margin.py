"""The end of a run under noisy limits: keeping just the margin that a fresh test needs."""

import math
from collections.abc import Callable

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Steps
from gradless.optimizers.noise.evidence import PROOF, Judge, working
from gradless.optimizers.noise.limits import LimitedSurface

# Each stage's share of the evaluations, and the normal score of the chance to pass that it aims
# at. Early stages are bold, as there is time to retreat.
_STAGES = ((0.15, 0.0), (0.4, 0.7), (0.25, 1.3), (0.2, 2.5))
# A 0/1 outcome needs most of the evaluations at one point, so it is aimed at safely from the start.
_COIN_SCORE = 2.5
# A point that is this sure to pass has margin to spare.
_SPARE = 3.5
# A point that was given up after few tests has had its luck, so it needs this many errors.
_STRICT = 2.3
# An exact limit that the models miss shows at once, and is aimed at again up to this often.
_MOST_MISSES = 12
# The first aim is this share of its model's misfit inside it.
_SLACK = 0.3


class Margin:
    """Tests points that `surface` aims at, and retreats from one that is not on course to pass."""

    def __init__(
        self,
        surface: LimitedSurface,
        judge: Judge,
        replicate: Callable[[FloatArray, int], Steps[FloatArray]],
    ) -> None:
        self._surface, self._judge, self._replicate = surface, judge, replicate
        self._is_coin = np.isfinite(judge.coins) & np.ones(len(judge.outputs.equal), bool)
        self._deviations = np.where(self._is_coin, judge.coins, surface.deviations)
        # An exact limit needs no evidence, but room for its model's error.
        self._slack = _SLACK * surface.deviations * surface.is_exact
        self._tests: dict[tuple[float, ...], FloatArray] = {}

    def run(self, total: int) -> Steps[tuple[FloatArray, FloatArray]]:
        """Spend `total` evaluations, and return the answer with its rows."""
        left, point, misses = total, None, 0
        for stage, (share, score) in enumerate(_STAGES):
            end = 0 if stage + 1 == len(_STAGES) else max(0, left - math.ceil(share * total))
            if point is None or self._should_move(point, left, score, may_advance=stage == 1):
                point = self._aim(left, score)
            while left > end:
                count = left - end if point in self._tests else min(2, left - end)
                rows = working((yield from self._replicate(np.array(point), count)))
                left -= count
                if self._note(point, rows) and left and (misses := misses + 1) <= _MOST_MISSES:
                    point = self._aim(left, score)
        return self._answer(point, total)

    def _aim(self, left: int, score: float) -> tuple[float, ...]:
        doubt = math.sqrt(1 / left + self._surface.doubt)
        margins = self._deviations * (PROOF / math.sqrt(left) + score * doubt) + self._slack
        # The rarer an event is made, the less its count varies, so it needs less margin.
        for j, (low, high, _) in self._surface.coins.items():
            passes = max(-low - PROOF * self._deviations[j] / math.sqrt(left), 0) / (high - low)
            spread = max(score, _COIN_SCORE) / math.sqrt(left) / 2
            margins[j] = -low - (high - low) * (math.sqrt(passes + spread**2) - spread) ** 2
        return tuple(self._surface.aim(margins * ~self._judge.outputs.equal, left).tolist())

    def _note(self, point: tuple[float, ...], rows: FloatArray) -> bool:
        """Take the rows of a test, and say whether they rule the point out already."""
        if len(rows):
            self._surface.correct(np.array(point), rows)
        rows = self._tests[point] = np.vstack([self._tests.get(point, rows[:0]), rows])
        if not len(rows):
            return True
        is_exact = (np.ptp(rows[:, 1:], axis=0) == 0) & ~self._is_coin
        if len(rows) > 1 / _STAGES[0][0]:
            self._deviations = self._judge.deviations(rows)
        is_broken = is_exact & (rows[0, 1:] > self._judge.outputs.tolerance) & (len(rows) > 1)
        self._slack = np.where(is_broken, 2 * np.maximum(self._slack, rows[0, 1:]), self._slack)
        return bool(is_broken.any())

    def _should_move(
        self, point: tuple[float, ...], left: int, score: float, may_advance: bool
    ) -> bool:
        rows = self._tests.get(point, np.empty(0))
        if not (count := len(rows)):
            return True
        levels, deviations = rows[:, 1:], self._deviations
        # Without a single event, this few evaluations could still prove nothing.
        if (self._is_coin & (PROOF * deviations > -levels.min(axis=0) * math.sqrt(left))).any():
            return False
        means, total = levels.mean(axis=0), count + left
        room = -means - PROOF * deviations / math.sqrt(total)
        doubt = deviations * left / total * math.sqrt(1 / count + 1 / left)
        tested = ~self._judge.outputs.equal & (deviations > 0)
        least = (room[tested] / doubt[tested]).min(initial=math.inf)
        is_off = self._judge.violation(rows, -_STRICT) > 0
        return is_off or least < score or (may_advance and least > _SPARE)

    def _answer(self, last: object, total: int) -> tuple[FloatArray, FloatArray]:
        """Return the first point that passed, as later ones are safer, or else the nearest."""

        def rank(point: tuple[float, ...]) -> tuple[float, float]:
            rows = self._tests[point]
            errors = PROOF if point == last or 2 * len(rows) > total else _STRICT
            is_enough = point == last or len(rows) >= _STAGES[0][0] * total
            violation = self._judge.violation(rows, errors) if is_enough else math.inf
            return violation, self._surface.cost_at(np.array(point))

        point = min(self._tests, key=rank)
        return np.array(point), self._tests[point]
