"""Selection as an ask/tell search."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import one_of, positive_number, probability, whole_number
from gradless.core.result import Limit
from gradless.core.search import Stop, read_costs
from gradless.selection.comparison import Comparison, compare
from gradless.selection.confidence import chance_correct, tie_odds, tolerable_odds
from gradless.selection.designs import MOST_DESIGNS
from gradless.selection.kim_nelson import KimNelson
from gradless.selection.rarity import least_counts, missable, unseen_doubt
from gradless.selection.record import Record, in_turns
from gradless.selection.rules import OCBA, Rule, TopTwo, shortfall

METHODS = ("auto", "equal", "ocba", "ocba_m", "kn")
MOST_BUDGET = 10**9
DEFAULT_CONFIDENCE = 0.95
# The stop reason of a choice that is clear only because no replication differed from another.
NO_NOISE = "no_noise"

# Equal values may be exact, or may be one draw over and over. The run cannot tell which.
_PCS_WITHOUT_NOISE = 0.5
_RULES = {"auto": TopTwo, "equal": Rule, "ocba": OCBA, "ocba_m": OCBA}
_NOTHING = np.empty(0, np.int64)


class Selector:
    """Finds the best of some noisy designs, which are numbered from 0. It draws nothing itself.

    Parameters
    ----------
    designs : int
        How many designs there are.
    budget, method, top, confidence, indifference, first_stage, step, maximize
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
        self.indifference = 0.0
        if indifference is not None:
            self.indifference = positive_number("indifference", indifference)
            if method == "auto" and self.top == 1:
                self.method = "kn"
        if confidence is None and (budget is None or self.method == "kn"):
            confidence = DEFAULT_CONFIDENCE
        self.confidence = None if confidence is None else probability("confidence", confidence)
        self.maximize = maximize
        self._record = Record(size, bool(common_random_numbers))
        self._rule = self._make_rule(budget)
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

    def _make_rule(self, budget: int | None) -> Rule:
        if self.method != "kn":
            horizon = budget if self.confidence is None else None
            return _RULES[self.method](self._record, self.top, horizon)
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

    def tell(self, costs: ArrayLike) -> None:
        """Take the values of those replications, in the same order. NaN marks a failure."""
        self.take(self._designs, read_costs(costs, self._asked))

    def take(self, designs: IntArray, values: FloatArray) -> None:
        """Take replications of these designs, whether or not they are the ones asked for."""
        self._record.extend(designs, -values if self.maximize else values)
        self._asked = 0
        for stale in ("_compared", "_fewest", "pcs"):
            self.__dict__.pop(stale, None)
        self._plan()

    def foresee(self, out: IntArray, count: int) -> IntArray:
        """Return each design's part of `count` or more replications, beyond so many that are `out`.

        Together they cover the next `ask`, and then a guess at the rounds after it.
        """
        record, usable = self._record, self._record.usable
        wanted = np.bincount(self._designs, minlength=len(out))
        beyond = max(0, int(out.sum()) + count - len(self._designs))
        if record.counts[usable].min() < self._rule.first_stage or usable.sum() <= self.top:
            level = -(-(beyond + (wanted + record.attempts)[usable].sum()) // usable.sum())
            wanted = np.maximum(wanted, level - record.attempts) * usable
        elif beyond:
            wanted += self._rule.foresee(self._compared, beyond)
        return np.maximum(wanted - out, 0)

    def reach(self, out: IntArray) -> int:
        """Return how many of these replications make up a round, if more follow as it would ask."""
        places = np.flatnonzero(np.isin(out, self._rule.contenders()))[: len(self._designs)]
        lacking = len(self._designs) - len(places)
        return len(out) + lacking if lacking else int(places[-1]) + 1

    def _plan(self) -> None:
        """Work out the next round, or why there is none."""
        record, rule = self._record, self._rule
        left, usable = self.budget - record.spent, np.count_nonzero(record.usable)
        more, short = shortfall(record.counts, record.usable, rule.floor())
        if usable < self.top:
            self.stop_reason = Stop.FAILED
        elif not short and usable > self.top:
            more = self._next_round(max(min(self._step or rule.step(), left), 1))
        self._designs, self._attempts = in_turns(more, record.attempts, left)
        if self.stop_reason is None and not len(self._designs):
            sure = NO_NOISE if usable > self.top and record.constant else Stop.CONVERGED
            self.stop_reason = Limit.BUDGET if more.any() else sure

    def _next_round(self, n: int) -> IntArray:
        """Return each design's next replications: about `n` in all, or none if the run is over."""
        record, comparison = self._record, self._compared
        if self.confidence is not None and self.method != "kn":
            risk, (for_chosen, for_rivals) = 1 - self.confidence, self.least_counts
            growth = record.counts[comparison.leader] / for_chosen
            if tie_odds(comparison).sum() <= tolerable_odds(risk, growth):
                # The values agree. What is left is to look for events that they have not shown.
                least = np.where(comparison.chosen, for_chosen, for_rivals)
                more = np.maximum(least - record.counts, 0) * record.usable
                if more.any() or chance_correct(comparison, self.top) >= self.confidence:
                    return more
        return self._rule.plan(comparison, n)

    @cached_property
    def _compared(self) -> Comparison:
        # Kim and Nelson's guarantee is for the very best design, and `pcs` follows it.
        tolerance = 0.0 if self.method == "kn" else self.indifference
        return compare(self._record, self._record.usable, self.top, tolerance, self.confidence)

    @cached_property
    def least_counts(self) -> tuple[int, int]:
        """The replications of a chosen design, and of any other, that the confidence needs."""
        return least_counts(len(self._record.counts), self._risk)

    @property
    def _risk(self) -> float:
        return 1 - (self.confidence or DEFAULT_CONFIDENCE)

    @property
    def population(self) -> int:
        """How many replications the next `ask` returns."""
        return len(self._designs)

    @property
    def chosen(self) -> IntArray:
        """The `top` best designs so far, best first. Fewer if too few have given a value."""
        means = self._compared.means
        among = self._rule.contenders()
        among = among[means[among] < np.inf]
        if self.top == 1 and len(among):
            return among[[means[among].argmin()]]
        return among[np.argsort(means[among], kind="stable")[: self.top]]

    @property
    def recommendation(self) -> int | None:
        """The best design so far, or None while none can be chosen."""
        return next(iter(self.chosen.tolist()), None)

    @property
    def means(self) -> FloatArray:
        """The estimated means, NaN for a design without a value or that keeps failing."""
        means = self._compared.means
        return np.where(means < np.inf, -means if self.maximize else means, np.nan)

    @property
    def stderr(self) -> FloatArray:
        """The standard errors of `means`. They are NaN if no replication has differed."""
        return self._compared.stderr * (np.nan if self.constant else 1.0)

    @property
    def counts(self) -> IntArray:
        """The replications of each design, failed ones included."""
        return self._record.attempts.copy()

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
        """Whether no replication has differed from another of the same design."""
        return self._record.constant

    @property
    def unseen_loss(self) -> float:
        """The chance of an event in a chosen design that the run could well have missed."""
        return missable(self._fewest[0], self._risk)

    @property
    def unseen_gain(self) -> float:
        """The same for the least replicated of the other designs."""
        return missable(self._fewest[1], self._risk)

    @cached_property
    def _fewest(self) -> tuple[float, float]:
        """Return the fewest values that a chosen design has, and that a working rival has."""
        counts, rivals, chosen = self._record.counts, self._record.usable.copy(), self.chosen
        rivals[chosen] = False
        return (
            counts[chosen].min() if len(chosen) else 0,
            counts[rivals].min() if rivals.any() else np.inf,
        )

    @cached_property
    def pcs(self) -> float:
        """The estimated probability that `chosen` is right, to within any `indifference`."""
        record = self._record
        compared = np.count_nonzero(record.usable & (record.counts > 0))
        if compared < self.top:
            return 0.0
        chance = 1.0
        if compared > self.top:
            doubt = unseen_doubt(len(record.counts), *self._fewest)
            chance = min(chance_correct(self._compared, self.top), 1 - doubt)
            if record.constant:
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
