"""The fields of a `Selection` that are about the designs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.archive import Archive
from gradless.core.outputs import as_numbers
from gradless.selection.selector import Selector
from gradless.selection.tally import Tally


def findings(
    search: Selector, archive: Archive, designs: Sequence[Any], chosen: IntArray
) -> dict[str, Any]:
    top = [designs[i] for i in chosen.tolist()]
    outputs, errors = _output_means(search, archive) if archive.outputs.objective else ({}, {})
    return {
        "best": top[0] if top else None,
        "index": int(chosen[0]) if top else None,
        "top": top,
        "top_indices": chosen,
        "means": search.means,
        "stderr": search.stderr,
        "quantiles": search.quantiles,
        "quantile_intervals": search.quantile_intervals,
        "output_means": outputs,
        "output_stderr": errors,
        "p_feasible": search.p_feasible,
        "counts": search.counts,
        "pcs": search.pcs,
        "unseen_loss": search.unseen_loss,
        "unseen_gain": search.unseen_gain,
        "guaranteed": search.guaranteed,
        "nfev": archive.nfev,
        "failures": archive.failures,
        "designs": designs,
        "objective": archive.outputs.objective,
        "constraints": archive.outputs.limits,
        "quantile": search.quantile,
        "method": search.method,
        "maximize": search.maximize,
        "_events": _events(search),
    }


def _events(search: Selector) -> dict[str, float]:
    """Return the value that marks an event, for each output whose every entry is one or not."""
    if (judged := search.standing.feasibility) is None:
        return {}
    found: dict[str, float] = {}
    for level, event in enumerate(judged.events.round()):
        name = search.outputs.name_of_level(level)
        found[name] = np.minimum(found.get(name, event), event)
    return {name: float(event) for name, event in found.items() if event > 0}


def _output_means(search: Selector, archive: Archive) -> tuple[dict[str, FloatArray], ...]:
    """Return each design's mean of every output that is always a number, and the errors."""
    history, size = archive.history([]), len(search.counts)
    rows = np.flatnonzero(np.isfinite(history.fun[: search.spent]))
    designs, means, errors = history.x[rows, 0].astype(np.int64), {}, {}
    for name, column in history.outputs.items():
        try:
            values = as_numbers(
                column[rows] if isinstance(column, np.ndarray) else [column[i] for i in rows]
            )
        except (TypeError, ValueError):
            continue
        width = int(np.prod(values.shape[1:]))
        tally = Tally(size * width)
        tally.add((width * designs[:, None] + np.arange(width)).ravel(), values.ravel())
        means[name], errors[name] = (
            each.reshape(size, *values.shape[1:]) for each in (tally.means, tally.stderr)
        )
    if (judged := search.standing.feasibility) is not None and len(rows):
        outputs = archive.outputs
        lucks, stderr = (
            outputs.named(outputs.moves(each)) for each in (judged.luck, judged.stderr)
        )
        for name in outputs.limits:
            means[name] = means[name] - np.nan_to_num(lucks[name])
            errors[name] = np.where(np.isnan(stderr[name]), errors[name], abs(stderr[name]))
    if (name := archive.outputs.name) in means and name not in archive.outputs.limits:
        means[name], errors[name] = search.means, search.stderr
    return means, errors
