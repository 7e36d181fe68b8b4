import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import sosdsl
from sosdsl.algebra.numeric import evaluate
from sosdsl.report.formula import Printer
from sosdsl.report.notation import HTML, LATEX

DECLARATIONS = "state x, y\ny' = 0\n"
MODEL = sosdsl.parse(DECLARATIONS)
x, y = sp.symbols("x y")

numbers = st.one_of(
    st.fractions(-5, 5, max_denominator=8).map(sp.Rational),
    st.sampled_from([1.5e-7, -2.25e12, 0.1, -1.0, 1 / 3]).map(sp.Float),
    st.sampled_from([sp.pi, sp.E, sp.sqrt(2)]),
).filter(bool)
expressions = st.recursive(
    st.sampled_from([x, y]),
    lambda parts: st.one_of(
        st.builds(lambda a, b, c: a + c * b, parts, parts, numbers),
        st.builds(lambda a, c: a + c, parts, numbers),
        st.builds(lambda a, b: a * b, parts, parts),
        st.builds(lambda a, b: a / (1 + b**2), parts, parts),
        st.builds(lambda a, p: (2 + a**2) ** sp.Rational(p, 6), parts, st.sampled_from([-12, -3, 3, 4, 18])),
        st.builds(sp.tanh, parts),
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(expressions)
def test_printed_text_reads_back_as_the_same_function(expression):
    text = Printer(MODEL, digits=None).text(expression)
    read = sosdsl.parse(f"{DECLARATIONS}x' = {text}").equations[0]
    points = {x: np.array([0.3, -0.7]), y: np.array([0.9, 0.2])}
    np.testing.assert_allclose(evaluate(read, points, 2), evaluate(expression, points, 2), rtol=1e-9)


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (y**2 - 0.5 * x * y + x**2 + 1.23456789 * y - 3, "-3 + 1.2346*y + x^2 - 0.5*x*y + y^2"),
        (2.0 * (x - sp.Rational(1000000001, 1000)) ** 2, "2*(x - 1000000.001)^2"),
        (-x / (3 * y), "-x/(3*y)"),
        (1.5e-9 * x ** sp.Rational(2, 3), "1.5e-9*x^(2/3)"),
        (sp.S.Zero, "0"),
    ],
)
def test_plain_text(expression, text):
    assert Printer(MODEL).text(expression) == text


def test_typeset_names_and_numbers():
    model = sosdsl.parse("state theta, x[1..1], big_cat")
    theta, member, cat = model.state_symbols
    expression = -2.5e-8 * theta**2 * member + cat
    assert Printer(model, LATEX).text(expression) == (
        r"\mathit{big\_cat} - 2.5\times 10^{-8}\,{{\theta}}^{2}\cdot x_{1}"
    )
    assert "".join(Printer(model, HTML).text(expression).split()) == (
        "<var>big_cat</var>−2.5×10<sup>−8</sup><var>θ</var><sup>2</sup>·<var>x</var><sub>1</sub>"
    )
