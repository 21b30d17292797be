"""Looking for a better valley once the search has settled in one."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.optimizers.bayes.cube import Cube

# A search has settled when its leader has stayed this close for so many results, and one more for
# each variable. A scout, which only has to show how deep its valley is, settles sooner.
_CLOSE, _STILL = 2e-3, 12
_SCOUT_CLOSE, _SCOUT_STILL = 0.03, 4
# A scout is in a known valley when it is this close to one of so many latest ends.
_KNOWN, _MOST_ENDS = 0.08, 100
# The last evaluations go back to the best point: so many for each variable, and so many more.
_POLISH = 3, 4
# A scout sets out only if as many as this are left before that.
_TRIP = 4, 6


class Scouting:
    """Decides when the search should start afresh, blind to the rows before, and when to return.

    Attributes
    ----------
    first : int
        The first row that the search may see, which is 0 unless it is scouting.
    """

    def __init__(self, cube: Cube, start: FloatArray) -> None:
        self._cube, self._anchor, self._still = cube, start, 0
        self._ends = np.empty((0, len(start)))
        self.first = 0

    def follow(self, leader: FloatArray, news: int) -> None:
        """Hear of this many results of the model's own steps, after which this is the leader."""
        self._still += news
        if self._cube.gaps(leader, self._anchor).max() > (_SCOUT_CLOSE if self.first else _CLOSE):
            self._anchor, self._still = leader, 0

    def moves_on(self, leader: FloatArray, is_best: bool, size: int, left: float, row: int) -> bool:
        """Say whether `first` has changed, with `size` variables, and `row` to be the next."""
        room = left - np.polyval(_POLISH, size)
        if self.first and (is_best or room <= 0):
            self.first = self._still = 0
            return True
        has_ended = self._still >= size + (_SCOUT_STILL if self.first else _STILL)
        if self.first:
            has_ended |= (self._cube.gaps(self._ends, leader).max(axis=1) < _KNOWN).any()
        has_room = room >= np.polyval(_TRIP, size)
        if not (has_ended and (has_room or self.first)):
            return False
        self._ends = np.vstack([self._ends[-_MOST_ENDS:], leader])
        self.first, self._still = row if has_room else 0, 0
        return True
