"""The kinds of variable in a named space."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Real:
    """A real number from `low` to `high`. With `log=True`, each decade gets equal attention.

    Examples
    --------
    >>> Real(1e-4, 1.0, log=True)
    Real(low=0.0001, high=1.0, log=True)
    """

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included.

    Examples
    --------
    >>> Integer(1, 8)
    Integer(low=1, high=8)
    """

    low: int
    high: int


@dataclass(frozen=True)
class Choice:
    """One of some objects, which have no order.

    Examples
    --------
    >>> Choice(["steel", "brass"])
    Choice(options=('steel', 'brass'))
    """

    options: tuple[Any, ...]

    def __init__(self, options: Iterable[Any]) -> None:
        # A string would split into letters, and a set's order changes between processes.
        if isinstance(options, str | Set) or not isinstance(options, Iterable):
            raise TypeError(f"Choice needs a list of options, not {options!r}.")
        object.__setattr__(self, "options", tuple(options))


Variable = Real | Integer | Choice
