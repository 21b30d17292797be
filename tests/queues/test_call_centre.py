import re
import runpy
from pathlib import Path

import numpy as np
import pytest


def test_selection_by_simulation_agrees_with_erlang_a(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "call_centre.py", run_name="__main__")
    exact, simulated, _ = re.findall(r"(\d+) agents, at ([\d.]+)", capsys.readouterr().out)
    assert abs(int(simulated[0]) - int(exact[0])) <= 1  # Neighbours cost nearly the same.
    assert float(simulated[1]) == pytest.approx(float(exact[1]), rel=0.01)


def test_the_shift_plan_gets_cheaper_and_still_meets_the_level(tmp_path, monkeypatch):
    counts = [10, 20, 60, 60, 0, 0, 25, 30, 15, 5]
    rows = enumerate(counts)
    file = tmp_path / "calls.csv"
    file.write_text("start,calls\n" + "".join(f"{k // 2}:{k % 2 * 30},{n}\n" for k, n in rows))
    monkeypatch.setattr("sys.argv", ["plan.py", str(file)])
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "shift_plan" / "plan.py")
    example["improved"].__globals__["DAYS"] = 1200
    lavish, cover = example["repaired"](example["erlang_needs"]()) + 1, example["cover"]
    plan = cover(example["improved"](lavish))
    assert example["prices"] @ plan < example["prices"] @ cover(lavish)
    assert np.nanmin(example["simulate"](plan, replications=500, seed=9).service_level.high) > 0.8
