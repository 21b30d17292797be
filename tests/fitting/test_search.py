import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint, minimize

import gradless as gl

from .models import START, TIMES, TRUTH, decay, decay_residuals, named, reference

pytestmark = pytest.mark.filterwarnings("ignore::gradless.FailedEvaluationsWarning")


def assert_agrees(fit, expected, share=1e-3):
    """The answers differ by at most this share of a standard error."""
    x = list(fit.x.values()) if isinstance(fit.x, dict) else fit.x
    assert fit.success, fit
    assert (np.abs(x - expected.x) <= share * expected.stderr).all(), (fit, expected.x)


def test_poor_starts_reach_scipys_answer_in_few_evaluations():
    rng, counts = np.random.default_rng(0), []
    for seed in range(20):
        residuals = decay_residuals(seed)
        fit = gl.least_squares(residuals, TRUTH * 10 ** rng.uniform(-0.7, 0.7, 3), seed=seed)
        assert_agrees(fit, reference(residuals))
        assert fit.fun == fit.history.fun.min() == pytest.approx(np.sum(fit.residuals**2))
        counts.append(fit.nfev)
    assert np.median(counts) < 40


def test_a_linear_model_takes_a_few_steps_whatever_the_signs():
    rng = np.random.default_rng(0)
    matrix, seen = rng.normal(size=(60, 20)), 100 * rng.normal(size=60)
    fit = gl.least_squares(lambda p: matrix @ p - seen, np.ones(20), seed=0)
    assert fit.x == pytest.approx(np.linalg.lstsq(matrix, seen)[0], abs=2e-3)
    assert fit.nfev < 5 * 20


@pytest.mark.parametrize(
    ("units", "offsets"),
    [([1e-12, 1e9, 1], 0), ([1, 1, 1], [0, 0, 1e8]), ([1, 1, 1], [1e6, 1e4, 0])],
)
def test_units_and_offsets_do_not_matter(units, offsets):
    residuals, expected = decay_residuals(), reference(decay_residuals())
    start = np.multiply([150, 1, 5], units) + offsets
    fit = gl.least_squares(lambda x: residuals((x - offsets) / units), start, seed=0)
    assert (fit.x - offsets) / units == pytest.approx(expected.x, rel=1e-4)
    assert fit.x_stderr / units == pytest.approx(expected.stderr, rel=1e-2)


@pytest.mark.parametrize(
    "where",
    [
        {"x0": [0, 0, 0]},
        {"x0": [1e-17, 1, 1]},
        {"x0": [100, 1e4, 1]},
        {"x0": [-100, 1, -1]},
        {"bounds": [(-1e10, 1e10)] * 3},
        {"bounds": [(0, 1e6)] * 3},
        {"x0": START, "sigma": [100, 1, 10]},
    ],
    ids=str,
)
def test_starts_that_say_nothing_of_the_scales(where):
    residuals = decay_residuals()
    with np.errstate(all="ignore"):
        fit = gl.least_squares(residuals, **where, seed=0)
    assert_agrees(fit, reference(residuals))


def test_the_centres_of_narrow_peaks():
    hertz, centres = 5e9 + np.linspace(-1e5, 1e5, 200), 5e9 + np.array([-3e4, 4e4])

    def peaks(centres):
        return np.exp(-(((hertz - np.array(centres)[:, None]) / 1e4) ** 2)).sum(axis=0)

    fit = gl.least_squares(lambda p: peaks(p) - peaks(centres), centres + 8e3, seed=0)
    assert fit.x == pytest.approx(centres, abs=1e-2, rel=0)


def test_a_log_scaled_space_gives_errors_in_the_users_units():
    residuals, expected = decay_residuals(), reference(decay_residuals())
    space = {"a": gl.Real(1, 1e5, log=True), "k": gl.Real(1e-3, 100, log=True), "c": gl.Real(0, 99)}
    fit = gl.least_squares(named(residuals), space=space, seed=0)
    assert_agrees(fit, expected)
    assert list(fit.x_stderr.values()) == pytest.approx(expected.stderr, rel=1e-3)


def test_a_bound_that_binds_is_named_and_never_crossed():
    residuals, low, high = decay_residuals(), [0, 0.8, 0], [240, 9, 50]
    fit = gl.least_squares(residuals, START, bounds=list(zip(low, high, strict=True)), seed=0)
    assert_agrees(fit, reference(residuals, [200, 1, 10], bounds=(low, high)))
    assert (fit.x[0], fit.x[1], fit.at_bound) == (240, 0.8, ["x0", "x1"])
    assert "On a bound: x0, x1." in fit.message
    assert ((low <= fit.history.x) & (fit.history.x <= high)).all()
    assert fit.nfev < 60


@pytest.mark.parametrize(
    "constraint",
    [
        NonlinearConstraint(lambda p: p[0] * p[1], -np.inf, 160),
        NonlinearConstraint(lambda p: p[0] * p[1], 190, 190),
        LinearConstraint([[1, 0, 1]], -np.inf, 255),
        LinearConstraint([[1, 0, 1]], 270, 270),
    ],
    ids=["curved", "curved equality", "linear", "linear equality"],
)
def test_constraints_agree_with_slsqp(constraint):
    residuals = decay_residuals()
    scaled = lambda p: np.sum(residuals(p) ** 2) / 1e3  # noqa: E731
    expected = minimize(scaled, TRUTH, constraints=constraint, options={"ftol": 1e-13})
    fit = gl.least_squares(residuals, START, constraints=constraint, seed=0)
    assert fit.success
    assert fit.x == pytest.approx(expected.x, rel=1e-3)
    assert fit.nfev < 100


def test_a_limited_output_is_not_a_residual():
    residuals = decay_residuals()
    outputs = lambda p: {"level": residuals(p), "floor": p[2]}  # noqa: E731
    fit = gl.least_squares(outputs, START, constraints={"floor": (15, None)}, seed=0)
    assert_agrees(fit, reference(residuals, [250, 1, 20], bounds=([0, 0, 15], np.inf)))
    assert (list(fit.residuals), fit.outputs) == (["level"], {"floor": pytest.approx(15)})


def test_no_feasible_point_is_no_success():
    fit = gl.least_squares(
        decay_residuals(), START, constraints=lambda p: 1 + p[1] ** 2, budget=300
    )
    assert (fit.success, fit.status) == (False, "infeasible")


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan"])
def test_robust_losses_agree_with_scipy(loss):
    clean, outliers = decay_residuals(), 80.0 * (np.arange(len(TIMES)) % 9 == 4)
    residuals = lambda p: clean(p) + outliers  # noqa: E731
    expected = reference(residuals, loss=loss, f_scale=4)
    fit = gl.least_squares(residuals, [200, 1, 5], loss=loss, f_scale=4, seed=0)
    assert fit.fun == pytest.approx(2 * expected.cost, rel=1e-8)
    assert fit.x_stderr == pytest.approx(reference(clean).stderr, rel=1)
    assert fit.nfev < 70


@pytest.mark.parametrize(
    "fails",
    [
        lambda p: p[1] > 2,
        lambda p: 100 < p[0] < 170,
        lambda p: p[1] < 0.65 or p[2] > 14,
        lambda p: np.sin(1e7 * p.sum()) > 0.8,
    ],
    ids=["at the start", "on the way", "beside the answer", "at random"],
)
def test_failures_are_stepped_around(fails):
    residuals = decay_residuals()

    def fragile(p):
        if fails(p) and p[0] > 120:
            raise ArithmeticError("no convergence")
        return np.nan if fails(p) else residuals(p)

    assert_agrees(gl.least_squares(fragile, START, seed=0), reference(residuals), 0.01)


def test_a_wall_of_failures_is_followed_as_a_bound_and_named():
    residuals = decay_residuals()
    fit = gl.least_squares(lambda p: residuals(p) if p[1] > 0.8 else np.nan, START, seed=0)
    least = 2 * reference(residuals, [250, 1, 12], bounds=([0, 0.8, 0], np.inf)).cost
    assert (fit.success, fit.fun) == (True, pytest.approx(least, rel=1e-3))
    assert "fail just beyond x in x1" in fit.message
    assert fit.nfev < 800


def test_a_slanting_wall_of_failures():
    residuals = decay_residuals()
    fit = gl.least_squares(lambda p: residuals(p) if p[0] + p[2] < 255 else np.nan, START, seed=0)
    least = 2 * reference(lambda p: residuals([*p, 255 - p[0]]), TRUTH[:2]).cost
    assert fit.fun == pytest.approx(least, rel=0.02)
    assert "fail just beyond x" in fit.message or not fit.success


def test_a_cubic_in_calendar_years():
    years = np.arange(1990, 2025.0)
    seen = np.polyval(np.poly([1995, 2005, 2020]), years) + np.random.default_rng(0).normal(size=35)
    fit = gl.least_squares(lambda p: np.polyval(p, years) - seen, [1] * 4, seed=0)
    assert fit.residuals + seen == pytest.approx(
        np.polynomial.Polynomial.fit(years, seen, 3)(years), abs=0.01
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda r, p: r.round(1),
        lambda r, p: (r + 300).astype(np.float32) - np.float32(300),
        lambda r, p: r + 0.02 * np.sin(1e9 * (p.sum() + TIMES)),
        lambda r, p: r + 0.02 * np.sin(1e9 * p.sum()),
    ],
    ids=["rounded", "single precision", "solver error", "shared error"],
)
def test_rough_output_costs_little_accuracy(spoil):
    gaps = []
    for seed in range(5):
        residuals = decay_residuals(seed)
        fit = gl.least_squares(lambda p, f=residuals: spoil(f(p), p), START, seed=seed)
        assert_agrees(fit, expected := reference(residuals), 0.5)
        gaps.append([np.abs(fit.x_stderr / expected.stderr - 1).max(), fit.nfev])
    assert (np.median(gaps, axis=0) < [0.05, 100]).all()


@pytest.mark.parametrize("is_declared", [False, True])
def test_loud_noise_is_averaged(is_declared):
    distances = []
    for seed in range(8):
        residuals, hidden = decay_residuals(seed), np.random.default_rng(seed + 100)

        def noisy(p, rng, f=residuals):
            return f(p) + 4 * rng.standard_normal(len(TIMES)) if rng.random() < 0.95 else np.nan

        function = noisy if is_declared else lambda p, rng_=hidden, f=noisy: f(p, rng_)
        fit, expected = gl.least_squares(function, START, seed=seed), reference(residuals)
        assert fit.success
        assert "are the mean of" in fit.message
        assert fit.fun == pytest.approx(np.sum(fit.residuals**2))
        distances.append(np.abs(fit.x - expected.x) / expected.stderr)
    # One evaluation a point would be off by two standard errors.
    assert np.sqrt(np.mean(np.square(distances))) < 1


def test_a_ripple_that_is_smooth_up_close_does_not_shrink_the_errors():
    ratios = []
    for seed in range(9):
        residuals = decay_residuals(seed)

        def rippled(p, f=residuals):
            return f(p) + 0.3 * np.sin(1500 * np.log(abs(p)).sum() + TIMES**2)

        fit = gl.least_squares(rippled, START, seed=seed)
        ratios.append(min(fit.x_stderr / reference(residuals).stderr))
    assert np.median(ratios) > 0.85


def test_a_very_rough_model_is_said_to_be():
    residuals = decay_residuals()
    fit = gl.least_squares(lambda p: 2 * (residuals(p) / 2).round(), START, seed=0)
    assert "The model's own error is about" in fit.message
    assert fit.residuals == pytest.approx(residuals(fit.x), abs=1)


def test_a_budget_is_spent_on_other_starts():
    wave = lambda p: p[0] * np.sin(p[1] * TIMES)  # noqa: E731
    seen = wave([3, 4.4]) + 0.1 * np.random.default_rng(0).standard_normal(len(TIMES))
    options = {"x0": [1, 1], "bounds": [(0, 10), (0, 6)], "seed": 0}
    assert gl.least_squares(lambda p: wave(p) - seen, **options).fun > 100
    fit = gl.least_squares(lambda p: wave(p) - seen, budget=1500, **options)
    assert_agrees(fit, reference(lambda p: wave(p) - seen, [3, 4.4]))
    assert 1480 < fit.nfev <= 1500


@pytest.mark.parametrize("budget", range(1, 45))
def test_any_budget_is_kept_and_success_means_convergence(budget):
    residuals = decay_residuals()
    fit, expected = gl.least_squares(residuals, START, budget=budget, seed=0), reference(residuals)
    assert fit.nfev <= budget
    assert fit.residuals == pytest.approx(residuals(fit.x))
    assert fit.success or budget < 40
    if fit.success:
        assert_agrees(fit, expected, 0.2)
        assert fit.x_stderr == pytest.approx(expected.stderr, rel=0.01)


def test_integers_and_choices_are_judged_after_a_refit():
    def residuals(p):
        shape = {"power": (1 + TIMES) ** -p["k"], "exponential": np.exp(-p["k"] * TIMES)}
        return p["a"] * shape[p["law"]] + p["floor"] - decay(TRUTH)

    space = {"a": gl.Real(1, 1e3), "k": gl.Real(0.1, 5), "floor": gl.Integer(0, 60)}
    space["law"] = gl.Choice(["power", "exponential"])
    fit = gl.least_squares(residuals, {"law": "power"}, space=space, seed=0)
    assert fit.x == {"a": pytest.approx(250), "k": pytest.approx(0.7), "floor": 12} | {
        "law": "exponential"
    }
    assert np.isnan(fit.x_stderr["floor"])


def test_a_space_without_reals():
    space = {name: gl.Integer(-20, 20) for name in "ab"}
    fit = gl.least_squares(lambda p: (p["a"] - 7) * TIMES + p["b"] + 3, space=space, seed=0)
    assert (fit.x, fit.fun, fit.success) == ({"a": 7, "b": -3}, 0, True)


def test_a_named_method_opens_the_search():
    residuals = decay_residuals()
    fit = gl.least_squares(residuals, [200, 1, 5], method="cmaes", budget=400, seed=0)
    assert_agrees(fit, reference(residuals))


def test_a_flat_function_is_no_success():
    fit = gl.least_squares(lambda p: TIMES, [1, 2], seed=0)
    assert (fit.success, fit.status, fit.undetermined) == (False, "flat", ["x0", "x1"])


def test_a_target_or_a_callback_stops_the_fit():
    fit = gl.least_squares(decay_residuals(), START, target=1e4, seed=0)
    assert (fit.status, fit.success, fit.nfev < 20) == ("target", True, True)
    fit = gl.least_squares(decay_residuals(), START, callback=lambda best: best.nfev > 5)
    assert (fit.status, fit.nfev) == ("callback", 6)
    assert np.isnan(fit.x_stderr).all()
    assert "no error bars" in fit.message
