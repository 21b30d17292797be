"""How long should a queue get before arrivals are turned away? Four ways to one answer.

This is Naor's problem (Econometrica, 1969). Each customer who is admitted pays a fare, and each
costs money for as long as they are in the system. The best rule admits below some limit.
"""

import itertools

import numpy as np

import gradless as gl

ARRIVAL_RATE, SERVICE_RATE = 0.9, 1.0
FARE, HOLDING_COST = 11.0, 1.0
ROOM = 12
LIMITS = range(1, ROOM + 1)

# Decisions are made on the ticks of a Poisson clock, each an arrival or a possible departure.
TICK_RATE = ARRIVAL_RATE + SERVICE_RATE
ARRIVAL = ARRIVAL_RATE / TICK_RATE


RATES = {"arrival_rate": ARRIVAL_RATE, "service_rate": SERVICE_RATE}


def profit(blocked, present):
    return FARE * ARRIVAL_RATE * (1 - blocked) - HOLDING_COST * present


def by_formula():
    exact = {limit: gl.queues.solve(f"M/M/1/{limit}", **RATES) for limit in LIMITS}
    profits = {limit: profit(each.p_block, each.L) for limit, each in exact.items()}
    return max(profits.items(), key=lambda item: item[1])


def tick(present, arrival, admit):
    """Return how many are present after a tick, and the rate of profit."""
    joins = int(arrival and admit and present < ROOM)
    after = present + joins if arrival else max(present - 1, 0)
    return after, FARE * joins * TICK_RATE - HOLDING_COST * present


def by_mdp():
    def outcomes(present, admit):
        return [(ARRIVAL, *tick(present, True, admit)), (1 - ARRIVAL, *tick(present, False, admit))]

    best = gl.mdp.solve(gl.mdp.explore(outcomes, 0, [False, True]), average=True)
    return next(present for present in range(ROOM) if not best.action(present)), best.gain


def by_events():
    """The controller wakes only for an arrival. Event n is one who finds n others there."""
    count, departure = ROOM + 1, ROOM + 1
    events = np.column_stack([ARRIVAL * np.eye(count), np.full(count, 1 - ARRIVAL)])
    rewards, transitions = np.zeros((count, count + 1, 2)), np.zeros((count, count + 1, 2, count))
    for present, event, admit in itertools.product(*map(range, rewards.shape)):
        after, rewards[present, event, admit] = tick(present, event != departure, admit)
        transitions[present, event, admit, after] = 1
    best = gl.mdp.solve_events(gl.mdp.EventModel(events, transitions, rewards))
    return best.policy.tolist().index(0), best.gain


def by_simulation():
    def simulate(limit, rng):
        run = gl.queues.simulate(f"M/M/1/{limit}", **RATES, customers=20_000, seed=rng)
        return profit(run.p_block.mean, run.L.mean)

    chosen = gl.select(simulate, LIMITS, budget=200, maximize=True, seed=0)
    return chosen.best, chosen.means[chosen.index]


if __name__ == "__main__":
    for way in (by_formula, by_mdp, by_events, by_simulation):
        limit, earned = way()
        print(f"{way.__name__:14} admit below {limit}, for a profit of {earned:.6f} a unit of time")
