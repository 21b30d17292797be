import functools
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import gradless as gl
from gradless.optimizers.descent.model_step import model_step
from gradless.problems.terrains import rastrigin


def sqrt_search(f, seed, **options):
    x0 = np.random.default_rng(seed).uniform(-2, 2, 10)
    method = functools.partial(gl.SqrtSearch, **options)
    return gl.minimize(f, x0, sigma=1, method=method, budget=6000, batch=True, seed=seed).fun


@pytest.mark.parametrize("factor", ["cholesky", "symmetric"])
@pytest.mark.parametrize(("f", "goal"), [(lambda x: rosen(x.T), 1e-6), (rastrigin, 10)])
def test_square_root_search_solves_the_classics(f, goal, factor):
    assert np.median([sqrt_search(f, seed, factor=factor) for seed in range(3)]) < goal


def test_square_root_search_learns_the_inverse_hessian_at_determinant_one(rng):
    shape = rng.normal(size=(4, 4)) * [1, 3, 10, 30]
    search = gl.SqrtSearch(np.ones(4), 1.0, factor="symmetric", seed=0)
    for _ in range(200):
        search.tell(((search.ask() @ shape) ** 2).sum(axis=1))
    root = search.gaussian.factor
    assert root == pytest.approx(root.T)
    assert np.linalg.det(root) == pytest.approx(1)
    assert np.linalg.cond(root @ shape) < 1.01


def test_a_fixed_preconditioner_beats_a_fixed_identity():
    curvatures = np.geomspace(1, 1e6, 10)
    given = sqrt_search(lambda x: x**2 @ curvatures, 0, preconditioner=np.diag(1 / curvatures))
    assert (
        given
        < 1e-12
        < 1e-3
        < sqrt_search(lambda x: x**2 @ curvatures, 0, preconditioner="identity")
    )


@pytest.mark.parametrize("method", ["cem", "cmaes", "one_plus_one", "bfgs", "auto"])
def test_a_long_slope_does_not_stall_the_search(method):
    result = gl.minimize(
        lambda x: np.linalg.norm(x - 1e4), [0, 0], sigma=0.1, method=method, seed=0
    )
    assert result.fun < 1e-2


def test_mppi_moves_to_the_softmax_average():
    search = gl.MPPI([0, 0], 1.0, temperature=0.5, shrink=1, seed=0)
    for _ in range(30):
        x = search.ask()
        weights = np.exp(-(x**2).sum(axis=1) / 0.5)
        search.tell((x**2).sum(axis=1))
        assert search.recommendation == pytest.approx(weights @ x / weights.sum())
    assert search.gaussian.covariance == pytest.approx(np.eye(2))


@pytest.mark.parametrize("kind", [gl.SepCMAES, gl.OpenAIES])
def test_memory_is_linear_at_a_hundred_thousand_variables(kind):
    kind([0, 0]).ask()
    tracemalloc.start()
    search = kind(np.ones(100_000), 0.003, seed=0)
    for _ in range(4):
        search.tell(search.ask().sum(axis=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * search.population * 100_000 * 8
    assert search.recommendation.sum() < 100_000


@pytest.mark.parametrize("method", ["bfgs", "auto"])
def test_a_true_gradient_saves_evaluations(method):
    options = {"x0": np.zeros(20), "method": method, "target": 1e-10, "seed": 0}
    given, without = (
        gl.minimize(rosen, gradient=rosen_der, **options),
        gl.minimize(rosen, **options),
    )
    assert given.success
    assert given.nfev < without.nfev / 4


def test_a_true_gradient_polishes_what_sampling_found():
    options = {"x0": np.zeros(5), "method": "cem", "budget": 1500, "seed": 0}
    assert (
        gl.minimize(rosen, gradient=rosen_der, **options).fun
        < 1e-15
        < gl.minimize(rosen, **options).fun
    )


def test_a_gradient_in_a_named_space_follows_logs_and_the_sign():
    result = gl.maximize(
        lambda p: -((p["k"] - 3e-4) ** 2) * 1e6 - (p["b"] - 2) ** 2,
        space={"k": gl.Real(1e-6, 1, log=True), "b": gl.Real(0, 9)},
        gradient=lambda p: {"k": -2e6 * (p["k"] - 3e-4), "b": -2 * (p["b"] - 2)},
        method="bfgs",
    )
    assert result.x == pytest.approx({"k": 3e-4, "b": 2})


def test_gradient_descent_scales_by_sigma_and_not_by_the_start(rng):
    x0, method = 10 ** rng.uniform(-3, 0, 16), "gradient_descent"
    assert gl.minimize(lambda x: x @ x, x0, sigma=0.5, method=method, target=1e-12).nfev < 150


def test_descent_refuses_integers():
    with pytest.raises(ValueError, match="BFGS needs real variables"):
        gl.minimize(lambda p: p["n"], space={"n": gl.Integer(0, 9)}, method="bfgs")


@pytest.mark.parametrize("seed", range(20))
def test_the_model_step_meets_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    root, gradients = rng.normal(size=(4, 4)), rng.normal(size=(4, 4))
    levels, limit = -rng.random(3) / 5, rng.random(4)
    step, multipliers = model_step(root, gradients, levels, -limit, limit)
    after = levels + step @ gradients[:, 1:]
    slope = np.linalg.solve(root @ root.T, step) + gradients @ np.append(1, multipliers)
    assert (after < 1e-9).all()
    assert (multipliers >= 0).all()
    assert multipliers * after == pytest.approx(0, abs=1e-8)
    assert np.clip(step - slope, -limit, limit) == pytest.approx(step, abs=1e-7)


def test_a_users_own_class_is_a_method():
    class Halving(gl.Procedure):
        def __init__(self, x0, sigma, *, seed):
            super().__init__(x0)

        def _run(self):
            for _ in range(60):
                yield (self.best.point / 2)[None]
            return "done"

    result = gl.minimize(lambda x: x @ x, [8, 8], method=Halving)
    assert (result.status, result.fun) == ("done", 128 / 4**60)


def test_a_method_that_declares_nothing_is_still_kept_to_constraints():
    class Plain:
        def __init__(self, x0, sigma, *, seed):
            self._inner, self.population = gl.CMAES(x0, sigma, seed=seed), 6
            self.ask, self.tell = self._inner.ask, self._inner.tell

        recommendation = property(lambda self: self._inner.recommendation)
        stop_reason = property(lambda self: self._inner.stop_reason)

    result = gl.minimize(
        lambda x: x @ x, [1, 2], constraints=lambda x: 1 - x[0], method=Plain, seed=0
    )
    assert result.fun == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("gradient", [None, lambda x: 2 * x])
def test_a_method_handles_the_same_however_it_is_built(gradient):
    problem = {"x0": [1, 2], "constraints": lambda x: 1 - x[0], "gradient": gradient, "seed": 0}
    direct, wrapped = (
        gl.minimize(lambda x: x @ x, method=method, **problem)
        for method in (gl.BFGS, lambda *a, **k: gl.BFGS(*a, **k))
    )
    assert wrapped.fun == pytest.approx(1)
    assert np.array_equal(wrapped.history.x, direct.history.x)
