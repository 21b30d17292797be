"""Checking, by its values, that the objective is still the one that wrote a log."""

from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from gradless.arrays import FloatArray
from gradless.clock import Deadline
from gradless.running.backends.base import Backend
from gradless.running.log.contents import Contents
from gradless.running.log.file import LogError
from gradless.running.study import Setup

# The shares of a value, and of the terms that it may be the difference of, that are rounding.
_ROUNDING, _CANCELLING = 1e-9, 1e-13
# Under noise, a new value should lie within the range of this many stored ones around its point,
# widened on each side by this share. A few values give only a rough range, and so add much more.
_NEIGHBOURS, _WIDENING, _ROUGHNESS = 30, 0.5, 300


def check_values(path: Path, stored: Contents, setup: Setup[Any], backend: Backend) -> None:
    """Evaluate the best stored point and the farthest from it, and refuse if they have changed."""
    archive, facts = stored.archive(setup.space, setup.outputs), stored.facts
    numbers = np.flatnonzero((archive.is_eligible() & ~archive.is_known())[: len(archive.points)])
    if not len(numbers):
        return
    points, values = archive.points[numbers], archive.values[numbers].reshape(len(numbers), -1)
    spans = np.maximum(np.ptp(points, axis=0), np.finfo(float).tiny)

    def by_distance(point: Any) -> list[int]:
        return np.square((points - point) / spans).sum(axis=1).argsort(kind="stable").tolist()

    def evaluated(row: int) -> tuple[FloatArray, str]:
        backend.submit(stored.trials(numbers[row], numbers[row] + 1))
        [(_, chunk)] = backend.completed(Deadline())
        found = chunk.outcomes(archive.outputs)
        return found.values.ravel(), "".join(why.error for why in found.failed.values())

    def refuse(row: int, new: FloatArray, error: str) -> NoReturn:
        column = int(np.argmin(np.isclose(new, values[row], rtol=_ROUNDING, atol=0)))
        now = f"fails ({error:.300})" if error else f"gives {new[column]:.12g}"
        raise LogError(
            f"The objective has changed since {path} was written: at trial {numbers[row]}, "
            f"{archive.outputs.name_of_value(column)} was {values[row, column]:.12g}, and it now "
            f"{now}. Undo the change to resume, or give this run another log. To resume without "
            "this check, pass recheck=False."
        )

    noisy = facts.get("estimate") or facts["problem"].get("noisy", True)
    # The same stream gives the same value, but not to one row of what was a batch.
    repeats = not backend.objective.indivisible and (backend.objective.takes_rng or not noisy)
    near = by_distance(points[np.abs(numbers - archive.best.number).argmin()])
    chosen, doubts = list(dict.fromkeys([near[0], near[-1]])), []
    terms = np.minimum(np.abs(values[0]), np.abs(values[chosen]).max(axis=0))
    for row in chosen:
        rounding = _ROUNDING * np.abs(values[row]) + _CANCELLING * terms
        new, error = evaluated(row)
        if (np.abs(new - values[row]) <= rounding).all():
            continue
        # Only a second evaluation tells a change from noise or a failure that had not yet shown.
        if (repeats and not error) or (error and not archive.failures):
            again = evaluated(row)[0]
            if np.isclose(again, new, rtol=0, atol=rounding, equal_nan=True).all():
                refuse(row, new, error)
        around = values[by_distance(points[row])[:_NEIGHBOURS]]
        margin = np.ptp(around, axis=0) * (_WIDENING + _ROUGHNESS / len(around) ** 3) + rounding
        if not ((around.min(axis=0) - margin <= new) & (new <= around.max(axis=0) + margin)).all():
            doubts.append((row, new, error))
    # Any one noisy value may be a rare draw.
    if len(doubts) > 1:
        refuse(*doubts[0])
