import numpy as np

from gradless.adam import Adam


def test_directions_follow_the_definition_as_weighted_averages(rng):
    gradients = rng.normal(size=(20, 2, 3))
    adam = Adam((2, 3), momentum=0.8, memory=0.95, floor=0.01)
    for count, gradient in enumerate(gradients, 1):
        seen, ages = gradients[:count], np.arange(count)[::-1]
        mean = np.average(seen, axis=0, weights=0.8**ages)
        mean_square = np.average(seen**2, axis=0, weights=0.95**ages)
        assert np.allclose(adam.direction(gradient), mean / (np.sqrt(mean_square) + 0.01))
