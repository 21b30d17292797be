import numpy as np
import pytest
from scipy.optimize import least_squares, rosen
from scipy.stats import ortho_group

import gradless as gl
from gradless.core.space import Space
from gradless.optimizers.portfolio.auto import portfolio
from gradless.optimizers.problem import Problem
from gradless.problems.engineering import PROBLEMS
from gradless.problems.terrains import rastrigin

ROTATION = ortho_group.rvs(6, random_state=0)
SHAPE = np.logspace(0, 3, 6)[:, None] * ROTATION


@pytest.mark.parametrize(
    ("f", "share"),
    [
        (lambda x: np.sum((SHAPE @ (x - 1)) ** 2), 0.15),
        (rosen, 0.3),
        (lambda x: np.abs(ROTATION @ (x - 1)).sum(), 1.2),
        (lambda x: np.sum(np.round(4 * ROTATION @ (x - 1)) ** 2), 1),
        (lambda x: rastrigin(x - 1.3), 0.1),
    ],
    ids=["ill-conditioned", "valley", "kinks", "plateaus", "separable ripples"],
)
def test_needs_a_share_of_the_evaluations_of_cmaes(f, share):
    def evaluations(method):
        options = {"bounds": [(-5, 5)] * 6, "budget": 20_000, "target": 1e-7, "method": method}
        return np.median([gl.minimize(f, seed=seed, **options).nfev for seed in range(3)])

    assert evaluations("auto") < share * evaluations("cmaes")


def test_calibrates_from_a_poor_start_through_overflow(rng):
    t, truth = np.linspace(300, 600, 15), np.array([1e6, 3.5e4, 2e-6])

    def model(p):
        with np.errstate(all="ignore"):
            return p[0] * np.exp(-p[1] / (8.314 * t)) + p[2] * t**3

    data = model(truth) * (1 + 0.01 * rng.normal(size=15))
    best = 2 * least_squares(lambda u: model(u * truth) - data, np.ones(3), method="lm").cost
    result = gl.minimize(
        lambda p: np.sum((model(p) - data) ** 2), truth * [0.1, 0.3, 5], budget=1500, seed=0
    )
    assert result.fun == pytest.approx(best, rel=1e-6)


def test_values_printed_to_six_digits_do_not_derail_it():
    result = gl.minimize(lambda x: float(f"{1 + rosen(x):.5e}"), [-1.2, 1, 0], seed=0)
    assert result.fun < 1 + 1e-4


@pytest.mark.parametrize("width", [2, 8])
def test_keeps_the_workers_busy_and_repeats(width):
    def batches():
        space = Space(np.zeros(5))
        search, found = portfolio(Problem(space, space.start, seed=0, budget=3000, width=width)), []
        while sum(map(len, found)) < 3000:
            found.append(search.ask())
            search.tell(rosen(found[-1].T))
        assert search.best.cost < 1e-12
        return found

    first, second = batches(), batches()
    assert 3000 / sum(width * -(-len(batch) // width) for batch in first) > 0.9
    assert np.array_equal(np.concatenate(first), np.concatenate(second))


def test_a_small_discrete_space_is_never_revisited():
    space = {"a": gl.Integer(0, 6), "b": gl.Choice(range(5))}
    costs = np.random.default_rng(0).random((7, 5))
    result = gl.minimize(
        lambda p: costs[p["a"], p["b"]], space=space, budget=500, noisy=False, seed=0
    )
    assert (result.status, result.nfev, result.fun) == ("exhausted", 35, costs.min())


def test_handles_thousands_of_variables():
    result = gl.minimize(
        lambda x: (x * x).sum(axis=1), np.ones(3000), sigma=0.1, budget=1000, batch=True, seed=0
    )
    assert result.fun < 3000


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_reaches_published_constrained_optima(problem):
    result = gl.minimize(
        problem.cost, bounds=problem.bounds, constraints=problem.constraints, budget=500, seed=0
    )
    assert all(g(result.x) <= 0 for g in problem.constraints)
    assert result.fun == pytest.approx(problem.best_known, rel=1e-4)
    assert result.history.best[-1] == result.fun


@pytest.mark.parametrize("seed", range(8))
def test_integers_are_traded_against_each_other_under_a_limit(seed):
    space = {name: gl.Integer(0, 20) for name in "abc"}
    result = gl.maximize(
        lambda p: 5 * p["a"] + 7 * p["b"] + 3 * p["c"],
        space=space,
        constraints=[lambda p: 3 * p["a"] + 4 * p["b"] + 2 * p["c"] - 23],
        budget=100,
        seed=seed,
    )
    counts = np.indices((21,) * 3).reshape(3, -1).T
    assert result.fun == (counts @ [5, 7, 3])[counts @ [3, 4, 2] <= 23].max()


@pytest.mark.parametrize("budget", [None, 300])
def test_says_when_nothing_is_feasible(budget):
    result = gl.minimize(
        lambda x: x[0], [3, 3], constraints=[lambda x: 1 + x @ x], budget=budget, target=9, seed=0
    )
    assert (result.success, result.status) == (False, "infeasible")
    assert "No feasible point" in result.message
    assert result.x == pytest.approx(0, abs=0.01)
