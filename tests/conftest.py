import numpy as np
import pytest


@pytest.fixture(autouse=True, scope="session")
def private_kernel_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADLESS_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


class Counted:
    """A function that remembers the points it was given."""

    def __init__(self, function):
        self.function, self.points = function, []

    def __call__(self, x):
        self.points.append(x.copy())
        return self.function(x)


@pytest.fixture
def counted():
    return Counted


@pytest.fixture
def rng():
    return np.random.default_rng(0)
