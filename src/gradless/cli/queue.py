"""`gradless queue`: one queue, by formula or by simulation."""

import json
import math
from dataclasses import asdict, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from gradless.queues import Schedule, Simulation, Solution


def queue(
    model: Annotated[str, Argument(help="Kendall notation A/B/c/K/N, such as M/M/3 or M/D/1.")],
    arrival_rate: Annotated[
        str,
        Option(
            metavar="FLOAT[,...]",
            help="Arrivals per unit of time; with a population, of each member. "
            "With --interval, one for each interval, such as 2,6,1.",
        ),
    ],
    service_rate: Annotated[float, Option(help="Services per unit of time, for each server.")],
    servers: Annotated[
        str | None,
        Option(metavar="INTEGER[,...]", help="The c of M/M/c, or one for each interval."),
    ] = None,
    interval: Annotated[
        float | None,
        Option(help="Simulate days that are made of intervals this long, and report on each."),
    ] = None,
    days: Annotated[int, Option(min=1, help="With --interval: how many, each from empty.")] = 200,
    abandon_rate: Annotated[
        float | None, Option(help="The rate at which each waiting customer gives up.")
    ] = None,
    arrival_cv: Annotated[
        float | None, Option(help="For G and H2: the gaps' standard deviation over their mean.")
    ] = None,
    service_cv: Annotated[float | None, Option(help="The same for the service times.")] = None,
    within: Annotated[
        float | None, Option(help="Also give the share of arrivals served within this wait.")
    ] = None,
    simulate: Annotated[
        bool, Option("--simulate", help="Simulate, with 95% intervals, in place of a formula.")
    ] = False,
    customers: Annotated[
        int | None, Option(help="How many to simulate (a million). Implies --simulate.")
    ] = None,
    seed: Annotated[int | None, Option(help="Makes a simulation repeatable.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Work out the waits, line lengths and losses of a queue."""
    from gradless import queues
    from gradless.queues.formulas.solution import MEANINGS

    numbers: dict[str, Any] = {
        "service_rate": service_rate,
        "abandon_rate": abandon_rate,
        "arrival_cv": arrival_cv,
        "service_cv": service_cv,
    }
    result: Solution | Simulation
    steps = {"arrival_rate": arrival_rate, "servers": servers}
    try:
        numbers |= {name: _steps(name, text, interval) for name, text in steps.items()}
        if interval is not None:
            day: dict[str, Any] = {"within": within, "replications": days, "seed": seed}
            horizon = _day_length(numbers, interval)
            result = queues.simulate(
                model, customers=customers, horizon=horizon, interval=interval, **day, **numbers
            )
            _print_day(result, as_json)
            return
        if simulate or customers is not None:
            result = queues.simulate(model, customers=customers, seed=seed, **numbers)
            facts = {"reliable": result.reliable, "message": result.message, "seed": result.seed}
            note = f"Simulated with seed {result.seed}. {result.message}"
        else:
            result = queues.solve(model, **numbers)
            facts = {"exact": result.exact, "method": result.method}
            note = f"{'Exact' if result.exact else 'Approximate'}: {result.method}."
        figures = {name: getattr(result, name) for name in MEANINGS}
        if within is not None:
            figures["service_level"] = result.service_level(within)
    except (TypeError, ValueError) as error:
        typer.echo(f"Error: {_in_options(str(error), [*numbers | steps])}", err=True)
        raise typer.Exit(2) from error
    if as_json:
        typer.echo(json.dumps({name: _plain(value) for name, value in figures.items()} | facts))
    else:
        _print_table(figures, MEANINGS | {"service_level": f"served within {within}"}, note)


def _steps(name: str, text: str | None, interval: float | None) -> "float | Schedule | None":
    """Return one number, or a Schedule for several."""
    from gradless.queues import Schedule
    from gradless.queues.distributions import amount

    if text is None:
        return None
    try:
        values = [int(part) if part.strip().isdigit() else float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{name}= {text!r} must be a number, or several with commas.") from None
    if len(values) == 1:
        return values[0]
    if interval is None:
        raise ValueError(f"{name}= has {len(values)} steps. Give their length as --interval.")
    return Schedule(values, amount("--interval", interval))


def _day_length(numbers: dict[str, Any], interval: float) -> float:
    from gradless.queues import Schedule

    counts = {len(value.rates) for value in numbers.values() if isinstance(value, Schedule)}
    if len(counts) != 1:
        raise ValueError(
            "--interval needs a list for arrival_rate= or servers=, such as 2,6,1. "
            "Two lists must be equally long."
        )
    return counts.pop() * interval


def _print_day(result: "Simulation", as_json: bool) -> None:
    if as_json:
        columns = result.by_interval.table()
        plain = {name: [*map(_plain, column.tolist())] for name, column in columns.items()}
        typer.echo(json.dumps(plain | {"seed": result.seed}))
    else:
        typer.echo(f"{result.by_interval}\nSimulated with seed {result.seed}.")


def _in_options(message: str, keywords: list[str]) -> str:
    """Point to this command's options, where a message names Python's keywords."""
    for keyword in keywords:
        option = "--" + keyword.replace("_", "-")
        message = message.replace(f"{keyword}=", option)
        if "_" in keyword:  # "servers" is also a plain word.
            message = message.replace(keyword, option)
    return message.replace("gl.queues.simulate", "--simulate")


def _plain(figure: Any) -> Any:
    """JSON has no NaN or infinity, so an end that is unknown is null."""
    if is_dataclass(figure) and not isinstance(figure, type):
        return {name: _plain(value) for name, value in asdict(figure).items()}
    return figure if math.isfinite(figure) else None


def _print_table(figures: dict[str, Any], meanings: dict[str, str], note: str) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table("Measure", "Value", "Meaning", box=None, pad_edge=False)
    for name, figure in figures.items():
        value = f"{figure:.6g}" if isinstance(figure, float) else str(figure)
        table.add_row(name, value, meanings[name])
    console = Console(highlight=False, markup=False)
    console.print(table)
    console.print(note)
