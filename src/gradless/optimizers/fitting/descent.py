"""A descent of a fit's real parameters, which can wait for its next turn."""

import math
from dataclasses import dataclass, field

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.quorum import WELCOME, Quorum
from gradless.core.search import Stop
from gradless.optimizers.fitting.gauss_newton import GaussNewton
from gradless.optimizers.fitting.uncertainty import Uncertainty


@dataclass
class Slice:
    """The coordinates that are `real`, with all others held at those of `origin`."""

    origin: FloatArray
    real: IntArray

    def outward(self, points: FloatArray) -> FloatArray:
        if len(self.real) == len(self.origin):
            return points
        coordinates = np.tile(self.origin, (len(points), 1))
        coordinates[:, self.real] = points
        return coordinates

    def inward(self, coordinates: FloatArray) -> FloatArray:
        return coordinates[:, self.real]


@dataclass
class Descent:
    """A search under way, and what has been found out about its end.

    Attributes
    ----------
    waiting : array
        The coordinates that it wants evaluated next.
    status : str or None
        Why it ended.
    is_settled, is_sampled : bool
        Whether its end has been checked, and whether a search on the cost alone has been there.
    walls : list of int
        The coordinates that failures hold, as a bound would.
    stopped : list of int
        The coordinates that have no effect at its end, though they have one elsewhere.
    """

    search: GaussNewton
    slice: Slice
    status: str | None = None
    is_settled: bool = False
    is_sampled: bool = False
    stopped: list[int] = field(default_factory=list)
    walls: list[int] = field(default_factory=list)
    uncertainty: Uncertainty | None = None

    def __post_init__(self) -> None:
        self._steps = self.search.run()
        if len(self.slice.real):
            self.tell(None)
        else:
            self.status = Stop.CONVERGED

    @property
    def coordinates(self) -> FloatArray:
        return self.slice.outward(self.search.model.centre[None])[0].copy()

    @property
    def quorum(self) -> Quorum | None:
        return self.search.terrain.quorum

    @property
    def needs(self) -> int:
        """The evaluations that it cannot go on without."""
        return (
            self.quorum.required - self.quorum.roles.count(WELCOME)
            if self.quorum
            else len(self.waiting)
        )

    def tell(self, rows: FloatArray | None) -> None:
        try:
            self.waiting = self.slice.outward(self._steps.send(rows))  # type: ignore[arg-type]
        except StopIteration as ended:
            self.status = ended.value
        except np.linalg.LinAlgError:  # Its numbers have overflowed.
            self.status = Stop.STALLED
        if not (self.status or math.isfinite(self.waiting.sum())):
            self.status = Stop.STALLED

    def break_off(self, room: int) -> None:
        """From now on, ask only for what the error bars need."""
        self.search.terrain.is_hasty, self.search.terrain.quorum = False, None
        self._steps = self.search.close(room)
        self.tell(None)
