"""The one loop that connects a search to an evaluator."""

from collections.abc import Callable
from contextlib import closing

from gradless.arrays import FloatArray
from gradless.core.search import Search
from gradless.running.evaluator import Evaluator
from gradless.running.progress import ProgressBar

# Sees each generation's points and values, and may return a reason to stop.
Review = Callable[[FloatArray, FloatArray], str | None]


def drive(
    search: Search,
    evaluator: Evaluator,
    review: Review,
    bar: ProgressBar,
    maximize: bool = False,
    first_stream: int = 0,
) -> str:
    """Ask, evaluate and tell until something stops the run, and return the reason.

    A generation that a limit cuts short is reviewed, but the search is not told of it.
    """
    to_points = evaluator.objective.domain.points
    generation, tick = first_stream, bar.tick
    reason = search.stop_reason
    with closing(bar):
        while reason is None:
            asked = to_points(search.ask())
            # Within a generation the points share their random numbers; the next gets new ones.
            streams = getattr(search, "streams", None)
            if streams is None:
                streams = [generation] * len(asked)
            generation += 1
            points, values = evaluator(asked, streams, tick)
            if len(values) == len(asked):
                search.tell(negated(values) if maximize else values)
            reason = review(points, values) or search.stop_reason or evaluator.stop_reason
    return reason


def negated(values: FloatArray) -> FloatArray:
    """Flip the objective's sign. Constraints, in later columns, keep theirs."""
    costs = values.copy()
    costs.reshape(len(costs), -1)[:, 0] *= -1
    return costs
