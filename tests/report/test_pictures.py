import base64
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest

import sosdsl
from sosdsl.codegen.simulator import Simulator
from sosdsl.report import ladder
from sosdsl.report.ladder import climb
from sosdsl.report.section import Section
from sosdsl.report.tracks import trace

T = np.linspace(0, 2, 9)


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("state x in [-2, 2]\nx' = x - x^3", {(-1,): True, (0,): False, (1,): True}),
        ("state x in [0, 1]\ntime discrete\nx' = 2.5*x*(1 - x)", {(0,): False, (0.6,): True}),
        ("state x, y in [0, 3]\nx' = x*(1 - y)\ny' = y*(x - 2)", {(0, 0): False, (2, 1): False}),
        ("state x, y in [-2, 2]\ndomain {x^2 + y^2 <= 0.5}\nx' = x^3 - x\ny' = -y", {(0, 0): True}),
        ("state a, b in [0, 1]\ndomain {a + b = 1}\na' = b - 3*a\nb' = 3*a - b", {(0.25,): True}),
    ],
)
def test_equilibria_and_their_stability(text, expected):
    result = sosdsl.parse(text).fit().result
    points, attracts = Section.of(result).equilibria(Simulator(result.dynamics))
    assert dict(zip(map(tuple, points.round(6)), attracts, strict=True)) == expected


def test_the_plot_holds_the_data_the_curve_and_the_residuals():
    measured = 3 * np.exp(-T) + 0.01 * np.cos(20 * T)
    fit = sosdsl.parse("state x\nparam k\nx' = -k*x").fit({"t": T, "x": measured})
    above, below = fit.plot().axes[:2]
    curve, dots = above.lines

    def solution(times):
        return fit.initial[0]["x"] * np.exp(-fit.params["k"] * times)

    np.testing.assert_array_equal(dots.get_ydata(), measured)
    np.testing.assert_allclose(curve.get_ydata(), solution(curve.get_xdata()), rtol=1e-4)
    np.testing.assert_allclose(below.lines[-1].get_ydata(), measured - solution(T), atol=2e-4)


def test_a_chaotic_map_is_drawn_in_stretches_that_follow_the_data():
    random, x = np.random.default_rng(0), [0.3]
    for _ in range(150):
        x.append(3.8 * x[-1] * (1 - x[-1]) + random.normal(0, 0.003))
    result = sosdsl.parse("state x in [0, 1]\ntime discrete\ndegree 2").fit({"x": x}).result
    (track,) = trace(result, Simulator(result.dynamics))
    assert abs(track.fitted[:, 0] - x).max() < 0.1


def test_the_ladder_charges_the_false_clause():
    model = sosdsl.parse("state x in [0, 2]\ndegree 1\nprior none\ntrue: x' <= 9\nfalse: x' >= 0")
    fit = model.fit({"x": T, "x'": -T + 0.01 * np.cos(20 * T)})
    rungs = climb(fit.result, print)
    assert [rung.added for rung in rungs] == ["no clauses", "+ true", "+ false"]
    misfits = [rung.result.estimate.misfit["x"] for rung in rungs]
    assert misfits[1] == pytest.approx(misfits[0], rel=0.01)
    assert misfits[2] == pytest.approx(np.sqrt(np.mean(T**2)), rel=0.01)
    assert len(fit.plot_ladder().axes) == 3


def test_the_page_stands_alone_and_keeps_text_as_text(tmp_path):
    comment, run = "# </pre><script>alert(1)</script> & {{ 7*7 }}", "$a_^$ <b>兔"
    model = sosdsl.parse(f"{comment}\nstate x in [0, 3]\ndegree 1\nx' <= 0 on {{x >= 1}}")
    columns = {"t": [*T, *T], "x": [*np.exp(-T), *2 * np.exp(-T)], "<i>note": [0] * 18}
    model.fit(columns | {"run": [run] * 9 + ["_second"] * 9}).report(tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert page.tags.isdisjoint({"script", "b", "i", "link"})
    assert comment in page.text
    assert "<i>note" in page.text
    assert [address.partition(",")[0] for address in page.addresses] == ["data:image/svg+xml;base64"] * 4
    words = "".join(ElementTree.fromstring(base64.b64decode(page.addresses[0].partition(",")[2])).itertext())
    assert run in words
    assert "_second" in words


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("state x, y in [-1, 1]\ntime discrete\nx' = y/2\ny' = -x/2\ninvariant {x^2 + y^2 <= 1}", ["x", "y"]),
        ("state x, y, z\ninput u in [0, 1]\nx' = u - x\ny' = -y\nz' = -z", ["x", "y"]),
        ("state x, y in [0, 1]\nx' = 0\ny' = 0", ["x", "y"]),
        ("state x in [-1, 1]\nx' = log(x)", ["x", "x'"]),
    ],
)
def test_a_model_without_data_has_a_portrait(text, labels):
    (axes,) = sosdsl.parse(text).fit().plot().axes
    assert [axes.get_xlabel(), axes.get_ylabel()] == labels


def test_a_switched_fit_shows_its_modes():
    x = np.linspace(-1, 1, 20)
    fit = sosdsl.parse("state x\nswitched linear {modes: 2, tau: 0.001, eps: 0.001}").fit(
        {"x": x, "x'": np.where(x > 0.5, 0.5 * x, -0.75 * x)}
    )
    groups = {line.get_label(): line.get_xdata() for line in fit.plot().axes[1].lines}
    np.testing.assert_array_equal(groups["mode 1"], x[x > 0.5])
    assert "mode 1: best for 5 steps" in Page(fit._repr_html_()).text
    assert "-0.75" in fit.latex()


def test_a_control_character_in_a_run_s_name_does_not_break_a_picture(tmp_path):
    t = np.arange(5.0)
    table = {"run": ["a\x01"] * 5 + ["b"] * 5, "t": [*t, *t], "x": [*0.6**t, *2 * 0.6**t]}
    sosdsl.parse("state x\nparam k\nx' = -k*x").fit(table).report(tmp_path / "page.html")
    pictures = re.findall(r'base64,([^"]+)', (tmp_path / "page.html").read_text(encoding="utf-8"))
    assert any("a?" in "".join(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for svg in pictures)


@pytest.mark.parametrize("number", ["1e308", "-1e308"])
def test_a_saved_start_that_is_too_large_to_draw_is_left_out(tmp_path, number):
    model = sosdsl.parse("state x\nparam k\nx' = -k*x")
    model.fit({"t": T, "x": np.exp(-T)}).save(path := tmp_path / "fit.json")
    document = json.loads(path.read_text())
    document["body"]["estimate"]["initial"][0]["x"] = number
    path.write_text(json.dumps(document))
    sosdsl.load_fit(path).report(tmp_path / "page.html")
    text = Page((tmp_path / "page.html").read_text()).text
    assert "Trajectories" in text and "State space" not in text


def test_a_field_that_nears_the_largest_float_is_drawn(tmp_path):
    sosdsl.parse("state x in [0, 709.7]\nx' = exp(x)").fit().report(tmp_path / "page.html")
    assert "State space" in Page((tmp_path / "page.html").read_text()).text


def test_the_ladder_is_fitted_by_the_given_solver(tmp_path, monkeypatch):
    fit = sosdsl.parse("state x in [0, 1]\ndegree 2\nx' <= 0").fit({"x": T / 2, "x'": -T})
    solvers = []
    monkeypatch.setattr(ladder, "learn", lambda *_, solver, deadline: solvers.append(solver) or fit.result)
    fit.report(tmp_path / "page.html", solver="cvxopt")
    assert solvers == ["cvxopt"]
    with pytest.raises(sosdsl.Error, match="unknown"):
        fit.report(tmp_path / "page.html", solver="none")
