"""Kendall's notation, A/B/c/K/N, and the numbers that go with it."""

import math
import re
from typing import NamedTuple, TypedDict

from gradless.core.checks import one_of
from gradless.queues.arrivals import Population, Schedule, Source
from gradless.queues.distributions import (
    Deterministic,
    Distribution,
    Erlang,
    Exponential,
    Gamma,
    Hyperexponential,
    amount,
    distribution,
)
from gradless.queues.network import Network, ShiftEnd, Station, count, fixed_servers

_LETTER = r"(M|D|GI?|E_?[1-9]\d*|H(?:_?\d+)?)"
_SIZE = r"(\d+|INF|∞|C)"
_NOTATION = re.compile(rf"{_LETTER}/{_LETTER}/{_SIZE}(?:/{_SIZE})?(?:/{_SIZE})?(?:\+([MDG]))?")
_FAMILIES = {"M": Exponential, "D": Deterministic, "E": Erlang, "H": Hyperexponential}


class Parameters(TypedDict, total=False):
    """The keywords that `solve` and `simulate` take with a Kendall string."""

    servers: float | Schedule | None
    shift_end: ShiftEnd
    arrival_rate: float | Schedule | None
    service_rate: float | None
    abandon_rate: float | None
    arrival_cv: float | None
    service_cv: float | None
    interarrival: Distribution | None
    service: Distribution | None
    patience: Distribution | None


class Queue(NamedTuple):
    """One station and its arrivals."""

    station: Station
    arrivals: Source
    # "G" with a mean and a cv stands for any such distribution, not for the gamma that fills in.
    service_shape_known: bool

    def network(self) -> Network:
        return Network({"queue": self.station}, {"queue": self.arrivals})


def parse(notation: str, given: Parameters, *, for_formula: bool = False) -> Queue:
    """Return the queue that `notation` and its numbers describe."""
    for keyword in given:
        one_of("The keyword", keyword, Parameters.__annotations__)
    if not isinstance(notation, str):
        raise TypeError(f"model = {notation!r} must be a Kendall string or a Network.")
    match = _NOTATION.fullmatch(notation.upper().replace(" ", ""))
    if not match:
        raise ValueError(
            f"{notation!r} is not Kendall notation. Write A/B/c, A/B/c/K or A/B/c/K/N, such as "
            "'M/M/3' or 'M/E2/1/10'. A and B are M, D, G, H2, or E with its stages; the servers "
            "c, capacity K and population N are numbers or 'inf'. The letter c stands for "
            "servers=."
        )
    gap_letter, service_letter, *sizes, patience_letter = match.groups()
    servers, capacity, population = _sizes(notation, sizes, given.get("servers"))
    no_line = not isinstance(servers, Schedule) and servers >= min(capacity, population)
    if for_formula and service_letter == "G" and no_line:
        # Where nobody can wait, the formulas need only the mean of the service.
        service_letter = "G" if given.get("service") or given.get("service_cv") is not None else "M"
    service = _times(service_letter, "service", "service", given)
    patience = None
    if patience_letter or given.get("patience") or given.get("abandon_rate"):
        letter = patience_letter or ("G" if given.get("patience") else "M")
        patience = _times(letter, "abandon", "patience", given)
    arrivals: Source
    if isinstance(schedule := given.get("arrival_rate"), Schedule):
        others = given.get("interarrival") or given.get("arrival_cv")
        if gap_letter != "M" or population < math.inf or others:
            raise ValueError(
                "A Schedule is a Poisson stream. Start the notation with M, and give no "
                "population, interarrival or arrival_cv."
            )
        arrivals = schedule
    else:
        arrivals = _times(gap_letter, "arrival", "interarrival", given)
        if population < math.inf:
            arrivals = Population(int(population), arrivals)
    rule = given.get("shift_end", "finish")
    station = Station(
        service, servers=servers, capacity=capacity, patience=patience, shift_end=rule
    )
    return Queue(station, arrivals, service_letter[0] != "G" or bool(given.get("service")))


def _sizes(
    notation: str, sizes: list[str | None], servers: float | Schedule | None
) -> tuple[float | Schedule, float, float]:
    """Return the servers, the capacity and the population."""
    if sizes[0] == "C" and servers is None:
        raise TypeError(f"{notation!r} needs servers=, or a number in place of c.")
    if sizes[0] != "C" and servers is not None:
        raise TypeError(f"{notation!r} gives a number for c. Drop servers=, or write the letter c.")

    def size(name: str, text: str | None) -> float:
        if text != "C":
            return count(name, int(text)) if text and text.isdigit() else math.inf
        if servers is None or isinstance(servers, Schedule):
            raise ValueError(f"The {name} in {notation!r} must be one fixed number. Write it out.")
        return fixed_servers(servers)

    on_duty = servers if isinstance(servers, Schedule) else size("servers", sizes[0])
    return on_duty, size("capacity", sizes[1]), size("population", sizes[2])


def refuse_parameters(given: Parameters) -> None:
    """A Network carries its own numbers."""
    if given:
        raise TypeError(f"{', '.join(given)} cannot go with a Network, which has its own numbers.")


def _times(letter: str, prefix: str, keyword: str, given: Parameters) -> Distribution:
    """Return the distribution passed as `keyword`, or the one that the rate and cv describe."""
    rate_name, cv_name = f"{prefix}_rate", f"{prefix}_cv"
    rate, cv, explicit = given.get(rate_name), given.get(cv_name), given.get(keyword)
    family, stages = letter[0], letter.lstrip("MDGIEH_")
    if explicit is not None:
        if rate is not None or cv is not None:
            raise TypeError(f"{keyword}= has its own mean and spread. Drop its rate and cv.")
        times = distribution(keyword, explicit)
        amount(f"The mean of {keyword}", times.mean)
        fits = isinstance(times, _FAMILIES.get(family, Distribution))
        if not fits or (family == "E" and getattr(times, "stages", 0) != int(stages)):
            raise ValueError(f"{keyword} = {times} is not {letter}. Write G in its place.")
        return times
    if rate is None:
        raise TypeError(f"This queue needs {rate_name}=, or a distribution as {keyword}=.")
    mean = 1 / amount(rate_name, rate)
    if family in "MDE":
        if cv is not None:
            raise ValueError(f"{letter} fixes {cv_name}. Drop it, or write G in place of {letter}.")
        if family == "E":
            return Erlang(stages=int(stages), mean=mean)
        return Exponential(mean=mean) if family == "M" else Deterministic(mean)
    if cv is None:
        spread = "" if keyword == "patience" else f"{cv_name}= (standard deviation over mean) or "
        raise TypeError(f"{letter} needs {spread}a distribution as {keyword}=.")
    spread_ratio = amount(cv_name, cv, zero=True)
    if family == "G":
        return Gamma(mean=mean, sd=spread_ratio * mean) if spread_ratio else Deterministic(mean)
    if spread_ratio < 1 or stages not in ("", "2"):
        raise ValueError(
            f"{letter} cannot be made from {cv_name} = {cv}. Use H2 with a cv of at least 1, "
            f"or pass a Hyperexponential as {keyword}=."
        )
    # Two moments leave one freedom. By custom, each phase carries half of the mean.
    first = (1 + math.sqrt((spread_ratio**2 - 1) / (spread_ratio**2 + 1))) / 2
    weights = [first, 1 - first]
    return Hyperexponential(means=[mean / (2 * weight) for weight in weights], weights=weights)
