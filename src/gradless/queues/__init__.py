"""Queues: a formula where one exists, and otherwise a fast simulator."""

from gradless.queues.arrivals import Population, Schedule, poisson_process
from gradless.queues.distributions import (
    Deterministic,
    Distribution,
    Empirical,
    Erlang,
    Exponential,
    Gamma,
    Hyperexponential,
    Lognormal,
    Triangular,
    Uniform,
)
from gradless.queues.formulas.solution import Solution
from gradless.queues.formulas.solving import erlang_a, erlang_b, erlang_c, fewest_servers, solve
from gradless.queues.network import CustomerClass, DeadlockError, Network, Station
from gradless.queues.simulator.estimates import Estimate, Estimates
from gradless.queues.simulator.intervals import Intervals
from gradless.queues.simulator.measures import Measures, Simulation
from gradless.queues.simulator.simulation import simulate

__all__ = [
    "CustomerClass",
    "DeadlockError",
    "Deterministic",
    "Distribution",
    "Empirical",
    "Erlang",
    "Estimate",
    "Estimates",
    "Exponential",
    "Gamma",
    "Hyperexponential",
    "Intervals",
    "Lognormal",
    "Measures",
    "Network",
    "Population",
    "Schedule",
    "Simulation",
    "Solution",
    "Station",
    "Triangular",
    "Uniform",
    "erlang_a",
    "erlang_b",
    "erlang_c",
    "fewest_servers",
    "poisson_process",
    "simulate",
    "solve",
]
