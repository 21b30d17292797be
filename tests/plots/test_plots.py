import dataclasses
import sys

import numpy as np
import pytest

import gradless as gl
from gradless.problems import point_mass

pytestmark = [
    pytest.mark.usefixtures("plt"),
    pytest.mark.filterwarnings("ignore::gradless.FailedEvaluationsWarning"),
]


def search(f=lambda x: x @ x, **options):
    return gl.minimize(f, [3.0, 4.0], **{"method": "cmaes", "budget": 300, "seed": 0} | options)


def with_values(values, maximize=False):
    """Return a result whose history has these values, at random points."""
    result, count = search(budget=10), len(values)
    x = np.random.default_rng(0).normal(size=(count, 2))
    history = dataclasses.replace(
        result.history,
        x=x,
        fun=np.array(values),
        constraints=np.empty((count, 0)),
        maximize=maximize,
    )
    return dataclasses.replace(result, history=history, nfev=count)


def named(ax, label):
    handles, labels = ax.get_legend_handles_labels()
    return handles[labels.index(label)]


def test_runs_overlay_as_staircases_of_their_running_best():
    results = {seed: search(seed=seed) for seed in (1, 2)}
    ax = results[1].plot(label="1")
    assert results[2].plot(ax=ax, label="2") is ax
    for seed, result in results.items():
        x, y = named(ax, str(seed)).get_data()
        drawn = y[np.searchsorted(x, np.arange(1, 301), side="right") - 1]
        assert drawn.tolist() == np.minimum.accumulate(result.history.fun).tolist()
    assert len({line.get_color() for line in ax.lines}) == 2
    assert [text.get_text() for text in ax.get_legend().texts] == ["1", "2"]


@pytest.mark.parametrize(
    ("values", "maximize", "scale"),
    [
        ([1e3, 1e-6], False, "log"),
        ([1e3, 1e-6, 0.0], False, "symlog"),
        ([1e6, 5.0, -3.0], False, "symlog"),
        ([-1e-6, -3.0], False, "linear"),
        ([1e-6, 3.0], True, "linear"),
        ([-1e6, -1e-3], True, "symlog"),
        ([1.7e308, 1e-320], False, "symlog"),
        ([0.0, 0.0], False, "linear"),
    ],
)
def test_every_value_is_in_view_on_a_scale_that_shows_the_good_ones(values, maximize, scale):
    result = with_values(values, maximize)
    ax = result.plot()
    for drawn in (ax, result.plot("variables", variables="x0")[0]):
        drawn.figure.canvas.draw()
    low, high = ax.get_ylim()
    assert ax.get_yscale() == scale
    assert low <= min(values) <= min(max(values), 1e150) <= high


def test_a_noisy_run_shows_its_fair_estimate():
    result = search(lambda x, rng: x @ x + rng.normal(), budget=400)
    point = result.plot().containers[0].lines[0].get_xydata()
    assert point.tolist() == [[result.nfev, result.fun]]


def test_the_step_size_is_drawn_as_recorded():
    result = search()
    assert (
        result.plot("step_size").lines[0].get_xydata().tolist()
        == result.history.step_sizes.tolist()
    )


def test_variables_are_drawn_in_their_own_terms_with_failures_marked():
    def f(p):
        return np.nan if p["rate"] > 0.03 else p["rate"] + (p["$kind_$"] != "$b^$")

    space = {"rate": gl.Real(1e-4, 1, log=True), "held": gl.Real(1, 1)}
    space["$kind_$"] = gl.Choice([np.ones(2), "$b^$"])
    result = gl.minimize(
        lambda p: f(p | {"$kind_$": str(p["$kind_$"])}),
        space=space,
        method="cem",
        budget=200,
        seed=0,
    )
    rate, kind = result.plot("variables")
    rate.figure.canvas.draw()
    assert rate.get_xscale() == "log"
    assert named(rate, "failed").get_xdata().min() > 0.03
    assert rate.collections[0].get_offsets()[:, 0].max() <= 0.03
    assert [tick.get_text() for tick in kind.get_xticklabels()] == ["[1., 1.]", r"\$b^\$"]
    assert named(kind, "answer").get_xydata().tolist() == [[1, result.fun]]


def test_a_million_points_are_thinned_but_keep_their_outliers():
    values = np.linspace(2, 1, 10**6)
    values[123_456], values[654_321] = 9.0, np.nan
    result = with_values(values)
    [ax] = result.plot("variables", variables=["x1"])
    drawn = ax.collections[0].get_offsets()
    assert len(drawn) < 20_000
    assert drawn[:, 1].max() == 9
    assert named(ax, "failed").get_xdata().tolist() == [result.history.x[654_321, 1]]
    best = result.plot().lines[0].get_xydata()
    assert len(best) < 2100
    assert best[[0, -1]].tolist() == [[1, 2], [10**6, 1]]


@pytest.mark.parametrize("kind", ["best", "variables", "step_size"])
def test_a_run_that_only_failed_still_draws(kind):
    ax = np.ravel(search(lambda x: np.nan, budget=30).plot(kind))[0]
    ax.figure.canvas.draw()
    assert ax.get_xlabel()


def test_bad_arguments_name_the_way_out(plt):
    result = search(budget=20)
    with pytest.raises(ValueError, match="Did you mean 'step_size'"):
        result.plot("stepsize")
    with pytest.raises(ValueError, match="'x2' is not one of x0, x1"):
        result.plot("variables", variables=["x2"])
    with pytest.raises(ValueError, match="1 axes for 2 variables"):
        result.plot("variables", ax=plt.gca())


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[plot\]"):
        search(budget=20).plot()


def test_a_selection_shows_its_best_designs_first_with_intervals_and_counts():
    result = gl.select(lambda d, rng: rng.normal(d), range(40), budget=2000, maximize=True, seed=0)
    means, budget = result.plot(), result.plot("budget")
    shown = [int(tick.get_text()) for tick in means.get_yticklabels()]
    assert shown == list(range(39, 14, -1))
    [[(low, _), (high, _)]] = named(means, "chosen").lines[2][0].get_segments()
    assert (low + high) / 2 == pytest.approx(result.means[39])
    assert (high - low) / 2 == pytest.approx(1.96 * result.stderr[39], rel=0.1)
    assert [bar.get_width() for bar in budget.patches] == result.counts[shown].tolist()
    assert f"{result.counts[:15].sum():,} more" in budget.get_xlabel()


def test_a_screening_marks_the_kept_designs_on_its_curve(read_html):
    found = gl.ordinal.screen(range(200), float, lambda d, rng: rng.normal(d, 3), seed=0)
    ax = found.plot()
    assert named(ax, "kept").get_xydata().tolist() == [[d + 1, d] for d in sorted(found.kept)]
    assert named(ax, "chosen").get_ydata().tolist() == [found.best]
    assert found.curve.plot().lines[0].get_ydata().tolist() == found.curve.values.tolist()
    assert ["best", str(found.best)] in read_html(found._repr_html_()).rows
    assert ["kind", found.curve.kind] in read_html(found.curve._repr_html_()).rows


def test_a_controller_shows_heavier_rollouts_darker_and_its_plan():
    task = point_mass.task()
    controller = task.controller(seed=0)
    controller.act(task.start)
    ax, rollouts = controller.plot(count=20), controller.best_rollouts(20)
    assert ax.lines[19].get_xydata().tolist() == rollouts.paths[0, :, :2].tolist()
    assert (np.diff([line.get_alpha() for line in ax.lines[:20]]) > 0).all()
    speed = named(controller.plot(states=2), "plan").get_xydata()
    assert speed.T.tolist() == [list(range(26)), controller.path[:, 2].tolist()]
    steps = named(controller.plot("plan"), "u[1]").get_data().values
    assert steps.tolist() == controller.plan[:, 1].tolist()
    with pytest.raises(ValueError, match="indices from 0 to 3"):
        controller.plot(states=(0, 4))


def test_notebook_tables_keep_users_text_as_text(read_html):
    hostile = "<img src=x onerror=alert(1)>"
    result = gl.minimize(lambda p: 1.0, space={hostile: gl.Choice([hostile, hostile])}, seed=0)
    chosen = gl.select(lambda d, rng: len(d) + rng.normal(), [hostile, "b"], budget=50, seed=0)
    pages = [read_html(each._repr_html_()) for each in (result, chosen)]
    assert [hostile, hostile, ""] in pages[0].rows
    assert [row[0] for row in pages[1].rows[-3:]] == ["design", "b", hostile]
    assert not any("img" in page.tags for page in pages)


def test_importance_has_a_bar_for_each_share_or_says_why_there_is_none(plt):
    found = gl.minimize(lambda x: x[0] + 2 * x[1], bounds=[(0, 1)] * 2, budget=20).importance()
    ax = found.plot()
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([0.8, 0.2], abs=0.03)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["x1", "x0"]
    ax = gl.minimize(np.sum, bounds=[(0, 1)] * 2, budget=3).importance().plot()
    assert not ax.patches
    assert "too few" in ax.texts[0].get_text()
