"""Whether to trust the answer, and the banner that sums that up."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import moocore
import numpy as np

from gradless.api.load import LoggedRun, LoggedSelection
from gradless.core.digits import counted, in_full
from gradless.core.dominance import corners, in_ranges, leading
from gradless.core.fit import Fit
from gradless.core.front import Front
from gradless.core.resolution import among
from gradless.core.result import Limit, Result
from gradless.core.search import Stop
from gradless.core.variables import Choice
from gradless.plots.fit import residual_series
from gradless.plots.labels import what_differs
from gradless.plots.report.answer import chance_text
from gradless.plots.report.constraints import Standing, constraint_check
from gradless.plots.report.parts import Check, Level, listed
from gradless.plots.report.subject import (
    has_answer,
    has_values,
    is_unfinished,
    objective_name,
    trial_noun,
)
from gradless.selection.selector import DEFAULT_CONFIDENCE

# A variable lies on a bound that is within this share of its first step.
_ON_BOUND = 1e-4
# If so large a share of the evaluations failed, the banner says so.
_MANY_FAILURES = 0.5
# Residuals follow a pattern if they change sign this many standard errors too seldom. Chance
# does that to one series in 2,000.
_PATTERN_ERRORS = 3.3
# What is left of the first misfit after an exact fit is rounding, whose pattern means nothing.
_EXACT = 1e-12
# A front is still advancing if its last quarter of evaluations added this share of its hypervolume,
# which is measured from a little beyond its worst values.
_ADVANCING, _BEYOND = 0.05, 1.1
# What a banner without a warning has to say.
_ALWAYS_TOLD, _TOLD_IF_NOTED = ("Constraints", "Confidence", "Convergence"), ("Bounds", "Failures")
_ENDINGS: dict[str, str] = {
    Stop.CONVERGED: "converged: it found nothing better nearby. A better optimum may lie elsewhere",
    Stop.EXHAUSTED: "tried every possible setting, so none is better",
    Stop.STALLED: "stopped improving, without showing that the answer is an optimum",
    Stop.DIVERGED: "ran off without limit, so the answer is no optimum",
    Stop.FAILED: "found only failures around it",
    Stop.FLAT: "saw no effect from changing some or all of the variables",
    "infeasible": "had found nothing that meets the constraints",
    "unproven": "had not shown that the constraints hold",
    Limit.TARGET: "reached its target",
    Limit.BUDGET: "went on until its budget was spent",
    Limit.MAX_TIME: "went on until its time ran out",
    Limit.CALLBACK: "was stopped by its callback",
}


class Banner(NamedTuple):
    level: Level
    headline: str
    reasons: list[str]


def checks(run: LoggedRun, limits: list[Standing]) -> list[Check]:
    result, found = run.result, [constraint_check(run, limits)] if limits else []
    if isinstance(result, LoggedSelection):
        found += _confidence(run, result) if has_values(run) else []
    elif has_answer(run):
        found += [*_bounds(result), *_noise(run, result)]
        found += [*_pattern(result), *_determination(result)] if isinstance(result, Fit) else []
    return [*found, _ending(run), *_failures(run)]


def banner(run: LoggedRun, found: list[Check]) -> Banner:
    """Return a verdict that is as bad as the worst finding."""
    level = max(check.level for check in found)
    reasons = [
        check.text
        for check in sorted(found, key=lambda check: -check.level)
        if check.level >= Level.WARNING
    ]
    if not run.result.nfev and not has_values(run):
        return Banner(Level.WARNING, "There are no results yet", reasons)
    if not has_values(run):
        return Banner(Level.BAD, f"No answer: every {trial_noun(run)} failed", reasons)
    if level == Level.BAD:
        headline = "No usable answer" + " so far" * is_unfinished(run)
    elif is_unfinished(run):
        headline = "Not finished: this is only the answer so far"
    elif level == Level.WARNING:
        headline = "Treat this answer with caution"
    else:
        headline, level = "Finished, and no check raised a warning", Level.GOOD
        reasons = [
            check.text
            for check in found
            if check.topic in _ALWAYS_TOLD or (check.topic in _TOLD_IF_NOTED and check.level)
        ]
    return Banner(level, headline, reasons)


def _ending(run: LoggedRun) -> Check:
    result = run.result
    made = counted(result.nfev, trial_noun(run))
    if is_unfinished(run):
        state = "is still going" if result.status == Limit.RUNNING else "was interrupted"
        text = (
            f"The study is open, with {made} so far"
            if run.by_hand
            else f"The run {state}, after {made}"
        )
        text += f", and awaits {run.pending:,} more." if run.by_hand and run.pending else "."
        return Check("Progress", Level.WARNING, text + _late_gain(run))
    level = Level.GOOD if result.success else Level.WARNING
    if not has_answer(run):
        return Check("Ending", Level.BAD, f"The run ended after {made}, without an answer.")
    if isinstance(result, LoggedSelection):
        unmet = "" if result.success else ", short of what was asked"
        return Check("Ending", level, f"The run ended after {made}{unmet}.")
    text = f"After {made}, the search {_ENDINGS.get(result.status, 'ended')}."
    if isinstance(result, Fit) and result.status in (Limit.BUDGET, Limit.MAX_TIME):
        text += " The fit had converged." if result.success else " The fit had not converged."
    elif result.status in (Limit.BUDGET, Limit.MAX_TIME, Limit.CALLBACK):
        more = _prospects(run)
        level, text = max(level, more.level), f"{text} {more.text}"
    if run.plan.target is not None and result.status != Limit.TARGET:
        text += f" The target of {in_full(run.plan.target)} was not reached."
    return Check("Convergence", level, text)


def _prospects(run: LoggedRun) -> Check:
    """Say what a search that was cut short has achieved."""
    result, history = run.result, run.result.history
    start = history.fun[0] if history.feasible[0] else math.nan
    if isinstance(result, Result) and not result.stderr and result.fun == start:
        return Check("Convergence", Level.WARNING, "It found nothing better than its start.")
    if isinstance(result, Front) and _late_share(result) >= _ADVANCING:
        text = "The front was still advancing, so a longer run should find a better one."
        return Check("Convergence", Level.WARNING, text + _late_gain(run))
    text = "The answer is the best that it found, and a longer run may improve on it."
    return Check("Convergence", Level.NOTE, text + _late_gain(run))


def _late_gain(run: LoggedRun) -> str:
    """Under noise, the best single value says nothing of progress."""
    result = run.result
    if isinstance(result, Front) and not math.isnan(share := _late_share(result)):
        return (
            f" The last quarter of the evaluations gave {share:.1%} of the front's "
            "hypervolume, the size of the region that it beats."
        )
    if not isinstance(result, Result) or result.stderr or len(best := result.history.best) < 4:
        return ""
    before, after = (among(best[i], result.history.fun) for i in (len(best) * 3 // 4 - 1, -1))
    if math.isnan(best[len(best) * 3 // 4 - 1]):
        return ""
    change = "did not change" if before == after else f"went from {before} to {after}"
    return f" In the last quarter of the evaluations, the best {objective_name(run)} {change}."


def _late_share(front: Front) -> float:
    """Return the share of the hypervolume that came in the last quarter, or NaN under noise."""
    if not len(front) or front.stderr.any():
        return math.nan
    history, final = front.history, front.fun * front.history.signs
    is_early = history.feasible & (np.arange(len(history)) < len(history) * 3 // 4)
    early = history.fun[is_early] * history.signs
    ends, reference = corners(final), np.full(final.shape[1], _BEYOND)
    before, after = (
        moocore.hypervolume(in_ranges(costs, *ends).clip(0, _BEYOND), ref=reference)
        for costs in (early[leading(early)], final)
    )
    return max(1 - before / after, 0)


def _bounds(result: Result | Front) -> Iterator[Check]:
    space, is_front = result.history.space, isinstance(result, Front)
    point = space.point(result.best().x if isinstance(result, Front) else result.x)
    is_free = space.low < space.high
    is_free &= [not isinstance((space.variables or {}).get(name), Choice) for name in space.names]
    if not (is_free & (np.isfinite(space.low) | np.isfinite(space.high))).any():
        return
    # Within a wide range, a value counts as on its bound only if it also has the bound's size.
    near = _ON_BOUND * np.fmin(space.first_steps(point), np.fmax(np.abs(point), 1))
    near[space.steps > 0] = 0
    held = [
        f"{name} ({side} end, {in_full(ends[i])})"
        for i, name in enumerate(space.names)
        for side, ends in (("low", space.low), ("high", space.high))
        if is_free[i] and abs(point[i] - ends[i]) <= near[i]
        if not isinstance(result, Fit) or name in result.at_bound
    ]
    subject = "compromise" if is_front else "answer"
    if not held:
        yield Check("Bounds", Level.GOOD, f"The {subject} lies inside every variable's range.")
        return
    text = f"The {subject} lies on a bound of {listed(held)}. A wider range may give a better one."
    yield Check("Bounds", Level.NOTE, text)


def _noise(run: LoggedRun, result: Result | Front) -> Iterator[Check]:
    if not np.any(result.stderr) and run.options.get("noisy") and is_unfinished(run):
        text = "Results vary from run to run, and this one has not been repeated. It may be lucky."
        yield Check("Noise", Level.WARNING, text)
    elif not np.any(result.stderr):
        yield Check("Noise", Level.GOOD, "The run treated each result as exact, without noise.")
    elif np.isnan(result.stderr).any():
        text = (
            "Results vary from run to run, and the answer was not repeated enough to say how much."
        )
        yield Check("Noise", Level.WARNING, text)
    else:
        text = (
            "Results vary from run to run. The number after ± is a standard error: the true mean "
            "is within two of those about 19 times in 20."
        )
        yield Check("Noise", Level.NOTE, text)


def _pattern(fit: Fit) -> Iterator[Check]:
    """Apply Wald and Wolfowitz's runs test to each series, in the order that it was given."""
    misfits = fit.history.fun[np.isfinite(fit.history.fun)]
    if fit.fun <= _EXACT * misfits[0]:
        return
    found = []
    for name, values in residual_series(fit.residuals).items():
        above = values[np.abs(values) > 0] > 0
        count, pairs = len(above), 2.0 * above.sum() * (~above).sum()
        changes, expected = int(np.diff(above).sum()), pairs / max(count, 1)
        error = math.sqrt(max(expected * (expected - 1), 0) / max(count - 1, 1))
        if changes < expected - _PATTERN_ERRORS * error and error:
            whose = f"those of {name}" if name else "they"
            found.append(
                f"{whose} change sign {counted(changes, 'time')}, not about {expected:.0f}"
            )
    if found:
        text = (
            f"The residuals follow a pattern: {listed(found)}. So the model misses something, or "
            "the errors of neighbours are linked. Either way, the standard errors are too small."
        )
        yield Check("Residuals", Level.WARNING, text)


def _determination(fit: Fit) -> Iterator[Check]:
    if fit.undetermined:
        text = f"The data cannot determine {listed(fit.undetermined)}: other values fit as well."
        yield Check("Parameters", Level.WARNING, text)
    elif not (fit.covariance.diagonal() > 0).any() and np.isnan(fit.covariance).any():
        yield Check("Parameters", Level.NOTE, "Their standard errors are not known.")
    else:
        text = (
            "The data determine the parameters. If the model is right, each true value is within "
            "about two standard errors."
        )
        yield Check("Parameters", Level.GOOD, text)


def _confidence(run: LoggedRun, result: LoggedSelection) -> Iterator[Check]:
    wanted = run.options.get("confidence")
    aim = wanted or DEFAULT_CONFIDENCE
    claim = "the choice is right" if has_answer(run) else "no design meets the constraints"
    text = f"The chance that {claim} is estimated at {chance_text(result.pcs)}"
    if np.isnan(result.stderr).all():
        text = (
            "No chance can be given that the choice is right, as no design's results have varied."
        )
        yield Check("Confidence", Level.WARNING, text)
    elif result.guaranteed and result.success:
        text = (
            f"The procedure guarantees a chance of {100 * aim:g}% that "
            "the choice is right, if the results are normally distributed and the best design "
            f"leads by {run.options['indifference']:g} or more."
        )
        yield Check("Confidence", Level.GOOD, text)
    elif result.pcs >= aim:
        yield Check("Confidence", Level.GOOD, f"{text}.")
    else:
        text += f", below the {100 * aim:g}% {'that was asked for' if wanted else 'that is usual'}."
        causes = ["The leading designs may be tied"] * (len(result.counts) > 1)
        causes += ["A design may lie close to a limit"] * bool(result.constraints)
        text += f" {', or '.join([*causes, 'more replications are needed']).capitalize()}."
        yield Check("Confidence", Level.WARNING, text)
    if len(lost := np.flatnonzero(np.isnan(result.means) & (result.counts > 0))):
        # Beside the leader, even one design is named by what sets it apart.
        [_, *names], _ = what_differs([result.designs[i] for i in (result.ranking[0], *lost)])
        text = f"{counted(len(lost), 'design')} failed and could not be judged, namely"
        yield Check("Designs left out", Level.WARNING, f"{text} {listed(names)}.")


def _failures(run: LoggedRun) -> Iterator[Check]:
    result = run.result
    if result.failures and has_values(run):
        is_many = result.failures >= _MANY_FAILURES * result.nfev
        text = (
            f"{result.failures:,} of {counted(result.nfev, trial_noun(run))} failed, so nothing is "
            "known of how good those would have been."
        )
        yield Check("Failures", Level.WARNING if is_many else Level.NOTE, text)
