"""Markov decision processes: exact solvers, event-based optimization and policy gradient."""

from gradless.mdp.chains import evaluate, potentials, stationary_distribution
from gradless.mdp.classes import MultichainError
from gradless.mdp.event_learning import LearnedEvents, learn_events
from gradless.mdp.event_search import EventSolution, solve_events
from gradless.mdp.events import EventEvaluation, EventModel
from gradless.mdp.exploring import explore, from_gymnasium
from gradless.mdp.gradient import SoftmaxPolicy, policy_gradient, sampled_gradient
from gradless.mdp.model import Model
from gradless.mdp.solution import ConvergenceWarning, Solution
from gradless.mdp.solving import solve

__all__ = [
    "ConvergenceWarning",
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
