"""How a command ends when it cannot go on."""

from typing import NoReturn

import typer

FAILED = 1
BAD_INPUT = 2


def fail(message: str, code: int = BAD_INPUT) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(code)
