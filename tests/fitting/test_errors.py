"""Standard errors, and what the data cannot determine."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import LinearConstraint

import gradless as gl

from .models import START, TIMES, TRUTH, decay, decay_residuals, named, reference


def test_a_line_has_the_textbook_errors():
    seen = 3 - 2 * TIMES + np.random.default_rng(0).normal(size=len(TIMES))
    fit, line = (
        gl.least_squares(lambda p: p[0] + p[1] * TIMES - seen, [1, 1]),
        stats.linregress(TIMES, seen),
    )
    assert fit.x == pytest.approx([line.intercept, line.slope])
    assert fit.x_stderr == pytest.approx([line.intercept_stderr, line.stderr])
    assert fit.correlation[0, 1] == pytest.approx(-TIMES.mean() / np.sqrt(np.mean(TIMES**2)))
    assert fit.degrees_of_freedom == 38
    assert fit.interval(0.9)[1] == pytest.approx(stats.t.interval(0.9, 38, line.slope, line.stderr))


def test_the_covariance_is_that_of_the_exact_jacobian():
    fit = gl.least_squares(decay_residuals(), START, seed=0)
    shape = np.exp(-fit.x[1] * TIMES)
    jacobian = np.column_stack([shape, -fit.x[0] * TIMES * shape, TIMES**0])
    expected = np.linalg.inv(jacobian.T @ jacobian) * fit.fun / 37
    assert fit.covariance == pytest.approx(expected, rel=1e-3)


def test_an_ill_conditioned_fit_is_still_determined():
    years = np.arange(2000, 2025.0)
    seen = 0.02 * (years - 2010) ** 2 + 0.05 * np.random.default_rng(0).normal(size=25)
    fit = gl.least_squares(lambda p: np.polyval(p, years) - seen, [1, 1, 1], seed=0)
    x, covariance = np.polyfit(years, seen, 2, cov=True)
    assert (fit.x, fit.undetermined) == (pytest.approx(x, rel=1e-5), [])
    assert fit.x_stderr == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-2)


@pytest.mark.parametrize("loss", ["linear", "huber"])
def test_intervals_cover_the_truth(loss):
    rng, hits = np.random.default_rng(0), []
    for _ in range(200):
        seen = decay(TRUTH) + (rng.normal(size=40) if loss == "linear" else rng.standard_t(2, 40))
        fit = gl.least_squares(
            lambda p, seen=seen: decay(p) - seen, [200, 1, 9], loss=loss, f_scale=1.5
        )
        low, high = fit.interval().T
        hits.append((low < TRUTH) & (high > TRUTH))
    assert 0.9 < np.mean(hits) < 0.99


@pytest.mark.parametrize("deviation", [0, 2])
@pytest.mark.parametrize("error", [0, 1e-7, 1e-3])
@pytest.mark.parametrize(
    ("merge", "names"),
    [
        (lambda p: [p[0] * p[3], p[1], p[2]], ["x0", "x3"]),
        (lambda p: [p[0], p[1], p[2] + p[3]], ["x2", "x3"]),
        (lambda p: [p[0], p[1] / p[3] ** 2, p[2]], ["x1", "x3"]),
        (lambda p: [p[0] * np.exp(p[1] * p[3]), p[1], p[2]], ["x0", "x3"]),
        (lambda p: p[:3], ["x3"]),
    ],
    ids=["product", "sum", "ratio", "delay", "unused"],
)
def test_redundant_parameters_are_named_and_the_rest_keep_their_errors(
    merge, names, error, deviation
):
    residuals = decay_residuals(0, deviation)

    def redundant(p):
        return residuals(merge(p)) + error * np.sin(1e9 * (p.sum() + TIMES))

    fit = gl.least_squares(redundant, [100, 1, 5, 1.3], seed=0)
    assert (fit.undetermined, fit.success) == (names, True)
    assert f"cannot determine {', '.join(names)}." in fit.message
    is_open = np.isin(["x0", "x1", "x2", "x3"], names)
    assert (fit.x_stderr > (np.abs(fit.x) / 2 if error else 1e300))[is_open].all()
    if deviation:
        expected = reference(residuals).stderr[~is_open[:3]]
        assert fit.x_stderr[~is_open] == pytest.approx(expected, rel=0.03)


def test_the_message_gives_the_combination():
    residuals = decay_residuals()
    space = {name: gl.Real(0.01, 1e3, log=True) for name in ("a", "k", "c", "mass")}
    fit = gl.least_squares(
        named(lambda p: residuals([p[0], p[1] / p[3] ** 2, p[2]])), space=space, seed=0
    )
    assert "changing k by +1%, mass by +0.5% leaves the fit" in fit.message


def test_a_saturation_that_the_data_never_reach():
    doses = np.linspace(0.1, 1, 12)
    seen = 3 * doses + 0.05 * doses**2 + 0.01 * np.random.default_rng(0).normal(size=12)
    fit = gl.least_squares(
        lambda p: p[0] * doses / (p[1] + doses) - seen, [1, 1], seed=0, bounds=[(0, None)] * 2
    )
    assert fit.undetermined == ["x0", "x1"]
    assert (fit.x_stderr > fit.x).all()


def test_a_fixed_parameter_has_no_error():
    residuals = decay_residuals()
    fit = gl.least_squares(residuals, [40, 3, 12], bounds=[(0, None), (0, None), (12, 12)], seed=0)
    expected = reference(lambda p: residuals([*p, 12]), TRUTH[:2])
    assert fit.x_stderr == pytest.approx([*expected.stderr, 0], rel=1e-3)
    assert (fit.degrees_of_freedom, fit.at_bound) == (38, [])


@pytest.mark.parametrize("is_linear", [True, False])
def test_errors_keep_to_an_equality(is_linear):
    residuals = decay_residuals()
    total = {"type": "eq", "fun": lambda p: p[0] + p[2] - 262}
    constraint = LinearConstraint([[1, 0, 1]], 262, 262) if is_linear else total
    fit = gl.least_squares(residuals, START, constraints=constraint, seed=0)
    expected = reference(lambda p: residuals([*p, 262 - p[0]]), TRUTH[:2])
    assert fit.x_stderr == pytest.approx(expected.stderr[[0, 1, 0]], rel=1e-3)
    assert fit.degrees_of_freedom == 38


@pytest.mark.parametrize("count", [1, 2, 3])
def test_too_few_residuals_are_fitted_without_error_bars(count):
    residuals = decay_residuals()
    fit = gl.least_squares(lambda p: residuals(p)[[0, 5, 30][:count]], [200, 1, 9], seed=0)
    assert (fit.success, fit.fun) == (True, pytest.approx(0, abs=1e-12))
    assert np.isnan(fit.x_stderr).all()
    assert "no error bars, as they need more residuals than parameters" in fit.message


def test_values_are_shown_to_the_digits_of_their_errors():
    fit = gl.least_squares(lambda p: p[0] - np.array([1234.0, 1234.1, 1234.2]), [1])
    assert "x0 = 1234.100 ± 0.058" in repr(fit)
    assert '<td style="text-align: left">0.058</td>' in fit._repr_html_()


@pytest.mark.parametrize("seed", range(4))
def test_lucky_solver_error_far_out_on_an_unused_parameter_does_not_spoil_the_fit(seed):
    residuals = decay_residuals(seed, 2)

    def rippled(p):
        exact = residuals(p[:3])
        ripple = -np.sign(exact) if abs(p[3]) > 1e9 else np.sin(1e9 * (p.sum() + TIMES))
        return exact + 1e-3 * ripple

    fit = gl.least_squares(rippled, [100, 1, 5, 1.3], seed=seed)
    assert (fit.undetermined, fit.success) == (["x3"], True)
    assert fit.x[:3] == pytest.approx(reference(residuals).x, rel=1e-2)
