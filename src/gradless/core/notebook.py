"""Results as HTML tables, for notebooks and the report. Every cell is escaped."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

_MOST_CHARACTERS = 400
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_LEFT = ' style="text-align: left"'


def html_tables(facts: dict[str, Any], *details: str) -> str:
    """Return a table with a row for each fact, followed by any from `html_table`."""
    rows = (f"<tr>{_cell('th', name)}{_cell('td', fact)}</tr>" for name, fact in facts.items())
    # Without these classes, Jupyter would typeset whatever lies between two dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table>{''.join(rows)}</table>{''.join(details)}</div>"
    )


def html_table(header: Sequence[str], rows: Iterable[Sequence[Any]], total: int) -> str:
    """Return a table of `rows`, which are the first of `total`."""
    body = ["".join(_cell("td", value) for value in row) for row in rows]
    if total > len(body):
        body.append(f'<td colspan="{len(header)}"{_LEFT}>and {total - len(body):,} more</td>')
    head = "".join(_cell("th", name) for name in header)
    lines = "".join(f"<tr>{cells}</tr>" for cells in body)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{lines}</tbody></table>"


def as_text(value: Any, most: int = _MOST_CHARACTERS) -> str:
    """Return `value` in at most `most` characters, with the unprintable ones spelled out."""
    text = f"{value:.8g}" if isinstance(value, float | np.floating) else str(value)
    text = printable(text[: most + 1])
    return text if len(text) <= most else text[: most - 1] + "…"


def printable(text: str) -> str:
    """Spell out the characters that could steer a terminal, or that a file cannot hold."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _cell(tag: str, value: Any) -> str:
    return f"<{tag}{_LEFT}>{escape(as_text(value))}</{tag}>"
