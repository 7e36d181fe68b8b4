import numpy as np
import pytest
import sympy as sp
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st

from sosdsl.algebra.echelon import Echelon
from sosdsl.algebra.field import expand_field
from sosdsl.algebra.intervals import enclose
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.numbers import outward
from sosdsl.algebra.scaling import choose_scaling
from sosdsl.algebra.sets import simplify_set
from sosdsl.errors import Error
from sosdsl.language.model import Region
from sosdsl.language.read import parse_model

QUICK = settings(max_examples=40, deadline=None, derandomize=True, database=None)
x, y, z = sp.symbols("x y z")


def layout_of(text):
    model = parse_model(text.replace("; ", "\n"))
    return Layout(model, choose_scaling(model), 2)


@QUICK
@given(st.lists(st.lists(st.integers(-2, 2), min_size=5, max_size=5), min_size=1, max_size=6))
def test_elimination_finds_the_rank_and_solves_every_row(rows):
    echelon = Echelon()
    forms = [{j: fmpq(value) for j, value in enumerate(row) if value} for row in rows]
    for form in forms:
        echelon.add(form, lambda reduced: max(reduced, default=None))
    assert len(echelon.solved) == np.linalg.matrix_rank(np.array(rows))
    assert not any(echelon.reduce(form) for form in forms)


@QUICK
@given(
    st.sampled_from(
        [
            sp.sin(x),
            sp.cos(2 * x + 1),
            x**2 - x,
            1 / (1 + x**2),
            sp.exp(-x) * x,
            sp.sqrt(x),
            1 / x,
            x**-2,
            sp.log(x),
        ]
    ),
    st.integers(-8, 8),
    st.integers(1, 9),
)
def test_an_enclosure_holds_every_value(expression, start, width):
    low, high = sp.Rational(start, 2), sp.Rational(start + width, 2)
    least, most = map(float, enclose(expression, {x: (low, high)}))
    with np.errstate(all="ignore"):
        values = sp.lambdify(x, expression)(np.linspace(float(low), float(high), 200))
    assert all(least - 1e-12 <= value <= most + 1e-12 for value in values[np.isfinite(values)])


def test_enclosures_are_exact_at_irrational_ends():
    assert enclose(sp.sin(x), {x: (sp.S.Zero, sp.pi)}) == (0, 1)
    assert outward(sp.pi, -1) < sp.pi < outward(sp.pi, 1) < sp.pi + sp.Rational(1, 10**12)


def test_the_corner_of_a_simplex_is_a_point():
    bounds = tuple((v, (sp.S.Zero, sp.S.One)) for v in (x, y, z))
    corner = simplify_set(bounds, Region(zero=(x + y + z - 1, x - 1)))
    assert corner.solved == {x: 1, y: 0, z: 0}


def test_a_ball_gets_its_bounding_box():
    bounds = tuple((v, (-sp.oo, sp.oo)) for v in (x, y))
    assert simplify_set(bounds, Region((4 - (x - 1) ** 2 - 4 * y**2,))).box == {x: (-1, 3), y: (-1, 1)}


@pytest.mark.parametrize(
    ("equation", "nonlinear"),
    [("a*x + b*x^2", 0), ("a*x*(1 - x/b)", 1), ("a*b*x", 1), ("a*x/(b + x)", 1), ("exp(a*x) + b*poly(1)", 2)],
)
def test_as_few_params_as_possible_count_as_nonlinear(equation, nonlinear):
    assert len(layout_of(f"state x in [0, 1]; param a, b; x' = {equation}").nonlinear) == nonlinear


def test_the_terms_of_a_field_add_up_to_it():
    layout = layout_of("state x in [10, 11]; param a, b; x' = a*sin(x) + pi*x/(b + x) + x*poly(1)")
    terms, at = expand_field(layout), {x: 10.3, sp.Symbol("b"): 2.0}
    scaled = (10.3 - 10.5) / 0.5
    values = np.array([scaled, *(float(atom.subs(at)) for atom in terms.atoms)])
    unknowns = np.array([0.7, 2.0, 3.0, -4.0, 1.0])
    total = terms.coefficients * unknowns[terms.unknowns] @ (values**terms.exponents).prod(axis=1)
    assert total == pytest.approx(0.7 * np.sin(10.3) + np.pi * 10.3 / 12.3 + 10.3 * (3 - 4 * scaled))


@pytest.mark.parametrize("equation", ["exp(poly(1))", "poly(1)*poly(1)", "1/poly(2)"])
def test_a_poly_must_enter_linearly(equation):
    with pytest.raises(Error, match="only named params may enter nonlinearly") as error:
        expand_field(layout_of(f"state x; x' = {equation}"))
    assert error.value.span.line == 2


def test_a_poly_too_large_to_learn_is_refused():
    model = parse_model("state x, y, z\ndegree 25")
    with pytest.raises(Error, match=r"too many terms \(3,276\): the limit is 2,000"):
        expand_field(Layout(model, choose_scaling(model), 0))


def test_a_ball_that_the_data_fill_sets_the_scale():
    model, reach = parse_model("state x, y\ndomain {x^2 + y^2 <= 100}"), np.array([9.0, 0.5])
    assert choose_scaling(model, -reach, reach).scales.tolist() == [10, 0.5]
