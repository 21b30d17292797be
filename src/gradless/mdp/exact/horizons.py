"""Backward induction, through one model or through one for each time."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.checks import require_memory
from gradless.mdp.exact.bellman import Bellman
from gradless.mdp.exact.iterating import Answer
from gradless.mdp.exploring import as_model
from gradless.mdp.model import Model
from gradless.mdp.rows import EPSILON, rows_of

Stages = Callable[[int], Model]


def horizon_of(transitions: Any, horizon: int | None) -> int | None:
    """Return the horizon, which a list of models sets by its length."""
    if not _lists_models(transitions):
        return horizon
    if horizon not in (None, len(transitions)):
        raise ValueError(
            f"horizon = {horizon!r}, but {len(transitions)} models were given, one for each step. "
            "Leave out the horizon."
        )
    return len(transitions)


def as_stages(transitions: Any, rewards: Any, layout: str | None, minimize: bool) -> Stages:
    """Return a function from the time to its model, which is built only when it is asked for."""
    if _lists_models(transitions):
        transitions = transitions.__getitem__
    if not _takes_time(transitions) and not _takes_time(rewards):
        model = as_model(transitions, rewards, layout, minimize)
        return lambda _: model

    def stage(time: int) -> Model:
        moves, earned = (part(time) if callable(part) else part for part in (transitions, rewards))
        if earned is None and isinstance(moves, tuple) and len(moves) == 2:
            moves, earned = moves
        try:
            return as_model(moves, earned, layout, minimize)
        except ValueError as error:
            raise ValueError(f"At time {time}: {error}") from None

    return stage


def induct(
    stages: Stages, last: Model, horizon: int, discount: float, terminal: FloatArray | None
) -> Answer:
    """Work back from the horizon. `last` is the model of the last step."""
    count = len(last.states)
    require_memory(16 * horizon * count, f"horizon = {horizon:,}", "Use a discount instead.")
    values, policy = np.empty((horizon + 1, count)), np.empty((horizon, count), np.int64)
    values[horizon] = 0.0 if terminal is None else terminal[:count]
    error = bound = 0.0
    later = None
    for time in reversed(range(horizon)):
        model = last if later is None else stages(time)
        if model is not later:
            check_alike(model, last, time)
            bellman, later = Bellman(rows_of(model.transitions), model.rewards, discount), model
            step = np.append(values[time + 1], [0.0] * model.ends)
        bellman.move(step)
        step = bellman.residual.copy()
        policy[time], values[time] = bellman.policy[:count], (bellman.values + step)[:count]
        error = discount * error + bellman.slack + EPSILON * float(np.abs(values[time]).max())
        bound = max(bound, error)
    return Answer(values, policy, bound, horizon, steps=horizon)


def check_alike(model: Model, last: Model, time: int) -> None:
    """Refuse a model of one time whose numbers mean something else than those of the last."""
    if model.minimize != last.minimize:
        raise ValueError(f"Of the models of time {time} and the last step, only one has costs.")
    if not model.has_labels_of(last):
        raise ValueError(
            f"The model of time {time} must have the states and actions of the last step, in the "
            "same order. Forbid an action instead of leaving it out. With explore, you can also "
            "make the time part of the state, end the episode at the horizon, and use discount=1."
        )


def _lists_models(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and isinstance(given[0], Model)


def _takes_time(given: Any) -> bool:
    """Whether this is a function of one argument, and so not the `outcomes` of `explore`."""
    try:
        inspect.signature(given).bind(0)
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature.
        pass
    return True
