"""`gradient`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.box import Bounds, Box, read_sigma, square_root
from gradless.core.checks import one_of, require_memory, whole_number
from gradless.core.generations import Following
from gradless.core.outputs import Outputs
from gradless.core.space import Space
from gradless.running.loop import run
from gradless.running.objective import Objective
from gradless.running.study import Setup
from gradless.sampling.streams import Seed, generator, resolve_seed


def gradient(
    f: Callable[..., Any],
    x: ArrayLike,
    *,
    method: str = "central",
    step: ArrayLike | None = None,
    bounds: Bounds = None,
    samples: int | None = None,
    mirrored: bool = True,
    orthogonal: bool = True,
    covariance: ArrayLike | None = None,
    batch: bool = False,
    seed: Seed = None,
    workers: int = 1,
    timeout: float | None = None,
) -> FloatArray:
    """Estimate the gradient of `f` at `x` from its values.

    Parameters
    ----------
    f : callable
        As for `minimize`. If it takes `rng`, every point gets the same random numbers.
    x : array_like
        The point, with d entries.
    method : {"central", "forward", "smoothing"}
        Central differences take 2d evaluations, and forward ones d. "smoothing" averages
        `(f(x + σz) - f(x)) z / σ` over Gaussian directions `z`, for any number of samples.
    step : float or array_like, optional
        The step, or σ, in the units of `x`. By default 8 to about 40 more evaluations measure the
        noise of `f` and its higher derivatives, and the step balances the two.
    bounds : optional
        As for `minimize`. Differences turn one-sided at a bound. Not for "smoothing".
    samples : int, optional
        The evaluations for "smoothing". By default 2d, and at most 1,000.
    mirrored, orthogonal : bool
        Whether "smoothing" uses each direction both ways, and sets them at right angles.
    covariance : (d, d) array_like, optional
        The covariance of the offsets for "smoothing". A `step` multiplies its square root.
    batch, seed, workers, timeout
        As for `minimize`.

    Returns
    -------
    array
        The slope in each variable.

    Examples
    --------
    >>> gradient(lambda x: x[0] ** 2 * x[1], [3.0, 2.0]).round(6)
    array([12.,  9.])
    """
    # Imported late, as workers need not load Numba.
    from gradless.optimizers.descent import gradient_estimate as estimates

    box = Box.read(x, None, bounds)
    d, seed = box.dimension, resolve_seed(seed)
    sizes = np.minimum(np.where(box.start == 0, 1, np.abs(box.start)), (box.high - box.low) / 2)
    box = dataclasses.replace(box, sigma=sizes)
    steps = None if step is None else read_sigma(step, sizes, name="step")
    search: estimates.GradientEstimate
    if one_of("method", method, ("central", "forward", "smoothing")) == "smoothing":
        if bounds is not None:
            raise ValueError(
                "Gaussian smoothing cannot stay within bounds. Use central differences."
            )
        count = whole_number(
            "samples", min(2 * d, 1000) if samples is None else samples, 1 + mirrored
        )
        root = None if covariance is None else square_root("covariance", covariance, d)
        steps = np.ones(d) if steps is None and root is not None else steps
        search = estimates.Smoothing(box, steps, generator(seed), count, root, mirrored, orthogonal)
    elif samples is not None or covariance is not None:
        raise ValueError(f"samples and covariance are for method='smoothing', not {method!r}.")
    else:
        count = 2 * d
        search = estimates.FiniteDifferences(box, steps, generator(seed), method == "central")
    require_memory(
        64 * count * d, f"{count:,} points of {d:,} variables", "Use smoothing with fewer samples."
    )

    space = Space(box.start)
    setup = Setup(space, Outputs(), lambda archive, *_: Following(archive, search))
    run(setup, Objective(f, space, seed, batch), workers=workers, timeout=timeout)
    if np.isnan(search.gradient).any():
        where = (
            "at x"
            if search.stop_reason == "failed"
            else f"on both sides of x[{np.isnan(search.gradient).argmax()}]"
        )
        raise ValueError(
            f"f failed {where}, so it has no gradient there. Move x, or give a smaller step."
        )
    return search.gradient
