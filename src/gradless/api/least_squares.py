"""`least_squares`."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from gradless.api.minimize import Function, describing, exploring, planned, reviewing
from gradless.core.archive import Archive
from gradless.core.box import Bounds
from gradless.core.checks import in_lower_case
from gradless.core.constraints import Constraints
from gradless.core.fit import Fit
from gradless.core.generations import TrialSearch
from gradless.core.losses import Loss
from gradless.core.residuals import RESIDUALS, ResidualOutputs
from gradless.core.result import Snapshot
from gradless.core.space import Space, Start
from gradless.core.variables import Variable
from gradless.running.loop import run
from gradless.running.objective import Objective, Simulator
from gradless.running.residual_objective import ResidualObjective
from gradless.running.study import Setup
from gradless.sampling.streams import Seed, resolve_seed

if TYPE_CHECKING:
    from gradless.optimizers.launch import Builder
    from gradless.running.log.file import PathLike

CAP_PER_PARAMETER = 2_000
MOST_PARAMETERS = 500


def least_squares(
    residuals: Function,
    x0: Start = None,
    *,
    bounds: Bounds = None,
    space: Mapping[str, Variable] | None = None,
    loss: str | Function = "linear",
    f_scale: float = 1.0,
    objective: str | None = None,
    constraints: Any = (),
    known: Any = None,
    budget: int | None = None,
    method: "str | Builder" = "auto",
    sigma: Start = None,
    noisy: bool | None = None,
    batch: bool = False,
    target: float | None = None,
    max_time: float | None = None,
    seed: Seed = None,
    workers: int = 1,
    executor: Any = None,
    asynchronous: bool | None = None,
    timeout: float | None = None,
    log: "PathLike | None" = None,
    accept_edits: bool = False,
    recheck: bool = True,
    callback: Callable[[Snapshot], object] | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit parameters to data, and say how well the data determine them.

    The arguments that are not described here are those of `minimize`.

    Parameters
    ----------
    residuals : callable
        Takes a float array, or a dict if there is a `space`, and returns the model less the data:
        an array of any shape, or a dict of named arrays. Divide each by its uncertainty, if those
        differ. A masked entry is a missing observation. An exception or a NaN is a failed
        evaluation, which the search steps around.
    loss : "linear", "soft_l1", "huber", "cauchy", "arctan" or callable
        As in SciPy. All but the first limit the pull of outliers.
    f_scale : float
        The size of residual at which a robust loss begins to treat it as an outlier.
    objective : str, optional
        The entry of a dict that holds the residuals, if it has other outputs too. Entries to
        which `constraints` gives limits are never residuals.
    budget : int, optional
        The most evaluations. What the first fit leaves is spent on other starts. Without a budget,
        the fit stops at convergence, or after 2,000 evaluations a parameter.
    method : str or class
        Any but "auto" first searches on the sum of squares alone, and the fit goes on from there.
    sigma : float, array_like or dict, optional
        How far to look at first. It is not the data's uncertainty, as it is in `curve_fit`.

    Returns
    -------
    Fit
        The parameters `.x`, their standard errors `.x_stderr`, and any that are `.undetermined`.

    Examples
    --------
    >>> import numpy as np
    >>> t, seen = np.arange(6), np.array([10.1, 6.0, 3.7, 2.2, 1.4, 0.8])
    >>> fit = least_squares(lambda p: p[0] * np.exp(-p[1] * t) - seen, [1, 1])
    >>> fit.x.round(3), fit.x_stderr.round(3)
    (array([10.07 ,  0.505]), array([0.052, 0.005]))
    """
    review = reviewing(callback)
    setup, function = set_up(
        residuals, x0, bounds, space, Loss(loss, f_scale), objective, constraints, known, budget,
        method, sigma, noisy, batch, target, seed,
    )  # fmt: skip
    return run(
        setup,
        function,
        max_time=max_time,
        workers=workers,
        executor=executor,
        asynchronous=asynchronous,
        timeout=timeout,
        log=log,
        accept_edits=accept_edits,
        recheck=recheck,
        review=review,
        progress=progress,
    )


def set_up(
    f: Function,
    x0: Start,
    bounds: Bounds,
    variables: Mapping[str, Variable] | None,
    loss: Loss,
    source: str | None,
    constraints: Any,
    known: Any,
    budget: int | None,
    method: "str | Builder",
    sigma: Start,
    noisy: bool | None,
    batch: bool,
    target: float | None,
    seed: Seed,
) -> tuple[Setup[Fit], Objective]:
    """Check the arguments that describe a fit."""
    limits = Constraints.read(constraints, source or RESIDUALS)
    space = Space(x0, bounds, variables, sigma, limits.linear)
    if len(space.start) > MOST_PARAMETERS:
        raise ValueError(
            f"least_squares takes at most {MOST_PARAMETERS} parameters, not {len(space.start):,}. "
            "Fix some, or minimize the sum of squares."
        )
    outputs, plan = ResidualOutputs(source, limits.limits, loss), planned(budget, target, noisy)
    method = in_lower_case(method)
    if isinstance(f, Simulator):
        function = f.as_objective(space, resolve_seed(seed))
    else:
        function = ResidualObjective(f, space, resolve_seed(seed), batch, outputs, limits.functions)
    cap = CAP_PER_PARAMETER * len(space.start)

    def search(archive: Archive, seed: int, width: int, state: Any) -> TrialSearch[Fit]:
        # Numba loads here, while the workers are starting.
        from gradless.optimizers.fitting.search import Fitting
        from gradless.optimizers.problem import Problem

        problem = Problem(space, space.start, seed, width=width, outputs=archive.outputs)
        problem.paired = function.takes_rng
        return Fitting(archive, problem, method, noisy, cap, state)

    settings: dict[str, Any] = {"kind": "least_squares", "method": method, "noisy": noisy}
    settings |= {"source": source, "loss": loss.given, "f_scale": loss.scale}
    code = {"the objective": f, "the loss": loss.given if callable(loss.given) else None}
    describe = describing(space, outputs, limits, settings, code)
    given = None if seed is None else function.seed
    return exploring(Setup(space, outputs, search, given, plan, cap, describe), known), function
