"""The part of a run that keeps workers busy, when they do not wait for one another."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.quorum import Quorum
from gradless.core.search import Method, Steps, Stop
from gradless.core.sides import Side, Sides
from gradless.core.trials import Trials
from gradless.optimizers.launching import Launching
from gradless.optimizers.portfolio.spare import spare_search
from gradless.optimizers.recall import Links
from gradless.optimizers.registry import PORTFOLIOS

# A point that the search did not find itself is news if it gains this share of the cost, and lies
# this share of a first step away.
_GAIN, _ELSEWHERE = 1e-9, 1e-4


class Overlapping(Launching):
    """A part of `Minimization`. It gives free workers their points, and hears of them."""

    # The points that the search and its sides share, and a check for noise that runs beside them.
    _links: Links | None = None
    _sides: Sides | None = None
    _checking: Side | None = None
    _may_break_off = False

    def _check(self) -> Steps[bool]:
        raise NotImplementedError

    def _has_reached_target(self) -> bool:
        return self.archive.best.cost <= self._target and not self.archive.best.violation

    def ask(self, most: int) -> Trials | None:
        return (self._checking and self._checking.ask(most)) or super().ask(most)

    def tell(self, trials: Trials, values: FloatArray) -> None:
        if self._checking:
            self._checking.tell(trials, values)
        if self._sides:
            self._sides.tell(trials, values)
        super().tell(trials, values)
        if self._may_break_off and not self._is_noisy and self._target > -math.inf:
            costs = self.archive.outputs.costs(values).reshape(len(values), -1)[:, 0]
            if (costs <= self._target).any() and self._has_reached_target():
                self._may_break_off = False
                self._begin_again()

    def _without_waiting(self, search: Method, points: FloatArray, links: Links) -> Steps[None]:
        """Run a generation of `search`, which reaching the target breaks off."""
        quorum, budget = search.quorum or Quorum.of_all(len(points)), self._plan.budget
        if self._is_noisy:
            quorum.until = self._quiet_end
        self._may_break_off = True
        costs = yield from links.gather(self, points, quorum)
        self._may_break_off = False
        self._heard += int(quorum.heard.sum())
        if budget:  # The search counts only what it hears, which is its share of what is spent.
            spent = max(self.archive.asked - self._launched_at, self._heard, 1)
            self._running.budget = max(1, (budget - self._launched_at) * self._heard // spent)
        if quorum.is_met:
            search.tell(costs)

    def _check_now(self) -> Steps[bool]:
        """Wait for a check, in place of any that runs beside, which would end out of turn."""
        self._checking = None
        return self._check()

    def _check_beside(self, is_due: bool) -> bool:
        """Start a check for noise if it is due, and say whether one has ended with news."""
        if self._checking and self._checking.stop_reason:
            has_news, self._checking = self._checking.outcome, None
            return bool(has_news)
        if is_due and not self._checking:
            self._checking = Side(self.archive, lambda _: self._check())
        return False

    def _is_outdone(self, search: Method, reason: str) -> Steps[bool]:
        """Say whether the best point is not the one at which `search` has ended."""
        if reason == Stop.EXHAUSTED:
            yield from self._await_all()
            return False
        best, own, space = self.archive.best, search.best, self.archive.space
        if not (own and best.beats(own, _GAIN)):
            return False
        gaps = np.abs(space.coordinates(best.point) - own.point)
        return bool((gaps > _ELSEWHERE * space.whole_box.sigma).any())

    def _meanwhile(self) -> Trials | None:
        is_ending = self._is_noisy and self.archive.asked >= self._quiet_end
        if is_ending or self._hurried or self._problem.noisy:
            return None
        if model := self._is_modelling and self._modelled():
            if not len(point := self._points_of(model.suggest(1))):
                return None
            if self._links:
                self._links.number_of(point[0], self.archive.size)
            return self._alone(point)
        if not (self._plan.workers and self._method in PORTFOLIOS and self._links):
            return None
        self._sides = self._sides or Sides(self.archive, self._search_elsewhere)
        return self._sides.ask(self._plan.workers)

    @property
    def _quiet_end(self) -> int:
        return self._pacing.quiet_end(self._plan.budget)

    def _search_elsewhere(self, side: Side) -> Steps[None]:
        search = spare_search(self._running, len(self._sides or ()) - 1)
        while self._links and not self._links.stop_reason:
            points = self._points_of(search.ask())
            side.streams = [0] * len(points) if self._paired else None
            quorum = search.quorum or Quorum.of_all(len(points))
            search.tell((yield from self._links.gather(side, points, quorum)))
