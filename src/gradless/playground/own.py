"""The scene for the user's own controller or objective."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from gradless.control.controller import Controller
from gradless.core.box import read_vector
from gradless.core.space import Space
from gradless.playground.arena import Arena
from gradless.playground.closed_loop import ClosedLoop
from gradless.playground.loading import ModelError, explain, load, watching_imports
from gradless.playground.scene import Scene
from gradless.playground.terrain import Terrain
from gradless.problems.control_task import ControlTask

_PROBES = 24
_REACH = 5.0


def own_scene(reference: str) -> Scene:
    """Load `file.py:name` afresh, so that a tab shares nothing with another and sees edits."""
    with watching_imports():
        module, name = load(reference)
        try:
            return _scene(module, name)
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"{reference} does not work.\n{explain(error)}") from None


def _scene(module: ModuleType, name: str) -> Scene:
    model, x0 = getattr(module, name), getattr(module, "x0", None)
    if inspect.isfunction(model) and _needs_no_arguments(model):
        model, name = model(), f"{name}()"
    if isinstance(model, ControlTask):
        return ClosedLoop(model.controller(), model.start, name, f"{name}.controller")
    if isinstance(model, Controller):
        if x0 is None:
            raise ModelError(
                f"{name} is a controller, so it needs a state to start from. "
                f"Add x0 = [...] to {module.__file__}."
            )
        return ClosedLoop(model, x0, name, f"{name}.replace")
    if not callable(model):
        raise ModelError(
            f"{name} is of type {type(model).__name__}. It must be a gl.Controller, a function "
            "that returns one, or a function of two variables."
        )
    return Arena(_terrain(model, name, x0, getattr(module, "bounds", None)))


def _needs_no_arguments(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return all(each.default is not each.empty for each in parameters)


def _terrain(function: Callable[..., Any], name: str, x0: Any, bounds: Any) -> Terrain:
    if bounds is None:
        centre = read_vector("x0", (0, 0) if x0 is None else x0).tolist()
        bounds = [(x - max(_REACH, abs(x)), x + max(_REACH, abs(x))) for x in centre]
    space = Space(x0, bounds)
    spans = space.high - space.low
    if len(spans) != 2 or not (np.isfinite(spans) & (spans > 0)).all():
        raise ModelError(f"bounds = {bounds!r} must be two finite (low, high) pairs to be drawn.")
    terrain = Terrain(function, name, space)
    rng = np.random.default_rng(0)
    for point in (space.start, *rng.uniform(space.low, space.high, (_PROBES, 2))):
        if np.isfinite(terrain.evaluate(point[None])[0]):
            return terrain
    raise ModelError(
        f"{name} failed at all {_PROBES + 1} points tried within bounds = {bounds!r}. It must take "
        f"one array of two numbers, and return a number.\n{terrain.failures}"
    )
