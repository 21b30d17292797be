import functools

import numpy as np
import pytest

import gradless as gl

UNIT = {"a": gl.Real(0, 1)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give x0, bounds or space"),
        ({"x0": [0, 9], "bounds": [(-5, 5)] * 2}, r"x0\[1\] = 9.0 is outside its bounds"),
        ({"x0": [0, np.nan]}, r"x0\[1\] = nan"),
        ({"x0": [[0, 1], [2, 3]]}, "flat list"),
        ({"x0": []}, "flat list"),
        ({"x0": ["a"]}, "list of numbers"),
        ({"x0": {"a": 1}}, "need a space"),
        ({"x0": [0, 0], "bounds": [(0, 1)]}, "1 pairs, but x0 has 2"),
        ({"bounds": [(0, 1), (2, 1)]}, r"bounds\[1\] = \(2.0, 1.0\)"),
        ({"bounds": [(0, np.nan)]}, r"bounds\[0\]"),
        ({"bounds": [[0, 0, 0], [1, 1, 1]]}, r"zip\(lows, highs\)"),
        ({"bounds": [[0, 0], [1, 1]]}, "Every variable is fixed"),
        ({"bounds": [(0, 1), (0, None)]}, "x1 has an infinite bound"),
        ({"bounds": [(0, 1)], "space": UNIT}, "not both"),
        ({"space": {"a": (0, 1)}}, r"space\['a'\].*must be Real"),
        ({"space": {"a": gl.Real(1, 0)}}, r"space\['a'\]"),
        ({"space": {"a": gl.Real(0, 1, log=True)}}, r"space\['a'\].*above zero"),
        ({"space": {"a": gl.Integer(0, 1.5)}}, r"space\['a'\].*whole"),
        ({"space": {"a": gl.Choice([])}}, r"space\['a'\].*at least one"),
        ({"space": {"a": gl.Integer(0, 9, log=True)}}, r"space\['a'\].*above zero"),
        ({"space": {"a": gl.Integer(0, 2**53 + 1)}}, r"at most 2\*\*53"),
        ({"space": {"a": gl.Real(0, 1, step=0)}}, r"step of space\['a'\]"),
        ({"space": {"a": gl.Real(0, 1, step=2)}}, "at least a step apart"),
        ({"space": {"a": gl.Real(0, 1, step=0.25)}, "x0": {"a": 0.3}}, "between steps. Try 0.25"),
        ({"space": UNIT, "x0": {"b": 0}}, "'b' is not one of a"),
        ({"space": UNIT, "x0": {"a": 2}}, r"x0\['a'\] = 2.0 is outside"),
        ({"space": {"a": gl.Choice([1, 2])}, "x0": {"a": 3}}, "not among its options"),
        ({"x0": [0, 0], "sigma": [1, 0]}, r"sigma\[1\] = 0.0"),
        ({"x0": [0, 0], "sigma": [1, 1, 1]}, "3 values for 2"),
        ({"x0": [0], "budget": 0}, "budget = 0"),
        ({"x0": [0], "budget": 2.5}, "budget = 2.5"),
        ({"x0": [0], "workers": 0}, "workers = 0"),
        ({"x0": [0], "timeout": -1}, "timeout = -1"),
        ({"x0": [0], "max_time": "1h"}, "max_time = '1h'"),
        ({"x0": [0], "target": np.nan}, "target is NaN"),
        ({"x0": [0], "seed": -1}, "seed = -1"),
        ({"x0": [0], "callback": 3}, "callback = 3"),
        ({"x0": [0], "method": "CMA-ES"}, "Did you mean 'cmaes'"),
        ({"x0": [0], "method": functools.partial(gl.CMAES, population=1)}, "population = 1"),
        ({"x0": [0], "method": functools.partial(gl.CMAES, population=10**12)}, "smaller popul"),
        ({"x0": np.zeros(100_000), "method": "cmaes"}, "sep_cmaes"),
    ],
)
def test_wrong_arguments_are_refused_before_any_evaluation(arguments, message, counted):
    f = counted(np.sum)
    with pytest.raises((ValueError, TypeError), match=message):
        gl.minimize(f, **arguments)
    assert not f.points
