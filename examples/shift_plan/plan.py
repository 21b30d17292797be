"""From a day's call counts to the cheapest shifts that meet a service level in every hour.

Run `python plan.py`, or `python plan.py your_calls.csv`. The file has a header, and then the start
and the calls of each half hour. Those in calls.csv are made up. Times are in minutes.
"""

import csv
import itertools
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import LinearConstraint, milp

import gradless as gl
from gradless.queues import Lognormal, Schedule, fewest_servers

LEVEL, WITHIN = 0.8, 20 / 60  # 80% of each hour's calls are answered in 20 seconds
TALK, PATIENCE = Lognormal(mean=6, sd=6), 4
PAY = {8: 160, 6: 126, 4: 88}  # for a shift of so many hours
DAYS = 8000  # simulated in each step of the search


def read_calls(path):
    """Return the name of each hour, and the calls of each half hour."""
    with open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
        lines = [row for row in csv.reader(file) if any(row)]
    starts, counts = [], []
    for row in lines[1:]:
        try:
            hour, minute = map(int, row[0].split(":")[:2])
            starts.append(60 * hour + minute)
            counts.append(float(row[1]))
        except (IndexError, ValueError):
            sys.exit(f"{path}: {row} must be a time and a count, parted by a comma: 08:30,61")
    if len(starts) % 2 or len(starts) < 2 * min(PAY) or (np.diff(starts) % 1440 != 30).any():
        sys.exit(f"{path} needs a header, then each half hour of {min(PAY)} or more whole hours.")
    if min(counts) < 0 or not any(counts):
        sys.exit(f"{path} needs some calls, and no count below zero.")
    return [row[0] for row in lines[1::2]], np.array(counts)


hours, calls = read_calls(sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("calls.csv"))
shifts = [(start, length) for length in PAY for start in range(len(hours) - length + 1)]
prices = np.array([PAY[length] for _, length in shifts])
on_duty = np.array([[start <= h < start + n for start, n in shifts] for h in range(len(hours))])


def cover(needs):
    """Return the agents on each shift that give every hour what it needs, at the least cost."""
    enough = LinearConstraint(on_duty, needs)
    return milp(prices, constraints=enough, integrality=1).x.round().astype(int)


def simulate(plan, **run):
    """Return each hour's figures. After closing, the last agents clear the line."""
    staff = on_duty @ plan
    return gl.queues.simulate(
        "M/G/c",
        arrival_rate=Schedule([*calls / 30, 0, 0], durations=30),
        servers=Schedule([*staff, staff[-1]], durations=60),
        service=TALK,
        abandon_rate=1 / PATIENCE,
        horizon=60 * len(hours),
        interval=60,
        within=WITHIN,
        **run,
    ).by_interval


def one_day(plan, rng):
    day = simulate(plan, seed=rng)
    # The mean of this is above zero just if the service level over many days is above LEVEL.
    return {"cost": prices @ plan, "spare calls": day.in_time - LEVEL * day.arrivals}


def erlang_needs():
    """Return the agents that each hour would need if it went on for ever, by Erlang A."""
    model = {"service_rate": 1 / TALK.mean, "abandon_rate": 1 / PATIENCE, "within": WITHIN}
    rates = calls.reshape(-1, 2).sum(axis=1) / 60
    needs = [r and fewest_servers(arrival_rate=r, service_level=LEVEL, **model) for r in rates]
    return np.array(needs)


def repaired(needs):
    """Return these needs, with more agents for the hours that the simulation finds in doubt."""
    short = simulate(cover(needs), replications=DAYS // 4, seed=0).service_level.low < LEVEL
    return repaired(needs + short) if short.any() else needs


def improved(needs):
    """Take agents out of one or two hours at a time, while that is cheaper and surely enough."""
    one = np.eye(len(hours) + 1, len(hours), dtype=int)
    fewer = [needs - a - b for a, b in itertools.combinations(one, 2)]
    plan, needs_of = cover(needs), {tuple(cover(each)): each for each in fewer}
    plans = [plan, *(np.array(each) for each in needs_of if prices @ each < prices @ plan)]
    limits = {"spare calls": (0, None)}
    choice = gl.select(one_day, plans, objective="cost", constraints=limits, budget=DAYS, seed=1)
    best = min([plan, *itertools.compress(plans, choice.p_feasible > 0.95)], key=prices.dot)
    return needs if best is plan else improved(needs_of[tuple(best)])


def check(name, plan):
    """Print how a plan does on days that had no part in choosing it."""
    levels = simulate(plan, replications=DAYS // 2, seed=2).service_level
    worst = np.nanargmin(levels.mean)
    print(f"{name} costs {prices @ plan:,}. Its worst hour is {hours[worst]}: {levels[worst]:.3f}")
    return levels


if __name__ == "__main__":
    check("Erlang A, hour by hour,", cover(erlang_needs()))
    check("The same, repaired,", cover(needs := repaired(erlang_needs())))
    levels = check("The plan found", plan := cover(improved(needs)))
    for (start, length), agents in sorted(zip(shifts, plan, strict=True)):
        if agents:
            print(f"{agents:4} from {hours[start]} for {length} hours")
    for hour, agents, level in zip(hours, on_duty @ plan, levels, strict=True):
        print(f"{hour}  {agents:3} agents  {level:.3f}")
