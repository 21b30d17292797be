"""What every continuous method must do, with its defaults."""

import numpy as np
import pytest

import gradless as gl
from gradless.optimizers.registry import METHODS

NAMES = [name for name in METHODS if name != "nested_partitions"]
CENTRE = np.array([1.0, -2.0, 0.5])
pytestmark = pytest.mark.parametrize("name", NAMES)


def bowl(x):
    return (x - CENTRE) ** 2 @ [1, 2, 3]


def build(name, *arguments, **options):
    return getattr(gl, METHODS[name])(*arguments, **{"seed": 0} | options)


def run(search, f):
    points = []
    while search.stop_reason is None:
        x = search.ask()
        assert x.shape == (search.population, 3)
        assert np.isfinite(x).all()
        search.tell(f(x))
        points.append(x)
        assert len(points) < 20_000
    return np.concatenate(points)


def test_converges_and_says_so(name):
    search = build(name, np.zeros(3), 1.0)
    assert isinstance(search, gl.Search)
    run(search, bowl)
    assert search.stop_reason == "converged"
    assert search.recommendation == pytest.approx(CENTRE, abs=1e-7)


def test_stays_in_bounds_and_reaches_an_optimum_on_them(name):
    search = build(name, [3, 0, 0], bounds=[(2, 5), (-1, None), (-4, 4)])
    points = run(search, bowl)
    assert (points >= [2, -1, -4]).all()
    assert (points <= [5, np.inf, 4]).all()
    assert search.recommendation == pytest.approx([2, -1, 0.5], abs=1e-5)


def test_units_do_not_matter(name):
    units = np.array([1e-9, 1, 1e9])
    search = build(name, 3 * units)
    run(search, lambda x: 1e-18 * bowl(x / units))
    assert search.recommendation / units == pytest.approx(CENTRE, abs=1e-6)


def test_gets_past_failures(name, rng):
    search = build(name, np.zeros(3), 1.0)
    run(search, lambda x: np.where((x[:, 0] > 1.5) | (rng.random(len(x)) < 0.05), np.nan, bowl(x)))
    assert search.recommendation == pytest.approx(CENTRE, abs=1e-5)


def test_gives_up_when_everything_fails(name):
    search = build(name, np.zeros(3))
    run(search, lambda x: np.full(len(x), np.nan))
    assert search.stop_reason == "failed"


def test_stops_on_a_plateau(name):
    search = build(name, np.zeros(3))
    run(search, lambda x: np.ones(len(x)))
    assert search.stop_reason in ("converged", "stalled")


def test_repeats_for_a_seed_whatever_the_caller_does_to_the_points(name):
    def vandal(x):
        costs = bowl(x)
        x[:] = 0
        return costs

    first, second = build(name, np.ones(3)), build(name, np.ones(3))
    run(first, bowl)
    run(second, vandal)
    assert np.array_equal(first.recommendation, second.recommendation)


def test_refuses_the_wrong_number_of_costs(name):
    search = build(name, np.zeros(3))
    with pytest.raises(ValueError, match="one a point"):
        search.tell(np.zeros(len(search.ask()) + 1))


def test_runs_by_name_to_its_budget(name):
    result = gl.minimize(bowl, bounds=[(-5, 5)] * 3, method=name, budget=3001, batch=True, seed=0)
    assert result.nfev == 3001
    assert result.fun < 1e-6


def test_ends_feasible(name):
    result = gl.minimize(
        bowl, [0, 0, 0], constraints=lambda x: x[0] - 0.5, method=name, budget=3000, seed=0
    )
    assert result.x[0] <= 0.5
    assert result.fun == pytest.approx(0.25, abs=0.05)


def test_is_honest_under_noise(name, rng):
    result = gl.minimize(
        lambda x: bowl(x) + rng.normal(), [4, 4, 4], method=name, budget=2000, seed=0
    )
    assert result.nfev == 2000
    assert abs(result.fun - bowl(result.x)) < 4 * result.stderr < 0.6
    assert bowl(result.x) < 3
