import json

import pytest
import typer
from typer.testing import CliRunner

from gradless.cli.queue import queue


def run(line):
    app = typer.Typer()
    app.command()(queue)
    return CliRunner().invoke(app, line.split())


def test_the_table_and_the_json_give_erlang_c():
    line = "m/m/10 --arrival-rate 9 --service-rate 1 --within 0"
    assert "0.668732" in run(line).stdout
    printed = json.loads(run(line + " --json").stdout)
    assert printed["p_wait"] == pytest.approx(0.668732, abs=1e-6)
    assert printed["service_level"] == pytest.approx(1 - printed["p_wait"])
    assert printed["exact"] is True


def test_an_approximation_is_labelled():
    assert "Approximate" in run("M/D/3 --arrival-rate 2 --service-rate 1").stdout


def test_a_simulation_gives_intervals_and_null_where_it_has_none():
    line = "M/D/1 --arrival-rate 0.8 --service-rate 1 --seed 0 --json"
    stay = json.loads(run(line + " --simulate").stdout)["W"]
    assert stay["low"] < 3 < stay["high"]
    assert json.loads(run(line + " --customers 50").stdout)["W"]["high"] is None


@pytest.mark.parametrize(
    ("model", "complaint"),
    [("M/M/1", "load of 2.5"), ("M/G/3", "--service-cv"), ("M/D/3/5", "--simulate")],
)
def test_errors_name_the_way_out_without_a_traceback(model, complaint):
    outcome = run(f"{model} --arrival-rate 2.5 --service-rate 1 --json")
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert complaint in outcome.stderr


def test_a_day_of_shifts_has_a_row_for_each_interval():
    line = "D/D/c --arrival-rate 0.1 --service-rate 0.2 --servers 1,0,2 --interval 60 --within 20"
    printed = json.loads(run(line + " --days 2 --json").stdout)
    assert (printed["servers"], printed["in_time"]) == ([1, 0, 2], [10, 2, 12])
    assert "0.167" in run(line).stdout


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("", "needs --servers"),
        ("--servers 3,4", "--interval"),
        ("--servers 3,x --interval 5", "--servers '3,x'"),
        ("--servers 3 --interval 5", "needs a list"),
    ],
)
def test_bad_shifts_name_the_option(options, complaint):
    outcome = run(f"M/M/c --arrival-rate 2.5 --service-rate 1 {options}")
    assert outcome.exit_code == 2
    assert complaint in outcome.stderr
