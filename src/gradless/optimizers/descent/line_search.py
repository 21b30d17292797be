"""A line search from values alone. A point costs far less than a gradient, so it is thorough."""

import math
from collections.abc import Callable

from gradless.core.search import Steps

_MOST_ROUNDS = 14


def line_search(
    measure: Callable[[list[float]], Steps[dict[float, float]]],
    slope: float,
    first: float,
    longest: float,
    width: int,
    blur: float,
) -> Steps[float]:
    """Return the best step length found, or 0 if none was better than staying.

    `measure` gives the change in cost at or near some lengths, and `slope` its derivative at 0.
    Each round tries the minimum of a parabola, and `width - 1` lengths around it. A change below
    `blur` cannot be seen.
    """
    changes = {0.0: 0.0}
    guess: float | None = first
    for _ in range(_MOST_ROUNDS):
        if guess is None or not guess > 1e-100:
            break
        around = {min(guess * 2.0 ** ((k + 1) // 2 * (-1) ** k), longest) for k in range(width)}
        if not (lengths := sorted(around - changes.keys())):
            break
        for length, change in (yield from measure(lengths)).items():
            changes[length] = change if change < math.inf else math.inf
        guess = _next_length(changes, slope)
        if guess and -slope * guess < blur:
            break
    return min(changes, key=changes.__getitem__)


def _next_length(changes: dict[float, float], slope: float) -> float | None:
    """Return the length to try next, or None if little more is to be gained."""
    best = min(changes, key=changes.__getitem__)
    lengths = sorted(length for length in changes if length > best or changes[length] < math.inf)
    index = lengths.index(best)
    if index == 0:
        near = lengths[1]
        rate = changes[near] / near
        if len(lengths) > 3 and 0 < changes[lengths[2]] / lengths[2] / 2 < rate < -30 * slope:
            return None  # The cost rises in proportion to the step, so the slope was wrong.
        bend = (changes[near] - slope * near) / near**2
        return near * (0.2 if bend == math.inf else max(-slope / (2 * bend * near), 0.1))

    before = lengths[index - 1]
    after = lengths[index + 1] if index + 1 < len(lengths) else math.inf
    incoming = (changes[best] - changes[before]) / (best - before)
    if after < math.inf and changes[after] == math.inf:
        return (best + after) / 2 if len(lengths) < 6 else None
    if after < math.inf:
        bend = ((changes[after] - changes[best]) / (after - best) - incoming) / (after - before)
    elif index == 1:
        bend = (incoming - slope) / best
    else:
        earlier = lengths[index - 2]
        bend = (incoming - (changes[before] - changes[earlier]) / (before - earlier)) / (
            best - earlier
        )
    if not bend > 0:
        return 6 * best if after == math.inf else None
    vertex = (best + before) / 2 - incoming / (2 * bend)
    if bend * (vertex - best) ** 2 < -0.05 * changes[best]:
        return None
    return min(vertex, 6 * best)
