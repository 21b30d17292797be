import csv
import io

import numpy as np

from gradless.cli.csv_text import csv_text


def test_the_text_is_that_of_pythons_csv_module():
    rng = np.random.default_rng(0)
    powers = np.append(10.0 ** np.arange(-30, 30), 2.0 ** np.arange(-1074, 1024))
    numbers = np.concatenate(
        [
            [0.0, -0.0, np.nan, np.inf, -np.inf],
            *(np.nextafter(powers, towards) for towards in (0, powers, np.inf)),
            rng.normal(size=9000) * 10.0 ** rng.integers(-12, 20, 9000),
            np.frombuffer(rng.bytes(8 * 3000)),
        ]
    )
    words = np.array(
        ["", "a,b", 'say "NaN"', "1\n2", "%s ~ | 材", 1, True, 1.0, 1e-7, (1, 2)], object
    )
    table = {
        "first, %d": numbers,
        "word": rng.choice(words, len(numbers)),
        "count": rng.integers(-(2**62), 2**62, len(numbers)),
        "known": rng.random(len(numbers)) < 0.5,
        "last": numbers[::-1],
    }
    rows = zip(*(column.tolist() for column in table.values()), strict=True)
    expected = io.StringIO()
    csv.writer(expected).writerows([table, *([c if c == c else "" for c in row] for row in rows)])
    assert "".join(csv_text(table)).split("\r\n") == expected.getvalue().split("\r\n")
