import doctest
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gradless as gl

ROOT = Path(__file__).parents[1]
SOURCES = {
    module.name: Path(module.module_finder.find_spec(module.name).origin)
    for module in pkgutil.walk_packages(gl.__path__, "gradless.")
}


def run(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_loads_nothing_heavy():
    loaded = run("-c", "import gradless, sys; gradless.minimize; print(*sys.modules)").split()
    assert not {"numba", "matplotlib", "dask", "scipy"} & set(loaded)


def test_every_public_name_loads():
    assert all(getattr(gl, name) for name in gl.__all__)


@pytest.mark.parametrize(
    "name", [n for n, path in SOURCES.items() if ">>>" in path.read_text("utf-8")]
)
def test_docstring_examples_hold(name):
    outcome = doctest.testmod(importlib.import_module(name))
    assert outcome.attempted
    assert not outcome.failed


def test_the_lynx_and_hare_fit_agrees_with_the_stan_case_study():
    printed = dict(
        re.findall(r"(\w+) += ([\d.]+) +± [\d.]+", run(ROOT / "examples" / "lynx_hare.py"))
    )
    posterior_means = {
        "hare_growth": 0.55,
        "predation": 0.028,
        "lynx_death": 0.8,
        "lynx_gain": 0.024,
    }
    for name, mean in posterior_means.items():
        assert float(printed[name]) == pytest.approx(mean, rel=0.05)
