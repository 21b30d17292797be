"""M/M/c/K/N with abandonment, of which Erlang's B, C and A are special cases."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.queues.formulas.solution import Solution
from gradless.queues.load import require_stable

MAX_STATES = 20_000_000
# Beyond a factor of exp(-750) from the likeliest state, a probability is 0 as a float.
_UNDERFLOW = 750


def require_states(states: float) -> None:
    """Refuse a sum that is too long."""
    if states > MAX_STATES:
        raise ValueError(
            f"This needs a sum over {states:.3g} states, and the limit is {MAX_STATES:,}. "
            "Lower the load, or the number of servers or places."
        )


def listed_then_geometric(shares: FloatArray, ratio: float, n: IntArray) -> FloatArray:
    """Return `shares[n]`, going on past their end by a constant `ratio`."""
    last = len(shares) - 1
    return shares[np.minimum(n, last)] * ratio ** np.maximum(n - last, 0)


def exponential_tail(p_wait: float, rate: float, time: float) -> float:
    """Return the chance of waiting past `time`, where those who wait do so exponentially."""
    return p_wait * math.exp(-rate * time)


NO_WAIT = partial(exponential_tail, 0.0, 0.0)


@dataclass(frozen=True)
class Chain:
    """The number present. With a finite population, `arrival` is the rate of each one away."""

    arrival: float
    service: float
    servers: float
    capacity: float = math.inf
    population: float = math.inf
    abandon: float = 0.0

    def solve(self) -> Solution:
        unbounded = self.capacity == self.population == math.inf
        if unbounded and not self.abandon and self.servers < math.inf:
            return self._erlang_c()
        present = np.arange(self._last_state() + 1)
        shares = self._shares(present)
        busy = np.minimum(present, self.servers)
        offered = shares * self._births(present)
        admitted = np.where(present < self.capacity, offered, 0)
        attempts, entries = float(offered.sum()), float(admitted.sum())
        L, Lq, serving = (float(shares @ n) for n in (present, present - busy, busy))
        waits = (present >= self.servers) & (admitted > 0)
        at_once = float(admitted[present < self.servers].sum()) / entries
        places, let_in = present[waits] - self.servers + 1, entries / attempts
        line = _Line(self, places, admitted[waits] / entries, at_once, let_in)
        return Solution(
            L=L,
            Lq=Lq,
            W=L / entries,
            Wq=Lq / entries,
            p_wait=float(line.shares.sum()),
            p_block=float(offered[present >= self.capacity].sum()) / attempts,
            p_abandon=self.abandon * Lq / attempts,
            throughput=self.service * serving,
            utilization=min(serving / self.servers, 1.0),
            method="birth-death chain",
            _probability=partial(listed_then_geometric, shares, 0.0),
            _wait_tail=line.tail,
            _service_level=line.service_level,
        )

    def _erlang_c(self) -> Solution:
        """Past the last server the shares are geometric, and are summed in closed form."""
        servers, pace = int(self.servers), self.servers * self.service
        load, slack = self.arrival / pace, pace - self.arrival
        require_stable("The queue", load)
        require_states(servers)
        shares = self._shares(np.arange(servers + 1))
        shares /= shares[:-1].sum() + shares[-1] * pace / slack
        p_wait = float(shares[-1]) * pace / slack
        Wq = p_wait / slack
        return Solution(
            L=self.arrival * (Wq + 1 / self.service),
            Lq=self.arrival * Wq,
            W=Wq + 1 / self.service,
            Wq=Wq,
            p_wait=p_wait,
            p_block=0.0,
            p_abandon=0.0,
            throughput=self.arrival,
            utilization=load,
            method="Erlang C",
            _probability=partial(listed_then_geometric, shares, load),
            _wait_tail=partial(exponential_tail, p_wait, slack),
        )

    def _births(self, present: IntArray) -> FloatArray:
        away = self.population - present if self.population < math.inf else np.ones(len(present))
        return self.arrival * away

    def _ratios(self, present: IntArray) -> FloatArray:
        """Return p(n + 1) / p(n), which never rises with n."""
        busy = np.minimum(present + 1, self.servers)
        return self._births(present) / (self.service * busy + self.abandon * (present + 1 - busy))

    def _shares(self, present: IntArray) -> FloatArray:
        # Working outward from the likeliest state, no product can overflow.
        ratios = self._ratios(present[:-1])
        mode = np.count_nonzero(ratios > 1)
        below, above = np.cumprod(1 / ratios[:mode][::-1])[::-1], np.cumprod(ratios[mode:])
        weights = np.concatenate([below, [1.0], above])
        return weights / weights.sum()

    def _last_state(self) -> int:
        """Return the last state, or an earlier one past which every probability underflows."""
        last = min(self.capacity, self.population)
        if last > 1024:
            # From any state on, the shares fall at least as fast as they do there.
            trials = np.unique(np.geomspace(1, min(last - 1, MAX_STATES), 200).astype(np.int64))
            ratios = self._ratios(trials)
            falling = (ratios > 0) & (ratios < 1)
            bounds = trials[falling] - _UNDERFLOW / np.log(ratios[falling])
            last = bounds.min(initial=last)
        require_states(last)
        return math.ceil(last)


@dataclass(frozen=True)
class _Line:
    """The share of those let in who take each place in the line, counting from 1.

    From place j, a server comes free after j exponential steps. Without abandonment that is an
    Erlang time V. With it, exp(-abandon × V) has a beta distribution.
    """

    chain: Chain
    places: FloatArray
    shares: FloatArray
    at_once: float  # The share of those let in who find a free server.
    let_in: float  # The share of all arrivals.

    def service_level(self, time: float) -> float:
        return self.let_in * (self.at_once + self._served_within(time))

    def tail(self, time: float) -> float:
        from scipy.special import betaincc, gammaincc

        pace, abandon = self.chain.servers * self.chain.service, self.chain.abandon
        if not abandon:
            return self.shares @ gammaincc(self.places, pace * time)
        gone = -math.expm1(-abandon * time)
        return math.exp(-abandon * time) * self.shares @ betaincc(self.places, pace / abandon, gone)

    def _served_within(self, time: float) -> float:
        from scipy.special import betainc, gammainc

        pace, abandon = self.chain.servers * self.chain.service, self.chain.abandon
        if not abandon:
            return self.shares @ gammainc(self.places, pace * time)
        served = pace / (pace + abandon * self.places)
        in_time = betainc(self.places, pace / abandon + 1, -math.expm1(-abandon * time))
        return self.shares @ (served * in_time)
