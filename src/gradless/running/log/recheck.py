"""Checking, by its values, that the objective is still the one that wrote a log."""

from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.trials import Failed
from gradless.running.backends.base import Backend
from gradless.running.log.contents import Contents
from gradless.running.log.file import LogError
from gradless.running.study import Setup

# The shares of a value, and of the terms that it may be the difference of, that are rounding.
_ROUNDING, _CANCELLING = 1e-9, 1e-13
# Under noise, a new value should lie near the range of the stored ones at its point, and of this
# many around it. A range is widened so that chance leaves it about once in this many times.
_NEIGHBOURS, _ODDS = 30, 1e4
# Values of at most this many digits can be equal by chance, so they are tried this many times.
_COARSE_DIGITS, _COARSE_TRIES = 4, 6
# If the log has failures, a point that fails now is tried this many times.
_TRIES_IF_FLAKY = 3


def check_values(path: Path, stored: Contents, setup: Setup[Any], backend: Backend) -> None:
    """Evaluate two stored points again, and refuse if they have changed by more than the noise."""
    archive, facts = stored.archive(setup.space, setup.outputs), stored.facts
    numbers = np.flatnonzero((archive.is_eligible() & ~archive.is_known())[: len(archive.points)])
    if not len(numbers):
        return
    points, values = archive.points[numbers], archive.values[numbers].reshape(len(numbers), -1)
    spans = np.maximum(np.ptp(points, axis=0), np.finfo(float).tiny)

    def distances(row: int) -> FloatArray:
        return np.square((points - points[row]) / spans).sum(axis=1)

    def evaluated(row: int) -> tuple[FloatArray, Failed | None]:
        for _ in range(_TRIES_IF_FLAKY if archive.failures else 1):
            backend.submit(stored.trials(numbers[row], numbers[row] + 1))
            [(_, chunk)] = backend.completed()
            found = chunk.outcomes(archive.outputs)
            if not found.failed or found.failed[0].status == "timeout":
                break
        return found.values.ravel(), found.failed.get(0)

    def refuse(row: int, new: FloatArray, failed: Failed | None) -> NoReturn:
        column = int(np.argmin(np.isclose(new, values[row], rtol=_ROUNDING, atol=0)))
        now = f"fails ({failed.error:.300})" if failed else f"gives {new[column]:.12g}"
        raise LogError(
            f"The objective has changed since {path} was written: at trial {numbers[row]}, "
            f"{archive.outputs.name_of_value(column)} was {values[row, column]:.12g}, and it now "
            f"{now}. Undo the change to resume, or give this run another log. To resume without "
            "this check, pass recheck=False."
        )

    estimate, problem = facts.get("estimate"), facts["problem"]
    # A fit also has an estimate, from one evaluation, if its model is only rough.
    noisy = estimate and (estimate["count"] > 1 or problem["kind"] != "least_squares")
    noisy = noisy or problem.get("noisy", True)
    # The same stream gives the same value, but not to one row of what was a batch.
    repeats = not backend.objective.indivisible and (backend.objective.takes_rng or not noisy)
    # Under noise, the last evaluation of a finished run is one of many at its answer.
    first = len(numbers) - 1 if noisy else int(np.abs(numbers - archive.best.number).argmin())
    chosen = list(dict.fromkeys([first, int(distances(first).argmax())]))
    terms = np.minimum(np.abs(values[0]), np.abs(values[chosen]).max(axis=0))
    for row in chosen:
        old, away = values[row], distances(row)
        rounding = _ROUNDING * np.abs(old) + _CANCELLING * terms
        groups = values[away == 0], values[away.argsort(kind="stable")[:_NEIGHBOURS]]
        found: list[FloatArray] = []
        # One odd value may be a rare draw, or noise or a failure that had not yet shown.
        while len(found) < (_COARSE_TRIES if found and _is_coarse(found[0]) else 2):
            new, failed = evaluated(row)
            found.append(new)
            explained = all(_is_near(new, group, rounding) for group in groups)
            unlucky = failed and (archive.failures or failed.status == "timeout")
            if unlucky or (np.abs(new - old) <= rounding).all():
                break
            if explained and not (repeats and _may_agree(found, old, rounding)):
                break
        else:
            refuse(row, new, failed)


def _is_near(new: FloatArray, stored: FloatArray, rounding: FloatArray) -> bool:
    if len(stored) == 1:
        return bool(np.isfinite(new).all())
    margin = np.ptp(stored, axis=0) * (_ODDS ** (1 / (len(stored) - 1)) - 0.5) + rounding
    return bool(((stored.min(axis=0) - margin <= new) & (new <= stored.max(axis=0) + margin)).all())


def _may_agree(found: list[FloatArray], old: FloatArray, rounding: FloatArray) -> bool:
    """Say whether the new values are, so far, much nearer to each other than to the old."""
    return bool((np.abs(found[0] - old) > rounding + _ODDS * np.ptp(found, axis=0)).any())


def _is_coarse(values: FloatArray) -> bool:
    return float(f"{values[0]:.{_COARSE_DIGITS}g}") == values[0]
