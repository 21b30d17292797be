"""Every scene, driven in Chromium."""

import re

import numpy as np
import pytest

from gradless.problems.terrains import ripples

CONTROLLER = """
import numpy as np
import gradless as gl

def dynamics(x, u):
    return x + 0.1 * np.array([x[1], u[0]])

def cost(x, u):
    return (x[0] - {goal}) ** 2 + 0.1 * x[1] ** 2

controller = gl.Controller(dynamics, cost, horizon=20, sigma=0.5, bounds=[(-2, 2)], seed=0)
x0 = [0, 0]
"""


def test_smoothing_steps_from_the_dragged_mean_by_softmax_or_elite(playground, open_tab):
    tab = open_tab(playground)
    tab.wait_for("mean 3.40")
    tab.drag("line", (3.4, 3), (-3, 3))
    tab.wait_for(r"mean -(2\.9[6-9]|3\.0[0-4])")
    x, weights = tab.columns("samples", "x", "weight")
    expected = np.exp(-ripples(x[:, None]) / 0.3)
    assert weights == pytest.approx(expected / expected.sum(), rel=1e-6)
    assert tab.columns("step", "x")[0, 1] == pytest.approx(weights @ x)

    tab.choose("Weights", "elite")
    tab.wait_for("effective sample size 10.0 of 50")
    tab.slide("Samples", "ArrowRight")
    tab.wait_for("effective sample size 14.0 of 70")
    target = tab.columns("step", "x")[0, 1]
    tab.press("Take the step")
    tab.wait_for(f"mean {target:.2f}")


def test_the_arena_runs_from_a_click_and_overlays_the_curves(playground, open_tab):
    tab = open_tab(playground + "arena")
    tab.wait_for("CMA-ES: ")
    tab.choose("Terrain", "Narrow valley")
    tab.wait_for("terrains.valley", "code")
    tab.page.mouse.click(*tab.pixel("map", (3, -4)))
    tab.wait_until("trail", "Math.hypot(data.x[0] - 3, data.y[0] + 4) < 0.1")
    tab.wait_for("CMA-ES: (?!running)")
    assert tab.columns("trail", "x", "y")[:, -1] == pytest.approx([1.5, 1], abs=0.05)
    assert tab.columns("ellipse", "x", "y").mean(axis=1) == pytest.approx([1.5, 1], abs=0.05)

    tab.choose("Method", "CEM")
    tab.wait_for("CEM: (?!running)")
    for method in ("CMA-ES", "CEM"):
        [best] = tab.columns(method, "y")
        assert (np.diff(best) <= 0).all()
        assert best[-1] < best[0] / 100


def test_the_robot_avoids_an_obstacle_that_is_dragged_into_its_way(playground, open_tab):
    tab = open_tab(playground + "mppi")
    tab.wait_for(r"update [\d.]+ ms.* 0\.[0-3]\d m from the goal")
    tab.press("Pause")
    tab.page.get_by_role("button", name="Go on").wait_for()
    before = tab.columns("trail", "x", "y").T
    spot = before[np.abs(before[:, 0] + 1.5).argmin()]
    assert spot[0] == pytest.approx(-1.5, abs=0.4)

    tab.drag("floor", (-1.9, 0.7), spot)
    tab.wait_until("obstacles", f"Math.hypot(data.x[1] - {spot[0]}, data.y[1] - {spot[1]}) < 0.1")
    tab.press("Restart")
    tab.press("Go on")
    tab.wait_until("trail", f"data.x[15] != {before[15, 0]} && data.x.at(-1) > 3.6")
    after, discs = tab.columns("trail", "x", "y").T, tab.columns("obstacles", "x", "y", "radius").T
    assert after[0] == pytest.approx([-4, -2])
    assert np.linalg.norm(before - discs[1, :2], axis=1).min() < discs[1, 2]
    assert (np.linalg.norm(after[:, None] - discs[:, :2], axis=2) > discs[:, 2]).all()


def test_two_tabs_have_their_own_goal_and_settings(playground, open_tab):
    moved, left = open_tab(playground + "mppi"), open_tab(playground + "mppi")
    moved.page.bring_to_front()
    moved.wait_for("from the goal")
    moved.drag("floor", (4, 2), (-5, 2), rest_ms=600)
    moved.slide("Samples", "ArrowLeft")
    moved.slide("Horizon", "ArrowRight")
    moved.wait_for("samples=512, horizon=30", "code")
    moved.wait_until("robot", "Math.hypot(data.x[0] + 5, data.y[0] - 2) < 0.4")
    left.page.bring_to_front()
    left.wait_for("from the goal")
    left.wait_until("robot", "Math.hypot(data.x[0] - 4, data.y[0] - 2) < 0.4")
    assert "samples=1024, horizon=25" in left.text("code")
    assert left.columns("goal", "x", "y").ravel().tolist() == [4, 2]


def test_evaluations_grow_with_dimension_unless_the_gradient_is_given(playground, open_tab):
    tab = open_tab(playground + "dimension")
    tab.wait_for("Run ")
    tab.slide("Condition number", "Home")
    slopes = dict(re.findall(r"· ([^:·]+): (\S+)", tab.wait_for("Slopes at κ = 1 ")))
    assert float(slopes["descent, true gradient"]) == pytest.approx(0, abs=0.3)
    assert float(slopes["descent, finite differences"]) == pytest.approx(1, abs=0.45)
    assert float(slopes["(1+1)-ES"]) == pytest.approx(1, abs=0.25)


def test_ocba_spends_on_the_close_designs_and_equal_shares_do_not(playground, open_tab):
    tab = open_tab(playground + "ocba")
    tab.wait_for("replications each")
    tab.slide("Budget", "ArrowRight")
    tab.wait_for("^1,500 of 1,500")
    [ocba], [equal] = tab.columns("OCBA", "count"), tab.columns("equal", "count")
    assert equal.tolist() == [150] * 10
    assert ocba.sum() == 1500
    assert ocba[:3].sum() > 3 * ocba[5:].sum()


def test_a_users_controller_is_tuned_and_a_reload_reads_the_file_again(serve, open_tab, tmp_path):
    model = tmp_path / "model.py"
    model.write_text(CONTROLLER.format(goal=2))
    url = serve(f"{model}:controller")
    tab = open_tab(url)
    tab.wait_for("total cost")
    tab.slide("Noise", "ArrowRight")
    tab.wait_for(r"controller = controller.replace\(method='mppi', sigma=\[0.7\]", "code")

    model.write_text(CONTROLLER.format(goal=-1))
    edited = open_tab(url)
    edited.wait_for("total cost")
    edited.wait_until("trail", "data.y.length > 40 && Math.abs(data.y.at(-1) + 1) < 0.1")
    tab.page.bring_to_front()
    tab.press("Restart")
    tab.wait_until("trail", "data.y.length > 40 && Math.abs(data.y.at(-1) - 2) < 0.1")

    model.write_text("raise ValueError('<b>bold</b>')")
    broken = open_tab(url)
    assert "line 1" in broken.wait_for("ValueError: <b>bold</b>", "error")
    assert not broken.page.locator("#error b").count()
