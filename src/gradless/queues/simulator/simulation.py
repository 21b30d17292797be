"""`simulate`: check the arguments, plan the run, and gather its results."""

import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import probability, require_memory, whole_number
from gradless.queues import kendall, load
from gradless.queues.arrivals import Schedule
from gradless.queues.distributions import amount
from gradless.queues.network import Network
from gradless.queues.simulator import layout
from gradless.queues.simulator.day import Day, interval_edges
from gradless.queues.simulator.layout import Records
from gradless.queues.simulator.measures import Simulation
from gradless.queues.simulator.observations import Observations
from gradless.sampling.streams import Seed, resolve_seed

_DEFAULT_CUSTOMERS = 1_000_000
_MAX_CUSTOMERS = 10**12
_WARMUP_SHARE = 0.1
_STEPS = np.arange(layout.SECTIONS + 1, dtype=np.float64)


def simulate(
    model: str | Network,
    *,
    customers: int | None = None,
    horizon: float | None = None,
    warmup: float | None = None,
    replications: int = 1,
    interval: ArrayLike | None = None,
    within: float | None = None,
    confidence: float = 0.95,
    records: bool = False,
    seed: Seed = None,
    **parameters: Unpack[kendall.Parameters],
) -> Simulation:
    """Simulate a queue or a network from empty, and estimate how it behaves.

    Parameters
    ----------
    model : str or Network
        Kendall notation, which takes the same keywords as in `solve`. `arrival_rate` and
        `servers` may each be a `Schedule`, and `shift_end` is as for `Station`.
    customers : int, optional
        Stop at this arrival. The default is a million.
    horizon : float, optional
        Stop at this time instead.
    warmup : float, optional
        The customers or the time to leave out, in the same unit as the length of the run. The
        default is a tenth of it, rounded down to whole periods of a `Schedule` or of the
        intervals. With 0 the empty start is part of the question, and overload is allowed.
    replications : int
        Independent runs to pool. They give confidence intervals for a fixed stretch, like a day.
    interval : float or array, optional
        Also measure each interval of this length, in `.by_interval`. It needs `horizon`. A run
        longer than the period of its schedules is folded onto one period. An array gives the
        length of each interval, and the run is folded onto their sum.
    within : float, optional
        The longest wait that counts as in time, for the service level of each interval.
    confidence : float
        The level of the confidence intervals.
    records : bool
        Keep a row for every visit. Otherwise memory does not grow with the length of the run.
    seed : int or Generator, optional
        Under one seed, each customer has the same arrival, service times, patience and route in
        every design. Pass on the `rng` that `select` and `minimize` give to your function.

    Returns
    -------
    Simulation

    Raises
    ------
    DeadlockError
        If full stations come to wait for each other.

    Examples
    --------
    >>> result = simulate("M/D/1", arrival_rate=0.8, service_rate=1, customers=10**6, seed=0)
    >>> result.W.low < 3 < result.W.high
    True

    A morning with 4 agents and an afternoon with 9, two hours at a time:

    >>> from gradless.queues import Schedule
    >>> days = simulate(
    ...     "M/M/c", servers=Schedule([4, 9], durations=240), arrival_rate=0.75, service_rate=0.25,
    ...     horizon=480, interval=120, within=0.5, replications=400, seed=0,
    ... )
    >>> days.by_interval.service_level.mean > 0.8
    array([False, False,  True,  True])
    """
    from gradless.queues.simulator import engine, tables  # Formulas do without Numba.

    if isinstance(model, Network):
        kendall.refuse_parameters(parameters)
        network = model
    else:
        network = kendall.parse(model, parameters).network()
    replications = whole_number("replications", replications)
    edges = _edges(network, interval, horizon, within)
    ends, warmup = _plan(network, customers, horizon, warmup, edges)
    day = None
    if edges is not None:
        within = None if within is None else amount("within", within, zero=True)
        day = Day(network, edges, warmup, float(ends[0][-1]), within, replications)
    seen = Observations(network, probability("confidence", confidence), replications, day)
    # The last to come are often the longest to wait, so a fixed stretch must not leave them out.
    is_stretch = horizon is not None and not warmup
    if is_stretch and day is None:
        end = float(ends[0][-1])
        day = Day(network, np.array([0.0, end]), 0.0, end, None, replications)
    if warmup:
        way_out = " To watch it fill from empty, pass warmup=0."
        load.require_stable_network(network, seen.traffic, way_out)
    seed, written, visits = resolve_seed(seed), tables.tabulate(network), []
    for replication in range(replications):
        key = tables.stream_key((seed, replication))
        state = engine.empty(network, written, ends, day, replication, key, bool(records))
        state = engine.run(network, state)
        if records:
            visits.append(state.visits[: state.run["visits"][0]])
            require_memory(4 * replications * visits[0].nbytes, "records=True", "Shorten the run.")
        engine.follow(network, state, is_stretch)
        seen.add(state, is_stretch)
    return Simulation(seen, None, slice(None), seed, _columns(network, visits) if records else None)


def _edges(
    network: Network, interval: ArrayLike | None, horizon: float | None, within: float | None
) -> FloatArray | None:
    if interval is None:
        if within is not None:
            raise TypeError(
                "within= goes with interval=. For the whole run, call .service_level(time) on "
                "the result."
            )
        return None
    if horizon is None:
        raise TypeError("interval= needs horizon=, the time at which the run ends.")
    return interval_edges(network, interval, amount("horizon", horizon))


def _plan(
    network: Network,
    customers: int | None,
    horizon: float | None,
    warmup: float | None,
    edges: FloatArray | None,
) -> tuple[tuple[FloatArray, IntArray], float]:
    """Return the time or the arrival at which each section ends, and the warm-up."""
    if customers is not None and horizon is not None:
        raise TypeError("Give customers= or horizon=, not both.")
    period, rate = load.longest_period(network), load.outside_rate(network)
    if edges is not None:
        period = max(period, float(edges[-1]))
    if horizon is None:
        name = "customers"
        length: float = whole_number(name, _DEFAULT_CUSTOMERS if customers is None else customers)
        period *= rate
    else:
        name, length = "horizon", amount("horizon", horizon)
    if length * (1 if horizon is None else rate) > _MAX_CUSTOMERS:
        raise ValueError(f"{name} = {length:g} is over the limit of {_MAX_CUSTOMERS:g} customers.")
    if period:
        _require_few_steps(network, edges, length if horizon else rate and length / rate)
    if warmup is None:
        warmup = _WARMUP_SHARE * length
        warmup = math.floor(warmup / period + 1e-9) * period if period else warmup
    elif amount("warmup", warmup, zero=True) >= length:
        raise ValueError(f"warmup = {warmup} must be less than {name} = {length:g}.")
    ends: FloatArray = _STEPS * ((length - warmup) / layout.SECTIONS)
    if period and ends[1] >= period:
        # Sections that hold different parts of the cycle would differ by more than chance.
        ends = np.round(ends / period) * period
    ends += warmup
    ends[-1] = length
    if horizon is None:
        return (np.full(len(ends), math.inf), ends.astype(np.int64)), warmup
    # With no warm-up, its section must end before anything happens at time 0.
    return (ends, np.where(ends > 0, layout.UNLIMITED, 0)), warmup


def _require_few_steps(network: Network, edges: FloatArray | None, duration: float) -> None:
    """Each change of shift and each new interval is an event, as a customer is."""
    shifts = [s.servers for s in network.stations.values() if isinstance(s.servers, Schedule)]
    pace = sum(len(schedule.rates) / schedule.period for schedule in shifts)
    steps = duration * (pace + (0 if edges is None else (len(edges) - 1) / edges[-1]))
    if steps > _MAX_CUSTOMERS:
        raise ValueError(
            f"The run holds {steps:.3g} shifts and intervals, over the limit of "
            f"{_MAX_CUSTOMERS:g}. Check that their lengths are in the model's unit of time."
        )


def _columns(network: Network, visits: list[Records]) -> dict[str, Any]:
    def column(field: str) -> Any:
        return np.concatenate([rows[field] for rows in visits])

    def named(field: str, names: Sequence[object]) -> Any:
        return np.fromiter(names, object)[column(field)]

    times = ("arrival", "start", "finish", "departure", "wait")
    return {
        "replication": np.arange(len(visits)).repeat([len(rows) for rows in visits]),
        "customer": column("customer"),
        "customer_class": named("kind", list(network.paths)),
        "station": named("station", list(network.stations)),
        **{field: column(field) for field in times},
        "outcome": named("outcome", layout.OUTCOMES),
    }
