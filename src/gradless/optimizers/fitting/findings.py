"""A fit's errors in the user's units, and the words for what its data cannot determine."""

from typing import Any

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.core.result import Estimate, Limit
from gradless.core.search import Stop
from gradless.core.space import Space
from gradless.optimizers.fitting.uncertainty import Uncertainty
from gradless.optimizers.verdict import named

# Parameters go together if their moves along the flats are this alike.
_TOGETHER = 0.01
_MOST_GROUPS = 3
_IF_DATA_HAVE_GAPS = " If some observations are NaN, mask them: np.ma.masked_invalid(observed)."
_TOO_FEW = " There are no error bars, as they need more residuals than parameters."
_ALL_OUTLIERS = " There are no error bars, as most residuals count as outliers. Raise f_scale."
# From this share of the misfit, the model's own error is worth the user's attention.
_ROUGH = 0.05
_ROUGH_MODEL = (
    " The model's own error is about {:.0%} of the misfit, which blurs x and its errors. Tighten "
    "its tolerances, print more digits or simulate for longer."
)
_STALLED = (
    "The fit stopped improving, but x was not shown to be an optimum. Look for a jump, a kink or "
    "failures in the model there, or give a budget."
)
_NOT_MEASURED = " There are no error bars, as no slopes were measured at x."


def findings(
    space: Space, point: FloatArray, real: IntArray, found: Uncertainty, is_exact: bool
) -> dict[str, Any]:
    """Return the errors as plain data. `real` has the search coordinates that they are of."""
    columns, free = space.columns_of_coordinates[real], space.low < space.high
    units = np.where(space.is_log[real], point[columns] * np.log(10), 1)
    covariance = np.where(free[:, None] & free, np.nan, 0.0)
    covariance[columns[:, None], columns] = found.covariance * units * units[:, None]
    names, is_open = np.array(space.names)[columns], found.undetermined
    words = ""
    if is_open.any():
        words = _undetermined(names, point[columns], found.flats * units, found, is_exact)
    if found.roughness > _ROUGH and not is_exact:
        words += _ROUGH_MODEL.format(min(found.roughness, 1))
    if found.freedom < 1 or np.isnan(found.covariance.diagonal()).all():
        words += _TOO_FEW if found.freedom < 1 or len(found.flats) else _ALL_OUTLIERS
    return {
        "covariance": covariance,
        "freedom": found.freedom,
        "undetermined": names[is_open].tolist(),
        "words": words,
    }


def ending(
    verdict: dict[str, Any],
    fields: dict[str, Any],
    found: dict[str, Any] | None,
    estimate: Estimate | None,
    restarts: int,
    walls: list[str],
) -> dict[str, Any]:
    """Return the `verdict` of a search with all that a fit has to add to it."""
    success, message = verdict["success"], verdict["message"]
    if success and verdict["status"] in (Limit.BUDGET, Limit.MAX_TIME):
        success = bool(found and found["status"] == Stop.CONVERGED)
        more = "budget" if verdict["status"] == Limit.BUDGET else "max_time"
        message = f"The fit had not converged. Give a larger {more}, or a better start."
        if success:
            message = "The fit converged."
            message += f" It is the best from {restarts + 1:,} starts." * bool(restarts)
    elif verdict["status"] == Stop.STALLED:
        message = _STALLED
    elif verdict["status"] == Stop.CONVERGED and (found or {}).get("undetermined"):
        message = "The fit converged."  # A look elsewhere is not what it needs.
    if estimate and estimate.count > 1:
        message += f" The residuals are noisy, and are the mean of {estimate.count:,} evaluations."
    if fields["residuals"] is None:
        message += _IF_DATA_HAVE_GAPS * (verdict["status"] == Stop.FAILED)
    else:
        message += (found or {}).get("words", _NOT_MEASURED)
        message += f" On a bound: {named(fields['at_bound'])}." * bool(fields["at_bound"])
    if walls:
        message += f" Evaluations fail just beyond x in {named(walls)}, which acts as a bound."
    return verdict | {"success": success, "message": message}


def _undetermined(
    names: Any, values: FloatArray, flats: FloatArray, found: Uncertainty, is_exact: bool
) -> str:
    listed = named(names[found.undetermined])
    if found.roughness > _ROUGH and not is_exact:
        return f" The model is too rough or noisy to determine {listed}."
    words = f" The data cannot determine {listed}."
    if found.dead.any():
        words += f" The residuals do not depend on {named(names[found.dead])} here."
    moves = flats * ~found.dead / np.where(values == 0, 1, np.abs(values))
    for group, move in _groups(moves)[:_MOST_GROUPS]:
        words += f" Only a combination of {named(names[group])} counts"
        if move is not None and values[group].all():
            changes = move[group] / values[group] * np.abs(values[group])
            shares = (
                f"{n} by {c:+.2g}%" for n, c in zip(names[group], changes / changes[0], strict=True)
            )
            words += f": changing {named(shares)} leaves the fit as it is"
        words += "."
    if (vague := found.vague & ~found.dead).any():
        words += f" The error of {named(names[vague])} dwarfs its value, or its range."
    return words + " Fix one that you know, or add data that depend on it."


def _groups(moves: FloatArray) -> list[tuple[BoolArray, FloatArray | None]]:
    """Return the sets of parameters that move together, each with its move if it has just one."""
    from scipy.linalg import orth
    from scipy.sparse.csgraph import connected_components

    basis = orth(moves.T, rcond=1e-6) if moves.any() else moves.T * 0
    projector = basis @ basis.T
    shares = np.sqrt(projector.diagonal())
    _, labels = connected_components(np.abs(projector) > _TOGETHER * shares * shares[:, None])
    groups = [labels == label for label in np.flatnonzero(np.bincount(labels) > 1)]
    ranks = [round(projector.diagonal()[group].sum()) for group in groups]
    moved = [projector[group.argmax()] for group in groups]
    return [(g, m if rank == 1 else None) for g, m, rank in zip(groups, moved, ranks, strict=True)]
