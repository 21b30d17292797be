"""Errors for models whose total reward is not finite."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradless.mdp.exact.bellman import Bellman
from gradless.mdp.exact.classes import closed_classes, richest_class
from gradless.mdp.exact.total.graphs import end_components, state_graph
from gradless.mdp.exact.total.merging import END
from gradless.mdp.model import Model

_OTHER_AIMS = "pass average=True, a horizon, or a discount below 1."


class EndlessError(ValueError):
    """The total is not finite, because the process can earn or must pay for ever."""


@dataclass(frozen=True)
class Refusals:
    """Checks a merged model. `name` describes its states, and `minimize` is the user's sign."""

    model: Model
    name: Callable[[int], str]
    minimize: bool

    def check_graph(self) -> None:
        """Refuse what the signs of the rewards and the possible moves are enough to prove."""
        model = self.model
        if model.rewards.max() > 0:
            # No cycle without reward is left, so one without a loss has a gain.
            touring = end_components(model.transitions, model.rewards >= 0)[1]
            for state, _ in np.argwhere(touring & (model.rewards > 0)):
                raise self._gain(state)
        classes = closed_classes(state_graph(model.transitions, model.allowed))
        for state in np.flatnonzero(classes > END)[:1].tolist():
            raise EndlessError(
                f"With discount = 1 there is no total from {self.name(state)}: no episode ever "
                f"ends from there, and the {self._noun}s never stop. If episodes should end there, "
                f"let it stay put with {self._noun} 0, or mark the move as done. If it is a "
                "trap, end the episode there with a penalty, or forbid the actions that lead to "
                "it. Otherwise " + _OTHER_AIMS
            )

    def check_gain(self, bellman: Bellman) -> None:
        """Refuse once the greedy policy is proven to gain on a cycle of mixed rewards."""
        if self.model.rewards.max() > 0:
            state, gain = richest_class(self.model, bellman)
            if gain > 0:
                raise self._gain(state)

    @property
    def _noun(self) -> str:
        return "cost" if self.minimize else "reward"

    def _gain(self, state: int) -> EndlessError:
        total, sign = ("-inf", "negative") if self.minimize else ("inf", "positive")
        if_costs = "" if self.minimize else " If they are costs, pass minimize=True."
        return EndlessError(
            f"With discount = 1 the total from {self.name(state)} is {total}: the process can come "
            f"back there for ever, at a {sign} {self._noun} on average. Correct the {self._noun}s "
            f"of that cycle, or end the episode on it.{if_costs} Otherwise {_OTHER_AIMS}"
        )
