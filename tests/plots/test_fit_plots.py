import base64
import io
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import gradless as gl
from gradless.cli.main import app

HOSTILE = "_<script>$a_$"
TIMES, SEEN = np.arange(6.0), np.array([1.0, 2.5, 2.0, 4.5, 4.0, 7.0])


def line_fit(**options):
    def residuals(p):
        late = np.ma.masked_array(p[HOSTILE] + p["slope"] * TIMES - SEEN, TIMES == 4)
        return {HOSTILE: late[:2], "late": late[2:].reshape(2, 2)}

    space = {name: gl.Real(-9, 9) for name in (HOSTILE, "slope", "idle")}
    return gl.least_squares(residuals, space=space | {"fixed": gl.Real(1, 1)}, **options)


@pytest.fixture(scope="module")
def fit():
    return line_fit()


def test_each_series_is_drawn_apart_without_its_masked_entries(fit, plt):
    ax, kept = fit.plot(), TIMES != 4
    _, early, late = ax.lines
    left = np.polyval(np.polyfit(TIMES[kept], SEEN[kept], 1), TIMES) - SEEN
    drawn = np.vstack([early.get_xydata(), late.get_xydata()])
    assert drawn == pytest.approx(np.column_stack([TIMES + 1, left])[kept], abs=1e-3)
    assert early.get_color() != late.get_color()
    assert early.get_marker() != late.get_marker()
    assert len(ax.get_legend().get_texts()) == 2


def test_correlations_are_those_of_a_straight_line_and_none_where_there_is_none(fit, plt):
    ax, times = fit.plot("correlation"), TIMES[TIMES != 4]
    image = ax.images[0]
    assert image.get_array()[0, 1] == pytest.approx(-times.mean() / np.mean(times**2) ** 0.5, 1e-3)
    assert image.get_clim() == (-1, 1)
    assert [text.get_text() for text in ax.texts].count("n/a") == 12
    assert fit.plot("correlation", variables=["slope"]).images[0].get_array().shape == (1, 1)


def test_a_fit_has_the_plots_of_a_search_and_names_its_own(fit, plt):
    assert fit.plot("best").get_xlabel() == "evaluations"
    with pytest.raises(ValueError, match="Did you mean 'correlation'"):
        fit.plot("correlations")


def test_a_log_scaled_parameter_that_hardly_moved_has_a_plain_axis(plt):
    fit = gl.least_squares(lambda p: p["k"] - SEEN, space={"k": gl.Real(2, 5, log=True)})
    assert fit.plot("variables")[0].get_xscale() == "linear"


def test_many_residuals_make_a_small_picture_that_keeps_the_outlier(plt):
    seen = np.random.default_rng().normal(size=100_000)
    seen[777] = 50
    ax, drawing = gl.least_squares(lambda x: x - seen, [1]).plot(), io.BytesIO()
    ax.figure.savefig(drawing, format="svg")
    assert drawing.tell() < 300_000
    assert ax.lines[1].get_ydata().min() == pytest.approx(seen.mean() - 50, abs=1e-3)


@pytest.mark.parametrize("budget", [2, None])
def test_a_report_has_the_errors_and_the_plots_with_names_as_text(tmp_path, read_html, budget):
    fit = line_fit(log=tmp_path / "fit.db", budget=budget)
    CliRunner().invoke(app, ["report", str(tmp_path / "fit.db")], catch_exceptions=False)
    page = read_html((tmp_path / "fit.html").read_text("utf-8"))
    assert set(fit.rows()) <= {tuple(row[:4]) for row in page.rows}
    assert page.banner == "warning"
    assert (
        "cannot determine idle:" if budget is None else "The fit had not converged."
    ) in page.text
    assert "script" not in page.tags
    drawings = [base64.b64decode(address.partition(",")[2]) for address in page.addresses]
    first, *rest = (set(ElementTree.fromstring(each).itertext()) for each in drawings if each)
    assert {"residual", HOSTILE} <= first
    assert any({"correlation", HOSTILE} <= each for each in rest) == (budget is None)
