import re
import runpy
from pathlib import Path

import pytest


def test_selection_by_simulation_agrees_with_erlang_a(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "call_centre.py", run_name="__main__")
    exact, simulated, _ = re.findall(r"(\d+) agents, at ([\d.]+)", capsys.readouterr().out)
    assert abs(int(simulated[0]) - int(exact[0])) <= 1  # Neighbours cost nearly the same.
    assert float(simulated[1]) == pytest.approx(float(exact[1]), rel=0.01)
