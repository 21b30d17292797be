"""Models from a function over the user's own states, and from Gymnasium's tables."""

import operator
from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gradless.core.checks import require_memory, whole_number
from gradless.mdp.forms import FAIR
from gradless.mdp.model import Model

Outcomes = Callable[[Any, Any], Iterable[Sequence[Any]]]
Actions = Iterable[Any] | Callable[[Any], Iterable[Any]]

_END = -1


def explore(
    outcomes: Outcomes,
    start: Hashable,
    actions: Actions,
    *,
    minimize: bool = False,
    max_states: int = 2_000_000,
) -> Model:
    """Build the model of every state that can be reached from `start`.

    Parameters
    ----------
    outcomes : callable
        `outcomes(state, action)` returns or yields `(probability, next_state, reward)`. A true
        fourth item ends the episode. No outcomes at all forbids the action.
    start : hashable
        The first state. States can be numbers, strings, tuples or anything else hashable.
    actions : iterable or callable
        The actions, or a function that gives those of a state.
    minimize : bool
        Take the third item of each outcome as a cost.
    max_states : int
        Exploring stops with an error past this many states.

    Examples
    --------
    >>> def outcomes(wear, action):
    ...     if action == "replace":
    ...         return [(1, 0, -5)]
    ...     return [(0.6, wear, -wear), (0.4, min(wear + 1, 9), -wear)]
    >>> explore(outcomes, 0, ["run", "replace"])
    Model(10 states, 2 actions, 29 transitions)
    """
    if not callable(outcomes):
        raise TypeError(f"outcomes = {outcomes!r} must be a function of a state and an action.")
    if not _is_hashable(start):
        raise TypeError(f"start = {start!r} must be hashable. Use a tuple for a list or an array.")
    limit = whole_number("max_states", max_states)
    return _explore(outcomes, [start], actions, limit, None, minimize)


def from_gymnasium(env: Any) -> Model:
    """Build the model of a Gymnasium environment that has a table `P`, as Taxi does.

    States and actions keep their numbers. Time limits are no part of the table.

    Examples
    --------
    >>> import gymnasium
    >>> len(from_gymnasium(gymnasium.make("FrozenLake-v1")).states)
    16
    """
    inner = getattr(env, "unwrapped", env)
    if not hasattr(inner, "P"):
        raise TypeError(
            f"{env!r} has no table of transitions, `P`, as FrozenLake, Taxi and CliffWalking do. "
            "gl.mdp.policy_gradient and gl.search_policy need none."
        )
    table = inner.P
    return _explore(
        lambda state, action: table[state][action],
        list(range(len(table))),
        lambda state: range(len(table[state])),
        len(table),
        getattr(inner, "initial_state_distrib", None),
    )


def as_model(
    transitions: Any, rewards: Any, layout: str | None = None, minimize: bool = False
) -> Model:
    """Return the model that the first arguments of a public function describe."""
    if isinstance(transitions, Model) or hasattr(transitions, "unwrapped"):
        if rewards is not None:
            raise TypeError("A model has its own rewards. Pass the other arguments by name.")
        model = transitions if isinstance(transitions, Model) else from_gymnasium(transitions)
        return model.as_costs() if minimize else model
    if callable(transitions) or callable(rewards):
        raise TypeError(
            "Turn a function of a state and an action into a model first, with gl.mdp.explore. "
            "A function of the time needs a horizon."
        )
    if rewards is None:
        raise TypeError("rewards is missing. Give one for each state and action, as (S, A).")
    return Model(transitions, rewards, minimize=minimize, layout=layout)


def menu_maker(actions: Actions) -> Callable[[Any], tuple[Any, ...]]:
    """Return a function that lists the actions of a state or an event."""
    if callable(actions):
        return lambda seen: tuple(actions(seen))
    if not isinstance(actions, Iterable):
        raise TypeError(f"actions = {actions!r} must list the actions, as range({actions}) does.")
    fixed = tuple(actions)
    return lambda _: fixed


def _explore(
    outcomes: Outcomes,
    states: list[Any],
    actions: Actions,
    limit: int,
    start: ArrayLike | None,
    minimize: bool = False,
) -> Model:
    forbidden = np.inf if minimize else -np.inf
    menu_of = menu_maker(actions)
    places = {state: place for place, state in enumerate(states)}
    single_start = len(states) == 1
    menus: list[tuple[Any, ...]] = []
    shared: tuple[Any, ...] = ()
    columns, weights, lengths, rewards = array("i"), array("d"), array("i"), array("d")
    for state in states:  # The list grows as we go.
        menu = menu_of(state)
        shared = shared if _same_items(menu, shared) else menu
        menus.append(shared)
        for action in menu:
            first, expected, size = len(columns), 0.0, 0.0
            listed = outcomes(state, action)
            if listed is not None and not isinstance(listed, Iterable):
                raise _malformed(state, action, listed)
            for outcome in () if listed is None else listed:
                try:
                    if len(outcome) == 3:
                        (probability, target, reward), ended = outcome, False
                    else:
                        probability, target, reward, ended = outcome
                    if probability == 0:
                        continue
                    weights.append(probability)
                    term = weights[-1] * float(reward)
                    expected, size = expected + term, size + abs(term)
                    place = _END if ended else places.setdefault(target, len(states))
                except (TypeError, ValueError) as error:
                    raise _malformed(state, action, outcome) from error
                columns.append(place)
                if place == len(states):
                    states.append(target)
                    if place >= limit:
                        raise ValueError(
                            f"Exploring passed max_states = {limit:,}, at state {target!r}. If the "
                            "states are endless, cap them, as with min(queue + 1, 100). "
                            "Otherwise raise max_states."
                        )
            lengths.append(len(columns) - first)
            expected = 0.0 if abs(expected) < FAIR * size else expected
            rewards.append(expected if lengths[-1] else forbidden)
        if not len(menus) % 64:
            require_memory(32 * len(columns), "This model", "Use fewer states or outcomes.")

    ends = _END in columns
    counts = [len(menu) for menu in menus]
    if ends:
        counts.append(1)
        for table, value in ((columns, _END), (weights, 1), (lengths, 1), (rewards, 0)):
            table.append(value)
    shape = len(counts), max(1, *counts)
    require_memory(32 * shape[0] * shape[1], "The table of states by actions", "Use fewer.")
    present = np.arange(shape[1]) < np.array(counts)[:, None]
    reward_table, length_table = np.full(shape, forbidden), np.zeros(shape, np.int64)
    reward_table[present], length_table[present] = rewards, lengths
    matrix = sparse.csr_array(
        (np.array(weights), np.array(columns) % shape[0], np.r_[0, length_table.cumsum()]),
        shape=(reward_table.size, shape[0]),
    )
    if single_start:
        start = np.eye(1, len(states))[0]
    matrix.sum_duplicates()
    return Model(
        matrix,
        reward_table,
        minimize=minimize,
        states=states,
        actions=menus,
        ends=ends,
        start=start,
    )


def _same_items(one: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    return one is other or (len(one) == len(other) and all(map(operator.is_, one, other)))


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _malformed(state: object, action: object, outcome: object) -> TypeError:
    return TypeError(
        f"outcomes({state!r}, {action!r}) gave {outcome!r}. It must give a list of "
        "(probability, next_state, reward), with states that are hashable, such as tuples."
    )
