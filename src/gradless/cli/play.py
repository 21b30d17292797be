"""`gradless play`: the live playground."""

import contextlib
from typing import Annotated

from typer import Argument, Option

from gradless.cli.errors import fail

PORT = 5006


def play(
    model: Annotated[
        str | None,
        Argument(
            metavar="[FILE.py:NAME]",
            help="Your own controller, or function of two variables, to put under the sliders.",
        ),
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = PORT,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
) -> None:
    """Watch the methods work, and tune them, on a live page served to this machine only."""
    from gradless.core.checks import import_extra

    try:
        import_extra("bokeh", "play")
    except ModuleNotFoundError as error:
        fail(str(error))
    from gradless.playground.loading import ModelError
    from gradless.playground.server import PortError, serve

    try:
        with contextlib.suppress(KeyboardInterrupt):
            serve(model, port, browser)
    except (ModelError, PortError) as error:
        fail(str(error))
