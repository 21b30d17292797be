"""The user's function, packaged with all that is needed to call it in any process."""

import inspect
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from gradless.arrays import FloatArray
from gradless.running.failures import Failure
from gradless.sampling.streams import Streams

if TYPE_CHECKING:
    from gradless.running.programs.folders import Folders

# A chunk ends once it has taken this long, so cheap evaluations travel together and others alone.
CHUNK_SECONDS = 0.01


class Domain(Protocol):
    """Turns a search's rows into points, and points into the function's arguments."""

    def points(self, coordinates: Any) -> FloatArray: ...
    def arguments(self, points: FloatArray) -> Any: ...
    def batch(self, points: FloatArray) -> Any: ...


class Chunk(NamedTuple):
    """The outcome of some evaluations in a row."""

    values: FloatArray  # (n,), or (n, 1 + m) with constraints
    clock: Sequence[float]  # read before the first call of the function, and after each
    failures: dict[int, Failure]
    folder: str | bytes | None = None  # an outside program's: its path, or all of it, packed

    @property
    def durations(self) -> FloatArray:
        """The seconds that each evaluation took. Those of a batch share its time equally."""
        clock, count = np.array(self.clock, float), len(self.values)
        calls = clock[1:] - clock[:-1]
        return calls if len(calls) == count else np.full(count, calls[0] / count)


class Objective:
    """A function, its constraints, and how to call them."""

    folders: "Folders | None" = None

    def __init__(
        self,
        function: Callable[..., Any],
        domain: Domain,
        seed: int,
        batch: bool = False,
        constraints: Sequence[Callable[..., Any]] = (),
    ) -> None:
        self.functions = [function, *constraints]
        self.domain, self.batch, self.constraints = domain, batch, len(constraints)
        self._random = [_takes_rng(each) for each in self.functions]
        self.takes_rng = any(self._random)
        # The rows of a random batch share one generator, so a split would change their values.
        self.indivisible = batch and self.takes_rng
        self._row_shape = (len(self.functions),) if constraints else ()
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        self.seed = seed
        # Building the streams takes as long as many cheap evaluations.
        self._streams: Any = Streams(seed) if self.takes_rng else None

    def blank(self, count: int) -> FloatArray:
        """Return the values of `count` failed evaluations."""
        return np.full((count, *self._row_shape), np.nan)

    def failed(self, count: int, failure: Failure, seconds: float) -> Chunk:
        """Return a chunk of `count` evaluations that failed together."""
        return Chunk(self.blank(count), (0, seconds), dict.fromkeys(range(count), failure))

    def evaluate(self, points: FloatArray, streams: Sequence[int]) -> Chunk:
        """Evaluate the first of `points`, and more until one raises or `CHUNK_SECONDS` pass."""
        if self.batch:
            count = len(points)
            if self.takes_rng:  # One call has one generator.
                count = next((k for k in range(count) if streams[k] != streams[0]), count)
            return self._evaluate_batch(points[:count], streams[0])
        function, random, source = self.functions[0], self._random[0], self._streams
        constrained = bool(self._row_shape)
        value: Any
        values = []
        failures: dict[int, Failure] = {}
        arguments = self.domain.arguments(points)
        clock = [perf_counter()]
        end = clock[0] + CHUNK_SECONDS
        # Indexing an array is quicker than iterating over it.
        for row in range(len(points)):
            try:
                if constrained:
                    value = [
                        _number(each) for each in self._calls(points[row : row + 1], streams[row])
                    ]
                else:
                    x = arguments[row]
                    value = function(x, rng=source(streams[row])) if random else function(x)
                    if not isinstance(value, float):
                        value = _number(value)
            except Exception as error:
                failures[row], value = Failure.of(error), self.blank(1)[0]
            values.append(value)
            clock.append(now := perf_counter())
            if now > end or failures:
                break
        return Chunk(np.array(values, float), clock, failures)

    def _evaluate_batch(self, points: FloatArray, stream: int) -> Chunk:
        count, start = len(points), perf_counter()
        try:
            columns = [_numbers(each, count) for each in self._calls(points, stream)]
            values = np.column_stack(columns) if self._row_shape else columns[0]
        except Exception as error:
            return self.failed(count, Failure.of(error), perf_counter() - start)
        return Chunk(values, (start, perf_counter()), {})

    def _calls(self, points: FloatArray, stream: int) -> list[Any]:
        """Call each function on its own copy of the argument, and its own start of the stream."""
        results = []
        for function, random in zip(self.functions, self._random, strict=True):
            x = self.domain.batch(points) if self.batch else self.domain.arguments(points)[0]
            results.append(function(x, rng=self._streams(stream)) if random else function(x))
        return results


def _takes_rng(function: Callable[..., Any]) -> bool:
    if not callable(function):
        raise TypeError(f"Expected a function, but got {function!r}.")
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return False
    return "rng" in parameters


def _number(value: Any) -> float:
    if isinstance(value, float | int):
        return float(value)
    return float(_numbers(value, 1)[0])


def _numbers(values: Any, count: int) -> FloatArray:
    array = np.asarray(values)
    # Objects such as Decimal and Fraction are numbers, but NumPy would also read None as NaN.
    if array.size != count or array.dtype.kind not in "biufO" or values is None:
        wanted = "one real number" if count == 1 else f"{count} real numbers, one a point"
        got = f"an array of shape {array.shape}" if array.size > 1 else repr(values)
        raise TypeError(f"The function must return {wanted}, but returned {got}.")
    return array.astype(float).reshape(count)
