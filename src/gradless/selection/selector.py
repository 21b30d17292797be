"""Selection as an ask/tell search."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.core.checks import one_of, positive_number, probability, whole_number
from gradless.core.outputs import as_columns
from gradless.core.result import Limit
from gradless.core.search import Stop, read_costs
from gradless.selection.confidence import tolerable_odds
from gradless.selection.designs import MOST_DESIGNS
from gradless.selection.feasibility import Levels
from gradless.selection.kim_nelson import KimNelson
from gradless.selection.rarity import least_counts, missable, no_search, search_scores, unseen_doubt
from gradless.selection.record import Record, in_turns
from gradless.selection.replications import read_outputs, unbounded
from gradless.selection.result import INTERVAL_CONFIDENCE
from gradless.selection.rules import OCBA, Rule, TopTwo, shortfall
from gradless.selection.standing import Aim, ScoredStanding, Standing

METHODS = ("auto", "equal", "ocba", "ocba_m", "kn")
MOST_BUDGET = 10**9
DEFAULT_CONFIDENCE = 0.95
# The stop reason of a choice that is clear only because no replication differed from another.
NO_NOISE = "no_noise"

# Equal values may be exact, or may be one draw over and over. The run cannot tell which.
_PCS_WITHOUT_NOISE = 0.5
# Costs of 0.3 and 0.4 are within an indifference of 0.1, although their floats are not.
_ROUNDING = 1e-12
_NOTHING = np.empty(0, np.int64)


class Selector:
    """Finds the best of some noisy designs, which are numbered from 0. It draws nothing itself.

    Parameters
    ----------
    designs : int
        How many designs there are.
    objective, constraints, quantile, budget, method, top, confidence, indifference
        As for `select`. With an `objective`, `tell` takes a dict for each replication.
    first_stage, step, maximize
        As for `select`.
    common_random_numbers : bool
        Say true if you seed each replication with its number in `streams`.
    first_stream : int
        The least number in `streams`.

    Attributes
    ----------
    streams : list of int
        The random stream for each replication of the last `ask`.
    budget : int
        The most replications that will be asked for.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> search = Selector(5, confidence=0.99)
    >>> while search.stop_reason is None:
    ...     designs = search.ask()
    ...     search.tell(rng.normal((designs - 3) ** 2))
    >>> search.recommendation, search.pcs >= 0.99
    (3, True)
    """

    def __init__(
        self,
        designs: int,
        *,
        objective: str | None = None,
        constraints: Mapping[str, Any] | None = None,
        quantile: float | None = None,
        budget: int | None = None,
        method: str = "auto",
        top: int = 1,
        confidence: float | None = None,
        indifference: float | None = None,
        common_random_numbers: bool = False,
        first_stage: int | None = None,
        step: int | None = None,
        maximize: bool = False,
        first_stream: int = 0,
    ) -> None:
        size, self.top = whole_number("designs", designs), whole_number("top", top)
        if size > MOST_DESIGNS:
            raise ValueError(
                f"{size:,} designs are over the limit of {MOST_DESIGNS:,}. Take a sample of them."
            )
        if self.top > size:
            raise ValueError(f"top = {top} is more than the {size} designs.")
        budget = None if budget is None else whole_number("budget", budget)
        self.method = one_of("method", method, METHODS)
        self.outputs = read_outputs(objective, constraints, quantile)
        self.quantile = None if quantile is None else probability("quantile", quantile)
        self._record = Record(size, bool(common_random_numbers))
        self._levels = Levels(self._record) if self.outputs.limits else None
        self._is_plain = self.quantile is None and self._levels is None
        # A quantile is found by counting values, so no rare one can move it far.
        self.seeks_rare_events = self.quantile is None or self._levels is not None
        self.indifference = 0.0
        if indifference is not None:
            self.indifference = positive_number("indifference", indifference)
            if method == "auto" and self.top == 1 and self._is_plain:
                self.method = "kn"
        if confidence is None and (budget is None or self.method == "kn"):
            confidence = DEFAULT_CONFIDENCE
        self.confidence = None if confidence is None else probability("confidence", confidence)
        self.maximize = maximize
        self._aim, self._rule = self._make_aim(), self._make_rule(budget)
        if first_stage is not None:
            self._rule.first_stage = whole_number("first_stage", first_stage, 2)
        self.budget = self._check_budget(budget)
        self._step = None if step is None else whole_number("step", step)
        self._first_stream = whole_number("first_stream", first_stream, 0)
        self._asked = 0
        self._designs = self._attempts = _NOTHING
        self.streams: list[int] = []
        self.stop_reason: str | None = None
        self._plan()

    def _make_aim(self) -> Aim:
        # Kim and Nelson's guarantee is for the very best design, and `pcs` follows it.
        tolerance = 0.0 if self.method == "kn" else self.indifference * (1 + _ROUNDING)
        level = self.quantile and (1 - self.quantile if self.maximize else self.quantile)
        risk = 1 - (self.confidence or DEFAULT_CONFIDENCE)
        return Aim(self.top, tolerance, self.confidence, risk, level)

    def _make_rule(self, budget: int | None) -> Rule:
        record, horizon = self._record, budget if self.confidence is None else None
        if self.method == "auto":
            search = search_scores(len(record.counts), self.top)
            return TopTwo(
                record, self.top, horizon, search if self.seeks_rare_events else no_search()
            )
        if self.method == "equal":
            return Rule(record, self.top, horizon)
        if not self._is_plain:
            raise ValueError(
                f"method = {self.method!r} compares means, and knows of no constraints or "
                "quantile. Use 'auto' or 'equal'."
            )
        if self.method != "kn":
            return OCBA(record, self.top, horizon)
        if not self.indifference:
            raise ValueError(
                "method = 'kn' needs indifference, the least gap between means that matters to you."
            )
        if self.top > 1:
            raise ValueError(f"method = 'kn' finds one design, not top = {self.top}. Use 'auto'.")
        return KimNelson(self._record, self.confidence or DEFAULT_CONFIDENCE, self.indifference)

    def _check_budget(self, budget: int | None) -> int:
        size, each = len(self._record.counts), self._rule.first_stage
        if budget is None:
            budget = MOST_BUDGET if self.method == "kn" else 20_000 + max(100, 2 * each) * size
            budget = min(budget, MOST_BUDGET)
        if budget > MOST_BUDGET:
            raise ValueError(f"budget = {budget:,} is over the limit of {MOST_BUDGET:,}.")
        if budget < each * size:
            raise ValueError(
                f"budget = {budget} cannot pay for the first stage of {each} replications for "
                f"each of {size} designs. The least that works is {each * size}."
            )
        return budget

    def ask(self) -> IntArray:
        """Return the design of each replication to run next. A design may appear many times."""
        if self.stop_reason is not None:
            raise RuntimeError(f"The selection has ended ({self.stop_reason}). Check stop_reason.")
        self._asked, record = len(self._designs), self._record
        if record.paired:
            self.streams = (self._attempts + self._first_stream).tolist()
        else:
            first = self._first_stream + record.spent
            self.streams = list(range(first, first + self._asked))
        return self._designs.copy()

    def tell(self, costs: Any) -> None:
        """Take the values of those replications, in the same order. NaN marks a failure."""
        if self.outputs.objective is not None and self._asked:
            costs = self._read_named(costs)
        costs = read_costs(costs, self._asked, self._levels is not None)
        self.take(self._designs, self.outputs.bounded(costs))

    def _read_named(self, results: Any) -> FloatArray:
        if len(results) != self._asked or isinstance(results, Mapping):
            raise ValueError(f"tell() needs a list of {self._asked} dicts, one a replication.")
        rows = [row if isinstance(row, Mapping) else {self.outputs.name: row} for row in results]
        values, errors = self.outputs.read(as_columns(list(map(dict, rows))), len(rows))
        for error in errors.values():
            raise error
        return self.outputs.costs(values)

    def take(self, designs: IntArray, costs: FloatArray) -> None:
        """Take replications of these designs, whether or not they are the ones asked for.

        Under constraints, each has a row: the objective, and then how far it breaks each limit.
        """
        if self._levels is not None:
            costs = np.where(np.isfinite(costs).all(axis=1, keepdims=True), costs, np.nan)
            self._levels.extend(designs, costs[:, 1:])
            costs = costs[:, 0]
        self._record.extend(designs, -costs if self.maximize else costs)
        self._asked = 0
        for stale in ("standing", "_fewest", "pcs"):
            self.__dict__.pop(stale, None)
        self._plan()

    def foresee(self, out: IntArray, count: int) -> IntArray:
        """Return each design's part of `count` or more replications, beyond so many that are `out`.

        Together they cover the next `ask`, and then a guess at the rounds after it.
        """
        record, usable = self._record, self._record.usable
        wanted = np.bincount(self._designs, minlength=len(out))
        beyond = max(0, int(out.sum()) + count - len(self._designs))
        if record.counts[usable].min() < self._rule.first_stage or not self._is_open(usable):
            level = -(-(beyond + (wanted + record.attempts)[usable].sum()) // usable.sum())
            wanted = np.maximum(wanted, level - record.attempts) * usable
        elif beyond:
            wanted += self._rule.foresee(self.standing, beyond)
        return np.maximum(wanted - out, 0)

    def reach(self, out: IntArray) -> int:
        """Return how many of these replications make up a round, if more follow as it would ask."""
        places = np.flatnonzero(np.isin(out, self._rule.contenders()))[: len(self._designs)]
        lacking = len(self._designs) - len(places)
        return len(out) + lacking if lacking else int(places[-1]) + 1

    def _plan(self) -> None:
        """Work out the next round, or why there is none."""
        record, rule = self._record, self._rule
        left, is_open = self.budget - record.spent, self._is_open(record.usable)
        more, short = shortfall(record.counts, record.usable, rule.floor())
        if not is_open and np.count_nonzero(record.usable) < self.top:
            self.stop_reason = Stop.FAILED
        elif not short and is_open:
            more = self._next_round(max(min(self._step or rule.step(), left), 1))
        self._designs, self._attempts = in_turns(more, record.attempts, left)
        if self.stop_reason is None and not len(self._designs):
            sure = NO_NOISE if is_open and self.constant else Stop.CONVERGED
            self.stop_reason = Limit.BUDGET if more.any() else sure

    def _is_open(self, among: BoolArray) -> bool:
        """Say whether these designs leave anything to decide."""
        return int(np.count_nonzero(among)) >= self.top + (self._levels is None)

    def _next_round(self, n: int) -> IntArray:
        """Return each design's next replications: about `n` in all, or none if the run is over."""
        record, standing = self._record, self.standing
        if self.confidence is not None and self.method != "kn":
            (longest, chosen), (for_chosen, for_rivals) = standing.sides(), self.least_counts
            growth = record.counts[longest] / for_chosen
            if standing.odds() <= tolerable_odds(self._aim.risk, growth):
                # The values agree. What is left is to look for events that they have not shown.
                least = np.where(chosen, for_chosen, for_rivals)
                more = np.maximum(least - record.counts, 0) * record.usable
                if more.any() or standing.chance() >= self.confidence:
                    return more
        return self._rule.plan(standing, n)

    @cached_property
    def standing(self) -> Standing:
        record, aim = self._record, self._aim
        if self._is_plain:
            return Standing(record, aim)
        if self._levels is None:
            return ScoredStanding(record, aim, None)
        feasibility = self._levels.judge(self.outputs, aim.risk)
        return ScoredStanding(record, aim, feasibility)

    @cached_property
    def least_counts(self) -> tuple[int, int]:
        """The replications of a chosen design, and of any other, that the confidence needs."""
        if self.quantile is None or self.seeks_rare_events:
            return least_counts(len(self._record.counts), self._aim.risk)
        return math.ceil(1 / min(self.quantile, 1 - self.quantile)), 0

    @property
    def population(self) -> int:
        """How many replications the next `ask` returns."""
        return len(self._designs)

    @property
    def chosen(self) -> IntArray:
        """The `top` best designs so far, best first. Fewer if too few work, or look feasible."""
        merits = self.standing.merits
        among = self._rule.contenders()
        among = among[merits[among] < np.inf]
        if self.top == 1 and len(among):
            return among[[merits[among].argmin()]]
        return among[np.argsort(merits[among], kind="stable")[: self.top]]

    @property
    def recommendation(self) -> int | None:
        """The best design so far, or None while none can be chosen."""
        return next(iter(self.chosen.tolist()), None)

    @property
    def means(self) -> FloatArray:
        """The estimated means, NaN for a design without a value or that keeps failing."""
        means = self.standing.comparison.means
        return np.where(means < np.inf, -means if self.maximize else means, np.nan)

    @property
    def stderr(self) -> FloatArray:
        """The standard errors of `means`. They are NaN if no replication has differed."""
        return self.standing.comparison.stderr * (np.nan if self.constant else 1.0)

    @property
    def quantiles(self) -> FloatArray | None:
        """Each design's sample quantile, or None if the choice is by means."""
        if (samples := self.standing.samples) is None:
            return None
        found = unbounded(samples.quantiles(from_above=self.maximize))
        return -found if self.maximize else found

    @property
    def quantile_intervals(self) -> FloatArray | None:
        """A row for each design, with the ends of a 95% interval for its quantile."""
        if (samples := self.standing.samples) is None:
            return None
        ends = unbounded(samples.intervals(INTERVAL_CONFIDENCE))
        return -ends[:, ::-1] if self.maximize else ends

    @property
    def p_feasible(self) -> FloatArray:
        """A cautious estimate of the chance that each design meets the constraints."""
        feasibility = self.standing.feasibility
        return self._record.has_value.astype(float) if feasibility is None else feasibility.chances

    @property
    def counts(self) -> IntArray:
        """The replications of each design, failed ones included."""
        return self._record.attempts.copy()

    @property
    def failures(self) -> IntArray:
        """The failed replications of each design."""
        return self._record.failures.copy()

    @property
    def spent(self) -> int:
        """How many replications have been told."""
        return self._record.spent

    @property
    def set_aside(self) -> int:
        """How many designs are out because they kept failing."""
        return int(np.count_nonzero(~self._record.usable))

    @property
    def next_stream(self) -> int:
        """The least stream above all that have been told."""
        record = self._record
        return self._first_stream + (int(record.attempts.max()) if record.paired else record.spent)

    @property
    def constant(self) -> bool:
        """Whether no replication has differed from another of the same design, as one should."""
        if not self._record.constant or (self._levels and not self._levels.constant):
            return False
        # On streams that are known to differ, an event that never strikes has a low rate.
        judged = self.standing.feasibility if self._levels and self._record.paired else None
        return judged is None or bool(np.isnan(judged.events).all())

    @property
    def unseen_loss(self) -> float:
        """The chance of an event in a chosen design that the run could well have missed."""
        return missable(self._fewest[0], self._aim.risk)

    @property
    def unseen_gain(self) -> float:
        """The same for the least replicated of the other designs."""
        return missable(self._fewest[1], self._aim.risk)

    @cached_property
    def _fewest(self) -> tuple[float, float]:
        """Return the fewest values that a chosen design has, and that a working rival has."""
        counts, rivals, chosen = self._record.counts, self._record.usable.copy(), self.chosen
        rivals[chosen] = False
        return (
            counts[chosen].min() if len(chosen) else np.inf if counts[rivals].any() else 0,
            counts[rivals].min() if rivals.any() else np.inf,
        )

    @cached_property
    def pcs(self) -> float:
        """The estimated probability that `chosen` is right, to within any `indifference`."""
        record = self._record
        compared = np.count_nonzero(record.has_value)
        if compared < self.top:
            return 0.0
        chance = 1.0
        if self._is_open(record.has_value):
            chance = self.standing.chance()
            if self.seeks_rare_events:
                chance = min(chance, 1 - unseen_doubt(len(record.counts), *self._fewest))
            if self.constant:
                chance = min(chance, _PCS_WITHOUT_NOISE)
            elif self.guaranteed:
                chance = max(chance, self.confidence or 0.0)
        return float(chance * compared / np.count_nonzero(record.usable))

    @property
    def guaranteed(self) -> bool:
        """Whether Kim and Nelson's procedure ran to its end, with no gaps in its data."""
        record = self._record
        complete = not record.failures[record.usable].any()
        return self.method == "kn" and self.stop_reason == Stop.CONVERGED and complete
