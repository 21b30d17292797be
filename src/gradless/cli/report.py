"""`gradless report`: a logged run as one HTML file."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gradless.cli.errors import fail
from gradless.cli.show import log_of

# Every report has this near its start.
_END_OF_TITLE = " · gradless</title>".encode()
_HEAD_BYTES = 4096


def report(
    log: Annotated[Path, Argument(help="The log of a live or finished run, or its study.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The file to write. By default the log's name with .html."),
    ] = None,
) -> None:
    """Write one offline page: what was asked, the answer, how far to trust it, and what failed."""
    from gradless.api.load import load_run
    from gradless.core.checks import import_extra
    from gradless.running.log.file import is_database

    try:
        for module in ("matplotlib", "jinja2"):
            import_extra(module, "plot")
        run = load_run(log := log_of(log))
        is_named, output = output is not None, (output or log.with_suffix(".html")).expanduser()
        if not (is_named or _is_free_for_a_report(output)):
            fail(f"{output} exists, and is not an earlier report. Name the file to write with -o.")
        if output.is_file() and is_database(output):
            fail(f"{output} is a database, which the report would destroy. Give -o another name.")
    except (ImportError, OSError, ValueError) as error:
        fail(str(error))
    from gradless.plots.report.page import render

    try:
        output.write_text(render(run, log.name), "utf-8")
    except OSError as error:
        fail(f"{output} cannot be written ({error.strerror}). Give -o another name.")
    print(f"Wrote {output}")


def _is_free_for_a_report(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return not os.path.lexists(path)
    with path.open("rb") as file:
        return _END_OF_TITLE in file.read(_HEAD_BYTES)
