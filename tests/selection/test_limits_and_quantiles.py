import numpy as np
import pytest
from scipy import optimize, stats

import gradless as gl
from gradless.selection.quantiles import _score_pair

LATE = {"objective": "cost", "constraints": {"wait": (None, 2.2)}}


def day(staff, rng):
    return {"cost": 30 * staff, "wait": rng.exponential(50 / staff), "note": "text"}


def finish(search, draw):
    while search.stop_reason is None:
        designs = search.ask()
        search.take(designs, search.outputs.costs(draw(designs)))
    return search


def test_the_cheapest_design_that_meets_the_limit_is_chosen():
    result = gl.select(day, range(10, 60, 5), **LATE, confidence=0.999, seed=0)
    assert (result.best, result.success, result.status) == (25, True, "converged")
    assert result.pcs >= 0.999
    assert result.outputs == {"cost": 750, "wait": pytest.approx(2, abs=0.2)}
    assert result.p_feasible[2] < 0.01 < 0.99 < result.p_feasible[3]
    assert result.counts[3] > 2 * result.counts[-1]
    assert list(result.table()) == ["design", "mean", "stderr", "count", "p_feasible", "wait"]


def test_when_nothing_is_feasible_it_says_so_and_names_the_nearest():
    result = gl.select(day, [5, 10, 15], **LATE, confidence=0.999, seed=0)
    assert (result.best, result.top, result.success) == (None, [], False)
    assert result.status == "infeasible"
    assert result.pcs >= 0.999
    assert "No design meets the constraints. The nearest is 15, with wait" in result.message
    assert "at most 2.2" in result._repr_html_()


def test_too_few_feasible_designs_are_returned_without_success():
    result = gl.select(day, [5, 10, 40, 50], **LATE, top=3, seed=0)
    assert (result.top, result.status, result.success) == ([40, 50], "infeasible", False)


def test_a_single_design_is_checked_against_its_limits():
    assert gl.select(day, [50], **LATE, seed=0).success
    assert gl.select(day, [10], **LATE, seed=0).status == "infeasible"


def test_a_design_on_its_limit_is_named_and_an_indifference_steps_past_it():
    def simulate(staff, rng):
        return {"cost": staff, "wait": 2.2 + (3 - staff) + rng.normal()}

    options = {"budget": 3000, "confidence": 0.999, "seed": 0, **LATE}
    unsure = gl.select(simulate, range(8), **options)
    assert not unsure.success
    assert "not yet clear whether this one is feasible: 3, with wait" in unsure.message
    assert unsure.p_feasible[4] > 0.95
    sure = gl.select(simulate, range(8), indifference=1, **options)
    assert sure.success
    assert sure.best in (3, 4)
    assert sure.nfev < 2000


def test_any_of_several_equal_costs_will_do_and_an_exact_limit_holds():
    def simulate(plan, rng):
        return {"cost": max(plan, 3), "heads": 10, "late": rng.normal(2 - plan, size=3)}

    limits = {"late": (None, [1.5, 0.5, 3]), "heads": (None, 10)}
    result = gl.select(simulate, range(6), objective="cost", constraints=limits, seed=0)
    assert result.success
    assert result.best in (2, 3)
    assert result.output_means["late"].shape == (6, 3)
    assert [reading.name for reading in result.readings(result.index)] == ["late[1]", "heads"]


@pytest.mark.parametrize(
    ("rate", "unit", "absent"), [(0.001, 1, 0), (0.01, 100, 0), (0.005, 100, 0), (0.2, 1, False)]
)
def test_a_run_without_events_proves_a_rate_only_as_the_binomial_law_allows(
    rate, unit, absent, tmp_path
):
    def simulate(design, rng):
        return {"cost": rng.random(), "failed": absent}

    limit = {"objective": "cost", "constraints": {"failed": (None, rate * unit)}}
    result = gl.select(simulate, 1, **limit, seed=0, log=tmp_path / "run.db")
    assert result.success
    assert (1 - rate) ** result.nfev < 0.05
    assert result.nfev < max(100, 5.3 / rate)
    assert gl.load(tmp_path / "run.db").pcs == result.pcs


def test_an_event_in_one_entry_shows_that_the_zeros_of_another_are_shares():
    def simulate(design, rng):
        return {"cost": rng.random(), "full": [0.0, float(rng.random() < 0.1)]}

    limit = {"objective": "cost", "constraints": {"full": (None, 0.5)}}
    assert gl.select(simulate, 1, **limit, seed=0).nfev < 100


def test_an_output_whose_shape_depends_on_the_design_is_refused():
    def line(stations, rng):
        return {"cost": stations, "load": rng.random(stations)}

    with pytest.raises(TypeError, match=r"'load' has changed its shape from \(4,\) to \(3,\)"):
        gl.select(line, [4, 3], objective="cost", constraints={"load": (None, 0.9)}, seed=0)


@pytest.mark.parametrize("objective", [None, "days"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_quantile_counts_an_infinite_value_and_leaves_out_a_nan(objective, sign):
    def parcel(carrier, rng):
        usual, mishap, chance = carrier
        days = sign * (mishap if rng.random() < chance else rng.normal(usual, 0.2))
        return {objective: days} if objective else days

    aim = {"objective": objective, "quantile": 0.5 + sign * 0.45, "maximize": sign < 0}
    carriers = [(1, np.inf, 0.3), (2, np.inf, 0.3), (3, np.nan, 0.1), (4, np.inf, 0.01)]
    result = gl.select(parcel, carriers, **aim, budget=600, seed=0)
    assert (result.index, result.success, result.quantiles[0]) == (2, True, sign * np.inf)
    hopeless = gl.select(parcel, carriers[:2], **aim, seed=0)
    assert not hopeless.success
    assert "infinite" in hopeless.message


def test_a_selector_counts_an_infinite_value_towards_a_quantile():
    search, rng = gl.Selector(2, quantile=0.9, budget=200), np.random.default_rng(0)
    while search.stop_reason is None:
        search.tell([i + 1 if i or rng.random() < 0.7 else np.inf for i in search.ask()])
    assert (search.recommendation, search.quantiles.tolist()) == (1, [np.inf, 2])


def test_a_rare_loss_in_a_limited_output_is_not_missed():
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(60):
        search = gl.Selector(4, **LATE)
        finish(search, lambda i: np.c_[i, 1 + 100.0 * (rng.random(len(i)) < 0.05) * (i < 3)])
        wrong += search.recommendation != 3
    assert wrong <= 6


@pytest.mark.parametrize("aim", [LATE, {"quantile": 0.9}], ids=["limits", "quantile"])
def test_pcs_is_no_higher_than_the_rate_of_right_choices_and_beats_equal_allocation(aim):
    rng = np.random.default_rng(0)

    def draw(i):
        values = np.c_[i, 2.2 + 7.5 - i] + rng.normal(0, 4, (len(i), 2))
        return values if aim is LATE else values[:, 0]

    def right(**options):
        runs = [finish(gl.Selector(20, **aim, **options), draw) for _ in range(60)]
        return np.mean([(s.recommendation == 8 * (aim is LATE), s.pcs) for s in runs], axis=0)

    rate, pcs = right(budget=600)
    assert rate - 0.45 < pcs < rate
    assert rate > right(budget=600, method="equal")[0]


def test_common_random_numbers_sharpen_the_means_of_limited_outputs():
    def simulate(staff, rng):
        return {"cost": staff, "wait": 2.2 + (9.5 - staff) / 20 + rng.normal()}

    result = gl.select(simulate, range(20), **LATE, budget=3000, seed=0)
    truth = 2.2 + (9.5 - np.arange(20)) / 20
    errors = result.output_means["wait"] - truth
    assert np.ptp(errors) < 0.1 < 1 / np.sqrt(result.counts.min())
    assert (abs(errors) < 4 * result.output_stderr["wait"]).all()


def test_one_shared_event_does_not_give_a_design_the_mean_of_another():
    search = gl.Selector(
        2, objective="cost", constraints={"lost": (None, 0.02)}, common_random_numbers=True
    )
    lost = 2.0 * (np.arange(2000) % 50 == 0)
    lost[1:100] = 0
    rows = np.r_[np.c_[np.zeros(2000), lost], np.c_[np.ones(100), lost[:100]]]
    search.take(np.repeat([0, 1], [2000, 100]), search.outputs.costs(rows))
    assert search.p_feasible[0] < 0.05
    assert search.p_feasible[1] > 0.2


def test_the_failures_of_the_choice_are_named_and_left_out():
    def simulate(staff, rng):
        wait = rng.exponential(3 / staff)
        return {"cost": staff, "wait": wait if wait < 5 else np.inf}

    result = gl.select(simulate, [1, 2], **LATE, first_stage=400, seed=0)
    assert "The choice failed in" in result.message
    truncated_mean = 3 - 5 / np.expm1(5 / 3)
    assert result.outputs["wait"] == pytest.approx(truncated_mean, abs=0.3)


def test_a_quantile_chooses_against_the_mean():
    def simulate(route, rng):
        return 30 + 40 * (rng.random() < 0.1) + rng.normal() if route == "fast" else rng.normal(40)

    routes = ["fast", "steady"]
    assert gl.select(simulate, routes, confidence=0.999, seed=0).best == "fast"
    result = gl.select(simulate, routes, quantile=0.95, confidence=0.999, seed=0)
    assert (result.best, result.success) == ("steady", True)
    assert "0.95 quantile" in repr(result)


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize(("quantile", "count"), [(0.95, 100), (0.5, 7), (0.1, 20), (0.9, 400)])
def test_quantiles_and_intervals_are_those_of_numpy_and_scipy(maximize, quantile, count):
    values = np.random.default_rng(count).lognormal(size=(count, 2))
    search = gl.Selector(2, quantile=quantile, maximize=maximize)
    search.take(np.tile([0, 1], count), values.ravel())
    assert (search.quantiles == np.quantile(values, quantile, axis=0, method="inverted_cdf")).all()
    ends = stats.quantile_test(values[:, 0], p=quantile).confidence_interval(0.95)
    assert search.quantile_intervals[0].tolist() == [
        sign * np.inf if np.isnan(end) else end for sign, end in zip((-1, 1), ends, strict=True)
    ]


def test_whole_numbers_with_equal_quantiles_end_the_run():
    result = gl.select(lambda p, rng: rng.binomial(3, p), [0.2, 0.22, 0.9], quantile=0.75, seed=0)
    assert result.success
    assert result.quantiles[result.index] == 1


@pytest.mark.parametrize("seed", range(4))
def test_the_paired_score_is_the_likelihood_ratio_found_by_a_general_solver(seed):
    rng, level = np.random.default_rng(seed), 0.7
    luck = rng.normal(size=60)
    better, worse = (np.round(shift + luck + 0.5 * rng.normal(size=60)) for shift in (0, 0.5))

    def by_solver(threshold):
        cells = np.bincount(2 * (better > threshold) + (worse > threshold), minlength=4)
        margins = optimize.LinearConstraint([[1, 1, 0, 0], [1, 0, 1, 0]], [0, level], [level, 1])
        return optimize.minimize(
            lambda p: 2 * stats.entropy(cells, p) * 60,
            [0.5, 0.2, 0.2, 0.1],
            bounds=[(1e-10, 1)] * 4,
            constraints=[margins, optimize.LinearConstraint([1, 1, 1, 1], 1, 1)],
            tol=1e-12,
        ).fun

    score, _ = _score_pair(np.sort(better), np.sort(worse), better, worse, level, 0.0)
    assert score == pytest.approx(min(map(by_solver, range(-5, 6))), abs=1e-4)


def test_a_log_resumes_and_loads_with_limits_and_a_quantile(tmp_path):
    options = {"objective": "wait", "quantile": 0.9, "seed": 0, "log": tmp_path / "run.db"}
    limits = {"wait": (0, None), "cost": (None, 900)}
    gl.select(day, [10, 20, 30, 40], constraints=limits, budget=50, **options)
    result = gl.select(day, [10, 20, 30, 40], constraints=limits, budget=400, **options)
    assert (result.best, result.nfev) == (30, 400)
    assert repr(gl.load(options["log"])) == repr(result)
    with pytest.raises(gl.LogError, match=r"'quantile'. is 0.9, not None"):
        gl.select(day, [10, 20, 30, 40], constraints=limits, **options | {"quantile": None})
    with pytest.raises(gl.LogError, match=r"900.0, not 700.0"):
        gl.select(day, [10, 20, 30, 40], constraints=limits | {"cost": (None, 700)}, **options)


def test_a_selector_is_told_dicts_and_a_failure_is_nan():
    search, rng = gl.Selector(3, **LATE, confidence=0.999), np.random.default_rng(0)
    while search.stop_reason is None:
        search.tell([day(20 * i, rng) if i else np.nan for i in search.ask()])
    assert (search.recommendation, search.set_aside) == (2, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"constraints": {"wait": (None, 1)}}, "objective="),
        ({"objective": "cost", "constraints": {"wait": (1, 1)}}, "equality"),
        ({"objective": "cost", "constraints": [abs]}, "limits on the means"),
        ({"objective": "cost", "constraints": {"wiat": (None, 1)}}, "'wiat' is missing"),
        ({"objective": "cost", "quantile": 95}, "such as 0.95"),
        ({**LATE, "method": "ocba"}, "Use 'auto' or 'equal'"),
    ],
)
def test_a_mistake_is_named(options, words):
    with pytest.raises(Exception, match=words):
        gl.select(day, [10, 20], **options)


@pytest.mark.parametrize("kind", ["means", "limits", "budget"])
def test_plots_tell_apart_the_designs_that_break_a_limit(kind):
    from matplotlib.figure import Figure

    result = gl.select(day, [5, 40, 50], **LATE, quantile=0.99, budget=90, seed=0)
    ax = result.plot(kind, ax=Figure().add_subplot())
    assert {"chosen", "others", "break a limit"} <= set(ax.get_legend_handles_labels()[1])


@pytest.mark.parametrize("unit", [1, 100])
def test_the_plot_of_a_rate_has_its_exact_interval(unit):
    from matplotlib.figure import Figure

    def simulate(design, rng):
        return {"cost": rng.random(), "late": unit * (rng.random() < 0.2)}

    limit = {"objective": "cost", "constraints": {"late": (None, 0.9 * unit)}}
    result = gl.select(simulate, 1, **limit, budget=30, seed=0)
    [[bar]] = (each.get_segments() for each in result.plot("limits", ax=Figure().gca()).collections)
    exact = stats.binomtest(round(30 * result.outputs["late"] / unit), 30).proportion_ci()
    assert bar[:, 0] == pytest.approx(unit * np.array(exact))


@pytest.mark.parametrize("confidence", [0.9, 0.99])
def test_never_is_no_surer_than_the_search_for_rare_events(confidence):
    def simulate(design, rng):
        return {"cost": rng.normal(), "leak": False, "staff": 10}

    def check(limits):
        return gl.select(simulate, 1, objective="cost", constraints=limits, confidence=confidence)

    never = check({"leak": (None, 0)})
    assert never.success
    assert never.p_feasible[0] == pytest.approx(1 - 0.96**never.nfev)
    assert check({"staff": (None, 10)}).p_feasible[0] == 1


@pytest.mark.parametrize(("fails", "status"), [(False, "converged"), (True, "infeasible")])
def test_a_rate_is_judged_although_no_replication_differs(fails, status):
    def check(simulate):
        return gl.select(simulate, 2, objective="cost", constraints={"fails": (None, 0.05)})

    result = check(lambda design, rng: {"cost": design, "fails": fails})
    assert (result.status, result.best) == (status, None if fails else 0)
    assert result.pcs >= 0.95
    # Without `rng`, the simulation may be setting its own seed.
    assert check(lambda design: {"cost": design, "fails": fails}).status == "no_noise"
