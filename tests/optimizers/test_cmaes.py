import pickle

import numpy as np
import pytest
from scipy.stats import ortho_group

import gradless as gl
from gradless.optimizers.gaussian.sort_and_factor import ranking


def test_learns_the_inverse_hessian_in_as_many_evaluations_as_pycma():
    shape = np.logspace(0, 3, 10)[:, None] * ortho_group.rvs(10, random_state=0)
    counts = []
    for seed in range(9):
        search, costs, count = gl.CMAES(np.ones(10), 0.5, seed=seed), [1], 0
        while min(costs) > 1e-8:
            costs = ((search.ask() @ shape.T) ** 2).sum(axis=1)
            search.tell(costs)
            count += len(costs)
        counts.append(count)
        assert np.linalg.cond(shape @ search.gaussian.covariance @ shape.T) < 30
    # pycma 4.6 takes a median of 3,991 on this problem.
    assert np.median(counts) < 1.1 * 3991


@pytest.mark.parametrize("count", [1, 2, 7, 17, 100, 3000])
def test_ranking_agrees_with_numpy(count, rng):
    costs = rng.choice([*rng.normal(size=count), np.nan, np.inf, -np.inf], count)
    order = ranking(costs)
    assert sorted(order) == list(range(count))
    assert np.array_equal(costs[order], np.sort(costs), equal_nan=True)


def test_a_pickled_search_carries_on_identically():
    search = gl.CMAES([1, 2, 3], seed=0)
    search.tell(search.ask().sum(axis=1))
    twin = pickle.loads(pickle.dumps(search))
    for _ in range(300):
        x = search.ask()
        assert np.array_equal(x, twin.ask())
        for each in (search, twin):
            each.tell(np.abs(x).sum(axis=1))


def test_tell_refuses_costs_that_match_no_ask():
    search = gl.CMAES([0, 0], seed=0)
    with pytest.raises(RuntimeError, match="Call ask"):
        search.tell(np.zeros(6))
    search.ask()
    with pytest.raises(ValueError, match="needs 6 costs"):
        search.tell(np.zeros(5))
    search.tell(np.arange(6))
