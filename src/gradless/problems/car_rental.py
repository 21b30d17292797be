"""Jack's car rental, Example 4.2 of Sutton and Barto's "Reinforcement Learning" (2018)."""

import itertools

import numpy as np
from scipy.stats import poisson

from gradless.arrays import FloatArray
from gradless.core.checks import whole_number
from gradless.mdp import Model

RENT, MOVE_COST = 10, 2


def car_rental(capacity: int = 20, most_moved: int = 5) -> Model:
    """Return the model of two lots, with Poisson requests and returns that are not truncated.

    A state is the pair of cars on hand in the evening. An action is the number moved overnight
    from the first lot to the second. The book's discount is 0.9.

    Examples
    --------
    >>> from gradless.mdp import solve
    >>> best = solve(car_rental(), discount=0.9)
    >>> round(best.value((0, 0)), 3), best.action((20, 0))
    (421.414, 5)
    """
    capacity = whole_number("capacity", capacity)
    most_moved = whole_number("most_moved", most_moved, least=0)
    states = list(itertools.product(range(capacity + 1), repeat=2))
    moves = range(-most_moved, most_moved + 1)
    first, second = np.array(states).T[:, :, None] + np.array([-1, 1])[:, None, None] * moves
    possible = (first >= 0) & (second >= 0)
    first, second = first.clip(0, capacity), second.clip(0, capacity)
    first_day, first_rented = _day(capacity, requests=3, returns=3)
    second_day, second_rented = _day(capacity, requests=4, returns=2)
    transitions = first_day[first][..., :, None] * second_day[second][..., None, :]
    rewards = RENT * (first_rented[first] + second_rented[second]) - MOVE_COST * np.abs(moves)
    return Model(
        transitions.reshape(-1, len(states)),
        np.where(possible, rewards, -np.inf),
        states=states,
        actions=[moves] * len(states),
    )


def _day(capacity: int, requests: float, returns: float) -> tuple[FloatArray, FloatArray]:
    """Return one lot's transitions from morning to evening, and its expected rentals."""
    cars = np.arange(capacity + 1)
    renting = poisson.pmf(cars[:, None] - cars, requests)
    renting[:, 0] = poisson.sf(cars - 1, requests)
    returning = poisson.pmf(cars - cars[:, None], returns)
    returning[:, -1] = poisson.sf(capacity - cars - 1, returns)
    return renting @ returning, cars - renting @ cars
