"""Failed evaluations, grouped by cause."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gradless.core.history import History
from gradless.core.trials import Failed

_FRACTIONS = re.compile(r"[-+]?\b\d+(?:\.\d*(?:e[-+]?\d+)?|e[-+]?\d+)|\b0x[0-9a-f]+", re.IGNORECASE)
_WORDS_WITH_DIGITS = re.compile(r"-?\b[^\W\d]*+\d\w*+")
_MOST_CHARACTERS = 300
# So few forms of a line are codes or causes. More are counters, or the names of files.
_MOST_FORMS = 6
# A program may follow its reason with so many lines that it prints after any failure.
_MOST_CLOSING_LINES = 3


@dataclass(frozen=True)
class Cause:
    """`summary` has "#" for the numbers that differ, and `first` is an evaluation's index."""

    status: str
    summary: str
    count: int
    first: int


def causes_in(history: History) -> list[Cause]:
    """Return the causes of the run's own failures, without those among earlier results."""
    return causes({row: why for row, why in history.failed.items() if not history.known[row]})


def causes(failed: dict[int, Failed]) -> list[Cause]:
    """Return the causes, commonest first.

    A message's first line gives the exception or the exit code, and its last ones give a program's
    own reason. Fractions never keep causes apart, and whole numbers only if there are few.
    """
    lines = {index: _lines(why.error) for index, why in failed.items()}
    firsts = _forms(each[0] for each in lines.values())
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, why in failed.items():
        groups[why.status, firsts[lines[index][0]]].append(index)
    found = [
        Cause(status, "\n".join([first, *ending]), len(some), min(some))
        for (status, first), indices in groups.items()
        for ending, some in _by_ending(indices, lines, 1)
    ]
    return sorted(found, key=lambda cause: (-cause.count, cause.first))


def _lines(message: str) -> list[str]:
    """A line that ends in a colon only introduces the next."""
    first, *rest = message.split("\n")
    telling = [text for line in rest if (text := line.strip()) and not text.endswith(":")]
    return [line[:_MOST_CHARACTERS] for line in (first, *telling[-1 - _MOST_CLOSING_LINES :])]


def _by_ending(
    indices: list[int], lines: dict[int, list[str]], back: int
) -> Iterator[tuple[list[str], list[int]]]:
    """Split messages by the line `back` from their end, and by any before it that tell more."""
    texts = [lines[index][-back] if back < len(lines[index]) else "" for index in indices]
    forms, groups = _forms(texts), defaultdict(list)
    for index, text in zip(indices, texts, strict=True):
        groups[forms[text]].append(index)
    if back > 1 and ("" in groups or len(groups) > _MOST_FORMS):
        yield [], indices
        return
    for form, some in groups.items():
        # The line that tells causes apart is the reason, and what precedes it is the program's log.
        goes_on = form and (back == 1 or len(groups) == 1)
        parts = list(_by_ending(some, lines, back + 1)) if goes_on else []
        if len(parts) < 2:
            parts = [([], some)]
        yield from ((earlier + [form] * bool(form), few) for earlier, few in parts)


def _forms(lines: Iterable[str]) -> dict[str, str]:
    """Return each line with "#" for the numbers in which it differs from others like it."""
    forms = {line: line for line in lines}
    for pattern, most in ((_FRACTIONS, 1), (_WORDS_WITH_DIGITS, _MOST_FORMS)):
        alike = defaultdict(list)
        for form in set(forms.values()):
            alike[pattern.sub("#", form)].append(form)
        merged = {form: mask for mask, some in alike.items() if len(some) > most for form in some}
        forms = {line: merged.get(form, form) for line, form in forms.items()}
    return forms
