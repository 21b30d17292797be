"""Staff a call centre by simulation, and check the choice against Erlang A.

Times are in minutes. Agents cost money, and so does each caller who hangs up. With exponential
calls a formula gives the answer. With lognormal calls there is none, and the simulation needs only
another distribution.
"""

from functools import partial

import gradless as gl

CALLS_A_MINUTE = 10
MEAN_CALL = 4
MEAN_PATIENCE = 3
AGENT_AN_HOUR = 30
LOST_CALL = 12
STAFFING = range(36, 56)
SHIFT = 8 * 60


def hourly_cost(agents, share_abandoning):
    return AGENT_AN_HOUR * agents + LOST_CALL * 60 * CALLS_A_MINUTE * share_abandoning


def simulated_cost(agents, rng, calls):
    shift = gl.queues.simulate(
        f"M/G/{agents}",
        arrival_rate=CALLS_A_MINUTE,
        service=calls,
        abandon_rate=1 / MEAN_PATIENCE,
        horizon=SHIFT,
        seed=rng,  # Every staffing level then meets the same callers.
    )
    return hourly_cost(agents, shift.p_abandon.mean)


def exact_cost(agents):
    centre = gl.queues.erlang_a(
        agents,
        arrival_rate=CALLS_A_MINUTE,
        service_rate=1 / MEAN_CALL,
        abandon_rate=1 / MEAN_PATIENCE,
    )
    return hourly_cost(agents, centre.p_abandon)


if __name__ == "__main__":
    best = min(STAFFING, key=exact_cost)
    print(f"Erlang A: {best} agents, at {exact_cost(best):.1f} an hour")
    for calls in (
        gl.queues.Exponential(mean=MEAN_CALL),
        gl.queues.Lognormal(mean=MEAN_CALL, sd=2 * MEAN_CALL),
    ):
        choice = gl.select(partial(simulated_cost, calls=calls), STAFFING, budget=1500, seed=0)
        cost, error = choice.means[choice.index], choice.stderr[choice.index]
        print(f"{calls}: {choice.best} agents, at {cost:.1f} ± {error:.1f} an hour")
