"""What the replications so far say: which designs to choose, and how surely."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.selection.comparison import Comparison, compare
from gradless.selection.confidence import chance_correct, chance_of_scores, scores, tie_odds
from gradless.selection.doubts import Doubts, odds_of, scores_of
from gradless.selection.feasibility import Feasibility
from gradless.selection.quantiles import Samples
from gradless.selection.record import Record

# A score has no noise of its own, so it stands for a normal gap and not for Student's.
_ENDLESS_FREEDOM = 1e12
# Of designs that cost alike, any is safe enough to choose with this share of the risk.
_SAFE_SHARE = 0.1


class Aim(NamedTuple):
    """What is sought. `level` is that of a quantile of the costs, or None for their mean."""

    top: int
    tolerance: float
    confidence: float | None
    risk: float
    level: float | None


class Contest(NamedTuple):
    """The gaps of the `doubted` designs. Each shares a part of its variance with its partner.

    Those that are `paired` need their partner's value on each stream.
    """

    partners: IntArray
    chosen: BoolArray
    doubted: BoolArray
    paired: BoolArray
    gaps: FloatArray
    own: FloatArray
    shared: FloatArray
    freedom: FloatArray


class Standing:
    """The designs by their means, with no limits to meet."""

    feasibility: Feasibility | None = None
    samples: Samples | None = None

    def __init__(self, record: Record, aim: Aim) -> None:
        self.record, self.aim = record, aim

    @property
    def eligible(self) -> BoolArray:
        """Which designs could be chosen, if they were good enough."""
        return self.record.usable

    @cached_property
    def comparison(self) -> Comparison:
        record, aim = self.record, self.aim
        return compare(record, record.usable, self.eligible, aim.top, aim.tolerance, aim.confidence)

    @property
    def merits(self) -> FloatArray:
        """A number for each design: the less the better, and infinite if it cannot be chosen."""
        return self.comparison.means

    def contest(self) -> Contest:
        leader, chosen, _, _, gaps, own, shared, freedom, _ = self.comparison
        doubted, paired = gaps < np.inf, np.full(len(gaps), self.record.paired)
        doubted[leader] = False
        partners = np.full(len(gaps), leader)
        return Contest(partners, chosen, doubted, paired, gaps, own, shared, freedom)

    def sides(self) -> tuple[int, BoolArray]:
        """Return the design whose count measures the length of the run, and which are chosen."""
        return self.comparison.leader, self.comparison.chosen

    def odds(self) -> float:
        """Return the odds that some design is on the wrong side."""
        return float(tie_odds(self.comparison).sum())

    def chance(self) -> float:
        """Return the chance that none is, if the values have shown all that can happen."""
        return chance_correct(self.comparison, self.aim.top)


class ScoredStanding(Standing):
    """The designs by a quantile, or within limits, or both. Every doubt is put as a score."""

    def __init__(self, record: Record, aim: Aim, feasibility: Feasibility | None) -> None:
        super().__init__(record, aim)
        self.feasibility = feasibility
        self.samples = None if aim.level is None else Samples(record, aim.level)

    @cached_property
    def eligible(self) -> BoolArray:
        if self.feasibility is None:
            return self.record.has_value
        if self.record.squares.any() or self.feasibility.feasible.sum() <= self.aim.top:
            return self.feasibility.feasible
        return self._safest_of_equals(self.feasibility)

    def _safest_of_equals(self, feasibility: Feasibility) -> BoolArray:
        """Where costs have no noise, any that is near enough is right, so prefer the surest."""
        record, aim = self.record, self.aim
        safe = -2 * np.log(_SAFE_SHARE * aim.risk)
        costs = np.where(feasibility.feasible, record.means, np.inf)
        # "Near" is to the cheapest that may yet prove feasible, which then needs no verdict.
        hopes = np.where(record.has_value & (feasibility.scores < safe), record.means, costs)
        last, hoped = (np.partition(each, aim.top - 1)[aim.top - 1] for each in (costs, hopes))
        is_near = (costs == last) | (aim.tolerance + (hoped - costs) >= 0)
        equals = np.flatnonzero((costs >= last) & is_near)
        safety = np.minimum(feasibility.scores[equals], safe)
        wanted = aim.top - np.count_nonzero(costs < last)
        costs[equals[np.lexsort((costs[equals], -safety))[wanted:]]] = np.inf
        return costs < np.inf

    @property
    def merits(self) -> FloatArray:
        return np.where(self.eligible, self._order, np.inf)

    @cached_property
    def _order(self) -> FloatArray:
        return self.comparison.means if self.samples is None else self.samples.places()

    @cached_property
    def doubts(self) -> Doubts:
        size, top = len(self.eligible), min(self.aim.top, int(self.eligible.sum()))
        if top:
            ranked = self._by_objective(top)
        else:
            ranked = Doubts(0, self.eligible, np.zeros(size), np.ones(size), self.eligible)
        if self.feasibility is not None:
            ranked = self._within_limits(ranked, self.feasibility, top < self.aim.top)
        ranked.scores[~self.record.has_value] = np.inf
        return ranked

    def _by_objective(self, top: int) -> Doubts:
        if self.samples is not None:
            return self.samples.doubts(self.merits, top, self.aim.tolerance)
        leader, chosen, _, _, gaps, own, shared, _, _ = comparison = self.comparison
        found, variances = scores(comparison), own + shared
        found[gaps < 0] = 0.0
        # Of two equal costs without noise, either is right.
        found[(gaps == 0) & (variances == 0)] = found[leader] = np.inf
        parts = np.divide(own, variances, out=np.ones(len(own)), where=variances > 0)
        return Doubts(leader, chosen, found, parts, np.zeros_like(chosen))

    def _within_limits(self, ranked: Doubts, feasibility: Feasibility, has_room: bool) -> Doubts:
        """A chosen design must be both good and feasible. Any other need fail only at one."""
        leader, chosen, by_rank, own, _ = ranked
        if has_room:  # However poor, any design that proved feasible would be chosen.
            by_rank = np.where(chosen, np.inf, 0.0)
        by_limits = np.where(feasibility.feasible == chosen, feasibility.scores, 0.0)
        is_limits = np.where(chosen, by_limits < by_rank, by_limits >= by_rank)
        found = np.where(is_limits, by_limits, by_rank)
        # Any design that was passed over as an equal could as well have looked feasible by luck.
        costs = self.record.means
        tries = 1 + np.count_nonzero(~chosen & ~is_limits & (costs <= costs[leader]))
        found[chosen] = scores_of(tries * odds_of(by_limits[chosen]) + odds_of(by_rank[chosen]))
        # A choice needs values of its own in any case, so it had better become the anchor.
        own = np.where(is_limits, np.where(chosen, 1.0, feasibility.own), own)
        return Doubts(leader, chosen, found, own, is_limits)

    def contest(self) -> Contest:
        leader, chosen, found, own, of_limits = self.doubts
        doubted = self.record.has_value
        doubted[leader] &= self.feasibility is not None
        if self.feasibility is not None and chosen.any():
            spare = self._as_fallbacks(self.feasibility)
            own, of_limits = np.where(spare < found, 1.0, own), of_limits | (spare < found)
            found = np.minimum(found, spare)
        gaps, freedom = np.sqrt(np.maximum(found, 0)), np.full(len(own), _ENDLESS_FREEDOM)
        paired = ~of_limits & (own < 1) & self.record.paired
        partners = np.where(of_limits, (self.record.counts * self.record.usable).argmax(), leader)
        return Contest(partners, chosen, doubted, paired, gaps, own, 1 - own, freedom)

    def _as_fallbacks(self, feasibility: Feasibility) -> FloatArray:
        """Score the chance that a design is needed, as all before it fail, and is misjudged.

        So a leader that lies on its limit does not take every replication, and the run ends with
        a design that surely meets the limits.
        """
        leader, chosen, found, _, _ = self.doubts
        feasible, own = feasibility.feasible, np.maximum(feasibility.scores, 0)
        line = np.flatnonzero(~chosen & (feasible | (found > own)) & self.record.has_value)
        line = line[np.argsort(self._order[line], kind="stable")]
        before = np.append(0, np.where(feasible[line], own[line], 0).cumsum())[:-1]
        spare = np.full(len(found), np.inf)
        # The last term keeps a crowd of them from outweighing the leader.
        spare[line] = own[leader] + before + own[line] + 2 * np.log(2 + np.arange(len(line)))
        return spare

    def sides(self) -> tuple[int, BoolArray]:
        return int(self.record.counts.argmax()), self.doubts.chosen

    def odds(self) -> float:
        return float(odds_of(self.doubts.scores).sum())

    def chance(self) -> float:
        return chance_of_scores(self.doubts)
