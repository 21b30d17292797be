"""Run the code of the manual's pages, and write what it gives back into them.

    python scripts/pages.py docs/tutorials/control.md ...

A page runs from top to bottom as one script, in an empty folder. Its `python` blocks always run. A
`text` block that directly follows one is its output, and PNG images that directly follow either are
its figures. A comment on the line above a block changes what is done:

    <!-- file: solver.py -->    Save the block under this name, and do not run it.
    <!-- run -->                Run each line as a command, without a shell. It must exit with 0.
    <!-- run: exit 1 -->        The same, for a command that must exit with 1.
    <!-- run: kill at PATH -->  Kill the command once PATH exists, as a crash would.
    <!-- varies -->             Above a `text` block: the tests do not compare it.
"""

import io
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

BLOCK = re.compile(
    r"^(?:<!-- (?P<note>(?:file: |run).*?) -->\n+)?```(?P<language>\w*)\n(?P<code>(?s:.*?))^```$"
    r"(?:\n+(?P<varies><!-- varies -->\n+)?```text\n(?P<output>(?s:.*?))^```$)?"
    r"(?P<images>(?:\n+!\[[^]]*\]\(.*\.png\)$)*)",
    re.M,
)
NUMBER = re.compile(r"([-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")
TIMING = re.compile(r"[\d.,]+ ?(?:s|ms|µs|seconds?)\b")
FIRST_USE_NOTICE = re.compile(r"gradless: compiling.*\n")
END_OF_BLOCK = "\x1e"
# Another processor rounds differently, which sends a search along a slightly different path.
TOLERANCE = 0.1
COUNT_TOLERANCE = 0.35
NEARLY_ZERO = 1e-4
DOTS_PER_INCH = 100
COLOURS = 256  # A palette makes a plot's PNG a third of the size.


@dataclass(frozen=True)
class Step:
    """A block that has run, with the page's record of its output."""

    block: re.Match[str]
    printed: str

    @property
    def is_stale(self) -> bool:
        shown = self.block["output"]
        return shown is not None and not self.block["varies"] and not agree(shown, self.printed)


def blocks_of(text: str) -> list[re.Match[str]]:
    """Return the blocks that are run or saved."""
    return [b for b in BLOCK.finditer(text) if b["note"] or b["language"] == "python"]


def images_of(block: re.Match[str]) -> list[str]:
    """Return the links of a block's figures. Only Python draws any."""
    return [] if block["note"] else re.findall(r"\]\((.*\.png)\)$", block["images"], re.M)


def run_page(text: str, folder: Path) -> list[Step]:
    """Run a page in `folder`, and leave its figures there under their file names."""
    blocks = blocks_of(text)
    script = folder / "page.py"
    script.write_text(
        "\n".join(["import pages as _pages", "_pages.begin()", *map(_code, blocks)]), "utf-8"
    )
    done = subprocess.run(
        [sys.executable, "-u", script],
        capture_output=True,
        encoding="utf-8",
        cwd=folder,
        env=_environment(),
    )
    if done.returncode:
        raise RuntimeError(f"The page failed.\n{done.stdout[-2000:]}\n{done.stderr}")
    anywhere = FIRST_USE_NOTICE.sub("", done.stdout).replace(f"{folder.resolve()}{os.sep}", "")
    printed = anywhere.split(END_OF_BLOCK)[:-1]
    return [Step(block, _trimmed(each)) for block, each in zip(blocks, printed, strict=True)]


def agree(shown: str, printed: str) -> bool:
    """Say whether two outputs differ only in spacing, timings and last digits."""
    ours, theirs = (NUMBER.split(TIMING.sub("", text)) for text in (shown, printed))
    words = [["".join(part.split()) for part in parts[::2]] for parts in (ours, theirs)]
    return words[0] == words[1] and all(map(_close, ours[1::2], theirs[1::2]))


def rewrite(page: Path) -> None:
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder:
        for step in reversed(run_page(text, Path(folder))):
            if step.block["output"] is not None:
                start, end = step.block.span("output")
                text = text[:start] + step.printed + text[end:]
            for link in images_of(step.block):
                (page.parent / link).write_bytes(Path(folder, Path(link).name).read_bytes())
    page.write_text(text, "utf-8")


def _close(shown: str, printed: str) -> bool:
    a, b = (float(number.replace(",", "")) for number in (shown, printed))
    if "." not in shown + printed and "e" not in shown + printed:
        return math.isclose(a, b, rel_tol=COUNT_TOLERANCE)
    last_digit = 10.0 ** -len(shown.partition(".")[2]) if "." in shown and "e" not in shown else 0
    return math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=max(NEARLY_ZERO, 1.5 * last_digit))


def _trimmed(printed: str) -> str:
    return "".join(line.rstrip() + "\n" for line in printed.strip("\n").splitlines())


def _code(block: re.Match[str]) -> str:
    kind, _, detail = (block["note"] or "").partition(": ")
    call = {"file": "save", "run": "run_commands"}.get(kind)
    code = f"_pages.{call}({block['code']!r}, {detail!r})" if call else block["code"]
    return f"{code}\n_pages.end_block({[Path(link).name for link in images_of(block)]})"


def _environment() -> dict[str, str]:
    """Return that of a reader who has activated this Python's virtual environment."""

    def before(name: str, folder: Path) -> str:
        return os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))

    return os.environ | {
        "PATH": before("PATH", Path(sys.executable).parent),
        "PYTHONPATH": before("PYTHONPATH", Path(__file__).resolve().parent),
        "PYTHONUTF8": "1",
        "MPLBACKEND": "Agg",
        "COLUMNS": "100",
    }


# The page's script calls the rest.


def begin() -> None:
    warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
    warnings.showwarning = lambda message, kind, *_: print(f"{kind.__name__}: {message}")


def save(text: str, name: str) -> None:
    Path(name).write_text(text, "utf-8")


def run_commands(lines: str, ending: str) -> None:
    for command in filter(None, (shlex.split(line, comments=True) for line in lines.splitlines())):
        with subprocess.Popen(command, stderr=subprocess.STDOUT) as process:
            if ending.startswith("kill at "):
                _kill_at(process, Path(ending.removeprefix("kill at ")))
            elif process.wait() != int(ending.removeprefix("exit ") or 0):
                sys.exit(f"{shlex.join(command)} exited with {process.returncode}.")


def _kill_at(process: subprocess.Popen[bytes], sign: Path) -> None:
    while not sign.exists():
        if process.poll() is not None:
            sys.exit(f"The command ended before {sign} appeared.")
        time.sleep(0.01)
    process.kill()


def end_block(images: list[str]) -> None:
    """Save the newest figures as `images`, and mark the end of the block's output."""
    if images:
        import matplotlib.pyplot as plt
        from PIL import Image

        for name, number in zip(images, plt.get_fignums()[-len(images) :], strict=True):
            drawn = io.BytesIO()
            plt.figure(number).savefig(drawn, dpi=DOTS_PER_INCH)
            picture = Image.open(drawn).convert("RGB")
            picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(name, optimize=True)
        plt.close("all")
    print(end=END_OF_BLOCK)


if __name__ == "__main__":
    for argument in sys.argv[1:] or sys.exit(__doc__):
        rewrite(Path(argument))
