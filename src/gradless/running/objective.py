"""The user's function, packaged with all that is needed to call it in any process."""

import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.outputs import Columns, Outputs, as_columns, as_numbers
from gradless.core.trials import NOT_FINITE, Failed, Outcomes
from gradless.running.failures import Failure
from gradless.sampling.streams import Streams

if TYPE_CHECKING:
    from gradless.running.programs.folders import Folders

# A chunk ends once it has taken this long, so cheap evaluations travel together and others alone.
CHUNK_SECONDS = 0.01
_SEVERAL = (
    " To return several outputs, return a dict such as {'mass': 3.1, 'stress': 240}, and name the "
    "one to optimize with objective='mass'. For several objectives, use pareto."
)


class Domain(Protocol):
    """Turns points into the function's arguments."""

    def arguments(self, points: FloatArray) -> Any: ...
    def batch(self, points: FloatArray) -> Any: ...


class Chunk(NamedTuple):
    """What some evaluations in a row returned."""

    size: int
    returned: Any  # an array of plain numbers, or `Columns`
    clock: Sequence[float]  # read before the first call of the function, and after each
    failures: dict[int, Failure]
    folder: str | bytes | None = None  # an outside program's: its path, or all of it, packed
    worker: int | None = None  # which one computed it, unless that was the caller's own process
    ended: float = 0.0  # when that was, by the caller's clock

    @classmethod
    def failed(cls, size: int, failure: Failure, seconds: float) -> "Chunk":
        """Return evaluations that failed together."""
        return cls(size, np.full(size, np.nan), (0, seconds), dict.fromkeys(range(size), failure))

    @property
    def durations(self) -> list[float]:
        """The seconds that each evaluation took. Those of a batch share its time equally."""
        calls = [end - start for start, end in itertools.pairwise(self.clock)]
        return calls if len(calls) == self.size else [calls[0] / self.size] * self.size

    def outcomes(self, outputs: Outputs) -> Outcomes:
        """Read what was returned. `failures` gains each row that cannot be read.

        Rows that are not finite become NaN, the one kind of failure that a search knows.
        """
        count, values, _, failures = self[:4]
        extras: Columns = {}
        residuals = None
        if isinstance(values, dict):
            values, residuals = outputs.reduce(values, count)
            extras, (values, errors) = outputs.extras(values), outputs.read(values, count)
            failures |= {row: Failure.of(errors[row]) for row in errors if row not in failures}
        elif outputs.limits:
            values = outputs.blank(count)
        else:
            values = outputs.bounded(values)
        # For a short chunk, this is a quicker way than NumPy's to see that all is well.
        if math.isfinite(
            sum(values.tolist()) if count < 40 and values.ndim == 1 else np.abs(values).max()
        ):
            return Outcomes(values, extras, {}, residuals)
        failed = np.flatnonzero(~np.isfinite(values.reshape(count, -1)).all(axis=1)).tolist()
        values[failed] = np.nan
        causes = {row: Failed(why.status, why.message) for row, why in failures.items()}
        return Outcomes(values, extras, dict.fromkeys(failed, NOT_FINITE) | causes, residuals)


class Objective:
    """A function, the constraint functions by name, and how to call them."""

    folders: "Folders | None" = None
    _always_named = False

    def __init__(
        self,
        function: Callable[..., Any],
        domain: Domain,
        seed: int,
        batch: bool = False,
        outputs: Outputs | None = None,
        constraints: Mapping[str, Callable[..., Any]] = {},
    ) -> None:
        self._functions, self._names = [function, *constraints.values()], list(constraints)
        self.domain, self.batch, self._outputs = domain, batch, outputs or Outputs()
        self._named = bool(self._outputs.objective or constraints or self._always_named)
        self._random = [_takes_rng(each) for each in self._functions]
        self.takes_rng = any(self._random)
        # The rows of a random batch share one generator, so a split would change their values.
        self.indivisible = batch and self.takes_rng
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        self.seed = seed
        # Building the streams takes as long as many cheap evaluations.
        self._streams: Any = Streams(seed) if self.takes_rng else None

    def evaluate(self, points: FloatArray, streams: Sequence[int]) -> Chunk:
        """Evaluate the first of `points`, and more until one raises or `CHUNK_SECONDS` pass."""
        if self.batch:
            count = len(points)
            if self.takes_rng:  # One call has one generator.
                count = next((k for k in range(count) if streams[k] != streams[0]), count)
            return self._evaluate_batch(points[:count], streams[0])
        function, random, source = self._functions[0], self._random[0], self._streams
        named, values = self._named, []
        failures: dict[int, Failure] = {}
        arguments = self.domain.arguments(points)
        clock = [perf_counter()]
        end = clock[0] + CHUNK_SECONDS
        # Indexing an array is quicker than iterating over it.
        for row in range(len(points)):
            try:
                x = arguments[row]
                value = function(x, rng=source(streams[row])) if random else function(x)
                if named:
                    value = self.outputs_of(value, points[row : row + 1], streams[row])
                elif not isinstance(value, float):
                    value = plain_numbers(value, 1).item()
            except Exception as error:
                failures[row], value = Failure.of(error), {} if named else np.nan
            values.append(value)
            clock.append(now := perf_counter())
            if now > end or failures:
                break
        returned = as_columns(values) if named else np.array(values)
        return Chunk(len(values), returned, clock, failures)

    def _evaluate_batch(self, points: FloatArray, stream: int) -> Chunk:
        count, start = len(points), perf_counter()
        returned: Any
        try:
            returned = self._call(0, self.domain.batch(points), stream)
            if self._named:
                outputs = self.outputs_of(returned, points, stream)
                returned = {key: self._column(key, each, count) for key, each in outputs.items()}
            else:
                returned = plain_numbers(returned, count)
        except Exception as error:
            return Chunk.failed(count, Failure.of(error), perf_counter() - start)
        return Chunk(count, returned, (start, perf_counter()), {})

    def _call(self, index: int, x: Any, stream: int) -> Any:
        function = self._functions[index]
        return function(x, rng=self._streams(stream)) if self._random[index] else function(x)

    def outputs_of(self, returned: Any, points: FloatArray, stream: int) -> dict[str, Any]:
        """Return what the function gave at a point or a batch by name, with the constraints."""
        outputs = self._by_name(returned, len(points))
        for index, name in enumerate(self._names):
            x = self.domain.batch(points) if self.batch else self.domain.arguments(points)[0]
            value = outputs[name] = self._call(1 + index, x, stream)
            if isinstance(value, float):
                continue
            outputs[name] = kept(value)
            if np.asarray(value).dtype == bool:
                raise TypeError(
                    f"The constraint {name} returned {value!r:.40}. It must return a number, which "
                    "is kept at or below zero: for x[0] >= 1, write 1 - x[0]."
                )
        return outputs

    def _by_name(self, returned: Any, count: int) -> dict[str, Any]:
        if (objective := self._outputs.objective) is not None:
            return {str(key): kept(value) for key, value in _items(returned, objective)}
        plain = isinstance(returned, float) and not self.batch
        return {"fun": returned if plain else plain_numbers(returned, count)}

    def _column(self, name: str, value: Any, count: int) -> Any:
        """An extra may be one for the whole batch."""
        sized = isinstance(value, list | tuple) or np.ndim(value)
        if sized and len(value) == count:
            return value if isinstance(value, list | tuple) else np.asarray(value)
        if count > 1 and name in (self._outputs.name, *self._outputs.limits):
            raise ValueError(f"The output {name!r} needs a row for each of {count} points.")
        return [value] * count


class Simulator:
    """A function that knows best how it is to be called, as an outside program does."""

    def as_objective(self, domain: Domain, seed: int) -> Objective:
        raise NotImplementedError

    def digested(self) -> dict[str, bytes]:
        """Return all that decides the values, by name, for the log's fingerprint."""
        raise NotImplementedError


def plain_numbers(values: Any, count: int) -> FloatArray:
    try:
        return as_numbers(values).reshape(count)
    except (TypeError, ValueError):
        wanted = "one real number" if count == 1 else f"{count} real numbers, one a point"
        is_array = isinstance(values, np.ndarray)
        got = f"an array of shape {values.shape}" if is_array else f"{values!r:.200}"
        hint = _SEVERAL * (is_array or isinstance(values, tuple | list | Mapping))
        raise TypeError(f"The function must return {wanted}, but returned {got}.{hint}") from None


def _items(returned: Any, objective: str) -> Any:
    if isinstance(returned, float) and not np.isfinite(returned):
        return [(objective, returned)]
    try:
        return returned._asdict().items() if isinstance(returned, tuple) else returned.items()  # type: ignore[attr-defined]
    except AttributeError:
        got = f"{returned!r:.200}"
        raise TypeError(f"With objective={objective!r}, f must return a dict, not {got}.") from None


def kept(value: Any) -> Any:
    """Return a copy of what a simulator may fill again at its next call."""
    if isinstance(value, np.ndarray):
        return value.copy() if type(value) is np.ndarray else as_numbers(value)
    if type(value) in (list, tuple):
        return type(value)(map(kept, value))
    return {key: kept(each) for key, each in value.items()} if type(value) is dict else value


def _takes_rng(function: Callable[..., Any]) -> bool:
    if not callable(function):
        raise TypeError(f"Expected a function, but got {function!r}.")
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return False
    return "rng" in parameters
