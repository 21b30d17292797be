"""Plots of a controller's last step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradless.control.controller import Controller
from gradless.core.checks import one_of, whole_number
from gradless.plots.axes import AnyAxes, add_legend, axes_or_new, count_along, values_along
from gradless.plots.palette import BLACK, BLUE, DASHES, SERIES, opacities


def plot(
    controller: Controller,
    kind: str,
    ax: AnyAxes | None,
    states: int | Sequence[int] | None,
    count: int,
) -> AnyAxes:
    """See `Controller.plot`."""
    if one_of("kind", kind, ("rollouts", "plan")) == "plan":
        return _plan(controller, axes_or_new(ax))
    rollouts, path = controller.best_rollouts(count), controller.path
    chosen = _read_states(states, path.shape[1])
    ax, names = axes_or_new(ax), [f"x[{index}]" for index in chosen]
    # The heaviest are drawn last, so that they lie on top.
    paths = np.concatenate([rollouts.paths[::-1], path[None]])[..., chosen]
    values_along(ax.xaxis, ax.yaxis)
    if len(chosen) == 1:
        paths = np.insert(paths, 0, np.arange(len(path)), axis=2)
        names.insert(0, "steps ahead")
        count_along(ax.xaxis)
    for each, alpha in zip(paths, opacities(rollouts.weights)[::-1], strict=False):
        ax.plot(*each.T, color=BLUE, alpha=alpha, lw=1)
    ax.plot([], [], color=BLUE, lw=1, label="rollouts, shaded by weight")
    ax.plot(*paths[-1].T, color=BLACK, lw=2.5, label="plan")
    ax.plot(*paths[-1, 0], "o", color=BLACK, label="now")
    ax.set(xlabel=names[0], ylabel=names[1])
    add_legend(ax)
    return ax


def _read_states(states: int | Sequence[int] | None, size: int) -> list[int]:
    given = np.ravel([0, 1][:size] if states is None else states).tolist()
    chosen = [whole_number("states", index, 0) for index in given]
    if len(chosen) not in (1, 2) or max(chosen) >= size:
        raise ValueError(f"states = {states!r} must be one or two indices from 0 to {size - 1}.")
    return chosen


def _plan(controller: Controller, ax: AnyAxes) -> AnyAxes:
    plan = controller.plan
    for index, values in enumerate(plan.T):
        turn = index % len(SERIES)
        look: dict[str, Any] = {
            "color": SERIES[turn],
            "linestyle": (0, DASHES[turn]),
            "label": f"u[{index}]",
        }
        ax.stairs(values, baseline=None, lw=2, **look)
    ax.set(xlabel="steps ahead", ylabel="planned control")
    count_along(ax.xaxis)
    values_along(ax.yaxis)
    ax.grid(alpha=0.3)
    if plan.shape[1] <= len(SERIES):
        add_legend(ax)
    return ax
