"""`gradless queue`: one queue, by formula or by simulation."""

import json
import math
from dataclasses import asdict, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from gradless.queues import Simulation, Solution


def queue(
    model: Annotated[str, Argument(help="Kendall notation A/B/c/K/N, such as M/M/3 or M/D/1.")],
    arrival_rate: Annotated[
        float, Option(help="Arrivals per unit of time; with a population, of each member.")
    ],
    service_rate: Annotated[float, Option(help="Services per unit of time, for each server.")],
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
        "arrival_rate": arrival_rate,
        "service_rate": service_rate,
        "abandon_rate": abandon_rate,
        "arrival_cv": arrival_cv,
        "service_cv": service_cv,
    }
    result: Solution | Simulation
    try:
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
        typer.echo(f"Error: {_in_options(str(error), [*numbers])}", err=True)
        raise typer.Exit(2) from error
    if as_json:
        typer.echo(json.dumps({name: _plain(value) for name, value in figures.items()} | facts))
    else:
        _print_table(figures, MEANINGS | {"service_level": f"served within {within}"}, note)


def _in_options(message: str, keywords: list[str]) -> str:
    """Point to this command's options, where a message names Python's keywords."""
    for keyword in keywords:
        option = "--" + keyword.replace("_", "-")
        message = message.replace(f"{keyword}=", option).replace(keyword, option)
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
