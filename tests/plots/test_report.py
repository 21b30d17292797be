import base64
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import gradless as gl
from gradless.cli.main import app
from gradless.core.trials import Failed
from gradless.plots.failures import causes

pytestmark = pytest.mark.filterwarnings("ignore::gradless.FailedEvaluationsWarning")

HOSTILE = "<script>$a_$\x1b材{{7*7}}"
SHOWN = HOSTILE.replace("\x1b", r"\x1b")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "run.db"


@pytest.fixture
def report(log, read_html):
    def make():
        done = CliRunner().invoke(app, ["report", str(log)], catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return read_html(log.with_suffix(".html").read_text("utf-8"))

    return make


def picture_text(page):
    drawings = [base64.b64decode(address.partition(",")[2]) for address in page.addresses]
    return [text for each in drawings if each for text in ElementTree.fromstring(each).itertext()]


def test_a_report_has_the_answer_the_reason_and_the_causes_all_as_text(log, report):
    def f(p):
        if p["x"] > 0.7:
            raise ValueError(f"{HOSTILE} at {p['x']}\n</pre><iframe>")
        return np.nan if p["x"] < -0.7 else p["x"] ** 2 + p[HOSTILE]

    space = {"x": gl.Real(-1, 1), HOSTILE: gl.Integer(2, 9)}
    result = gl.minimize(f, space=space, sigma={"x": 1}, method="cem", budget=300, seed=0, log=log)
    page, x = report(), result.history.x[:, 0]
    assert result.message in page.text
    assert [SHOWN, "2"] in page.rows
    assert [str((x > 0.7).sum()), "error", f"ValueError: {SHOWN} at #"] in page.rows
    assert [str((x < -0.7).sum()), "nan"] in [row[:2] for row in page.rows]
    assert not {"script", "iframe"} & page.tags
    assert all(address.startswith("data:") for address in page.addresses)
    assert {SHOWN, "best value so far", "failed"} <= set(picture_text(page))


def test_a_live_run_is_reported_and_goes_on(log, report):
    pages = []

    def look(snapshot):
        if snapshot.nfev >= 60 and not pages:
            subprocess.run([sys.executable, "-m", "gradless.cli", "report", log], check=True)
            pages.append(log.with_suffix(".html").read_text("utf-8"))

    result = gl.minimize(
        lambda x: x @ x, [1, 2], method="cmaes", budget=120, log=log, callback=look
    )
    assert "The run is still going." in pages[0]
    assert result.nfev == 120
    assert ["status", "budget"] in report().rows


def test_a_selection_is_reported_with_the_design_that_failed(log, report):
    gl.select(lambda d, rng: rng.normal(1 / d), [0, 1, 9], budget=100, seed=0, log=log)
    page = report()
    assert ["best", "9"] in page.rows
    assert "ZeroDivisionError" in page.rows[-1][2]
    assert {"mean, with 95% interval", "replications", "failed"} <= set(picture_text(page))


def test_a_run_without_any_value_is_reported(log, report):
    with pytest.raises(NameError):
        gl.minimize(lambda x: typo, [1, 2], log=log)  # noqa: F821
    assert "NameError: name 'typo' is not defined" in report().rows[-1][2]


def test_exit_codes_keep_causes_apart_and_job_numbers_do_not():
    def grouped(*messages):
        failed = {i: Failed("error", text) for i, text in enumerate(messages)}
        return [(cause.summary, cause.count, cause.first) for cause in causes(failed)]

    assert grouped("exit 1", "exit 139", "exit 139") == [("exit 139", 2, 1), ("exit 1", 1, 0)]
    assert grouped("dt=1e-05", "dt=-0.25", "tol 0.1") == [("dt=#", 2, 0), ("tol 0.1", 1, 2)]
    assert grouped(*(f"job {i} in /runs/a{i}b died" for i in range(50))) == [
        ("job # in /runs/# died", 50, 0)
    ]


@pytest.mark.parametrize(
    ("source", "output", "told"),
    [
        ("run.db", "run.db", "which the report would destroy"),
        ("run.db", "nowhere/run.html", "cannot be written"),
        ("gone.db", "run.html", "There is no log at"),
        ("notes.txt", "run.html", "cannot be read as a gradless log"),
    ],
)
def test_bad_paths_are_refused_and_the_log_is_kept(log, monkeypatch, source, output, told):
    monkeypatch.chdir(log.parent)
    Path("notes.txt").write_text("Some notes, which are no database.")
    gl.minimize(lambda x: x @ x, [1], method="cmaes", budget=10, log=log)
    done = CliRunner().invoke(app, ["report", source, "-o", output])
    assert done.exit_code == 2
    assert told in done.stderr
    assert gl.load(log).nfev == 10


def test_the_readme_picture_is_made_by_its_script(tmp_path):
    script = Path(__file__).parents[2] / "scripts" / "readme_picture.py"
    subprocess.run([sys.executable, script, tmp_path / "picture.png"], check=True)
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
