"""A decay on a baseline, and SciPy's answer for any fit from a good start."""

import numpy as np
from scipy.optimize import least_squares

TIMES = np.linspace(0, 10, 40)
TRUTH, START = np.array([250.0, 0.7, 12.0]), [40.0, 3.0, 1.0]


def decay(p):
    return p[0] * np.exp(-p[1] * TIMES) + p[2]


def decay_residuals(seed=0, deviation=2.0):
    seen = decay(TRUTH) + deviation * np.random.default_rng(seed).standard_normal(len(TIMES))
    return lambda p: decay(p) - seen


def reference(residuals, start=TRUTH, **options):
    """Return SciPy's result, with the textbook `covariance` and `stderr`."""
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "x_scale": "jac", "jac": "3-point"}
    found = least_squares(residuals, start, **tight | options)
    rows, columns = found.jac.shape
    root = np.linalg.pinv(found.jac, rcond=1e-15)
    found.covariance = root @ root.T * 2 * found.cost / (rows - columns)
    found.stderr = np.sqrt(found.covariance.diagonal())
    return found


def named(residuals):
    return lambda p: residuals(np.array(list(p.values()), float))
