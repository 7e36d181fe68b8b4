import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from sosdsl.language.read import parse_model
from sosdsl.language.syntax import keywords
from sosdsl.language.unknown import Unknown, derivative

x, y, u = sp.symbols("x y u")


def value(text, more=""):
    return parse_model(f"state x, y\nlet it = {text}\n{more}").lets["it"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -(x**2)),
        ("2^3^2", 512),
        ("x**-1", 1 / x),
        ("x/y/2", x / (2 * y)),
        ("x - y - 1", x - y - 1),
        ("x/2*y", x * y / 2),
        ("x*-y", -x * y),
        ("0.1 + .2 + 3. + 1e-3 + 2E2", sp.Rational(203301, 1000)),
        ("−2·x² × y⁻¹ ÷ π", -2 * x**2 / (y * sp.pi)),
        ("sqrt(3)/2 + cos(pi)", sp.sqrt(3) / 2 - 1),
        ("x^(2/3) + tanh(y) + exp(log(x))", x ** sp.Rational(2, 3) + sp.tanh(y) + x),
        ("(x +  # a comment\n  y)", x + y),
        ("sum(i*j for i in 1..3, j in 1..i if i != j and j >= 1)", 2 + 3 + 6),
        ("sum(x for i in 1..0)", 0),
        ("cos(tanh((x + y)^99))", sp.cos(sp.tanh((x + y) ** 99), evaluate=False)),
        ("mod(-1, 5)", 4),
        ("diff(x^3*y, x, x, y)", 6 * x),
    ],
)
def test_values(text, expected):
    assert value(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(x/12)^0.731", (5 / 12) ** 0.731),
        ("(0.123456*x)^0.3333333333", 0.61728**0.3333333333),
        ("(-x + 12)^0.5 + (-3*y)^1.5", 7**0.5 + 6**1.5),
        ("exp(0.3333333333*log(12*x) + y)", 60**0.3333333333 * 2.718281828459045**-2),
        ("1.0001^365", 1.0001**365),
    ],
)
def test_awkward_powers_keep_their_value(text, expected):
    assert float(value(text).evalf(subs={x: 5, y: -2})) == pytest.approx(expected, rel=1e-12)


def test_a_prime_follows_the_flow():
    field = "x' = y\ny' = -sin(x)"
    assert sp.expand(value("(y^2/2 - cos(x))'", field)) == 0
    assert value("x''", field) == -sp.sin(x)
    assert value("x′²", field) == y**2


def test_in_discrete_time_a_prime_is_the_next_value():
    field = "time discrete\nx' = y\ny' = 1 - x^2"
    assert value("(x*y + 1)'", field) == y * (1 - x**2) + 1
    assert value("y''", field) == 1 - y**2


def test_a_poly_in_a_let_is_shared_and_any_other_is_fresh():
    model = parse_model(
        "state x, y\ninput u\nlet V = poly(1..4, x)\nx' = V + poly(2)\ny' = V + poly(auto, u)"
    )
    shapes = [(poly.variables, poly.lowest, poly.highest) for poly in model.polys]
    assert shapes == [((x,), 1, 4), ((x, y, u), 0, 2), ((u,), 0, None)]
    assert model.equations[0] - model.equations[1] == Unknown.of(1, (x, y, u)) - Unknown.of(2, (u,))


def test_unknowns_follow_the_chain_rule():
    rate = value("(poly(3, x)*y)'", "x' = y\ny' = x^2")
    spelled = rate.replace(Unknown, lambda _, orders, at: sp.diff(x**3, x, orders[0]).subs(x, at))
    assert spelled == 3 * x**2 * y**2 + x**5


NAMES = [
    *keywords().values(),
    "S",
    "I",
    "E",
    "N",
    "gamma",
    "lambda",
    "θ",
    "x₁",
    "pi",
    "inf",
    "sin",
    "sum",
    "auto",
]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_works(name):
    symbol = sp.Symbol(name)
    as_state = parse_model(
        f"state {name}, z in [0, 1]\n{name}' = -{name}\n{name} - z <= 1 on {{{name} in [0, 1]}}\n"
        f"{name}: {name}*z' >= 0\n{name} in [0, 1]\nconserved {name} + z\nconserved z*{name}\n"
        f"initial {name} = z\nhidden {name}\ninvariant domain"
    )
    assert as_state.equations[0] == -symbol
    assert as_state.clauses[0].statement.holds.nonnegative == (1 + sp.Symbol("z") - symbol,)
    assert as_state.clauses[1].label == name
    assert as_state.clauses[3].statement.quantity == symbol + sp.Symbol("z")
    assert parse_model(f"state x\nparam {name} >= 0\nx' = {name}*x").equations == (symbol * x,)


def test_letters_that_look_alike_are_one_name():
    assert parse_model("state \u00b5\n\u03bc' = \u03bc").equations == (sp.Symbol("\u00b5"),)


def pairs(children):
    binary = st.tuples(children, st.sampled_from("+-*/"), children).map(
        lambda t: (f"({t[0][0]} {t[1]} ({t[2][0]})^2)", _OPERATIONS[t[1]](t[0][1], t[2][1] ** 2))
    )
    unary = st.tuples(st.sampled_from(["sin", "cos", "tanh"]), children).map(
        lambda t: (f"({t[0]}({t[1][0]}) + 2)", getattr(sp, t[0])(t[1][1]) + 2)
    )
    return binary | unary


_OPERATIONS = {"+": sp.Add, "-": lambda a, b: a - b, "*": sp.Mul, "/": lambda a, b: a / b}
LEAVES = [("x", x), ("y", y), ("1.5", sp.Rational(3, 2)), ("sqrt(x)", sp.sqrt(x)), ("x^y", x**y)]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.recursive(st.sampled_from(LEAVES), pairs, max_leaves=5))
def test_values_and_derivatives_agree_with_sympy(pair):
    text, expected = pair
    at = {x: sp.Float(0.7), y: sp.Float(1.3)}
    assert float(value(text).xreplace(at)) == pytest.approx(float(expected.xreplace(at)))
    assert float(derivative(value(text), x).xreplace(at)) == pytest.approx(
        float(expected.diff(x).xreplace(at))
    )
