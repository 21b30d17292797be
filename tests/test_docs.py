import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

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
