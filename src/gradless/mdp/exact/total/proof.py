"""The error bound of undiscounted values, for a model whose only end is the state `END`.

Call w a clock if w(END) = 0, and call w(s) - E w(next) an action's tick. If no action's advantage
Q(s, a) - v(s) is over κ ticks, then no ending policy earns more than v + κw. If a policy's ticks
are all positive it ends, and if none of its advantages is under -κ ticks it earns at least v - κw.
Any w may be tried, since both conditions are checked, rounding included.
"""

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.mdp.exact.backups import bracket_all
from gradless.mdp.exact.bellman import Bellman
from gradless.mdp.exact.classes import richest_class
from gradless.mdp.exact.iterating import iterate
from gradless.mdp.exact.steps import Auto
from gradless.mdp.exact.total.merging import END
from gradless.mdp.model import Model
from gradless.mdp.rows import EPSILON

_CLOCK_ITERATIONS = 128
# An action that is this many residuals from the best might as well be forbidden.
_FAR_BEHIND = 1e30


class _NoClockError(Exception):
    """The actions that look best can go on for ever."""


class Evidence:
    """The values that `bellman` holds now, and each action's advantage from both sides.

    The true rewards may be up to `doubt` from the model's.
    """

    def __init__(self, model: Model, bellman: Bellman, doubt: float) -> None:
        self._model, self._rows = model, bellman.rows
        parts = [bellman.values] if bellman.base is None else [bellman.base, bellman.values]
        self.values = np.sum([part - part[END] for part in parts], axis=0)
        self._rounding = 2 * EPSILON * sum(float(np.ptp(part)) for part in parts)
        self.under, self.over = bracket_all(self._rows, model.rewards, parts[0])
        for part in parts[1:]:
            self.under = bracket_all(self._rows, self.under, part)[0]
            self.over = bracket_all(self._rows, self.over, part)[1]
        if doubt:
            self.under, self.over = self.under - doubt, self.over + doubt
        self.over[END] = -np.inf
        self.residual = max(float(self.over.max()), -float(_of(self.under, bellman.policy).min()))

    def tied(self, residuals: float) -> BoolArray:
        """Return the actions that are within so many residuals of the best."""
        return self.over >= -residuals * self.residual

    def bound(self, policy: IntArray, clock: FloatArray) -> float:
        """Return how far the best values, and those of `policy`, can be from `values`."""
        ticks = -bracket_all(self._rows, np.zeros_like(self.over), clock)[1]
        own_ticks, ahead = _of(ticks, policy), self.over > 0
        if not (own_ticks.min() > 0 and (ticks[ahead] > 0).all()):
            return np.inf
        margin = 1 + 8 * EPSILON
        with np.errstate(over="ignore", invalid="ignore"):
            above = margin * (self.over[ahead] / ticks[ahead]).max(initial=0)
            below = margin * (-_of(self.under, policy) / own_ticks).max(initial=0)
            if not (self.over <= margin * above * ticks).all():
                return np.inf
            return float(margin**2 * max(above, below) * np.ptp(clock)) + self._rounding

    def slowest_clock(self, most_error: float) -> FloatArray | None:
        """Return about the most steps that actions near the best can take.

        That is the total of a model that pays 1 a step, plus each advantage in units of four
        residuals. A rough solution of it leaves every tied action a tick of at least a quarter.
        Return None if there is no most, or once it shows that the bound would pass `most_error`.
        """
        model, unit = self._model, 4 * self.residual or np.finfo(float).tiny
        pay = 1 + self.over.clip(-_FAR_BEHIND * unit) / unit
        pay[END] = 0
        pay[~model.allowed] = -np.inf
        bellman, longest = Bellman(self._rows, pay, 1.0), 4 * float(most_error) / float(unit)

        def check(bellman: Bellman) -> None:
            if richest_class(model, bellman)[1] > 0:
                raise _NoClockError

        try:
            stepper = Auto(model, bellman, episodic=True)
            iterate(bellman, stepper, 0.1, _CLOCK_ITERATIONS, check, longest)
        except _NoClockError:
            return None
        if bellman.size > longest:
            return None
        return bellman.values if bellman.base is None else bellman.base + bellman.values


def _of(table: FloatArray, policy: IntArray) -> FloatArray:
    """Return the figure of each state's action, for all states but `END`."""
    return table[np.arange(1, len(policy)), policy[1:]]
