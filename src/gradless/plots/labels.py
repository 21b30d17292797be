"""Users' names and designs as labels that fit, and that still differ where the things do."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradless.core.digits import in_full
from gradless.core.notebook import printable

# Of a text that is cut, the share that is kept from its start. The rest is its end.
_HEAD = 0.55
# Of what several texts share, this much is kept next to where they part.
_CONTEXT = 6


def label(value: Any, width: int = 40, lines: int = 1) -> str:
    """Return a name or a value in so many lines, which Matplotlib will not read as mathematics."""
    whole = brief(value)
    # Breaks between words waste some room, which the middle of the text makes up for.
    for most in range(width * lines, 0, -1):
        if len(parts := _wrapped(without_middle(whole, most), width)) <= lines:
            break
    return "\n".join(parts).replace("$", r"\$")


def distinct_labels(values: Sequence[Any], width: int, lines: int = 1) -> list[str]:
    """Return labels that spend their room on what tells the values apart."""
    texts, _ = what_differs(values)
    labels = [label(text, width, lines) for text in texts]
    if len(set(labels)) < len(set(texts)):
        labels = [label(text, width, lines) for text in _without_shared_ends(texts)]
    return labels


def what_differs(values: Sequence[Any]) -> tuple[list[str], str]:
    """Return each value as text. Entries that several dicts all share are returned apart."""
    if len(values) < 2 or not all(isinstance(value, dict) for value in values):
        return list(map(brief, values)), ""
    shared = {
        key: item
        for key, item in values[0].items()
        if all(key in other and brief(other[key]) == brief(item) for other in values)
    }
    texts = [brief({k: v for k, v in each.items() if k not in shared}) or "{}" for each in values]
    return texts, brief(shared)


def brief(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{brief(key)}={brief(item)}" for key, item in value.items())
    if isinstance(value, np.ndarray):
        value = np.array2string(value, precision=3, separator=", ", threshold=10)
    elif isinstance(value, float):
        # The last digits of a float are the residue of arithmetic, as in 0.1 + 0.2.
        value = in_full(float(f"{value:.14g}"))
    return printable(" ".join(str(value).split()))


def without_middle(text: str, most: int) -> str:
    head = round(_HEAD * (most - 1))
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"


def _wrapped(text: str, width: int) -> list[str]:
    """Break after a space or an underscore, and within a word only if that is too long."""
    lines = re.findall(rf".{{1,{width}}}(?:$| |(?<=[_…]))|.{{{width}}}", text)
    return [line.rstrip() for line in lines]


def _shared_start(texts: list[str]) -> int:
    parts = (i for i, letters in enumerate(zip(*texts, strict=False)) if len(set(letters)) > 1)
    return next(parts, min(map(len, texts)))


def _without_shared_ends(texts: list[str]) -> list[str]:
    start = max(0, _shared_start(texts) - _CONTEXT)
    end = max(0, _shared_start([text[start:][::-1] for text in texts]) - _CONTEXT)
    return ["…" * bool(start) + text[start : len(text) - end] + "…" * bool(end) for text in texts]
