import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from gradless.problems.inventory import Inventory


@pytest.mark.parametrize(
    ("policy", "cost"),
    [((20, 40), 114.176), ((20, 80), 112.742), ((40, 100), 130.699), ((20, 54), 106.440)],
)
def test_the_exact_cost_has_its_known_values(policy, cost):
    assert Inventory().exact_cost(policy) == pytest.approx(cost, abs=5e-4)


@pytest.mark.parametrize("policy", [(3, 9), (-4, 2), (5, 5)])
def test_the_simulation_averages_to_the_exact_cost(policy, rng):
    model = Inventory(demand=3.5, order_cost=7, backlog_cost=2, periods=8)
    costs = [model.simulate(policy, rng) for _ in range(10_000)]
    assert np.mean(costs) == pytest.approx(model.exact_cost(policy), abs=4 * np.std(costs) / 100)


def test_bad_policies_and_parameters_are_refused(rng):
    with pytest.raises(ValueError, match="s at most S"):
        Inventory().simulate((50, 40), rng)
    with pytest.raises(ValueError, match="holding_cost = -1"):
        Inventory(holding_cost=-1)


def test_the_example_finds_a_policy_within_one_percent_of_the_best(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "inventory_policy.py")
    printed = capsys.readouterr().out
    assert "best: (20, 50)" in printed
    assert float(re.search(r"exact cost of .* is ([\d.]+)\.", printed)[1]) < 1.01 * 106.44
