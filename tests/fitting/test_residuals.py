"""The forms that residuals take."""

import numpy as np
import pytest

import gradless as gl

from .models import START, TIMES, decay_residuals, reference

RESIDUALS = decay_residuals()
MISSING = np.arange(len(TIMES)) % 7 == 2


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda r: r.reshape(2, 4, 5),
        lambda r: {"early": r[:11], "late": r[11:-1].reshape(4, 7), "last": r[-1]},
        lambda r: np.ma.masked_array(r),
    ],
    ids=["list", "array", "dict", "nothing masked"],
)
def test_any_form_gives_the_same_fit_and_comes_back_as_it_was(form):
    fit = gl.least_squares(lambda p: form(RESIDUALS(p)), START, seed=0)
    assert (fit.x == gl.least_squares(RESIDUALS, START, seed=0).x).all()
    np.testing.assert_equal(fit.residuals, form(RESIDUALS(fit.x)))


@pytest.mark.parametrize("is_split", [False, True])
def test_a_masked_residual_is_a_missing_observation(is_split):
    def masked(p):
        series = np.ma.masked_invalid(np.where(MISSING, np.nan, RESIDUALS(p)))
        return {"a": series[:2].data, "b": series[2:]} if is_split else series

    fit, expected = gl.least_squares(masked, START), reference(lambda p: RESIDUALS(p)[~MISSING])
    assert fit.x_stderr == pytest.approx(expected.stderr, rel=1e-3)
    assert (fit.fun, fit.degrees_of_freedom) == (pytest.approx(2 * expected.cost), 31)
    assert ((fit.residuals["b"] if is_split else fit.residuals[2:]).mask == MISSING[2:]).all()


def test_a_nan_that_masked_division_has_masked_is_a_failure():
    observed = np.ma.masked_invalid(np.where(MISSING, np.nan, 0))

    def weighted(p):
        return (RESIDUALS(p) * np.where((TIMES > 5) & (60 < p[0] < 130), np.nan, 1) - observed) / 2

    fit = gl.least_squares(weighted, START, seed=0)
    assert fit.x == pytest.approx(reference(lambda p: RESIDUALS(p)[~MISSING]).x, rel=1e-5)
    assert fit.failures


def test_a_buffer_may_be_filled_again():
    buffer = np.empty(len(TIMES))
    fit = gl.least_squares(lambda p: np.add(RESIDUALS(p), 0, out=buffer), START, seed=0)
    assert fit.x == pytest.approx(reference(RESIDUALS).x, rel=1e-5)


def test_objective_picks_the_residuals_from_other_outputs():
    outputs = lambda p: {"misfit": RESIDUALS(p), "half-life": 0.69 / p[1], "mesh": "fine"}  # noqa: E731
    fit = gl.least_squares(outputs, START, objective="misfit", seed=0)
    assert fit.outputs == {"half-life": 0.69 / fit.x[1], "mesh": "fine"}
    assert (fit.residuals == RESIDUALS(fit.x)).all()


@pytest.mark.parametrize("is_named", [False, True])
def test_a_batch_has_a_row_for_each_point(is_named):
    def batched(points):
        rows = np.array([RESIDUALS(p) for p in points])
        return {"a": rows[:, :3], "b": rows[:, 3:]} if is_named else rows

    fit = gl.least_squares(batched, START, batch=True, seed=0)
    assert (fit.x == gl.least_squares(RESIDUALS, START, seed=0).x).all()


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda p: np.sum(RESIDUALS(p) ** 2), TypeError, "one number.*use minimize"),
        (lambda p: RESIDUALS(p)[: 30 + (p[0] > 45)], ValueError, r"from \(30,\) to \(31,\)"),
        (lambda p: np.ma.masked_less(RESIDUALS(p), -99), ValueError, "masked changed"),
        (lambda p: np.ma.masked_all(3), ValueError, "no residuals"),
        (lambda p: [], ValueError, "no residuals"),
        (lambda p: RESIDUALS(p) * 1j, TypeError, "real and imaginary parts"),
        (lambda p: [RESIDUALS(p), TIMES[:3]], TypeError, "different lengths as a dict"),
        (lambda p: {"r": RESIDUALS(p), "note": "ok"}, TypeError, "'note' must be.*objective="),
        (lambda p: None, TypeError, "but is None"),
    ],
)
def test_what_cannot_be_fitted_is_refused(function, error, words):
    with pytest.raises(error, match=words):
        gl.least_squares(function, START)


def test_nan_data_point_to_masks():
    fit = gl.least_squares(lambda p: np.where(MISSING, np.nan, RESIDUALS(p)), START)
    assert (fit.status, fit.residuals) == ("failed", None)
    assert "masked_invalid" in fit.message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": "hubber"}, "Did you mean 'huber'"),
        ({"loss": "huber", "f_scale": 0}, "f_scale"),
        ({"loss": np.sqrt}, "three rows"),
        ({"method": "lm"}, "not one of"),
        ({"x0": np.ones(501)}, "at most 500 parameters"),
    ],
)
def test_bad_options_are_refused_before_any_evaluation(options, words):
    with pytest.raises(ValueError, match=words):
        gl.least_squares(lambda p: pytest.fail("evaluated"), **{"x0": START} | options)
