import numpy as np
import pytest

import gradless as gl
from gradless.core.digits import in_full, with_error
from gradless.core.resolution import variable_rows


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (123456.789, 0.1234, "123456.79 ± 0.12"),
        (123456.789, 1234.0, "123500 ± 1200"),
        (0.99996, 0.000996, "1.0000 ± 0.0010"),
        (-1e-9, 0.5, "0.00 ± 0.50"),
        (1000.00000123, 3e-7, "1000.00000123 ± 3.0e-07"),
        (1e300, 1e-300, "1.000000000000000e+300 ± 1.0e-300"),
        (2.5, np.nan, "2.5"),
        (2.5, np.inf, "2.5 ± inf"),
    ],
)
def test_a_value_ends_at_the_second_digit_of_its_error(value, error, text):
    assert with_error(value, error) == text


def test_a_number_in_full_is_read_back_exactly():
    numbers = np.frombuffer(np.random.default_rng(0).bytes(8000))
    numbers = numbers[np.isfinite(numbers)].tolist()
    assert [float(in_full(each)) for each in numbers] == numbers


@pytest.mark.parametrize(("centre", "width"), [(0, 1), (0, 1e-9), (1000, 1e-6)])
def test_a_longer_run_shows_more_digits_and_the_full_value_stays_exact(centre, width):
    best, lengths = centre + width / 7, []
    for budget in (30, 400):
        bounds = [(centre - width, centre + width)]
        result = gl.minimize(
            lambda x: abs(x[0] - best), bounds=bounds, method="cmaes", budget=budget, seed=0
        )
        [(_, shown, whole)] = variable_rows(result.history, result.x)
        assert float(whole) == result.x[0]
        assert abs(float(shown) - result.x[0]) < width / 20
        lengths.append(len(shown))
    assert lengths[0] < lengths[1] < len(whole)
    assert float(shown) == pytest.approx(best, abs=1e-3 * width)
