"""The ready scenes without a browser: what they draw, and what their texts claim."""

import re

import numpy as np
import pytest
from bokeh.events import Pan, PanStart, Tap
from scipy.special import ndtri

from gradless.playground.arena import METHODS, Arena
from gradless.playground.budget import Budget
from gradless.playground.dimension import TRUE_GRADIENT, Dimension
from gradless.playground.robot import Robot
from gradless.playground.smoothed import MEANS, elite_cutoff, soft_minimum
from gradless.playground.smoothing import Smoothing
from gradless.problems import terrains

DISCS = np.array([[0.0, 0.0, 0.9], [-1.9, 0.7, 0.6], [1.6, -0.9, 0.7]])


def points(source):
    return np.column_stack([source["x"], source["y"]])


def curves(arena):
    return {name: arena.sources[name]["y"] for name in METHODS if len(arena.sources[name]["y"])}


@pytest.fixture
def valley(player):
    arena = player(Arena())
    arena.set("Terrain", "Narrow valley")
    return arena


def test_the_curves_end_at_the_true_bests_and_each_printed_call_runs_alone(valley):
    valley.point(Tap, "map", -4, 3)
    valley.press("Run all")
    codes = {}
    while frame := valley.play(1):
        codes[frame.code], status = None, frame.status
    ranking = re.findall(r"(?:first:|·) (\D+) (\S+)", status.splitlines()[1])
    stated = [float(best) for _, best in ranking]
    assert stated == sorted(stated)
    assert stated[-1] < 0.5 * terrains.valley([-4, 3])
    assert sum(best < 1e-9 for best in stated) > 1
    ends = [curves(valley)[name][-1] for name, _ in ranking]
    assert ends == sorted(ends)
    assert ends == pytest.approx(stated, rel=1e-5, abs=1e-16)

    assert len(ends) == len(codes.keys() - {None}) == len(METHODS)
    for code in codes.keys() - {None}:
        imports, call = code.splitlines()
        exec(imports, names := {})
        assert eval(call, names).nfev == 1200


def test_only_finished_curves_of_the_present_settings_stay(valley):
    valley.set("Samples", "200")
    for method, frames in (("MPPI", None), ("CEM", None), ("random search", 3), ("CMA-ES", None)):
        valley.set("Method", method)
        valley.play(frames)
    assert curves(valley).keys() == {"MPPI", "CEM", "CMA-ES"}
    valley.set("MPPI's temperature", "1")
    valley.play()
    assert curves(valley).keys() == {"CEM", "CMA-ES"}
    valley.set("First σ", "10")
    valley.play()
    assert curves(valley).keys() == {"CMA-ES"}


def test_the_ellipse_turns_along_the_floor_even_after_meeting_a_bound(valley):
    valley.set("First σ", "50")
    for start in ((5, 5), (-5, 5), (5, -5), (-5, -5), (-4.4, -4.1), (1.4, 3.1)):
        valley.point(Tap, "map", *start)
        valley.press("Run again")
        valley.play()
        longest = np.linalg.eigh(np.cov(points(valley.sources["ellipse"]).T))[1][:, 1]
        assert abs(longest @ [0.8, 0.6]) > 0.99


def test_gradient_descent_misses_rastrigins_optimum_from_most_starts(player):
    arena, misses = player(Arena()), 0
    arena.set("Method", "gradient descent")
    for start in np.random.default_rng(0).uniform(-5, 5, (12, 2)):
        arena.point(Tap, "map", *start)
        arena.play()
        misses += curves(arena)["gradient descent"][-1] > 0.5
    assert misses > 6


def test_the_lowest_points_are_marked(player):
    arena = player(Arena())
    for label, function in (("Rastrigin", terrains.rastrigin), ("Obstacle", terrains.obstacle)):
        arena.set("Terrain", label)
        arena.play(1)
        assert function(points(arena.sources["lowest"])) == 0


def test_a_paused_arena_shows_the_first_generation_of_new_settings(valley):
    valley.press("Pause")
    valley.set("Samples", "50")
    frame = valley.play()
    assert "population=50" in frame.code
    assert "50 evaluations" in frame.status
    assert valley.play() is None
    valley.press("Run again")
    assert "1,200 evaluations" in valley.play().status


@pytest.mark.parametrize(("sigma", "temperature"), [(0.3, 0.3), (0.8, 0.3), (1.5, 0.03), (3, 5)])
def test_steps_of_endless_samples_descend_the_smoothed_curves(sigma, temperature):
    count = 20_000
    samples = MEANS[::10, None] + sigma * ndtri((np.arange(count) + 0.5) / count)
    costs = terrains.ripples(samples[..., None])
    # Further out, the best points at a low temperature are beyond even so many samples.
    is_near = np.abs(MEANS[::10]) <= 3

    def steps(weights):
        return (np.average(samples, axis=1, weights=weights) - MEANS[::10])[is_near]

    def slopes(curve):
        return np.gradient(curve, MEANS)[::10][is_near]

    softmax = steps(np.exp((costs.min(axis=1, keepdims=True) - costs) / temperature))
    expected = -(sigma**2) / temperature * slopes(soft_minimum(sigma, temperature))
    assert softmax == pytest.approx(expected, abs=0.02)

    cutoffs = np.quantile(costs, 0.2, axis=1)
    assert elite_cutoff(sigma, 0.2)[::10] == pytest.approx(cutoffs, abs=0.02)
    elite = steps(costs <= cutoffs[:, None])
    assert (elite * slopes(elite_cutoff(sigma, 0.2)) < 0)[np.abs(elite) > 0.1].all()


@pytest.mark.parametrize(
    ("weights", "slider", "label"),
    [
        ("softmax", "Softmax", "0.01"),
        ("softmax", "Softmax", "30"),
        ("elite", "Elite", "1"),
        ("elite", "Elite", "50"),
    ],
)
def test_a_narrow_sigma_keeps_the_trap_and_a_wide_one_leaves_one_dip(
    player, weights, slider, label
):
    scene = player(Smoothing())
    scene.set("Weights", weights)
    scene.set(slider, label)

    def dips(sigma):
        scene.set("σ", sigma)
        scene.play()
        x, y = points(scene.sources["smoothed"]).T
        return x[1:-1][(y[1:-1] < y[:-2]) & (y[1:-1] <= y[2:])]

    assert np.abs(dips("0.1") - 2.9).min() < 0.1
    assert len(dips("3")) == 1


def test_the_effective_sample_size_falls_with_the_temperature(player):
    scene, sizes = player(Smoothing()), []
    for temperature in ("30", "0.3", "0.01"):
        scene.set("Softmax", temperature)
        sizes.append(float(re.search(r"size (\S+)", scene.play().status)[1]))
        assert sizes[-1] == pytest.approx(
            1 / sum(scene.sources["samples"]["weight"] ** 2), abs=0.05
        )
    assert sizes[0] > sizes[1] > sizes[2]


def test_rollouts_are_red_exactly_when_they_touch_an_obstacle(player):
    robot = player(Robot())
    robot.play(2)
    for name in ("hit", "clear"):
        paths = np.stack([robot.sources[name]["xs"], robot.sources[name]["ys"]], axis=-1)
        gaps = np.linalg.norm(paths[:, 1:, None] - DISCS[:, :2], axis=-1) - DISCS[:, 2]
        assert set(gaps.min(axis=(1, 2)) < 0.25) == {name == "hit"}


def drag(robot, start, end):
    robot.point(PanStart, "floor", *start)
    robot.point(Pan, "floor", *end)


def test_the_robot_avoids_an_obstacle_that_is_dragged_into_its_way(player):
    robot = player(Robot())
    robot.play(50)
    before = points(robot.sources["trail"])
    spot = before[np.abs(before[:, 0] + 1.5).argmin()]
    drag(robot, DISCS[1, :2], spot)
    robot.press("Restart")
    robot.play(80)
    after = points(robot.sources["trail"])
    assert np.linalg.norm(after - spot, axis=1).min() > DISCS[1, 2]
    assert after[-1] == pytest.approx([4, 2], abs=0.4)


def test_a_goal_held_by_its_edge_stays_on_the_map_and_in_its_own_tab(player):
    robot, other = player(Robot()), player(Robot())

    def goal(tab):
        return points(tab.scene.figures[0].select_one({"name": "goal"}).data)[0]

    drag(robot, (3.7, 1.7), (50, 50))
    assert (goal(robot) < [7, 3.5]).all()
    drag(robot, goal(robot), (-5, 0))
    assert goal(robot) == pytest.approx([-5, 0])
    assert "8.94 m from the goal" in other.play(1).status


def test_a_paused_robot_plans_again_without_moving(player):
    robot, sizes = player(Robot()), []
    robot.play(5)
    where = points(robot.sources["robot"])
    robot.press("Pause")
    for temperature in ("1,000", "10", "0.001"):
        robot.set("Temperature", temperature)
        frame = robot.play()
        sizes.append(float(re.search(r"size (\S+)", frame.status)[1]))
        assert (points(robot.sources["robot"]) == where).all()
    assert sizes[0] > sizes[1] > sizes[2]
    exec(frame.code, names := {})
    assert names["controller"].temperature == 0.001


def test_the_true_gradient_has_the_least_slope_though_two_variables_are_easy(player):
    scene = player(Dimension())
    scene.set("Condition", "100")
    slopes = {k: float(v) for k, v in re.findall(r"· ([^:·]+): (\S+)", scene.play().status)}
    assert slopes.pop(TRUE_GRADIENT) < 0.6
    assert len(slopes) == 4
    assert min(slopes.values()) > 0.8


def test_ocba_mostly_ends_the_surer_and_the_opening_run_is_typical(player):
    scene, chances = player(Budget()), []
    for _ in range(13):
        chances.append(list(map(float, re.findall(r"([\d.]+)% sure", scene.play().status))))
        scene.press("Run again")
    opening, *others = chances
    assert sum(ocba > equal for ocba, equal in others) > len(others) / 2
    assert opening[0] > opening[1]
    assert opening[0] < 99
    assert (np.min(others, axis=0) < opening).all()
    assert (np.max(others, axis=0) > opening).all()


def test_ocba_spends_on_the_close_designs_and_equal_shares_do_not(player):
    scene = player(Budget())
    scene.set("Designs", "30")
    scene.set("Budget", "3,000")
    scene.play()
    ocba, equal = (scene.sources[rule]["count"] for rule in ("OCBA", "equal"))
    assert equal.tolist() == [100] * 30
    assert ocba.sum() == 3000
    assert ocba[:3].sum() > 1500
