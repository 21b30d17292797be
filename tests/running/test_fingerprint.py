import functools
import subprocess
import sys

import pytest

import gradless as gl
from gradless.running.log.fingerprint import fingerprint

MODEL = """
import dataclasses, functools
import numpy as np
import pandas as pd

GAIN = 2.0
DATA = np.arange(4.0)
TABLE = pd.DataFrame({"load": [1.5, 2.5]})
SETTINGS = {"steps": [10, 20], "modes": {"fast", "safe"}}

@functools.cache
def helper(a, power=2):
    return a**power

@dataclasses.dataclass
class Beam:
    length: float

    @property
    def mass(self):
        return 7.8 * self.length

BEAM = Beam(3.0)

def make(offset):
    def cost(x, scale):
        terms = [np.sin(each) for each in DATA]
        return scale * GAIN * helper(x[0]) + offset + BEAM.mass + sum(terms), TABLE, SETTINGS
    return cost

f = functools.partial(make(0.25), scale=5)
"""


def of(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return fingerprint({"f": names["f"]})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0", "2.1"),
        ("4.0", "5.0"),
        ("2.5", "2.6"),
        ("20]", "21]"),
        ("safe", "slow"),
        ("a**power", "a*power"),
        ("power=2", "power=3"),
        ("7.8", "2.7"),
        ("3.0", "3.5"),
        ("np.sin", "np.cos"),
        ("0.25", "0.5"),
        ("scale=5", "scale=6"),
    ],
)
def test_an_edit_to_anything_that_the_function_reaches_shows(old, new):
    assert of(MODEL.replace(old, new)) != of(MODEL)


def test_comments_docstrings_and_unrelated_code_do_not_count():
    edited = MODEL.replace("scale):\n", 'scale):\n        """The cost."""\n\n        # Why.\n')
    assert of("UNUSED = 1\n" + edited) == of(MODEL)


def test_another_process_agrees_until_an_imported_module_is_edited(tmp_path):
    main = "from gradless.running.log.fingerprint import fingerprint\nimport top\n"
    main += "def g(x):\n    import lazy\n    return top.f(x)\nprint(fingerprint({'g': g}))"
    (tmp_path / "main.py").write_text(main)
    light = MODEL.replace("import pandas as pd", "").replace("pd.DataFrame", "")

    def printed(top, lazy):
        (tmp_path / "top.py").write_text(top)
        (tmp_path / "lazy.py").write_text(lazy)
        return subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"])

    first = printed(light, "")
    assert printed(light, "") == first
    assert first not in (printed(light.replace("7.8", "2"), ""), printed(light, "K = 1"))


def test_what_the_function_changes_as_it_runs_is_no_edit(tmp_path):
    seen, cache, calls = [], {}, 0

    def f(x):
        nonlocal calls
        calls += 1
        seen.append(x)
        return cache.setdefault(x.tobytes(), x @ x)

    for budget in (10, 20, 30):
        gl.minimize(f, [1, 1], method="cmaes", budget=budget, log=tmp_path / "run.db")
    assert calls == 30


def test_state_beside_a_constant_does_not_hide_an_edit_to_it(tmp_path):
    def f(seen, centre, x):
        seen.append(x)
        return (x[0] - centre) ** 2

    run = functools.partial(gl.minimize, x0=[0], method="cmaes", budget=9, log=tmp_path / "run.db")
    run(functools.partial(f, [], 1))
    with pytest.raises(ValueError, match=r"args\[1\]"):
        run(functools.partial(f, [], 2))


PLANT = """
import argparse, dataclasses, datetime, types, typing
import numpy as np
from scipy import stats

options = argparse.Namespace(steps=30, budget=9)
config = types.ModuleType("config")
config.__file__ = "config.py"
config.DRAG, config.WORKERS = 0.47, 4
DEMAND = stats.gamma(2.5, scale=3)
OPENS = datetime.date(2020, 1, 6)
CLOSED = {(0, 5)}
vector, listed, seen = np.array([0, 9.81]), [0.0, 1.225], [0.5]

class Pipe(typing.NamedTuple):
    bore: float
    def area(self):
        return 0.785 * self.bore**2

@dataclasses.dataclass
class Pump:
    head: float
    efficiency = 0.75
    def __post_init__(self):
        self.power = 9.8 * self.head
    def cost(self):
        return self.power / self.efficiency

class Booster(Pump):
    pass

pipe, pump = Pipe(0.3), Booster(12)
# More

def simulate(given, settings):
    return given.steps * settings.DRAG * simulate.factor

simulate.factor = 1.25

def f(x):
    vector[0] = listed[0] = x[0]
    seen.append(x[0])
    fixed = DEMAND.mean() + OPENS.day + len(CLOSED) + pipe.area() + pump.cost() + Pump(1).cost()
    return x[0] ** 2 + vector[1] + listed[1] + simulate(options, config) + fixed
"""


def run_plant(source, log):
    names = {"__name__": "__main__"}
    exec(source, names)
    return gl.minimize(names["f"], [1], method="cmaes", budget=names["options"].budget, log=log)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("steps=30", "steps=31"),
        ("0.47", "0.5"),
        ("scale=3", "scale=4"),
        ("1, 6)", "1, 7)"),
        ("(0, 5)", "(0, 6)"),
        ("9.81", "1.62"),
        ("1.225", "0.9"),
        ("0.785", "0.8"),
        ("9.8 *", "9.7 *"),
        ("1.25", "1.5"),
        ("pass", "def cost(self): return 0"),
        ("# More", "pump.efficiency = 0.5"),
    ],
)
def test_an_edit_that_is_passed_on_inherited_or_beside_state_is_refused(old, new, tmp_path):
    run_plant(PLANT, tmp_path / "run.db")
    with pytest.raises(ValueError, match="before an edit"):
        run_plant(PLANT.replace(old, new), tmp_path / "run.db")


def test_settings_that_no_code_reads_and_an_older_record_are_no_edit(tmp_path):
    run_plant(PLANT, tmp_path / "run.db")
    edited = PLANT.replace("budget=9", "budget=20").replace("0.47, 4", "0.47, 8")
    assert run_plant(edited.replace("[0.5]", "[]"), tmp_path / "run.db").nfev == 20


@pytest.mark.parametrize("statement", ["from rig.beam import K", "from rig import beam"])
def test_a_submodule_that_the_function_imports_counts(statement, tmp_path, monkeypatch):
    (tmp_path / "rig").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "rig" / "beam.py").write_text("K = 1")
    before = of(f"def f(x):\n    {statement}")
    (tmp_path / "rig" / "beam.py").write_text("K = 2")
    assert of(f"def f(x):\n    {statement}") != before
