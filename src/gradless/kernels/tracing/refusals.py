"""Errors for code that cannot be traced. Each shows the user's line and how to rewrite it."""

import ast
import contextlib
import linecache
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType

_LIBRARIES = {"numpy", "scipy", "numba", "torch", "jax", "pandas"}
_STANDARD_FOLDER = os.path.dirname(linecache.__file__)
_BATCH = "Code that cannot be rewritten can run on batches of plain arrays, with batch=True."
_MATH_NAMES = {"pow": "power", "fabs": "abs"} | {
    name: "arc" + name[1:] for name in ("asin", "acos", "atan", "atan2")
}

BRANCH = (
    "Python needs one truth value here, but each rollout has its own. Write "
    "np.where(condition, a, b) in place of `if`, & and | in place of `and` and `or`, "
    "np.minimum and np.maximum in place of min and max, and a `for` of fixed length for `while`."
)
NUMBER = (
    "One plain number is needed here, but each rollout has its own. Use NumPy's functions, such "
    "as np.sin for math.sin, leave out float(), and write value.astype(int) for int(value). "
    "Assign only into arrays of floats made inside the function, such as np.zeros_like(x)."
)
INDEX = (
    "This index or count is not known until the rollout runs. To look something up, put the "
    "array in params and write p['name'][i]. For a slice that moves, write "
    "p['name'][i + np.arange(n)]. A loop needs a fixed length."
)
MEMORY = (
    "This value was stored by an earlier call of the model, but rollouts share no memory. Keep "
    "what one step hands to the next, such as the last control, in the state."
)
MOVING_PLACE = "This view is at an index that differs between rollouts. Assign into a copy of it."
EMPTY = (
    "This array is empty, so it has no element to give. Guard the line with `if len(array):`, or "
    "give a minimum a value for that case, as in np.min(distances, initial=np.inf)."
)
_LEAST_SQUARES = (
    "For a wide matrix J, write J.T @ np.linalg.solve(J @ J.T + 1e-9 * np.eye(len(J)), b) in "
    "place of pinv(J) @ b. For a tall one, write np.linalg.solve(J.T @ J, J.T @ b)."
)
# By NumPy's function, and by a part of the name of one of SciPy's files.
_REWRITES = {
    **dict.fromkeys(["pinv", "lstsq"], _LEAST_SQUARES),
    **dict.fromkeys(["partition", "argpartition"], "Use np.sort or np.argsort."),
    "gradient": "Take differences, as in (a[2:] - a[:-2]) / 2.",
    "average": "Write np.sum(weights * a) / np.sum(weights).",
    "median": "Take the middle of np.sort(a).",
    "digitize": "Write np.searchsorted(bins, x, side='right').",
    "erf": "np.tanh(1.12838 * x + 0.10091 * x**3) is within 0.0004 of it.",
    **{f"nan{f}": f"Use np.{f} with where=~np.isnan(a)." for f in ("min", "max", "sum", "mean")},
    **dict.fromkeys(["nonzero", "flatnonzero"], "Use np.where(mask, a, b), or np.argmax(mask)."),
}
_SCIPY_REWRITES = {
    "_rotation": "SciPy's Rotation cannot be traced. Turn v by a unit quaternion q = (x, y, z, w) "
    "with v + 2 * np.cross(q[:3], np.cross(q[:3], v) + q[3] * v). Write the matrix of Euler "
    "angles with np.sin and np.cos. Take a constant rotation's .as_matrix() outside the model.",
    "interpolate": "This interpolator cannot be traced. Use np.interp(x, xs, ys) for a line, "
    "a CubicSpline or any other PPoly that was built outside the model for a curve, or "
    "scipy.ndimage.map_coordinates(values, cells, order=1) for a grid.",
    "distance": "Write np.linalg.norm(points - position, axis=-1).",
    "kdtree": "Write np.linalg.norm(points - position, axis=-1), and take its min or argmin.",
    "linalg": "Use np.linalg's solve, inv, det, norm or cholesky.",
    "integrate": "Write the step out, as in x + dt * slope(x + dt / 2 * slope(x, u), u).",
    "": "This function of SciPy's cannot be traced. Write it with NumPy's.",
}
RANDOM = (
    "The model draws from np.random, or a generator of its own, and a trace would freeze that one "
    "draw. Name a parameter `rng` and draw from it, as in dynamics(x, u, rng) with rng.normal()."
)


class TraceError(TypeError):
    """A model does something that cannot be recorded once and run for every rollout."""


class _Latest(threading.local):
    """NumPy replaces some of our errors with its own, so the last one is kept with its place."""

    refusal: tuple[tuple[str, int], TraceError] | None = None


_latest = _Latest()


def is_library(module: object) -> bool:
    """Return whether a module of this name is known to hold no user's model."""
    name = str(module)
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names:
        # A user's own turtle.py hides the standard one.
        file = getattr(sys.modules.get(package), "__file__", None)
        return not file or not file.endswith(".py") or file.startswith(_STANDARD_FOLDER)
    return package in _LIBRARIES or name.startswith("gradless.kernels")


def rewrite_of(function: str) -> str:
    """Return the advice for one of NumPy's functions that cannot be traced."""
    way_out = _REWRITES.get(function, "")
    return f"{function} is not among the functions that can be traced. {way_out}".strip()


def refuse(advice: str, place: tuple[str, int] | None = None) -> TraceError:
    """Return the error for this line of the user's, or the one that is running now."""
    place = place or _users_line(traceback.walk_stack(sys._getframe()))
    line = linecache.getline(*place).strip()
    parts = [f"Cannot trace line {place[1]} of {place[0]}:", *([f"    {line}"] if line else [])]
    parts.append(advice)
    if (rewritten := _rewrite(line, advice)) != line:
        parts.append(f"Try:\n    {rewritten}")
    error = TraceError("\n".join([*parts, _BATCH]))
    _latest.refusal = place, error
    return error


@contextlib.contextmanager
def explaining() -> Iterator[None]:
    """Raise our refusal of a line, where NumPy has replaced it or the model has caught it."""
    _latest.refusal = None
    try:
        yield
    except Exception as error:
        frames = list(traceback.walk_tb(error.__traceback__))[::-1]
        place = _users_line(frames)
        if advice := _scipys_rewrite(frame for frame, _ in frames):
            raise refuse(advice, place) from error
        if isinstance(error, TraceError):
            raise
        if _latest.refusal and _latest.refusal[0] == place:
            raise _latest.refusal[1] from None
        error.add_note(f"This happened while the model was traced. {_BATCH}")
        raise
    # The model's `except` branch would otherwise stand for every rollout.
    if _latest.refusal:
        raise _latest.refusal[1]


def _scipys_rewrite(innermost_first: Iterable[FrameType]) -> str | None:
    """Return the advice for the part of SciPy that the user's line has called, if it has."""
    called = None
    for frame in innermost_first:
        module = str(frame.f_globals.get("__name__"))
        if not is_library(module):
            break
        called = module if module.startswith("scipy.") and "._lib" not in module else called
    return called and next(text for part, text in _SCIPY_REWRITES.items() if part in called)


def _users_line(innermost_first: Iterable[tuple[FrameType, int]]) -> tuple[str, int]:
    for frame, line in innermost_first:
        if not is_library(frame.f_globals.get("__name__")):
            return frame.f_code.co_filename, line
    return "<unknown>", 0


def _rewrite(line: str, advice: str) -> str:
    if advice == NUMBER:
        line = re.sub(r"\bmath\.(\w+)", lambda m: "np." + _MATH_NAMES.get(m[1], m[1]), line)
        return re.sub(r"(?<![\w.])float\(", "(", line)
    if advice == BRANCH:
        # A line that is no statement by itself, as `if x:` is not, gets no rewrite.
        with contextlib.suppress(SyntaxError):
            rewritten = ast.unparse(_WithoutBranches().visit(ast.parse(line)))
            return line if rewritten == ast.unparse(ast.parse(line)) else rewritten
    return line


class _WithoutBranches(ast.NodeTransformer):
    """Writes conditional expressions, and `min` or `max` of two values, as NumPy's functions."""

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        return ast.Call(ast.Name("np.where"), [node.test, node.body, node.orelse], [])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = ast.unparse(node.func)
        if name in ("min", "max") and len(node.args) == 2 and not node.keywords:
            node.func = ast.Name(f"np.{name}imum")
        return node
