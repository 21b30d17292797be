import numpy as np
import pytest
from scipy.special import softmax

from gradless.core.cost_weights import (
    Spread,
    check_temperature,
    effective_sample_size,
    elite_weights,
    softmax_weights,
)


def test_a_given_temperature_agrees_with_scipy(rng):
    costs = rng.normal(1e4, 3, 500)
    assert softmax_weights(costs, 0.7) == pytest.approx(softmax(-costs / 0.7), rel=1e-10)
    expected = softmax(-costs / (0.5 * costs.std()))
    assert softmax_weights(costs, Spread(0.5)) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("scale", [1e-200, 1e-6, 1, 1e6, 1e200])
@pytest.mark.parametrize(("count", "target"), [(2, 1.5), (16, 1.6), (50, 5), (1024, 32)])
def test_the_automatic_temperature_meets_its_target_despite_penalties(rng, scale, count, target):
    costs = rng.random(count) + 1e9 * (rng.random(count) < 0.8)
    weights = softmax_weights(scale * costs)
    assert weights.sum() == pytest.approx(1)
    assert effective_sample_size(weights) == pytest.approx(target, rel=0.011)


def test_many_ties_for_best_share_the_weight():
    assert softmax_weights([1, 1, 1, 1, 2]).tolist() == [0.25] * 4 + [0]


@pytest.mark.parametrize("temperature", ["auto", 1.0, Spread()])
def test_costs_that_are_not_finite_get_no_weight(temperature):
    assert softmax_weights([np.nan, -np.inf, 5, np.inf], temperature).tolist() == [0, 0, 1, 0]
    assert softmax_weights([np.nan, np.inf], temperature).tolist() == [0, 0]


def test_elites_are_the_best_finite_costs_and_never_a_plateau_behind_them():
    assert elite_weights([4, -np.inf, 1, 2, 3, 9], 1 / 3).tolist() == [0, 0, 0.5, 0.5, 0, 0]
    assert elite_weights([7, 7, 1, 7], 0.5).tolist() == [0, 0, 1, 0]
    assert elite_weights([7, 7, 7, 7], 0.5).tolist() == [0.25] * 4


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, "automatic", None])
def test_a_bad_temperature_is_refused(value):
    with pytest.raises((ValueError, TypeError), match="temperature"):
        check_temperature(value)
