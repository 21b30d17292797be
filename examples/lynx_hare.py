"""Fit the Lotka-Volterra equations to the Hudson's Bay Company's pelt counts of 1900 to 1920.

The counts, in thousands, are those distributed with the Stan project's Lotka-Volterra case study
(stan-dev/example-models), which takes them from P. Howard's notes "Modeling Basics".
"""

import numpy as np
from scipy.integrate import odeint

import gradless as gl

YEARS = np.arange(1900, 1921)
# fmt: off
HARE = [30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
        40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6, 14.6, 16.2, 24.7]
LYNX = [4.0, 6.1, 9.8, 35.2, 59.4, 41.7, 19.0, 13.0, 8.3, 9.1, 7.4,
        8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7, 10.1, 8.6]
# fmt: on

SPACE = {
    "hare_growth": gl.Real(0.1, 3, log=True),
    "predation": gl.Real(1e-3, 0.3, log=True),
    "lynx_death": gl.Real(0.1, 3, log=True),
    "lynx_gain": gl.Real(1e-3, 0.3, log=True),
    "hare_1900": gl.Real(10, 100, log=True),
    "lynx_1900": gl.Real(1, 30, log=True),
}


def log_populations(p):
    """Solve the equations in logs, where a population cannot turn negative."""

    def rates(logs, _):
        hare, lynx = np.exp(logs)
        return p["hare_growth"] - p["predation"] * lynx, p["lynx_gain"] * hare - p["lynx_death"]

    return odeint(rates, np.log([p["hare_1900"], p["lynx_1900"]]), YEARS, mxstep=5000)


def residuals(p):
    """The errors of the log counts."""
    hare, lynx = log_populations(p).T
    return {"hare": hare - np.log(HARE), "lynx": lynx - np.log(LYNX)}


fit = gl.least_squares(residuals, space=SPACE, seed=0)

print(fit, "\n\nyear   hare    fit   lynx    fit")
for year, hare, lynx, model in zip(YEARS, HARE, LYNX, np.exp(log_populations(fit.x)), strict=True):
    print(f"{year} {hare:6.1f} {model[0]:6.1f} {lynx:6.1f} {model[1]:6.1f}")
