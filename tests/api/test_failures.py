import numpy as np
import pytest

import gradless as gl

pytestmark = pytest.mark.parametrize("method", ["auto", "cmaes"])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_failed_point_is_never_the_answer(method, bad):
    result = gl.minimize(
        lambda x: bad if x[0] > 0.5 else np.sum((x - 1) ** 2), [0, 0], method=method, seed=0
    )
    assert result.fun == pytest.approx(0.25, abs=1e-6)
    assert result.failures == np.sum(result.history.x[:, 0] > 0.5) > 0


@pytest.mark.parametrize("works", [lambda x: x[0] > 5, lambda x: abs(x - 1).max() < 0.01])
def test_finds_where_the_objective_works_whether_far_or_near(method, works):
    result = gl.minimize(lambda x: x @ x if works(x) else np.nan, [1, 1], method=method, seed=0)
    assert result.fun == pytest.approx(25 if result.x[0] > 2 else 2 * 0.99**2, rel=1e-3)


@pytest.mark.parametrize("budget", [100, None])
def test_an_objective_that_is_always_nan_is_no_success(method, budget, counted):
    f = counted(lambda x: np.nan)
    result = gl.minimize(f, [0, 0], method=method, budget=budget, seed=0)
    assert len(f.points) == result.nfev == result.failures <= (budget or 500)
    assert (result.success, result.status) == (False, "failed")
    assert "NaN" in result.message
    assert np.isnan(result.fun)


def test_occasional_exceptions_give_one_warning(method, rng):
    def flaky(x):
        if rng.random() < 0.1:
            raise OSError("the licence server is down")
        return np.sum((x - 1) ** 2)

    with pytest.warns(gl.FailedEvaluationsWarning) as caught:
        result = gl.minimize(flaky, [0, 0], method=method, budget=900, seed=0)
    assert result.fun < 1e-12
    (warning,) = caught
    assert warning.filename == __file__
    for part in (f"{result.failures} of 900", "in flaky", "licence server"):
        assert part in str(warning.message)


@pytest.mark.parametrize(("budget", "most"), [(5, 5), (1000, 20)])
def test_a_typo_is_raised(method, budget, most, counted):
    f = counted(lambda x: x.summ())
    with pytest.raises(AttributeError, match="summ"):
        gl.minimize(f, np.zeros(30), method=method, budget=budget)
    assert len(f.points) == most


@pytest.mark.parametrize(
    ("f", "batch"),
    [(lambda x: None, False), (lambda x: x, False), (lambda x: 1j, False), (lambda x: x, True)],
)
def test_a_wrong_kind_of_value_is_explained(method, f, batch):
    with pytest.raises(TypeError, match="must return"):
        gl.minimize(f, [0, 0], method=method, batch=batch)


def test_ctrl_c_propagates_with_the_best_so_far(method, counted):
    def interrupted(x):
        if len(f.points) > 50:
            raise KeyboardInterrupt
        return x @ x

    f = counted(interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        gl.minimize(f, [1, 1], method=method, budget=100, seed=0)
    assert caught.value.result.fun < 2
