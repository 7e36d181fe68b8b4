import re

import numpy as np
import pytest

import sosdsl
from sosdsl.certify.verdict import ClauseVerdict, Verification
from sosdsl.report.outline import clause_rows
from sosdsl.report.terminal import Page, describe_fit

X = np.linspace(0, 1, 21)
NOISE = 0.01 * np.sin(1000 * X**2)


def test_params_show_their_least_squares_error():
    rates = -2 * X + NOISE
    fit = sosdsl.parse("state x\nparam k\nx' = -k*x").fit({"x": X, "x'": rates})
    slope = X @ rates / (X @ X)
    error = np.sqrt(((rates - slope * X) ** 2).sum() / 20 / (X @ X))
    value, shown = map(float, re.search(r"k +(\S+) +± (\S+)", str(fit)).groups())
    assert shown == pytest.approx(error, rel=0.05)
    assert value == pytest.approx(-slope, abs=error / 10)


def test_a_contradicted_clause_is_marked_and_ends_the_text():
    fit = sosdsl.parse("state x in [0, 1]\ndegree 2\nrises: x' >= 0\nx' <= 5").fit({"x": X, "x'": NOISE - X})
    lines = str(fit).splitlines()
    assert [line.split()[1] for line in lines if "<- the data contradict" in line] == ["rises:"]
    assert str(fit).split("\n\n")[-1].startswith("WARNING: the data contradict `rises`")


def test_long_equations_wrap_and_colour_is_optional():
    terms = " + ".join(f"{k + 0.5}*x^{k}" for k in range(30))
    result = sosdsl.parse(f"state x\nx' = x*({terms})").fit().result
    plain = describe_fit(result, Page(width=50))
    assert max(map(len, plain.splitlines())) <= 50
    assert len(re.findall(r"\.5\b", plain)) == 30
    assert "\x1b" not in plain
    assert re.sub(r"\x1b\[[\d;]+m", "", describe_fit(result, Page(width=50, colour=True))) == plain


def test_the_module_shows_every_digit():
    fit = sosdsl.parse("state x\nx' = poly(1..1)\nprior none").fit({"x": X, "x'": NOISE - X / 3})
    printed = re.search(r"x' = (\S+)\*x", fit.source())[1]
    assert float(printed) == float(fit.equations["x"].subs("x", 1))


def test_a_range_far_from_zero_prints_about_its_centre():
    fit = sosdsl.parse("state x in [1e6, 1000001]\ndegree 1\nprior none").fit({"x": 1e6 + X, "x'": 1 - X / 3})
    assert "x' = 0.83333 - 0.33333*(x - 1000000.5)" in str(fit)


def test_a_family_folds_but_hides_no_failure_and_no_bound_shrinks():
    model = sosdsl.parse("state x[1..12]\nfor i in 1..12: x[i]' <= 1")
    verdicts = [ClauseVerdict("", "exact")] * 6 + [ClauseVerdict("", "within", 1e-9)] * 4
    verdicts += [ClauseVerdict("", "within", 1.24e-8), ClauseVerdict("", "unproven", np.inf)]
    assert [(row.words, row.text) for row in clause_rows(model, Verification(tuple(verdicts)))] == [
        ("exact", "x[1]' <= 1, and 5 more like it"),
        ("within 1.3e-08", "x[7]' <= 1, and 4 more like it"),
        ("unproven", "x[12]' <= 1"),
    ]
