"""Failed evaluations: what is kept of one, and what the user is told about them all."""

import inspect
import traceback
import warnings
from dataclasses import dataclass
from typing import Any, Self

import cloudpickle

from gradless.core.checks import FailedEvaluationsWarning

# If this many evaluations raise before any returns, the function has a bug.
HOPELESS = 20


@dataclass
class Failure:
    """Why an evaluation gave no value. `status` is "error", "timeout", "crash" or "nan"."""

    status: str
    message: str
    exception: BaseException | None = None
    remote_traceback: str = ""

    @classmethod
    def of(cls, error: BaseException) -> Self:
        return cls("error", f"{type(error).__name__}: {error}", error)

    @property
    def traceback(self) -> str:
        if self.remote_traceback or self.exception is None:
            return self.remote_traceback or self.message
        return "".join(traceback.format_exception(self.exception))

    def to_raise(self) -> BaseException:
        error = self.exception or RuntimeError(self.message)
        if self.remote_traceback:
            error.add_note(f"Where it was raised:\n{self.remote_traceback}")
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        # A traceback cannot be pickled, and many exceptions cannot be rebuilt from a pickle.
        try:
            exception = cloudpickle.loads(cloudpickle.dumps(self.exception))
        except Exception:
            exception = None
        text = self.traceback if self.exception else self.remote_traceback
        return Failure, (self.status, self.message, exception, text)


class FailureCount:
    """Counts failures, and tells a function that sometimes fails from one that cannot work."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.total = 0
        self.first: Failure | None = None
        self._explained = 0
        self._raised = 0

    def note(self, failures: dict[int, Failure], finished: int) -> None:
        """Take a chunk's failures. `finished` counts the run's evaluations, these included."""
        self.first = self.first or next(iter(failures.values()))
        self._explained += len(failures)
        self._raised += sum(failure.status == "error" for failure in failures.values())
        if self.hopeless(finished):
            raise self.first.to_raise()

    def recall(self, failure: Failure) -> None:
        """Take a failure from a log."""
        self.total += 1
        if failure.status != "nan":
            self.first = self.first or failure
            self._explained += 1
            self._raised += failure.status == "error"

    def all_raised(self, finished: int) -> bool:
        return self._raised == finished > 0

    def hopeless(self, finished: int) -> bool:
        return self._raised == finished >= HOPELESS

    def conclude(self, finished: int) -> None:
        """At the end of a run, raise if every evaluation raised, and warn if some failed."""
        if self.first is None:
            return
        if self.all_raised(finished):
            raise self.first.to_raise()
        warnings.warn(
            f"{self._explained:,} of {finished:,} evaluations failed, and the run went on. "
            f"The first:\n{self.first.traceback}",
            FailedEvaluationsWarning,
            stacklevel=levels_to_user(),
        )


def levels_to_user() -> int:
    """Return the `stacklevel` at which a warning points to the user's own line."""
    frame, levels = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("gradless."):
        frame, levels = frame.f_back, levels + 1
    return levels
