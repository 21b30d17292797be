import base64
import itertools
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.optimize import LinearConstraint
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
    assert [SHOWN, "2", ""] in page.rows
    cause = f"ValueError: {SHOWN} at #\n</pre><iframe>"
    assert [str((x > 0.7).sum()), "error", cause] in page.rows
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
    assert "Not finished" in pages[0]
    assert report().banner == "good"


def test_a_selection_is_reported_with_the_design_that_failed(log, report):
    gl.select(lambda d, rng: rng.normal(1 / d), [0, 1, 9], budget=100, seed=0, log=log)
    page = report()
    assert "The choice is 9, whose mean" in page.text
    assert "1 design failed and could not be judged, namely 0." in page.text
    assert page.banner == "warning"
    assert "ZeroDivisionError" in page.rows[-1][2]
    assert {"mean, with 95% interval", "replications", "failed"} <= set(picture_text(page))


def test_a_run_without_any_value_is_reported(log, report):
    with pytest.raises(NameError):
        gl.minimize(lambda x: typo, [1, 2], log=log)  # noqa: F821
    page = report()
    assert "NameError: name 'typo' is not defined" in page.rows[-1][2]
    assert page.banner == "bad"
    assert "No answer: every evaluation failed" in page.text


def row_of(page, name, cells=4):
    return next(row for row in page.rows if row[0] == name and len(row) == cells)


def tank(p):
    """The least cost is 30, with the volume at its limit and the wall at its bound."""
    return {"cost": 10 * p["r"] + p["wall"], "volume": p["r"] ** 3, "sag": [p["r"], 3.5 * p["r"]]}


TANK = {"space": {"r": gl.Real(1, 8, log=True), "wall": gl.Real(10, 20)}, "objective": "cost"}


def test_the_questions_are_answered_in_order_with_each_constraint_and_bound(log, report):
    limits = {"volume": (8, None), "sag": (None, 10)}
    result = gl.minimize(tank, **TANK, constraints=limits, budget=150, seed=0, log=log)
    page = report()
    words = (
        "Find the lowest cost, by varying 2 variables, within 2 constraints.",
        "The budget was 150 evaluations.",
        "from 1 to 8, on a log scale",
        "The cost is 30 at",
        "How far to trust it",
        "Which variables matter",
        "No evaluation failed.",
    )
    assert sorted(words, key=page.text.index) == list(words)
    assert ["volume", "at least 8", "8", "Holds, and binds: no margin"] in page.rows
    assert ["sag[1]", "at most 10", "7", "Holds, with 3 to spare"] in page.rows
    assert "lies on a bound of wall (low end, 10)." in page.text
    _, rounded, whole = row_of(page, "r", 3)
    assert (rounded, float(whole or rounded)) == ("2", result.x["r"])
    assert page.banner == "good"


@pytest.mark.parametrize(("least", "banner"), [(1, "warning"), (1000, "bad")])
def test_an_interrupted_answer_has_a_warning_that_names_any_broken_limit(
    log, report, least, banner
):
    calls = itertools.count()

    def f(p):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return tank(p)

    with pytest.raises(KeyboardInterrupt):
        gl.minimize(f, **TANK, constraints={"volume": (least, None)}, seed=0, log=log)
    page, volume = report(), gl.load(log).outputs["volume"]
    assert page.banner == banner
    assert "The run was interrupted, after 5 evaluations." in page.text
    assert float(row_of(page, "volume")[2]) == pytest.approx(volume, rel=1e-5)
    assert ("The answer breaks the limit on volume." in page.text) == (volume < least)


def test_a_budget_that_was_spent_without_any_gain_has_a_warning(log, report):
    result = gl.minimize(lambda x: x @ x, [0, 0], method="cmaes", budget=7, seed=0, log=log)
    page = report()
    assert (result.success, page.banner) == (True, "warning")
    assert "It found nothing better than its start." in page.text


def test_equalities_and_linear_constraints_are_stated(log, report):
    rules = [LinearConstraint([1, -2], 3, 3), {"type": "eq", "fun": lambda x: x[0] - 1}]
    gl.minimize(lambda x: x @ x, [1, 2], constraints=rules, seed=0, log=log)
    page = report()
    assert ["x0 − 2 x1", "exactly 3", "3", "Holds"] in page.rows
    assert ["g0", "exactly 0", "0", "Holds"] in page.rows


def test_a_tie_has_no_success_banner_and_its_means_are_rounded_and_never_wrap(log, report):
    options = {"common_random_numbers": False, "budget": 100, "seed": 0, "log": log}
    result = gl.select(lambda d, rng: rng.normal(1234, 50), range(20), **options)
    page = report()
    assert result.success
    assert page.banner == "warning"
    assert f"estimated at {int(1000 * result.pcs) / 10:g}%, below the 95%" in page.text
    cell = row_of(page, "chosen")[2]
    mean, error = (Decimal(each) for each in cell.split(" ± "))
    assert mean.as_tuple().exponent == error.as_tuple().exponent
    assert len(error.as_tuple().digits) == 2
    assert float(mean) == pytest.approx(result.means[result.index], abs=float(error) / 10)
    assert f'<td class="whole">{cell}</td>' in log.with_suffix(".html").read_text("utf-8")


def test_a_selection_that_nothing_meets_shows_the_nearest(log, report):
    def simulate(design, rng):
        return {"cost": design["staff"], "wait": rng.normal(10 / design["staff"], 0.1)}

    designs, limits = [{"site": "A", "staff": n} for n in (1, 2)], {"wait": (None, 1)}
    gl.select(simulate, designs, objective="cost", constraints=limits, quantile=0.9, log=log)
    page = report()
    assert page.banner == "bad"
    assert "the lowest 0.9 quantile of cost, within 1 constraint." in page.text
    assert "All the designs below have site=A." in page.text
    assert row_of(page, "wait")[3].startswith("Broken")
    assert "Nothing tried meets" in page.text


def test_a_few_replications_beyond_a_limit_only_seem_to_break_it(log, report):
    def simulate(design, rng):
        return {"cost": design, "wait": rng.normal(100)}

    gl.select(simulate, 2, objective="cost", constraints={"wait": (None, 1)}, budget=6, log=log)
    assert "Nothing tried seems to meet" in report().text


def test_one_event_in_a_few_replications_does_not_show_that_a_rate_is_low(log, report):
    # At a rate of 5%, 70 replications show one event or none 13 times in 100.
    calls = itertools.count()

    def simulate(design, rng):
        return {"cost": 1, "late": next(calls) == 3}

    limits = {"late": (None, 0.05)}
    gl.select(simulate, 1, objective="cost", constraints=limits, budget=70, log=log)
    page = report()
    assert "It is not certain that the limit on late holds." in page.text
    assert row_of(page, "late")[3].endswith("too few repeats to be sure")
    assert "tied" not in page.text


@pytest.mark.parametrize("most", [6, 0])
def test_a_front_is_reported_whether_or_not_it_is_empty(log, report, most):
    goals, limits = {"cost": "minimize", "volume": "maximize"}, {"sag": (None, most)}
    gl.pareto(tank, space=TANK["space"], objectives=goals, constraints=limits, budget=30, log=log)
    page = report()
    assert "trade-offs between low cost and high volume" in page.text
    assert (page.banner == "bad") == (most == 0)
    assert row_of(page, "sag[1]")[3].startswith("Holds" if most else "Broken")


@pytest.mark.parametrize(
    ("gain", "share", "banner"), [(0, "0.0%", "good"), (0.5, "54.3%", "warning")]
)
def test_a_front_that_was_still_advancing_is_not_called_finished(log, report, gain, share, banner):
    # The ends enclose 0.21, and (0.5, 0.5) adds 0.25 to that.
    script = iter([(0, 1), (1, 0), *[(2, 2)] * 17, (1 - gain, 1 - gain)])
    gl.pareto(lambda x: next(script), bounds=[(0, 1)] * 3, budget=20, noisy=False, log=log)
    page = report()
    assert page.banner == banner
    assert f"gave {share} of the front's hypervolume" in page.text


def test_a_study_by_hand_is_reported_before_its_first_result(log, report):
    gl.Study(**TANK, budget=9, log=log).ask(2)
    page = report()
    assert page.banner == "warning"
    assert "with 0 evaluations so far, and awaits 2 more." in page.text


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("format1", "The constraint holds."),
        ("format1_noisy", "The value is -0.119 ± 0.033"),
        ("format1_select", "estimated at 98.4%"),
    ],
)
def test_a_log_of_format_1_is_reported(log, report, name, told):
    shutil.copy(Path(__file__).parents[1] / "running" / "fixtures" / f"{name}.db", log)
    assert told in report().text


def test_one_exit_code_with_two_reasons_is_two_causes_and_the_commoner_is_first():
    def failure(steps, reason):
        lines = [f"iteration {i}" for i in range(steps)] + [reason, "Aborting."]
        return Failed("error", "\n".join(["exit 1", "Its standard error ended:", *lines]))

    failed = [failure(i, "no licence") for i in range(30)]
    failed += [failure(i % 7, f"bad cell {i}") for i in range(300)]
    failed += [Failed("error", f"exit {code}") for code in (2, 2, 139)]
    assert [(each.count, each.summary) for each in causes(dict(enumerate(failed)))] == [
        (300, "exit 1\nbad cell #\nAborting."),
        (30, "exit 1\nno licence\nAborting."),
        (2, "exit 2"),
        (1, "exit 139"),
    ]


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


@pytest.mark.parametrize(("wave", "noise"), [(0.4, 0.02), (0, 0.02), (0, 0)])
def test_a_fit_has_a_warning_just_if_its_residuals_follow_a_pattern(log, report, wave, noise):
    t = np.linspace(0, 10, 40)
    seen = 5 * np.exp(-0.4 * t) + wave * np.sin(t) + np.random.default_rng(0).normal(0, noise, 40)
    gl.least_squares(lambda p: p[0] * np.exp(-p[1] * t) - seen, [1, 1], seed=0, log=log)
    text = report().text
    assert ("follow a pattern" in text) == ("with caution" in text) == bool(wave)


def test_a_printed_answer_has_the_digits_to_place_it_in_a_narrow_range():
    low, high = 1550.0001, 1550.0009
    named = gl.minimize(
        lambda p: (p["w"] - 1550.0004) ** 2, space={"w": gl.Real(low, high)}, seed=0
    )
    assert "x: w=1550.0004\n" in repr(named)
    assert "x: [1.0000001e+08]" in repr(gl.minimize(lambda x: -x[0], bounds=[(1e8, 1e8 + 10)]))
