import csv
import io

import pytest

import gradless as gl

STUDY = """
objective = "cost"
budget = 24
seed = 0
known = "old.csv"

[variables]
heat = { low = 20, high = 90, step = 0.5 }
grit = { low = 1, high = 4096, integer = true, log = true }
salt = { choices = ["=NaCl", "KCl"] }

[outputs]
purity = { low = 0.5 }
"""


def reaction(p):
    cost = (p["heat"] - 61) ** 2 / 99 + abs(p["grit"] - 80) / 50 - (p["salt"] == "KCl")
    return {"cost": cost, "purity": [p["heat"] / 130, 0.9]}


@pytest.fixture
def study(write):
    write("old.csv", "heat;grit;salt;cost;purity[0];purity[1]\n20;80;KCl;15,98;0,15;0,9")
    return write("study.toml", STUDY)


def test_the_commands_give_what_python_gives(study, gradless, tmp_path):
    while trials := gradless("ask", study, "-n", 3, "--json").json["trials"]:
        for trial in reversed(trials):
            outputs = [f"{name}={value}" for name, value in reaction(trial["x"]).items()]
            assert gradless("tell", study, trial["id"], *outputs).exit_code == 0
    space = {"heat": gl.Real(20, 90, step=0.5), "grit": gl.Integer(1, 4096, log=True)}
    same = gl.Study(
        space=space | {"salt": gl.Choice(["=NaCl", "KCl"])},
        objective="cost",
        constraints={"purity": (0.5, None)},
        known=tmp_path / "old.csv",
        budget=24,
        seed=0,
    )
    while trials := same.ask(3):
        for trial in trials:
            same.tell(trial.id, reaction(trial.x))
    shown = gradless("show", study, "--json").json
    assert (shown["x"], shown["nfev"], shown["message"]) == (
        same.result().x,
        24,
        same.result().message,
    )
    assert shown["outputs"] == reaction(shown["x"])
    assert "finished" in gradless("ask", study).stderr


def test_a_study_from_python_goes_on_from_its_log_alone(gradless, tmp_path):
    log = tmp_path / "lab.db"
    study = gl.Study([0.1, 1 / 3], bounds=[(0, 1), (None, 2)], sigma=1 / 7, method="cmaes", log=log)
    assert gradless("ask", log).stdout == f"id,x0,x1\n0,0.1,{1 / 3}\n"
    assert "trials to go on: 0" in gradless("ask", log).stderr
    assert gradless("ask", log, "--pending").stdout.startswith("id,x0,x1\n0,")
    assert "Best value: -1.5" in gradless("tell", log, 0, "-1.5").stdout
    assert gradless("tell", log, study.ask()[0].id, "--failed", "spilled").exit_code == 0
    result = study.result()
    assert (result.fun, result.failures) == (-1.5, 1)
    assert "diverged" not in result.message


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ([99, "cost=1", "purity=[1,1]"], "never asked for"),
        ([1, "cost=1"], "'purity' is missing"),
        ([1, "cost=1,5", "purity=[1,1]"], "'cost' = '1,5' is not a number"),
        ([1, "1,5"], "'1,5' is not a number"),
        ([1, "cost", "=", "1"], "must look like mass=3.1"),
        ([1], "--failed"),
    ],
)
def test_a_mistake_leaves_the_trial_pending(arguments, told, study, gradless):
    gradless("ask", study)
    done = gradless("tell", study, *arguments)
    assert done.exit_code == 2
    assert told in done.stderr
    assert gradless("ask", study, "--json").json["pending"] == [1]


def test_a_choice_stays_text_in_the_csv(write, gradless):
    study = write("study.toml", "[variables]\nsalt = { choices = ['=1+1', '@x'], start = '=1+1' }")
    assert list(csv.reader(io.StringIO(gradless("ask", study).stdout)))[1] == ["0", "'=1+1"]


def test_a_missing_column_of_earlier_results_is_named_with_its_place(study, gradless, write):
    write("old.csv", "heat,salt,cost\n20,KCl,1")
    assert "line 4: " in (done := gradless("ask", study)).stderr
    assert "no column 'grit'" in done.stderr
