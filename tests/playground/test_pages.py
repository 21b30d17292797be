"""Every scene, driven in Chromium."""

import re

import numpy as np
import pytest

from gradless.problems.terrains import ripples, valley

BATCH = """
import gradless as gl

model = gl.Controller(
    lambda x, u: x + 0.2 * u, lambda x, u: (x[:, 0] - 2) ** 2,
    horizon=4, sigma=0.5, samples=64, batch=True, seed=0,
)
x0 = [0]
"""
MUJOCO = """
import mujoco
import gradless as gl
from gradless.control.mujoco import MujocoDynamics

cart = mujoco.MjModel.from_xml_string(
    '<mujoco><option timestep="0.1"/><worldbody><body><joint name="j" type="slide" axis="1 0 0"/>'
    '<geom size=".1" mass="2"/></body></worldbody><actuator><motor joint="j"/></actuator></mujoco>'
)
dynamics = MujocoDynamics(cart, threads=1)
model = gl.Controller(
    dynamics, lambda x, u: (x[:, 0] + 1) ** 2, horizon=5, sigma=2, samples=16, batch=True, seed=0
)
x0 = dynamics.state(mujoco.MjData(cart))
"""
NARROW = """
bounds = [(1e-9, 3e-9), (1e9, 1e9 + 2)]

def model(x):
    if x[0] < 1.2e-9:
        raise ValueError("<b>bold</b>")
    return (1e9 * x[0] - 2) ** 2 + (x[1] - 1e9 - 1) ** 2
"""


def test_smoothing_steps_from_the_dragged_mean_by_softmax_or_elite(open_tab):
    tab = open_tab("smoothing")
    tab.wait_for("mean 3.40")
    [handle] = tab.columns("handle", "x", "y").T
    tab.drag("line", handle, (-3, 3))
    tab.wait_for(r"mean -(2\.9[6-9]|3\.0[0-4])")
    x, weights = tab.columns("samples", "x", "weight")
    expected = np.exp(-ripples(x[:, None]) / 0.3)
    assert weights == pytest.approx(expected / expected.sum(), rel=1e-6)
    assert tab.columns("step", "x")[0, 1] == pytest.approx(weights @ x)
    assert tab.columns("handle", "x").item() == pytest.approx(-3, abs=0.05)

    tab.choose("Weights", "elite")
    tab.wait_for("effective sample size 10.0 of 50")
    tab.slide("Samples", "ArrowRight")
    tab.wait_for("effective sample size 14.0 of 70")
    target = tab.columns("step", "x")[0, 1]
    tab.press("Take the step")
    tab.wait_for(f"mean {target:.2f}")

    # On 30 rungs, the slider reports some positions with a rounding error.
    slider = tab.page.locator(".bk-Slider", has_text="σ").element_handle()
    labels = slider.evaluate(
        """slider => {
            const view = [...Bokeh.index.all_views()].find(view => view.el == slider)
            return [...Array(30).keys()].map(rung => view.pretty(rung / 29 * 100 * 29 / 100))
        }"""
    )
    assert labels == [f"{tenths / 10:g}" for tenths in range(1, 31)]


def test_the_arena_runs_from_a_click_and_draws_the_values_that_it_states(open_tab):
    tab = open_tab("arena")
    tab.wait_for("CMA-ES: ")
    widths = tab.watch_width("map")
    tab.choose("Terrain", "Narrow valley")
    tab.wait_for("terrains.valley", "code")
    tab.page.mouse.click(*tab.pixel("map", (-4, 3)))
    tab.wait_for(r"\[-4.0, 3.0\]", "code")
    stated = re.search(r"best (\S+)", tab.wait_for("CMA-ES: (?!running)"))[1]
    counts, bests = tab.columns("CMA-ES", "x", "y")
    assert (counts[-1], bests[-1]) == pytest.approx((1200, float(stated)), rel=1e-5, abs=1e-16)
    assert tab.columns("start", "x", "y").ravel().tolist() == [-4, 3]
    assert valley(tab.columns("lowest", "x", "y").T) == 0
    assert tab.columns("trail", "x", "y")[:, -1] == pytest.approx([1.5, 1], abs=0.05)
    assert (tab.is_shown("log"), tab.is_shown("linear")) == (True, False)
    tab.choose("Terrain", "Rastrigin")
    tab.choose("Method", "gradient descent")
    tab.wait_for("gradient descent: (?!running)")
    assert (tab.is_shown("log"), tab.is_shown("linear")) == (False, True)
    # A change of scale must not move the map under the pointer.
    assert widths.json_value() == []


def test_a_paused_robot_answers_sliders_and_drags_and_then_goes_on(open_tab):
    tab = open_tab("mppi")
    tab.wait_for(r"update [\d.]+ ms")
    tab.press("Pause")
    tab.page.get_by_role("button", name="Go on").wait_for()
    tab.press("Restart")
    tab.wait_for("8.94 m from the goal")
    tab.slide("Horizon", "ArrowRight")
    tab.wait_for("horizon=30", "code")
    tab.drag("floor", (4, 2), (-4, -1), rest_ms=400)
    tab.wait_for(r"(1\.0|0\.9)\d m from the goal")
    assert tab.columns("robot", "x", "y").ravel().tolist() == [-4, -2]
    (left, bottom), (right, top) = tab.pixel("floor", (0, 0)), tab.pixel("floor", (3, 3))
    assert right - left == pytest.approx(bottom - top, abs=1)

    tab.press("Go on")
    tab.wait_until("robot", "Math.hypot(data.x[0] + 4, data.y[0] + 1) < 0.4")


def test_the_stated_slopes_are_those_of_the_drawn_curves(open_tab):
    tab = open_tab("dimension")
    slopes = re.findall(r"· ([^:·]+): (\S+)", tab.wait_for("Slopes at κ = 10 "))
    assert len(slopes) == 5
    for name, slope in slopes:
        sizes, counts = np.log(tab.columns(name, "x", "y")[:, 2:])
        assert float(slope) == pytest.approx(np.polyfit(sizes, counts, 1)[0], abs=0.05)


def test_ocba_draws_the_counts_and_the_choices_that_it_states(open_tab):
    tab = open_tab("ocba")
    tab.wait_for("replications each")
    tab.press("Pause")
    tab.slide("Budget", "ArrowRight")
    status = tab.wait_for("of 1,500")
    for rule in ("OCBA", "equal"):
        counts, means = tab.columns(rule, "count", "mean")
        assert status.startswith(f"{counts.sum():.0f} of")
        assert f"{rule} picks {means.argmin()}," in status


def ten_steps(tab):
    """Return the drawn positions, controls and running costs of the shortest run."""
    tab.wait_for("total cost")
    tab.slide("Steps", "Home")
    tab.wait_for("step 10 of 10")
    return [tab.columns(source, "y")[0] for source in ("trail", "actions", "total")]


def test_a_batch_controller_is_tuned_and_drawn(open_tab, model_file):
    model_file.write_text(BATCH)
    tab = open_tab("")
    tab.wait_for("total cost")
    tab.slide("Noise", "ArrowRight")
    tab.wait_for(r"controller = model.replace\(method='mppi', sigma=\[0.7\]", "code")
    drawn, controls, totals = ten_steps(tab)
    positions = 0.2 * controls.cumsum()
    assert drawn[1:] == pytest.approx(positions[:-1], abs=1e-5)
    assert totals[1:] == pytest.approx(((positions - 2) ** 2).cumsum(), rel=1e-5)
    assert positions[-1] == pytest.approx(2, abs=0.2)


def test_a_mujoco_controller_is_drawn_by_newtons_law(open_tab, model_file):
    pytest.importorskip("mujoco")
    model_file.write_text(MUJOCO)
    drawn, forces, totals = ten_steps(open_tab(""))
    positions = 0.1 * (0.1 * forces / 2).cumsum().cumsum()
    assert drawn[1:] == pytest.approx(positions[:-1], abs=1e-5)
    assert totals[1:] == pytest.approx(((positions + 1) ** 2).cumsum(), rel=1e-5)
    assert positions[-1] < -0.3


def test_narrow_bounds_get_short_distinct_labels_and_errors_stay_text(open_tab, model_file):
    model_file.write_text(NARROW)
    tab = open_tab("")
    assert "line 6" in tab.wait_for("ValueError: <b>bold</b>", "failures")
    across, up = tab.tick_labels("map")
    assert {"1.5e−9", "2e−9"} <= set(across)
    assert {"1000000001", "1000000001.5"} <= set(up)

    model_file.write_text("raise ValueError('<b>bold</b>')")
    broken = open_tab("")
    assert "line 1" in broken.wait_for("ValueError: <b>bold</b>", "error")
    assert not tab.page.locator("pre b").count() + broken.page.locator("pre b").count()
