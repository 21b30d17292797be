"""Markov decision processes: exact solvers, event-based optimization and policy gradient."""

from gradless.mdp.chains import evaluate, potentials, stationary_distribution
from gradless.mdp.exploring import explore, from_gymnasium
from gradless.mdp.model import Model
from gradless.mdp.solution import ConvergenceWarning, Solution
from gradless.mdp.solving import solve

__all__ = [
    "ConvergenceWarning",
    "Model",
    "Solution",
    "evaluate",
    "explore",
    "from_gymnasium",
    "potentials",
    "solve",
    "stationary_distribution",
]
