import pkgutil
import re
import runpy
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

import gradless as gl
from gradless import problems

ROOT = Path(__file__).parents[1]
pages = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "pages.py")))
PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if pages.blocks_of(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs_and_shows_what_it_prints(page, tmp_path):
    for step in pages.run_page((ROOT / page).read_text("utf-8"), tmp_path):
        if step.is_stale:
            assert step.printed == step.block["output"], f"Run: python scripts/pages.py {page}"


@pytest.mark.parametrize(
    ("printed", "agrees"),
    [
        ("rate =  0.5031 after 44 runs, in 12 s", True),
        ("rate = 0.7 after 40 runs, in 0.3 s", False),
        ("rate = -0.5 after 40 runs, in 0.3 s", False),
        ("rate = 0.5 after 400 runs, in 0.3 s", False),
        ("rate = nan after 40 runs, in 0.3 s", False),
        ("gain = 0.5 after 40 runs, in 0.3 s", False),
    ],
)
def test_outputs_may_differ_only_in_timings_and_last_digits(printed, agrees):
    assert pages.agree("rate = 0.5012 after 40 runs, in 0.3 s", printed) == agrees


def test_rewriting_fills_in_the_outputs_of_code_and_commands(tmp_path):
    template = (
        "<!-- file: double.py -->\n```python\nprint(2 * 21)\n```\n\n"
        "<!-- run -->\n```sh\npython double.py\n```\n\n```text\n{}```\n\n"
        "```python\nprint(6 + 1)\n```\n\n```text\n{}```\n\nProse.\n\n```text\nA diagram\n```\n"
    )
    page = tmp_path / "page.md"
    page.write_text(template.format("", "old\n"), "utf-8")
    pages.rewrite(page)
    assert page.read_text("utf-8") == template.format("42\n", "7\n")


def test_the_front_page_lists_every_page():
    listed = re.findall(r"^- \[.*?\]\((.*?)\)", (ROOT / "docs/index.md").read_text("utf-8"), re.M)
    found = {page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md")}
    assert sorted(listed) == sorted(found - {"index.md"})


def undocumented(module, names):
    things = {name: getattr(module, name) for name in names}
    # A dataclass without a docstring is given its signature as one.
    return [n for n, thing in things.items() if (thing.__doc__ or f"{n}(").startswith(f"{n}(")]


@pytest.mark.parametrize("name", ["", "queues", "mdp", "ordinal"])
def test_every_public_name_has_a_docstring_for_the_reference(name):
    module = getattr(gl, name) if name else gl
    assert not undocumented(module, module.__all__)


@pytest.mark.parametrize("name", [each.name for each in pkgutil.iter_modules(problems.__path__)])
def test_every_ready_model_has_docstrings_for_the_reference(name):
    module = import_module(f"gradless.problems.{name}")
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    assert not undocumented(module, [n for n in own if callable(vars(module)[n]) and n[0] != "_"])
