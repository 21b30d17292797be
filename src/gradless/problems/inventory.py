"""An (s, S) inventory with Poisson demand and backlogging, and its exact cost."""

from dataclasses import dataclass

import numpy as np

from gradless.core.checks import positive_number, real_number, whole_number

Policy = tuple[int, int]
MOST_LEVELS = 10**6


@dataclass(frozen=True)
class Inventory:
    """One product, reviewed each period. When stock is below s, it is brought up to S at once.

    A design is the pair `(s, S)`, and a run starts with S in stock.

    Parameters
    ----------
    demand : float
        The mean of a period's Poisson demand.
    order_cost, unit_cost : float
        The cost of an order, and of each unit in it.
    holding_cost, backlog_cost : float
        The cost of each unit in stock, and of each owed, at the end of a period.
    periods : int
        The length of a run.

    Examples
    --------
    >>> model = Inventory()
    >>> round(model.exact_cost((20, 40)), 3)
    114.176
    >>> 100 < model.simulate((20, 40), np.random.default_rng(0)) < 130
    True
    """

    demand: float = 25.0
    order_cost: float = 32.0
    unit_cost: float = 3.0
    holding_cost: float = 1.0
    backlog_cost: float = 5.0
    periods: int = 30

    def __post_init__(self) -> None:
        positive_number("demand", self.demand)
        for name in ("demand", "order_cost", "unit_cost", "holding_cost", "backlog_cost"):
            if not 0 <= real_number(name, value := getattr(self, name)) < np.inf:
                raise ValueError(f"{name} = {value!r} must be a finite number of 0 or more.")
        object.__setattr__(self, "periods", whole_number("periods", self.periods))

    def simulate(self, policy: Policy, rng: np.random.Generator) -> float:
        """Return the mean cost a period of one run."""
        reorder, full = _read(policy)
        stock, orders, units, held, owed = full, 0, 0, 0, 0
        for demand in rng.poisson(self.demand, self.periods).tolist():
            if stock < reorder:
                orders, units, stock = orders + 1, units + full - stock, full
            stock -= demand
            if stock > 0:
                held += stock
            else:
                owed -= stock
        ordering = self.order_cost * orders + self.unit_cost * units
        return (ordering + self.holding_cost * held + self.backlog_cost * owed) / self.periods

    def exact_cost(self, policy: Policy) -> float:
        """Return the expected value of `simulate`, by following the distribution of the stock."""
        from scipy.signal import convolve
        from scipy.stats import poisson

        reorder, full = _read(policy)
        if full - reorder > MOST_LEVELS:
            raise ValueError(f"policy = {policy!r} spans over {MOST_LEVELS:,} levels of stock.")
        # Everything below is by the level after ordering, from S down to s.
        sold = np.arange(full - reorder + 1)
        levels, demand = full - sold, poisson(self.demand)

        def demand_above(limits: np.ndarray) -> np.ndarray:
            """E[D; D > limit]."""
            return self.demand * demand.sf(limits - 1)

        owed = demand_above(levels) - levels * demand.sf(levels)
        keeping = self.holding_cost * (levels - self.demand + owed) + self.backlog_cost * owed
        runs_low = demand.sf(levels - reorder)
        units = sold * runs_low + demand_above(levels - reorder)
        ordering = self.order_cost * runs_low + self.unit_cost * units
        chances, sales, total = (sold == 0).astype(float), demand.pmf(sold), 0.0
        for period in range(1, self.periods + 1):
            # The last period's sales lead to no order.
            total += chances @ (keeping + ordering * (period < self.periods))
            refilled = chances @ runs_low
            chances = convolve(chances, sales)[: len(sold)]
            chances[0] += refilled
        return float(total / self.periods)


def _read(policy: Policy) -> Policy:
    reorder, full = policy
    if reorder > full or reorder % 1 or full % 1:
        raise ValueError(f"policy = {policy!r} must be whole numbers (s, S) with s at most S.")
    return int(reorder), int(full)
