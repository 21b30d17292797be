"""Generations that end before all of their points are back, so that no step waits for a straggler.

A method offers more points than it needs, and says which of them are enough. The extra ones go out
only as workers come free.
"""

import math
from collections.abc import Callable, Generator, Sequence
from typing import Protocol

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray

# The trial number of a row that has not gone out.
UNSENT = -1
# The role of a row that is heard if it is back, and is never waited for.
WELCOME = -1


class Quorum:
    """What is enough of a generation. The costs of the rows that were not `heard` come as NaN.

    Each row has one of the `roles`, which count from 0. A role is filled by `need` of its rows, and
    the generation ends once all are. The first `required` rows must be able to do that by
    themselves. If it `takes_more`, a filled role hears any other rows that are back by then.

    Attributes
    ----------
    numbers : list of int
        Each row's trial. The first may be `carried` over from a generation that did not hear them.
    origins : int array
        The rows that those had in the method's last generation.
    insisted : int
        How many of the required rows must be back, whichever others are.
    heard : bool array
        The rows that filled their roles: the first of those that were back when it ended.
    residuals : dict
        Those of a fit, for the rows that were heard. The archive does not keep them.
    is_met : bool
    until : float
        The generation is given up once the study has asked for this many evaluations.
    recall : callable or None
        Takes a point and the next trial's number, and returns that of the trial with this point.
    """

    def __init__(
        self,
        roles: IntArray,
        required: int,
        need: int = 1,
        carried: Sequence[int] = (),
        takes_more: bool = False,
    ) -> None:
        self.roles: list[int] = roles.tolist()
        self.required, self.need, self.takes_more = required, need, takes_more
        self.numbers = [*carried, *[UNSENT] * (len(roles) - len(carried))]
        self.heard: BoolArray = np.zeros(len(roles), bool)
        self.origins: IntArray = np.empty(0, np.int64)
        self.residuals: dict[int, FloatArray] = {}
        self.insisted = 0
        self.is_met, self.until = not len(roles), math.inf
        self.recall: Callable[[FloatArray, int], int] | None = None

    @classmethod
    def of_all(cls, size: int) -> "Quorum":
        return cls.of_any(size, size)

    @classmethod
    def of_any(cls, need: int, size: int, carried: Sequence[int] = ()) -> "Quorum":
        return cls(np.zeros(size, np.int64), need, need, carried=carried)

    @property
    def stragglers(self) -> IntArray:
        """The rows that went out, and were not heard."""
        return np.flatnonzero((np.array(self.numbers) != UNSENT) & ~self.heard)


class HasQuorum(Protocol):
    quorum: Quorum | None


def gathered(
    owner: HasQuorum, points: FloatArray, quorum: Quorum | None
) -> Generator[FloatArray, FloatArray, FloatArray]:
    """Yield a generation of `owner`, with this quorum."""
    owner.quorum = quorum
    costs = yield points
    owner.quorum = None
    return costs
