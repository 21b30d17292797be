import csv
import io
import os
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit, least_squares

import gradless as gl
from gradless.cli.study_file import StudyError, StudyFile
from gradless.cli.study_observations import read_observations

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the models are shell scripts")

EXAMPLE = Path(__file__).parents[2] / "examples" / "drug_dose"
VARIABLES = "[variables]\na = { low = -10, high = 10 }\n[observations]\nfile = 'data.csv'\n"
# The model is a constant, so the fit is a mean.
COMMAND = "command = ['sh', '-c', 'echo level; for i in 1 2 3 4; do echo {{a}}; done']\n"
NAMED, WEIGHTED = "column = 'y'\n", "column = 'y'\nuncertainty = 'sd'\n"


@pytest.fixture
def study(write):
    def make(data, table="", keys=COMMAND):
        write("data.csv", "").write_bytes(data if isinstance(data, bytes) else data.encode())
        return write("study.toml", keys + VARIABLES + table)

    return make


def observations(path):
    file = StudyFile(path)
    return read_observations(file, file.keys.observations)


def test_the_example_agrees_with_curve_fit_in_every_form(gradless, tmp_path):
    def model(t, ka, ke, volume):
        return 320 * ka / (volume * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t))

    table = np.genfromtxt(EXAMPLE / "samples.csv", delimiter=",", skip_header=2)
    t, y, sd = table[~np.isnan(table[:, 1])].T
    x, covariance = curve_fit(model, t, y, [1.5, 0.09, 32], sd)
    errors, log = np.sqrt(covariance.diagonal()), tmp_path / "fit.db"

    fit = gradless("run", EXAMPLE / "study.toml", "--log", log, "--json").json
    assert list(fit["x"].values()) == pytest.approx(x, rel=1e-4)
    assert list(fit["x_stderr"].values()) == pytest.approx(errors, rel=0.01)
    assert fit["residuals"].pop(7) is None
    assert fit["residuals"] == pytest.approx((model(t, *x) - y) / sd, abs=0.01)
    assert gradless("show", log, "--json").json["x_stderr"] == fit["x_stderr"]
    assert f"volume = {x[2]:.2f}  +/- {errors[2]:.2f}" in gradless("show", log).stdout
    rows = csv.DictReader(io.StringIO(gradless("show", log, "--csv").stdout))
    [answer] = [row for row in rows if row["stderr(ke)"]]
    assert float(answer["ke"]) == fit["x"]["ke"]
    assert float(answer["stderr(ke)"]) == fit["x_stderr"]["ke"]
    best = np.loadtxt(tmp_path / "fit-runs" / "best" / "stdout.log", skiprows=1)
    assert best[:, 1] == pytest.approx(model(best[:, 0], *fit["x"].values()))


def test_workers_and_a_robust_loss_give_scipys_answer(gradless, study):
    keys = COMMAND + "workers = 2\ntimeout = 30\nloss = 'soft_l1'\nf_scale = 0.5\n"
    fit = gradless("run", study("1\n1.5\n2\n9\n", "uncertainty = 2", keys), "--json").json
    peer = least_squares(lambda a: (a - [1, 1.5, 2, 9]) / 2, [1], loss="soft_l1", f_scale=0.5)
    assert fit["x"]["a"] == pytest.approx(peer.x[0], abs=2e-3)


def test_a_function_is_fitted_as_a_program_is(gradless, study, write):
    write("constant.py", "def level(p):\n    return [p['a']] * 4\n")
    path = study("y\n1\n\n2\n6\n", keys="function = 'constant.py:level'\n")
    fit = gradless("run", path, "--json").json
    assert fit["x"]["a"] == pytest.approx(3, abs=1e-4)
    assert fit["x_stderr"]["a"] == pytest.approx(np.std([1, 2, 6], ddof=1) / 3**0.5, rel=1e-3)


def test_a_resume_refuses_edited_observations_but_not_a_file_saved_anew(gradless, study):
    assert gradless("run", study("y\n1\n2\n3\n4.5\n", NAMED)).exit_code == 0
    assert gradless("run", study("\ufeffY\r\n1\r\n2\r\n3\r\n4,5\r\n", NAMED)).exit_code == 0
    for data, table in [("y\n1\n2\n3\n5\n", ""), ("y\n1\n2\n3\n4.5\n", "uncertainty = 2")]:
        done = gradless("run", study(data, table))
        assert done.exit_code == 2
        assert "an edit to: the observations" in done.stderr


def test_a_column_of_the_wrong_length_fails_with_both_counts_and_the_blank_lines(gradless, study):
    done = gradless("run", study("y\n1\n2\n\n3\n4\n"))
    assert done.exit_code == 1
    assert "gave 4 values in standard output, for 5 observations" in done.stderr
    assert "missing observation: line 4." in done.stderr


def test_nan_fails_an_evaluation_unless_its_observation_is_missing(gradless, study):
    keys = "command = ['sh', '-c', 'echo NaN; echo {{a}}; echo {{a}}']\nbudget = 20\n"
    failed = gradless("run", study("1\n2\n3\n", keys=keys))
    assert "x 1 of the 3 values in standard output are NaN" in failed.stdout
    fit = gradless("run", study("NA\n2\n3\n", keys=keys), "--json").json
    assert (fit["x"]["a"], fit["failures"]) == (pytest.approx(2.5, abs=1e-4), 0)


@pytest.mark.parametrize(
    ("data", "table"),
    [
        ("1.5\n\n-2\n1250.25\n\n\n", ""),
        ("\ufeffRun 3, March\r\n\r\nlevel\r\n1.5\r\nNA\r\n-2\r\n1.25025E+03\r\n", ""),
        ('y\n1.5\n""\n-2\n"1,250.25"\n', NAMED),
        ("y\n1,5\n\n-2\n1.250,25\n", NAMED),
        ("y;;\nt;Y;sd\n0;1,5;1\n;;\n1;#N/A;0\n2;-2;1\n3;1250,25;1\n;;\n", WEIGHTED),
        ("y\tsd\n1.5\t1\n\t\n-2\t1\n1250.25\t1\n", WEIGHTED),
    ],
)
def test_observations_are_read_as_spreadsheets_save_them(study, data, table):
    values = observations(study(data, table)).values
    np.testing.assert_array_equal(values, [1.5, np.nan, -2, 1250.25])


@pytest.mark.parametrize(
    ("data", "table", "message"),
    [
        ("y,sd\n1,1\n2,0\n", WEIGHTED, "line 3: the uncertainty is 0"),
        ("y,sd\n1,-1\n", WEIGHTED, "line 2: the uncertainty is -1"),
        ("y,sd\n1,1\n\n2,\n", WEIGHTED, "line 4: the uncertainty is missing"),
        ("y\n1\n<0.5\n", NAMED, "line 3: y = '<0.5' is not a number"),
        ("y\n1\ninf\n", NAMED, "line 3: y = 'inf' must be one finite number"),
        ("t;y\n1;1,250\n", NAMED, "could be 1250.0 or 1.25"),
        ("0,10\n1,6\n", "", "not one column .* say which column"),
        ("t,z\n0,1\n", NAMED, "no column 'y'.*: t, z"),
        ("y,y\n0,1\n", NAMED, "two columns named 'y'"),
        ("y\nNA\n", NAMED, "holds no observations"),
        ("y\n1\n".encode("utf-16"), NAMED, "Save it as 'CSV UTF-8'"),
        ("1\n", "uncertainty = 0", "one number above zero, not 0"),
        ("1\n", "uncertainty = 'sd'", "column must name another"),
        ("1\n", "colum = 'y'", "Did you mean column"),
        ("1\n", "loss = 'huber'", "Move it above the first"),
        ("1\n", "[output]\ncolumn = 0", "its place from 1"),
        ("1\n", "[output]\ncolumn = 1\npattern = 'y'", "pattern or column, not both"),
    ],
)
def test_bad_observations_are_refused_with_the_cause(study, data, table, message):
    with pytest.raises(StudyError, match=message):
        observations(study(data, table))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("loss = 'hubber'\n", "line 1: loss = 'hubber' is not one of"),
        ("goal = 'maximize'\n", "line 1: a fit minimizes"),
        ("objective = 'y'\n", "line 1: a fit minimizes"),
    ],
)
def test_keys_that_do_not_suit_a_fit_are_refused(gradless, study, keys, message):
    done = gradless("run", study("1\n", keys=keys + COMMAND))
    assert (done.exit_code, message in done.stderr) == (2, True)


def test_a_log_from_python_shows_its_remarks_and_is_not_run_by_hand(gradless, study, tmp_path):
    log, seen = tmp_path / "python.db", np.array([1.0, 2.0, 6.0])
    space = {"mean": gl.Real(0, 9), "held": gl.Real(0, 1), "idle": gl.Real(0, 1)}
    space["kind"] = gl.Choice([abs, (1, 2)])
    gl.least_squares(lambda p: {"a": p["mean"] - seen, "b": p["held"] - seen}, space=space, log=log)
    lines = gradless("show", log).stdout.splitlines()
    assert lines[2].endswith("on a bound")
    assert "undetermined" in lines[3]
    assert gradless("show", log, "--json").json["at_bound"][0] == "held"
    rows = csv.DictReader(io.StringIO(gradless("show", log, "--csv").stdout))
    assert [row["stderr(idle)"] for row in rows if "held" in row["at_bound"]] == ["inf"]
    for arguments in (["ask", log], ["tell", log, 0, 1.5], ["ask", study("1\n")]):
        assert "ask and tell do not do fits" in gradless(*arguments).stderr


def test_an_unfinished_fit_is_shown_without_errors(gradless, tmp_path):
    def look(_):
        shown.extend(gradless("show", log, *form).stdout for form in ([], ["--json"], ["--csv"]))
        return True

    log, shown = tmp_path / "live.db", []
    gl.least_squares(lambda x: np.exp(x) - [1, 2, 4], [3], log=log, callback=look)
    assert all(shown)
    assert "Status: running" in shown[0]
    assert "There are no standard errors" in gradless("show", log).stdout
