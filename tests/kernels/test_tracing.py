"""Traced functions against the same functions run by NumPy."""

import copy
import re

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import interpolate, ndimage
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from gradless.kernels.codegen import native
from gradless.kernels.runtime.policy_rollouts import PolicyRollouts
from gradless.kernels.tracing.traced import tracing
from gradless.system.processor import host

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -3.0, np.inf, -np.inf, np.nan]


def compiled(function, points, dtype=np.float64, params=None):
    """Return `function` of each row, computed by a kernel."""
    rollouts = PolicyRollouts(
        lambda x, u: x,
        lambda x, u: u[0],
        function,
        steps=1,
        dtype=dtype,
        params=params,
    )
    return rollouts(points, [0.0])


def agree(function, points, dtype=np.float64, **tolerances):
    points = np.asarray(points, dtype)
    with np.errstate(all="ignore"):
        expected = np.array([function(point.copy()) for point in points], float)
    got = compiled(lambda weights, x: function(weights), points, dtype)
    np.testing.assert_allclose(got, expected, **tolerances)


def whole_range(rng, dtype, count=4000):
    """Return numbers of every size and sign, with the special ones."""
    limits = np.finfo(dtype)
    sizes = np.exp(rng.uniform(np.log(limits.smallest_subnormal), np.log(limits.max), count))
    moderate = 10 ** rng.uniform(-3, 10, count)
    numbers = np.concatenate(
        [sizes, moderate, rng.uniform(0, 3, count), rng.uniform(0, 800, count)]
    )
    return np.concatenate([numbers * rng.choice([-1, 1], len(numbers)), SPECIAL]).astype(dtype)


def ulps(got, exact, dtype):
    """Return the largest error in units of the last place, having matched what is not finite."""
    rounded = exact.astype(dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    return np.max(abs(got - exact)[finite] / np.spacing(abs(rounded[finite])))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "name",
    ["sin", "cos", "tan", "exp", "log", "tanh", "arctan", "arcsin", "arccos", "sinh", "log1p"],
)
def test_a_function_is_right_to_a_few_ulps_over_the_whole_range(rng, name, dtype):
    function, points = getattr(np, name), whole_range(rng, dtype)
    got = compiled(lambda weights, x: function(weights), points[:, None], dtype)
    with np.errstate(all="ignore"):
        assert ulps(got, function(points.astype(float)), dtype) <= 6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "allowed"),
    [("arctan2", 5), ("hypot", 2), ("fmod", 0), ("remainder", 1), ("power", 2000), ("minimum", 0)],
)
def test_a_function_of_two_is_right_over_the_whole_range(rng, name, allowed, dtype):
    function = getattr(np, name)
    pairs = np.column_stack([whole_range(rng, dtype), rng.permutation(whole_range(rng, dtype))])
    pairs = np.vstack([pairs, np.array([(a, b) for a in SPECIAL for b in SPECIAL], dtype)])
    got = compiled(lambda weights, x: function(*weights), pairs, dtype)
    with np.errstate(all="ignore"):
        assert ulps(got, function(*pairs.T.astype(float)), dtype) <= allowed


@pytest.fixture
def no_fma(monkeypatch):
    if not host().triple.startswith("x86"):
        pytest.skip("only x86 processors may lack FMA")
    old = host()._replace(name="nehalem", features="+sse4.2,-avx,-fma")
    monkeypatch.setattr(native, "host", lambda: old)


@pytest.mark.usefixtures("no_fma")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["sin", "cos", "tan", "exp", "tanh"])
def test_a_function_is_as_right_without_fma(rng, name, dtype):
    # The most digits cancel next to a multiple of π/2.
    turns = np.rint(10 ** rng.uniform(0, 9, 20_000))
    points = np.concatenate([whole_range(rng, dtype), (turns * np.pi / 2).astype(dtype)])
    function = getattr(np, name)
    got = compiled(lambda weights, x: function(weights), points[:, None], dtype)
    with np.errstate(all="ignore"):
        assert ulps(got, function(points.astype(float)), dtype) <= 6


@pytest.mark.usefixtures("no_fma")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_remainder_is_exact_without_fma(rng, dtype):
    divisors = whole_range(rng, dtype)
    with np.errstate(all="ignore"):
        multiples = (divisors * np.rint(2 ** rng.uniform(0, 30, len(divisors)))).astype(dtype)
    for numbers in (rng.permutation(divisors), multiples):
        agree(lambda v: np.fmod(*v), np.column_stack([numbers, divisors]), dtype, rtol=0)
    agree(lambda v: np.fmod(v[0], 0.7), rng.uniform(-2000, 2000, (500, 1)), dtype, rtol=0)


UNARY = ["-{}", "abs({})", "{} ** 2", "{} ** 3", "{} ** -2", "abs({}) ** 1.5", "np.clip({}, -1, 2)"]
UNARY += [f"np.{name}({{}})" for name in ("sin", "cos", "tanh", "exp", "log", "sqrt", "sign")]
BINARY = [f"({{}} {sign} {{}})" for sign in "+-*/"]
BINARY += [f"np.{name}({{}}, {{}})" for name in ("minimum", "maximum", "fmax", "hypot")]
BINARY += ["np.arctan2({}, 1 + abs({}))", "np.where({0} < {1}, {0}, 2.0)"]
BINARY += ["1.0 * (({0} > 0.1) & ({1} <= 0.7) | ({0} != {0}))"]


def _grow(smaller):
    unary = st.builds(lambda f, a: "(" + f.format(a) + ")", st.sampled_from(UNARY), smaller)
    return unary | st.builds(str.format, st.sampled_from(BINARY), smaller, smaller)


LEAVES = st.sampled_from(["v[0]", "v[1]", "v[2]", "np.float64(0.3)", "np.float64(-2.0)"])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.recursive(LEAVES, _grow, max_leaves=7))
def test_random_expressions_agree_with_numpy(expression):
    rng = np.random.default_rng(0)
    points = rng.uniform(-2, 2, (200, 3))
    special = rng.random(points.shape) < 0.25
    points[special] = rng.choice([0.0, np.inf, -np.inf, np.nan], special.sum())
    agree(eval(f"lambda v: {expression}", {"np": np}), points, rtol=1e-7, atol=1e-9)


MATRIX = np.arange(12.0).reshape(3, 4) / 7


def assigning(v):
    out, plain, summed = np.zeros_like(v), np.zeros(4), np.array([0.0, 0.0, -9.8])
    out[0], out[2:] = v[1], v[:2] * 3
    out[1:3] += v[0]
    view = plain[1:]
    view[0] = v[3]
    summed += v[:3]
    out[out < 0] = 0.5
    return out @ v + plain.sum() + summed @ summed


def runge_kutta(v):
    def slope(y):
        return np.array([y[1], -np.sin(y[0])])

    y = v[:2]
    for _ in range(3):
        a = slope(y)
        b = slope(y + 0.05 * a)
        c = slope(y + 0.05 * b)
        y = y + 0.1 / 6 * (a + 2 * b + 2 * c + slope(y + 0.1 * c))
    return y[0]


def scalars_are_values(v):
    a = v[0]
    b = a
    a += 1
    return a * b + v[0]


def local_import(v):
    import numpy

    return numpy.sum(numpy.sin(numpy.array([v[0], 2 * v[1]])) * v[2:])


def views(v):
    first, second = np.split(v, 2)
    first += second
    np.atleast_2d(v)[0, 3] = 3
    np.squeeze(v)[2] *= 2
    return v @ v


def functions_that_write(v):
    square, row, product = np.zeros((4, 4)), np.empty(4), np.empty(4)
    np.fill_diagonal(square, 2.0)
    np.copyto(row, v)
    np.put(row, [0], v[1] ** 2)
    np.dot(square, row, out=product)
    return product @ np.divide(1, v, out=np.ones(4), where=v > 0)


def copies(v):
    shallow, deep, matrix, ramp = copy.copy(v), copy.deepcopy(v), MATRIX.copy(), np.arange(4.0)
    shallow[0], deep[1], matrix[0, 1], ramp[2] = 5, 6, v[0], v[1]
    return v @ shallow + deep @ ramp + matrix[0] @ v


def asking_for_types(v):
    kinds = isinstance(v, np.ndarray), isinstance(v[0], float), np.isscalar(v[0]), np.isscalar(v)
    return v @ np.array(kinds)


@numba.njit
def jitted(v):
    return np.array([v[0] * v[1], 1.0]) @ v[2:]


def into_integers(v):
    cells, flags = (3 * v).astype(int), v > 0
    zeros, numbers = np.zeros_like(cells), np.array([v[0], 0, 0])
    cells[0], zeros[1], flags[2] = 1.5, 2.7 * v[0], 0.5
    tail = numbers[1:]
    tail[0], tail[1] = v[0] > 0, v[1] > 0
    return (cells + zeros + flags) @ v + (numbers[1] + numbers[2])


def at_a_computed_place(v):
    square, nearest = np.outer(v, v), np.argmin(v)
    row = square[nearest]
    row[1:] *= 3
    square[np.argmax(v), nearest - 1] = 9
    v[nearest] = 5
    return square.sum() + row @ v


def in_bytes(v):
    i, j = (abs(v[:2]) * 4).astype(int)
    wrapped = (BYTES[i] + BYTES[j]) / 2 + (BYTES[i] - 200) + BYTES[j] ** 2 * v[0]
    return (
        wrapped + BYTES[np.array([i, j])].sum() + np.interp(v[2], [-2, 2], BYTES[np.array([i, j])])
    )


def turned_by_a_quaternion(v):
    q = v / np.linalg.norm(v)
    if not tracing.active:
        return Rotation.from_quat(q).apply(v[1:])[0]
    v = v[1:]
    return (v + 2 * np.cross(q[:3], np.cross(q[:3], v) + q[3] * v))[0]


BYTES = np.array([250, 3, 130, 77, 200, 0, 255, 128], np.uint8)
SPLINE = interpolate.CubicSpline(
    [-1, 0, 0.5, 1.5], [[0, 1], [2, 0], [1, 1], [0, 1]], bc_type="periodic"
)
PCHIP = interpolate.PchipInterpolator(np.linspace(-1, 1, 30), np.sin(np.arange(30)))
KNOTS = np.sort(np.random.default_rng(0).uniform(-1.5, 1.5, 5000))

IDIOMS = {
    "into_integers": into_integers,
    "in_bytes": in_bytes,
    "at_a_computed_place": at_a_computed_place,
    "turned_by_a_quaternion": turned_by_a_quaternion,
    "periodic_table": lambda v: (
        BYTES[np.floor(4 * v[0]).astype(int)] * v[abs(v[1]).astype(int) - 1]
    ),
    "take": lambda v: np.take(MATRIX[1], (9 * v).astype(int), mode="clip") @ v,
    "conditions_as_numbers": lambda v: np.array([v[0] > 0, v[1] > 0, 0.5])[:2].cumsum()[1],
    "argsort": lambda v: v[np.argsort(abs(v))] @ MATRIX[1] + np.argsort(v > 0, kind="stable")[1],
    "unwrap": lambda v: np.unwrap(5 * v) @ v + np.unwrap(v, period=1)[3],
    "linspace": lambda v: np.linspace(v[:2], v[2:], 5)[3] @ np.linspace(0, v[0], 2, endpoint=False),
    "cholesky": lambda v: (np.linalg.cholesky(np.outer(v, v) + np.eye(4)) @ v)[3],
    "splines": lambda v: SPLINE(v[0]) @ SPLINE(v[1:3], 1)[1] + PCHIP(v[3] / 2),
    "bilinear": lambda v: map_coordinates(
        MATRIX**2, [v[:2] + 1, v[2:] + 1], order=1, cval=-1
    ).sum(),
    "nearest_cell": lambda v: ndimage.map_coordinates(
        MATRIX, 2 * v[:2, None], order=0, mode="nearest"
    )[0],
    "bytes_between": lambda v: map_coordinates(BYTES, [v + 3], order=1, mode="nearest") @ v,
    "views": views,
    "functions_that_write": functions_that_write,
    "copies": copies,
    "asking_for_types": asking_for_types,
    "jitted": lambda v: jitted(v),
    "sort": lambda v: np.sort(v) @ MATRIX[1] + np.ptp(v) + np.sum(v, where=v > 0),
    "stacked_lists": lambda v: np.vstack([[v[0], 1], [v[1], -1]]).max(),
    "long_interp": lambda v: np.interp(v, KNOTS, np.sin(KNOTS), left=7, right=-7) @ v,
    "searchsorted": lambda v: np.searchsorted(KNOTS, v[0]) + np.searchsorted([-1, 0, 1], v[1]),
    "global_table": lambda v: MATRIX[(v[0] > 0).astype(int), abs(v[1]).astype(int)],
    "before_the_nearest": lambda v: MATRIX.T[np.argmin(v) - 1, 0] + v[np.argmax(v) - 2],
    "assigning": assigning,
    "runge_kutta": runge_kutta,
    "scalars_are_values": scalars_are_values,
    "local_import": local_import,
    "stack": lambda v: np.stack([v[:2], v[2:]], axis=1).T[1] @ np.concatenate([[1.0], v[:1]]),
    "hstack": lambda v: np.hstack([v[0], v[2:], 3.0]) @ np.append(v[1:], 1),
    "matmul": lambda v: v[:3] @ MATRIX @ v + np.dot(MATRIX, v)[1] + v.dot(v) + MATRIX.dot(v)[0],
    "cross": lambda v: np.cross(v[:3], [0, 1, 2]) @ np.cross(v[1:], v[:3]),
    "norms": lambda v: np.linalg.norm(v - MATRIX, axis=1).min() + np.linalg.norm(v, np.inf),
    "lists": lambda v: np.linalg.norm([v[0], v[1]]) + np.min([v[2], 1]) + np.abs([v[3], 1]).sum(),
    "reductions": lambda v: v.max() + np.mean(v) + v.std() + v.prod() + np.sum(v > 0) + sum(v),
    "axes": lambda v: np.outer(v, v).sum(axis=0, keepdims=True)[0, 1] + np.cumsum(v)[2],
    "clip": lambda v: np.clip(np.array([v[0], v[1]]), [-1, 0], [0.5, v[2] ** 2]).sum(),
    "comparisons": lambda v: np.where(np.array([v[0], v[1]]) > v[2:], 1.0, v[3]).sum(),
    "any": lambda v: 2 * np.any(v > 1.5) + np.all(v < 1) + 3 * ~(v[0] > 0),
    "division": lambda v: v[0] % 0.3 + v[1] // -0.4 + np.round(v[2], 1) + v[3].astype(int),
    "solve": lambda v: np.linalg.solve(np.outer(v, v[::-1]) + np.diag(v) + 9 * np.eye(4), v)[2],
    "inverse": lambda v: np.linalg.det(v.reshape(2, 2)) * np.linalg.inv(v.reshape(2, 2))[0, 1],
    "constants": lambda v: (np.linalg.inv(np.diag([1.0, 2.0])) @ v[:2])[np.array([1, 0])][0],
    "interp": lambda v: np.interp(v[0], [-1, 0, 0.5], [3, 1, 2]) + np.polyval([1, 2, 3], v[1]),
    "nearest": lambda v: np.array([4.0, 5, 6, 7])[np.argmin(v)] + v[np.argmax(v * v)],
    "einsum": lambda v: np.einsum("ij,j->i", MATRIX, v)[2] + np.trace(np.outer(v, np.roll(v, 1))),
    "dtype": lambda v: np.asarray([v[0], 1], dtype=float) @ np.array(v[2:], dtype=np.float64),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_ordinary_numpy_works(rng, name):
    agree(IDIOMS[name], rng.uniform(-2, 2, (70, 4)), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("stored", ["float64", "float32", "uint8", "int16", "int64", "bool"])
def test_a_lookup_is_numpys_within_the_map_and_never_leaves_it(rng, stored, dtype):
    padded = np.full((52, 40), 99 if stored != "bool" else 1, stored)
    grid = padded[1:-1]
    grid[:] = rng.integers(-1 if stored == "int16" else 0, 2 if stored == "bool" else 9, grid.shape)
    places = [-1e30, -np.inf, -1, -7.5, 0, 0.9, 17.5, 39, 49, 50, 3e9, np.inf, np.nan]
    points = np.array([(i, j) for i in places for j in places])
    i, j = np.clip(np.nan_to_num(points), [-50, -40], [49, 39]).astype(int).T
    for table, look in (
        (grid, lambda w, x, p: p["map"][w[0].astype(int), w[1].astype(int)]),
        (grid.T, lambda w, x, p: p["map"][w[1].astype(int)][w[0].astype(int)]),
    ):
        assert compiled(look, points, dtype, {"map": table}).tolist() == grid[i, j].tolist()


def test_a_window_of_a_path_can_move(rng):
    path = rng.random((30, 2))

    def window(weights, x, p):
        return np.sum(p["path"][weights[0].astype(int) + np.arange(3), 1]) + p["path"][-1, 0]

    expected = [path[i : i + 3, 1].sum() + path[-1, 0] for i in range(20)]
    assert compiled(window, np.arange(20.0)[:, None], params={"path": path}) == pytest.approx(
        expected
    )


def test_a_negative_count_is_from_the_end_as_in_numpy(rng):
    path = rng.random(5)

    def policy(weights, x, p, t):
        return p["path"][t - 1] + 10 * p["path"][-1 - t] + 100 * path[p["back"]]

    params = {"path": path, "back": -2}
    rollouts = PolicyRollouts(lambda x, u: x, lambda x, u: u[0], policy, steps=3, params=params)
    assert rollouts([0.0], [0.0]) == pytest.approx(sum(policy(0, 0, params, t) for t in range(3)))


def test_random_draws_have_the_right_laws_and_follow_their_stream():
    from scipy import stats

    def draws(draw, **options):
        rollouts = PolicyRollouts(lambda x, u: x, lambda x, u: u[0], draw, steps=1)
        return rollouts(np.zeros((20_000, 1)), [0.0], **options)

    for draw, law in (
        (lambda w, x, rng: rng.normal(1, 2, size=3).sum(), stats.norm(3, 12**0.5)),
        (lambda w, x, rng: rng.uniform(-1, 3), stats.uniform(-1, 4)),
        (lambda w, x, rng: rng.exponential(2), stats.expon(scale=2)),
    ):
        assert stats.kstest(draws(draw), law.cdf).pvalue > 0.001
    shared = draws(lambda w, x, rng: rng.random(), streams=np.arange(20_000) % 3)
    assert len(set(shared)) == 3
    assert set(draws(lambda w, x, rng: rng.choice([2, 5, 7]))) == {2, 5, 7}


def branching(weights, x):
    if weights[0] > 0:
        return 1.0
    return 0.0


def using_math(weights, x):
    import math

    return math.atan2(weights[0], 1)


def adding_in_place(weights, x):
    total = MATRIX[0]
    total += weights[0]
    return total[0]


OLD_MATRIX, TURN = np.ones((1, 1)).view(np.matrix), Rotation.identity()
LINE = interpolate.interp1d([0, 2], [0, 1])
GRID = interpolate.RegularGridInterpolator([[0, 2]], [0.0, 1])
LARGE_MAP = np.zeros((600, 600))


def catching(weights, x):
    try:
        return LARGE_MAP[weights[0].astype(int), 0]
    except IndexError:
        return 1e6


@pytest.mark.parametrize(
    ("function", "line", "advice"),
    [
        (branching, "if weights[0] > 0:", "np.where"),
        (using_math, "return math.atan2(weights[0], 1)", "return np.arctan2(weights[0], 1)"),
        (lambda w, x: 1 + (2 if w[0] > 1 else 3), "if w[0]", "1 + np.where(w[0] > 1, 2, 3)"),
        (lambda w, x: max(0, w[0]), "max(0, w[0])", "np.maximum(0, w[0])"),
        (lambda w, x: int(w[0]), "int(w[0])", "astype(int)"),
        (lambda w, x: LARGE_MAP[w[0].astype(int), 0], "LARGE_MAP[w[0]", "params"),
        (catching, "return LARGE_MAP[weights[0]", "params"),
        (lambda w, x: w[w > 0].sum(), "w[w > 0]", "np.where"),
        (lambda w, x: np.linalg.eigvals(np.diag(w))[0], "eigvals", "batch=True"),
        (lambda w, x: (OLD_MATRIX * w)[0, 0], "OLD_MATRIX * w", "np.asarray(matrix)"),
        (lambda w, x: np.linalg.pinv(np.diag(w))[0, 0], "pinv", "np.linalg.solve(J @ J.T"),
        (lambda w, x: Rotation.from_euler("z", w[0]).as_quat()[0], "from_euler", "np.cross(q[:3]"),
        (lambda w, x: TURN.apply(np.repeat(w, 3))[0], "TURN.apply", ".as_matrix()"),
        (lambda w, x: LINE(w[0]), "LINE(w[0])", "np.interp(x, xs, ys)"),
        (lambda w, x: GRID(w), "GRID(w)", "map_coordinates"),
        (lambda w, x: map_coordinates(MATRIX, [w, w])[0], "map_coordinates", "order=1"),
        (lambda w, x: np.gradient(np.append(w, 1))[0], "np.gradient", "Take differences"),
        (adding_in_place, "total += weights[0]", "a = a + b"),
    ],
)
def test_untraceable_code_is_shown_with_its_rewrite(function, line, advice):
    with pytest.raises(TypeError, match=rf"(?s){re.escape(line)}.*{re.escape(advice)}"):
        compiled(function, [[1.0]])
