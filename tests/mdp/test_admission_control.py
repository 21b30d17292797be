import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "admission_control.py"


@pytest.mark.parametrize(
    ("way", "tolerance"),
    [("by_formula", 1e-9), ("by_mdp", 1e-6), ("by_events", 1e-9), ("by_simulation", 0.08)],
)
def test_every_way_gives_naors_limit_and_profit(way, tolerance):
    def profit(limit):
        shares = 0.9 ** np.arange(limit + 1)
        return (11 * 0.9 * shares[:-1].sum() - shares @ np.arange(limit + 1)) / shares.sum()

    best = max(range(1, 13), key=profit)
    limit, earned = runpy.run_path(str(EXAMPLE))[way]()
    assert (limit, earned) == (best, pytest.approx(profit(best), abs=tolerance))
