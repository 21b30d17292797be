"""The rules that decide which designs to replicate next."""

import heapq
import math

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.jit import compiled
from gradless.selection.allocation import apportion, ocba_shares
from gradless.selection.estimates import evidence
from gradless.selection.record import EXCESS_FAILURES, Record
from gradless.selection.standing import Standing

# The weight of log(count) against the squared score. EB-TCI has 2; a little less did better.
_EXPLORATION = 1.7


class Rule:
    """Gives every design the same number of replications, and is the base of the other rules.

    `horizon` is the number of replications that the run will make, if that is known.
    """

    first_stage = 2

    def __init__(self, record: Record, top: int, horizon: int | None) -> None:
        self.record, self.top, self.horizon = record, top, horizon

    def floor(self) -> int:
        """Return the values that every design should have before any is favoured."""
        return self.first_stage

    def step(self) -> int:
        """Return the size of the next round.

        Rounds grow with the run, so that the time spent on planning stays in proportion.
        """
        return max(len(self.record.counts), self.record.spent // (2 if self.horizon else 8))

    def contenders(self) -> IntArray:
        """Return the designs that may still be chosen."""
        return np.flatnonzero(self.record.usable)

    def plan(self, standing: Standing, n: int) -> IntArray:
        """Return each design's part of the next `n` replications. None at all ends the run."""
        return apportion(self.record.usable.astype(float), self.record.attempts, n)

    def foresee(self, standing: Standing, n: int) -> IntArray:
        """Return how the next `n` are likely to be shared, over however many rounds."""
        return self.plan(standing, n)


class OCBA(Rule):
    """The textbook rule. With common random numbers, it uses the variances of the differences."""

    first_stage = 10

    def step(self) -> int:
        beyond = self.record.spent - self.first_stage * len(self.record.counts)
        return max(20, beyond // 8, self.record.spent // 100)

    def plan(self, standing: Standing, n: int) -> IntArray:
        record, (leader, _, means, _, _, own, shared, _, _) = self.record, standing.comparison
        return _ocba(
            means, own, shared, record.squares, record.counts, leader, record.paired, self.top, n
        )


class TopTwo(Rule):
    """Replicates the leader and its closest challenger, after EB-TCI (Jourdan et al., 2022).

    `search` holds the scores of the search for rare events, which competes for replications too.
    """

    def __init__(self, record: Record, top: int, horizon: int | None, search: FloatArray) -> None:
        super().__init__(record, top, horizon)
        self._search = search

    def floor(self) -> int:
        # No statistic can tell that a few values were unlucky, or that they missed a rare event.
        spent = self.record.spent
        each = min(self.horizon or spent, 4 * spent) / len(self.record.counts)
        return max(self.first_stage, int(math.sqrt(each)))

    def step(self) -> int:
        spent = self.record.spent
        if self.horizon is None:
            return max(4, spent // 16)
        # More rounds than this made no measurable difference to the chance of a right choice.
        spare = max(self.horizon - self.floor() * len(self.record.counts), 0)
        step = max(4, math.isqrt(spare), spare // 32)
        # Early rounds stay small even under a vast budget, as a time limit may end the run.
        return min(step, spent)

    def plan(self, standing: Standing, n: int) -> IntArray:
        return _top_two(*standing.contest(), self._search, self.record.counts, n)


@compiled
def shortfall(counts: IntArray, usable: BoolArray, floor: int) -> tuple[IntArray, bool]:
    """Return what brings the usable designs towards `floor` values, and whether there is any."""
    more = np.zeros(len(counts), np.int64)
    for i in range(len(counts)):
        if usable[i] and counts[i] < floor:
            # A design that has yet to give a value gets only enough to show that it fails.
            more[i] = floor - counts[i] if counts[i] else min(floor, EXCESS_FAILURES)
    return more, bool(more.any())


@compiled
def _ocba(
    means: FloatArray,
    own: FloatArray,
    shared: FloatArray,
    squares: FloatArray,
    counts: IntArray,
    leader: int,
    paired: bool,
    top: int,
    n: int,
) -> IntArray:
    live = np.flatnonzero(means < np.inf)
    costs, variances = np.empty(len(live)), np.empty(len(live))
    for place, i in enumerate(live):
        textbook = squares[i] > 0 and not paired
        costs[place] = means[i]
        variances[place] = squares[i] / (counts[i] - 1) if textbook else own[i] * counts[i]
        if paired and own[i] == 0:
            variances[place] = shared[i] * counts[i]
    # A variance of zero would shut a design out for good.
    if variances.max() > 0:
        variances = np.maximum(variances, variances[variances > 0].min())
    shares = np.zeros(len(means))
    for place, share in enumerate(ocba_shares(costs, variances, top)):
        shares[live[place]] = share
    if paired:
        # A difference needs the leader's value on the same stream.
        shares[leader] = shares.max()
    return apportion(shares, counts, n)


@compiled
def _top_two(
    partners: IntArray,
    chosen: BoolArray,
    doubted: BoolArray,
    paired: BoolArray,
    gaps: FloatArray,
    own: FloatArray,
    shared: FloatArray,
    freedom: FloatArray,
    search: FloatArray,
    counts: IntArray,
    n: int,
) -> IntArray:
    """Hand out replications one by one, as if each left the means where they are."""
    more = np.zeros(len(counts), np.int64)

    def variances(i: int) -> tuple[float, float]:
        return (
            own[i] * counts[i] / (counts[i] + more[i]),
            shared[i] * counts[partners[i]] / (counts[partners[i]] + more[partners[i]]),
        )

    def searched(i: int) -> float:
        side = int(chosen[i])
        return float(search[side, 0] + search[side, 1] * (counts[i] + more[i]))

    def safety(i: int) -> tuple[float, int, bool]:
        """Return how safely a design is placed, and whether an unseen event is the main doubt."""
        its_own, its_shared = variances(i)
        score, unseen = evidence(gaps[i], its_own + its_shared, freedom[i] + more[i]), searched(i)
        # The second term keeps a design from being written off on a few replications.
        return min(score, unseen) + _EXPLORATION * math.log(counts[i] + more[i]), i, unseen < score

    queue = [safety(i) for i in range(len(counts)) if doubted[i]]
    heapq.heapify(queue)
    owed = np.zeros(len(counts))
    for _ in range(n):
        _, i, unseen = queue[0]
        leader = partners[i]
        if not unseen:
            # The two split the replications as they split the variance of their gap.
            its_own, its_shared = variances(i)
            owed[leader] += its_shared / (its_own + its_shared) if its_own + its_shared > 0 else 0.5
        # The leader keeps up to give a difference its other half, or to show a rare loss.
        keeps_up = paired[i] or (not doubted[leader] and searched(leader) < searched(i))
        if owed[leader] > 0.5 or (
            keeps_up and counts[i] + more[i] >= counts[leader] + more[leader]
        ):
            more[leader] += 1
            owed[leader] = max(owed[leader] - 1, -0.5)
        else:
            more[i] += 1
        heapq.heapreplace(queue, safety(i))
    return more
