"""Each variable's share of the variation: Sobol's total indices of a Gaussian process."""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.history import History
from gradless.core.importance import Importance
from gradless.optimizers.models.kernel import Kernel, Priors
from gradless.optimizers.models.one_thread import one_thread
from gradless.optimizers.models.process import Embedding, Process
from gradless.sampling.streams import generator

_MOST_VARIABLES = 200
# The model sees up to so many rows, as far apart as they can be, from up to so many that are read.
_MOST_ROWS, _MOST_READ = 250, 20_000
# A search's last points crowd together. Those nearer than this share of a range add nothing.
_APART = 0.03
_LEAST_ROWS = 8
# Values get noise of this share of their deviation. On exact ones, the fit would chase digits with
# any parameters, however badly they reach beyond the rows.
_DITHER = 0.01
# The fit has so many rounds, each of which chooses the squashing anew, of so many steps.
_ROUNDS, _STEPS = 3, 30
# Unlike a search, it reaches far from its rows, so it leans on its trend. And it must be free
# to find that a variable does not matter at all.
_PRIORS: Priors = {
    "weights": (0, 3),
    "roughness": (-2, 1.5),
    "quadratic": (0, 3),
    "diagonal": (0, 3),
}
# It is not believed this many times the range of the values beyond them, where undoing a logarithm
# would turn a guess into most of the variation.
_BEYOND = 2
# The model's unit of length, as a share of a range.
_SPREAD = 0.3
# The model is sampled at so many points for each variable, and at most so many in all.
_SAMPLES, _MOST_SAMPLES = 4_096, 60_000
# If a variable has this share, it is worth a word if less of its range than this was tried, and
# nothing can be told from less than this.
_MATTERS, _WELL_SPANNED, _LEAST_SPANNED = 0.01, 0.9, 0.4
# A model that misses less than this share of the variance needs no squashing.
_WELL_FITTED = 0.02
# Above this, the largest error in a share is seldom over 0.2.
_LEAST_EXPLAINED = 0.6


@one_thread()
def importance(history: History) -> Importance:
    space, rng = history.space, generator(0)
    names = space.names_of(range(len(space.start)))

    def unknown(why: str, explained: float = math.nan) -> Importance:
        return Importance(dict.fromkeys(names, math.nan), explained, why)

    if len(names) > _MOST_VARIABLES:
        return unknown(f"Importance is found for up to {_MOST_VARIABLES} variables.")
    units, values = _in_unit_ranges(history)
    numbers = space.box.dimension
    rows = _spread_out(units, numbers)
    if len(rows) < _LEAST_ROWS:
        return unknown(
            "There are too few evaluations to tell which variables matter. It takes "
            f"{_LEAST_ROWS} that worked and lie well apart, and there are {len(rows)}."
        )
    units, values = units[rows], values[rows]
    if (values == values[0]).all():
        return unknown("Every value is the same, so no variable has been seen to matter.")
    values = values / np.abs(values).max()
    values += _DITHER * values.std() * rng.standard_normal(len(values))
    embedding = Embedding(numbers, space.choices, rng)
    centre, frame = np.append([0.5] * numbers, units[0, numbers:]), np.eye(numbers) / _SPREAD

    def fitted(blur: float) -> tuple[Process, float]:
        kernel = Kernel(embedding.owners, _PRIORS)
        for _ in range(_ROUNDS):
            model = Process(embedding, kernel, units, values, centre, frame, _STEPS, blur)
        return model, _missed(model, values)

    # A kernel and a squashing settle into each other, so the plain values are tried first.
    model, missed = fitted(math.inf)
    if missed > _WELL_FITTED:
        model, missed = min((model, missed), fitted(0), key=lambda pair: pair[1])
    count = min(_SAMPLES, _MOST_SAMPLES // len(names))
    one, other = (_drawn(history, count, rng) for _ in "ab")
    explained = max(0.0, 1 - max(missed, _doubted(model, one)))
    if not explained >= _LEAST_EXPLAINED:
        return unknown(
            "The model is too poor to tell which variables matter: it accounts for "
            f"{explained:.0%} of the variation. It needs more evaluations, spread over the "
            "ranges, or narrower ranges.",
            explained,
        )
    effects = _total_effects(model, one, other)
    shares = {
        names[i]: float(effects[i] / effects.sum()) for i in np.argsort(-effects, kind="stable")
    }
    spans = dict(zip(names, np.ptp(units[:, :numbers], axis=0).tolist(), strict=False))
    least = min(
        (name for name in spans if shares[name] > _MATTERS), key=spans.__getitem__, default=None
    )
    message = f"The shares come from a model that accounts for {explained:.0%} of the variation."
    if least is not None and spans[least] < _WELL_SPANNED:
        tried = f"{least} was tried over only {spans[least]:.0%} of its range"
        if spans[least] < _LEAST_SPANNED:
            return unknown(f"The points are too close together to tell: {tried}.", explained)
        message += f" As {tried}, it may have missed an effect beyond that."
    return Importance(shares, explained, message)


def _in_unit_ranges(history: History) -> tuple[FloatArray, FloatArray]:
    """Return the rows that worked, best first. A range is the bounds, or else what was tried."""
    space, values = history.space, history.fun[: len(history.x)]
    is_used = np.isfinite(values)
    is_used[history.barred] = False
    rows = np.flatnonzero(is_used)
    rows = rows[:: max(1, math.ceil(len(rows) / _MOST_READ))]
    rows = rows[np.argsort(-values[rows] if history.maximize else values[rows], kind="stable")]
    units, box = space.coordinates(history.x[rows]), space.box
    numbers = units[:, : box.dimension]
    if len(rows):
        low = np.where(box.bounded, box.low, numbers.min(axis=0))
        lengths = np.where(box.bounded, box.high, numbers.max(axis=0)) - low
        numbers[:] = (numbers - low) / np.where(lengths > 0, lengths, 1)
    return units, values[rows]


def _spread_out(units: FloatArray, numbers: int) -> list[int]:
    """Return rows, each the farthest from those before it."""
    rows, distances = list[int](), np.full(len(units), np.inf)
    while len(units) and len(rows) < _MOST_ROWS and distances[row := distances.argmax()] > _APART:
        rows.append(int(row))
        gaps = units - units[row]
        gaps[:, numbers:] = gaps[:, numbers:] != 0
        distances = np.minimum(distances, np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))
    return rows


def _drawn(history: History, count: int, rng: np.random.Generator) -> FloatArray:
    """Draw a Latin hypercube, with each integer and option as likely as the next."""
    box = history.space.whole_box
    units = rng.permuted(np.tile((np.arange(count)[:, None] + 0.5) / count, box.dimension), axis=0)
    counts: IntArray = np.where(box.integer & box.bounded, box.high - box.low + 1, 0)
    whole = np.flatnonzero(counts)
    gaps = np.where(whole < history.space.box.dimension, counts[whole] - 1, 1)
    units[:, whole] = np.floor(units[:, whole] * counts[whole]) / gaps
    return units


def _heights(model: Process, squashed: FloatArray) -> FloatArray:
    with np.errstate(over="ignore"):
        return np.clip(model.squashing.undone(squashed), -_BEYOND, 1 + _BEYOND)


def _missed(model: Process, values: FloatArray) -> float:
    """Return the share of the values' variance that is missed in rows that are left out."""
    seen = model.squashing.undone(squashed := model.squashing(values))
    return float(
        np.mean((seen - _heights(model, squashed - model.left_out_errors())) ** 2) / seen.var()
    )


def _doubted(model: Process, points: FloatArray) -> float:
    """Return the share of the variance at `points` that is the model's own doubt."""
    means, deviations = model.predict(points)
    doubts = (_heights(model, means + deviations) - _heights(model, means - deviations)) / 2
    doubt = np.mean(doubts**2)
    return float(doubt / (doubt + _heights(model, means).var()))


def _total_effects(model: Process, one: FloatArray, other: FloatArray) -> FloatArray:
    """Return by how much the value changes if one variable is drawn anew (Jansen, 1999)."""
    before, effects = _heights(model, model.predict(one)[0]), np.empty(one.shape[1])
    for axis in range(len(effects)):
        moved = one.copy()
        moved[:, axis] = other[:, axis]
        effects[axis] = np.mean((_heights(model, model.predict(moved)[0]) - before) ** 2)
    return effects
