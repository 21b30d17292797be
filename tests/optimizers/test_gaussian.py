import numpy as np
import pytest

from gradless.core.box import Box
from gradless.optimizers.gaussian.distribution import Gaussian

BOUNDS = [(-1, 3), (0, None), (None, 5), (1e-9, 2e-9)]


def test_samples_have_the_stated_covariance(rng):
    gaussian = Gaussian(Box.read([1, 2], [0.1, 10]), correlated=True)
    gaussian.set_factor(np.array([[1, 0], [2, 0.5]]))
    points = gaussian.place(rng.normal(size=(100_000, 2)))
    assert gaussian.covariance == pytest.approx(np.array([[0.01, 2], [2, 425]]))
    assert np.cov(points.T) == pytest.approx(gaussian.covariance, rel=0.02)


def test_folding_is_continuous_and_stays_in_bounds():
    box = Box.read([0, 1, 1, 1e-9], bounds=BOUNDS)
    noise = np.arange(-40, 40, 0.001)[:, None].repeat(4, axis=1)
    points = Gaussian(box, correlated=False).place(noise)
    assert ((box.low <= points) & (points <= box.high)).all()
    assert (abs(np.diff(points, axis=0)) <= 0.00101 * box.sigma).all()


def test_the_centre_is_the_point_moved_to(rng):
    box = Box.read([0, 1, 1, 1e-9], bounds=BOUNDS)
    gaussian = Gaussian(box, correlated=False)
    for _ in range(300):
        point = box.clip(box.start + 3 * box.sigma * rng.normal(size=4))
        gaussian.move_to(point)
        assert (gaussian.centre - point) / box.sigma == pytest.approx(0, abs=1e-12)
