"""Replications for workers that run ahead of a selector."""

from typing import Any

import numpy as np

from gradless.arrays import IntArray
from gradless.core.archive import Archive
from gradless.selection.record import in_turns
from gradless.selection.selector import MOST_BUDGET, Selector

# A selector that has heard less than this share of what was started is too far behind to guide.
_UP_TO_DATE = 0.5


def unheard(selector: Selector, archive: Archive) -> IntArray:
    """Return the designs of the replications that have been started, and not told to `selector`."""
    return archive.points[selector.spent :, 0].astype(np.int64)


def following(
    selector: Selector, archive: Archive, count: int, options: dict[str, Any], may_peek: bool
) -> tuple[IntArray, list[int]]:
    """Return at least `count` more replications, as designs and streams.

    If it `may_peek`, the guess uses results that `selector` may not hear yet. They lean to the
    quick, which can waste a replication, but cannot bias it.
    """
    out, guide = unheard(selector, archive), selector
    started = selector.counts + np.bincount(out, minlength=len(selector.counts))
    if may_peek and selector.method != "kn" and selector.spent < _UP_TO_DATE * archive.nfev:
        # They are out of order, and so cannot be paired.
        unpaired: Any = options | {"common_random_numbers": False}
        scout, back = (
            Selector(len(started), budget=selector.budget, **unpaired),
            archive.is_finished(),
        )
        scout.outputs, costs = archive.outputs, archive.outputs.costs(archive.values[back])
        scout.take(archive.points[back, 0].astype(np.int64), costs)
        guide = selector if scout.set_aside == len(started) else scout
    designs, attempts = in_turns(guide.foresee(started - guide.counts, count), started, MOST_BUDGET)
    if selector.method == "kn":  # Its stages need whole turns.
        order = attempts.argsort(kind="stable")
        designs, attempts = designs[order], attempts[order]
    is_paired = options["common_random_numbers"]
    return designs, (attempts if is_paired else archive.size + np.arange(len(designs))).tolist()
