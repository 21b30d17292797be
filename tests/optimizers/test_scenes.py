"""Three lessons about derivative-free search."""

import functools

import numpy as np
import pytest

import gradless as gl
from gradless.problems import terrains


def minima(values, grid):
    return grid[1:-1][(values[1:-1] < values[:-2]) & (values[1:-1] < values[2:])]


def test_smoothing_removes_the_trap():
    grid = np.linspace(-7, 8, 15_001)
    assert minima(terrains.ripples(grid[:, None]), grid) == pytest.approx(
        [-4.776, -0.9615, 2.879, 6.611], abs=2e-3
    )
    assert [
        (minima(terrains.smoothed_ripples(grid[:, None], s), grid) > 1).any() for s in (1.07, 1.11)
    ] == [True, False]


def test_the_softmax_step_follows_the_smoothed_gradient_only_when_hot():
    x, sigma = 2.0, 1.2
    slope = np.diff(terrains.smoothed_ripples([[x - 1e-6], [x + 1e-6]], sigma))[0] / 2e-6
    sampled = gl.gradient(
        terrains.ripples,
        [x],
        method="smoothing",
        covariance=[[sigma**2]],
        samples=200_000,
        batch=True,
        seed=0,
    )
    assert sampled == pytest.approx(slope, abs=0.01)

    def step(temperature):
        search = gl.MPPI([x], sigma, temperature=temperature, population=200_000, seed=0)
        points = search.ask()
        search.tell(terrains.ripples(points))
        return (search.recommendation[0] - points.mean()) * temperature / sigma**2

    assert step(100) == pytest.approx(-slope, abs=0.01)
    assert step(0.05) != pytest.approx(-slope, abs=0.01)


def best_of_one_run(search, terrain):
    costs = []
    while search.stop_reason is None and len(costs) < 1200:
        costs += (found := terrain(search.ask())).tolist()
        search.tell(found)
    return min(costs[:1200])


def test_sampling_succeeds_where_gradient_descent_stalls():
    start, options = [-3.9, -2.6], {"bounds": terrains.BOUNDS}
    assert best_of_one_run(gl.GradientDescent(start, 0.3, **options), terrains.rastrigin) > 5
    assert best_of_one_run(gl.GradientDescent([-2.4, -2.4], 0.3, **options), terrains.obstacle) > 2
    cmaes = [
        best_of_one_run(gl.CMAES(start, population=30, seed=s, **options), terrains.rastrigin)
        for s in range(400)
    ]
    assert np.median(cmaes) < 0.05
    assert (
        max(best_of_one_run(gl.MPPI(start, seed=s, **options), terrains.obstacle) for s in range(5))
        < 0.1
    )


@pytest.mark.parametrize(
    ("method", "analytic", "slope"),
    [("gradient_descent", False, 1), ("one_plus_one", False, 1), ("gradient_descent", True, 0)],
)
def test_evaluations_grow_with_dimension_unless_the_gradient_is_known(
    method, analytic, slope, counted
):
    sizes, counts = [16, 32, 64, 128], []
    for d in sizes:
        f = functools.partial(terrains.ellipsoid, condition=10)
        gradient = counted(lambda x: np.geomspace(1, 10, len(x)) * x)
        result = gl.minimize(
            f,
            np.ones(d),
            method=method,
            target=1e-6 * f(np.ones(d)),
            gradient=gradient if analytic else None,
            seed=0,
        )
        counts.append(result.nfev + 3 * len(gradient.points))
    assert np.polyfit(np.log(sizes), np.log(counts), 1)[0] == pytest.approx(slope, abs=0.25)
