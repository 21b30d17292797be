"""Draw the README's picture: python scripts/readme_picture.py [OUTPUT]. It needs the plot extra."""

import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Circle

import gradless as gl
from gradless.plots.palette import GREEN, GREY
from gradless.problems import point_mass
from gradless.problems.terrains import valley

figure = Figure((12, 3.6), layout="constrained")
search, choice, control = figure.subplots(1, 3, width_ratios=(1, 0.9, 1.4))

for method in ("auto", "cmaes", "cem", "random_search"):
    result = gl.minimize(valley, [-3, -3], method=method, budget=600, target=1e-8, seed=0)
    result.plot(ax=search, label=method)
search.set(title="Find the best point", yscale="log", ylim=(1e-8, None))

designs = {name: 10 + place / 2 for place, name in enumerate("CFAHDBGE")}
chosen = gl.select(
    lambda name, rng: designs[name] + rng.normal(0, 2, len(designs))[ord(name) - ord("A")],
    sorted(designs),
    budget=600,
    seed=0,
)
chosen.plot(ax=choice).set_title("Choose under noise")

task = point_mass.task()
controller = task.controller(seed=0)
task.simulate(controller, steps=6)
for x, y, radius in task.params["obstacles"]:
    control.add_patch(Circle((x, y), radius, color=GREY, alpha=0.6, lw=0))
control.plot(*task.params["goal"], "*", color=GREEN, ms=15, label="goal", zorder=3)
controller.plot(ax=control).set(title="Act in real time", xlabel="x (m)", ylabel="y (m)")
control.set(xlim=(-4.5, 7), ylim=(-3.2, 4.4), aspect="equal")

default = Path(__file__).parents[1] / "docs" / "images" / "overview.png"
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else default, dpi=100)
