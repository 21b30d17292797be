"""No text of a plot overlaps another or is cut, whatever the names and the ranges."""

import itertools

import numpy as np
import pytest
from matplotlib.text import Text

import gradless as gl
from gradless.plots.labels import distinct_labels, label

pytestmark = [
    pytest.mark.usefixtures("plt"),
    pytest.mark.filterwarnings("ignore::gradless.FailedEvaluationsWarning"),
]

LONG = "thickness_of_the_upper_flange_of_the_main_girder_in_millimetres_"


def drawn_texts(ax, monkeypatch):
    """Check the figure, and return its texts."""
    boxes, draw = {}, Text.draw

    def noting(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            # The upright box of a slanted label is much larger than its letters.
            is_slanted = text.get_rotation() % 90
            boxes[text] = text.get_window_extent(renderer).padded(-1), is_slanted

    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", noting)
        ax.figure.canvas.draw()
    frame = ax.figure.bbox
    for text, (box, _) in boxes.items():
        assert frame.contains(*box.min), text
        assert frame.contains(*box.max), text
    upright = [(text, box) for text, (box, is_slanted) in boxes.items() if not is_slanted]
    for (one, box), (other, other_box) in itertools.combinations(upright, 2):
        assert not box.overlaps(other_box), (one, other)
    return [text.get_text() for text in boxes]


def ticks_in_view(axis):
    low, high = axis.get_view_interval()
    return [each for each in axis.get_majorticklabels() if low <= each.get_position()[0] <= high]


def test_narrow_ranges_and_short_log_axes_have_ticks_that_say_where_they_are(monkeypatch):
    space = {
        f"{LONG}a": gl.Real(0, 1e-9),
        f"{LONG}b": gl.Real(1000 - 1e-6, 1000 + 1e-6),
        "within a decade": gl.Real(1, 8, log=True),
        "over a decade": gl.Real(0.2, 6, log=True),
        "count": gl.Integer(10**6, 10**8),
        "alloy": gl.Choice([LONG + letter for letter in "abcdef"]),
    }

    def f(p):
        return np.nan if p["count"] > 6e7 else 1000 + 100 * p[f"{LONG}a"]

    result = gl.minimize(f, space=space, method="cem", budget=200, seed=0)
    panels = result.plot("variables")
    drawn_texts(panels[0], monkeypatch)
    for panel in panels[:5]:
        ticks = ticks_in_view(panel.xaxis)
        assert len(ticks) >= 2
        values = [float(tick.get_text().replace(",", "").replace("−", "-")) for tick in ticks]
        assert values == pytest.approx([tick.get_position()[0] for tick in ticks], 1e-13, 1e-22)
    for kind in ("best", "step_size"):
        drawn_texts(result.plot(kind), monkeypatch)


@pytest.mark.parametrize("kind", ["means", "limits", "budget"])
def test_dict_designs_are_named_by_the_key_in_which_they_differ(kind, monkeypatch):
    def simulate(design, rng):
        return {"cost": 1000 + 1e-6 * rng.normal(design["level"]), LONG: rng.normal()}

    designs = [{"policy": LONG, "supplier": LONG, "level": level} for level in range(25)]
    limits = {LONG: (None, 1)}
    result = gl.select(simulate, designs, objective="cost", constraints=limits, budget=100, seed=0)
    assert {f"level={i}" for i in range(25)} <= set(drawn_texts(result.plot(kind), monkeypatch))


@pytest.mark.parametrize("count", [2, 4])
def test_a_front_with_long_names_and_narrow_ranges_is_legible(count, monkeypatch):
    names = [f"{LONG}{i}" for i in range(count)]

    def f(x):
        return dict(zip(names, 1000 + 1e-6 * np.append(x, count - x.sum()), strict=True))

    goals, bounds = dict.fromkeys(names, "minimize"), [(0, 1)] * (count - 1)
    front = gl.pareto(f, bounds=bounds, objectives=goals, budget=12, seed=0)
    texts = drawn_texts(front.plot(), monkeypatch)
    assert len({text for text in texts if text.startswith("thick")}) == count


def test_a_fit_with_long_names_is_legible(monkeypatch):
    names = [f"{LONG}{i}{LONG}" for i in range(8)]
    space = dict.fromkeys(names, gl.Real(0, 9))
    fit = gl.least_squares(lambda p: {n: 1e-9 * (p[n] - np.arange(3)) for n in p}, space=space)
    for kind in ("residuals", "correlation"):
        assert len({t for t in drawn_texts(fit.plot(kind), monkeypatch) if "…" in t}) == 8


def test_labels_keep_to_their_room_and_to_what_differs():
    assert label("rate_of_flow in the pipe", 12, lines=3) == "rate_of_flow\nin the pipe"
    assert label("a" * 30 + "z", 8, lines=2) == "aaaaaaaa\n…aaaaaaz"
    labels = distinct_labels([f"{LONG}{i}{LONG}" for i in range(30)], 20)
    assert len(set(labels)) == 30
    assert max(map(len, labels)) <= 20


def test_long_ticks_do_not_overprint_in_a_narrow_panel(monkeypatch):
    space = {name: gl.Real(1550.0001, 1550.0009) for name in "abc"}
    result = gl.minimize(lambda p: 1e6 + 1e3 * (p["a"] - p["b"]), space=space, budget=20, seed=0)
    assert "a" in drawn_texts(result.plot("variables")[0], monkeypatch)
