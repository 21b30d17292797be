"""Markov decision processes: exact solvers, event-based optimization and policy gradient."""

from gradless.mdp.events.learning import LearnedEvents, learn_events
from gradless.mdp.events.model import EventEvaluation, EventModel
from gradless.mdp.events.search import EventSolution, solve_events
from gradless.mdp.exact.chains import evaluate, potentials, stationary_distribution
from gradless.mdp.exact.classes import MultichainError
from gradless.mdp.exact.solution import ConvergenceWarning, Solution
from gradless.mdp.exact.solving import solve
from gradless.mdp.exact.total.refusals import EndlessError
from gradless.mdp.exploring import explore, from_gymnasium
from gradless.mdp.learning.gradient import SoftmaxPolicy, policy_gradient, sampled_gradient
from gradless.mdp.model import Model

__all__ = [
    "ConvergenceWarning",
    "EndlessError",
    "EventEvaluation",
    "EventModel",
    "EventSolution",
    "LearnedEvents",
    "Model",
    "MultichainError",
    "SoftmaxPolicy",
    "Solution",
    "evaluate",
    "explore",
    "from_gymnasium",
    "learn_events",
    "policy_gradient",
    "potentials",
    "sampled_gradient",
    "solve",
    "solve_events",
    "stationary_distribution",
]
