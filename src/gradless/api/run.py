"""What `minimize` and `select` share: the evaluator, the progress bar, Ctrl-C and the log."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from gradless.arrays import FloatArray
from gradless.core.result import Limit
from gradless.core.search import Search
from gradless.running.driver import drive
from gradless.running.evaluator import Evaluator
from gradless.running.objective import Objective
from gradless.running.progress import ProgressBar

if TYPE_CHECKING:
    from gradless.running.log.file import PathLike, Rows

Outcome = TypeVar("Outcome")
Answer = TypeVar("Answer", covariant=True)


class Course(Protocol[Answer]):
    """One kind of run: it builds the search, follows it and words the result."""

    @property
    def search(self) -> Search: ...

    @property
    def negates(self) -> bool:
        """Whether the search must be told the objective with its sign flipped."""

    def begin(self, budget: int | None) -> None:
        """Build a search that brings the run to `budget`, from wherever it stands."""

    def review(self, points: FloatArray, values: FloatArray) -> str | None:
        """See a generation, and perhaps return a reason to stop."""

    def keep(self, points: FloatArray, values: FloatArray) -> None:
        """Take evaluations that the search was not told of."""

    def adopt(self, rows: "Rows", state: dict[str, Any]) -> None:
        """Take the evaluations and the `state` of another search, before `begin`."""

    def state(self) -> dict[str, Any]:
        """Return, as JSON values, what a reader of the log cannot tell from the evaluations."""

    def progress(self) -> tuple[int, str]: ...

    def result(self, status: str) -> Answer: ...


@dataclass(frozen=True)
class Problem(Generic[Outcome]):
    """What to run.

    Attributes
    ----------
    budget, cap : int
        What the user gave, and the most evaluations if that is None.
    seeded : bool
        Whether the user chose the seed.
    course : callable
        Builds the course, once the workers are starting.
    describe : callable
        Returns, for the log, the problem as JSON values and the user's objects by name.
    """

    objective: Objective
    budget: int | None
    cap: int
    seeded: bool
    course: Callable[[Evaluator], Course[Outcome]]
    describe: Callable[[], tuple[dict[str, Any], dict[str, Any]]]


def run(
    problem: Problem[Outcome],
    *,
    log: "PathLike | None",
    accept_edits: bool,
    progress: bool | None,
    **running: Any,
) -> Outcome:
    """Carry out a run. `running` holds the evaluator's options."""
    if log is not None:
        from gradless.api.resume import run_logged  # A plain run does not pay for SQLite.

        return run_logged(problem, log, accept_edits, progress, running)
    with Evaluator(problem.objective, budget=problem.budget or problem.cap, **running) as evaluator:
        course = problem.course(evaluator)
        course.begin(problem.budget)
        bar = ProgressBar(progress, problem.budget, course.progress)
        try:
            status = drive(course.search, evaluator, course.review, bar, course.negates)
        except KeyboardInterrupt as interrupt:
            attach_result(interrupt, course, evaluator)
            raise
    return course.result(status)


def attach_result(interrupt: KeyboardInterrupt, course: Course[Any], evaluator: Evaluator) -> None:
    """Give Ctrl-C the best so far, with the generation that it cut short."""
    course.keep(*evaluator.collect())
    result = interrupt.result = course.result(Limit.INTERRUPTED)  # type: ignore[attr-defined]
    interrupt.add_note(f"The best so far is this exception's .result:\n{result}")
