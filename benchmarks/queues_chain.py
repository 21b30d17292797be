"""A queue with shifts as a time-varying Markov chain, solved with SciPy and none of gradless."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import expm_multiply

NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)


@dataclass
class Chain:
    """M/M/c/K+M with a service rate of 1, in steps of equal length. A state is (waiting, busy)."""

    rates: list
    servers: list
    length: float
    capacity: int
    abandon: float
    shift_end: str
    within: float

    @cached_property
    def states(self):
        pairs = itertools.product(range(self.capacity + 1), range(max(self.servers) + 1))
        return {pair: n for n, pair in enumerate(p for p in pairs if sum(p) <= self.capacity)}

    def settled(self, waiting, busy, step):
        servers = self.servers[step % len(self.servers)]
        starting = min(waiting, servers - busy)
        starting = max(starting, 0) if self.shift_end == "finish" else starting
        return self.states[waiting - starting, busy + starting]

    def matrix(self, entries):
        values, targets, origins = zip(*entries, strict=True)
        return sparse.csr_array((values, (targets, origins)), (len(self.states),) * 2, float)

    def change(self, step):
        return self.matrix((1, self.settled(*state, step), n) for state, n in self.states.items())

    def generator(self, step, tagged=False):
        """With `tagged`, follow the last in line until they are served or are gone."""
        entries = []
        for (waiting, busy), n in self.states.items():
            if tagged and not waiting:
                continue
            arriving = 0 if tagged or waiting + busy == self.capacity else self.rates[step]
            for rate, *state in [
                (arriving, waiting + 1, busy),
                (busy, waiting, busy - 1),
                ((waiting - tagged) * self.abandon, waiting - 1, busy),
            ]:
                if rate:
                    entries += [(rate, self.settled(*state, step), n), (-rate, n, n)]
            entries.append((-self.abandon * tagged, n, n))
        return self.matrix(entries)

    def day(self, earlier_days=0):
        """Return each measure in each step. The service level is for "finish" alone."""
        chances, days = np.eye(len(self.states))[0], range(earlier_days + 1)
        for day, step in itertools.product(days, range(len(self.rates))):
            chances = self.change(step) @ chances
            if day == earlier_days:
                yield self.measures(chances, step)
            chances = expm_multiply(self.generator(step) * self.length, chances)

    def measures(self, start, step):
        waiting, busy = np.array(list(self.states)).T
        moves, full = self.generator(step), waiting + busy == self.capacity
        joining = self.matrix(
            (1, self.settled(w + 1, b, step), n) for (w, b), n in self.states.items() if not full[n]
        )
        now, then = self.generator(step, tagged=True), self.generator(step + 1, tagged=True)
        change, mean, level = self.change(step + 1), 0, 0
        # The wait of those who come late in a step runs into the next one.
        for first, last in itertools.pairwise([0, self.length - self.within, self.length]):
            for node, weight in zip(NODES, WEIGHTS, strict=True):
                time = first + (last - first) * (node + 1) / 2
                share = weight * (last - first) / (2 * self.length)
                chances = expm_multiply(moves * time, start)
                early = min(self.within, self.length - time)
                fate = expm_multiply(now * early, joining @ chances)
                if early < self.within:
                    fate = expm_multiply(then * (self.within - early), change @ fate)
                mean, level = mean + share * chances, level + share * fate[waiting == 0].sum()
        there = mean @ np.maximum(busy, self.servers[step])
        measures = {
            "L": mean @ (waiting + busy),
            "Lq": mean @ waiting,
            "p_block": mean @ full,
            "utilization": mean @ busy / there if there else math.nan,
        }
        if self.shift_end == "finish":
            overtime = mean @ np.maximum(busy - self.servers[step], 0)
            measures |= {"service_level": level, "overtime": overtime}
        return measures

    def exact(self, earlier_days=0):
        """Return an array over the steps for each measure."""
        steps = list(self.day(earlier_days))
        return {name: np.array([step[name] for step in steps]) for name in steps[0]}

    def arguments(self, schedule):
        """Return the same model as the keywords of gradless's `simulate`."""
        return {
            "model": f"M/M/c/{self.capacity}",
            "servers": schedule(self.servers, self.length),
            "arrival_rate": schedule(self.rates, self.length),
            "service_rate": 1,
            "abandon_rate": self.abandon,
            "shift_end": self.shift_end,
            "interval": self.length,
            "within": self.within,
        }
