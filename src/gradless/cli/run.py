"""`gradless run`: carry out a study, or resume it."""

import contextlib
import os
import shlex
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Annotated, Any

import typer
from typer import Argument, Option

from gradless.cli.errors import FAILED, fail


def run(
    study: Annotated[Path, Argument(help="The study, a TOML file.")],
    log: Annotated[
        Path | None, Option(help="The log. By default the study's name, ending in .db.")
    ] = None,
    accept_edits: Annotated[
        bool,
        Option("--accept-edits", help="Resume after an edit that leaves the values as they were."),
    ] = False,
    recheck: Annotated[
        bool,
        Option(help="Before resuming, run two stored points again to see that they still hold."),
    ] = True,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    check: Annotated[
        bool,
        Option("--check", help="Evaluate only the start, show what goes in and out, write no log."),
    ] = False,
) -> None:
    """Find the best settings of a program. The same command resumes a run that was stopped."""
    from gradless.cli import printing
    from gradless.cli.checking import check_study
    from gradless.cli.study_file import StudyError
    from gradless.cli.studying import run_study
    from gradless.core.notebook import printable
    from gradless.core.outputs import UnreadableError
    from gradless.running.log.file import LogError
    from gradless.running.programs.folders import Folders
    from gradless.running.programs.output import OutputError
    from gradless.running.programs.program import ProgramError

    if check and as_json:
        fail("Give --check or --json, not both.")
    again = ["gradless", "run", str(study), *(["--log", str(log)] if log else [])]
    log = (log or study.with_suffix(".db")).resolve()
    folders = Folders(log.with_name(f"{log.stem}-{'check' if check else 'runs'}"))
    notes: list[str] = []
    signals: list[int] = []
    try:
        if check:
            with _signals_interrupt(signals), _warnings_into(notes):
                works = check_study(study, folders, lambda t: typer.echo(printable(t)))
            raise SystemExit(0 if works else FAILED)
        with _signals_interrupt(signals), _only_results_on_stdout(), _warnings_into(notes):
            result = run_study(study, log, folders, accept_edits, recheck)
        code = 0 if result.success else FAILED
    except KeyboardInterrupt as interrupt:
        result = getattr(interrupt, "result", None)  # type: ignore[assignment]
        notes.append("Stopped." if check else f"Stopped. To resume: {shlex.join(again)}")
        code = 128 + (signals[0] if signals else signal.SIGINT)
    except (StudyError, LogError) as error:
        message = str(error).replace("accept_edits=True", "--accept-edits")
        message = message.replace("recheck=False", "--no-recheck")
        fail(message.replace("another log", "another --log"))
    except (OutputError, ProgramError, UnreadableError) as error:
        where = f"\nThe files of the first are in {folders.home / 'failed-1'}" * folders.keeps_any
        fail(f"Every evaluation failed. {printable(str(error))}{where}", FAILED)
    except Exception as error:
        # A fault in the study's own function needs its traceback.
        whole = "".join(traceback.format_exception(error))
        fail(str(error) if isinstance(error, OSError) else whole, FAILED)
    if result is not None:
        print(printing.as_json(result) if as_json else printing.as_text(result))
        notes.insert(0, f"Log: {log}" + f"\nKept folders: {folders.home}" * folders.keeps_any)
    sys.stdout.flush()
    typer.echo(printable("\n".join(notes)), err=True)
    raise typer.Exit(code)


@contextlib.contextmanager
def _signals_interrupt(received: list[int]) -> Iterator[None]:
    """Treat a scheduler's SIGTERM as Ctrl-C."""

    def interrupt(number: int, _: FrameType | None) -> None:
        received.append(number)
        # The next signal of a burst must not cut the tidying short, but a third one insists.
        if len(received) != 2:
            raise KeyboardInterrupt

    before = {each: signal.signal(each, interrupt) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _only_results_on_stdout() -> Iterator[None]:
    """Send what the user's function prints, from any process, to standard error."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


@contextlib.contextmanager
def _warnings_into(notes: list[str]) -> Iterator[None]:
    """Keep the warning about failures for the end, without Python's file and line."""
    from gradless.running.failures import FailedEvaluationsWarning

    def keep(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if category is FailedEvaluationsWarning:
            notes.append(str(message))
        else:
            typer.echo(f"Warning: {message}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = keep
        yield
