"""Failed evaluations, grouped by cause."""

import re
from collections import defaultdict
from dataclasses import dataclass

from gradless.core.trials import Failed

MOST_CAUSES = 20
_FRACTIONS = re.compile(r"[-+]?\b\d+(?:\.\d*(?:e[-+]?\d+)?|e[-+]?\d+)|\b0x[0-9a-f]+", re.IGNORECASE)
_WORDS_WITH_DIGITS = re.compile(r"-?\b[^\W\d]*+\d\w*+")
_MOST_CHARACTERS = 300


@dataclass(frozen=True)
class Cause:
    """`summary` has "#" for the numbers that differ, and `first` is an evaluation's index."""

    status: str
    summary: str
    count: int
    first: int


def causes(failed: dict[int, Failed]) -> list[Cause]:
    """Return the causes, commonest first.

    Messages that differ only in their fractions share a cause. Whole numbers, such as exit codes,
    keep causes apart unless that makes too many.
    """
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, (status, error) in failed.items():
        groups[status, error[:_MOST_CHARACTERS].partition("\n")[0]].append(index)
    groups = _merged(groups, _FRACTIONS)
    if len(groups) > MOST_CAUSES:
        groups = _merged(groups, _WORDS_WITH_DIGITS)
    found = [Cause(*key, len(indices), min(indices)) for key, indices in groups.items()]
    return sorted(found, key=lambda cause: (-cause.count, cause.first))


def _merged(
    groups: dict[tuple[str, str], list[int]], pattern: re.Pattern[str]
) -> dict[tuple[str, str], list[int]]:
    alike = defaultdict(list)
    for key in groups:
        alike[key[0], pattern.sub("#", key[1])].append(key)
    # A message that is always the same keeps its numbers.
    return {
        masked if len(keys) > 1 else keys[0]: [index for key in keys for index in groups[key]]
        for masked, keys in alike.items()
    }
