"""Models with no unknowns, whose truth is known."""

import re

import pytest

import sosdsl


def model(text):
    return sosdsl.parse(text.replace("; ", "\n"))


@pytest.mark.parametrize(
    "text",
    [
        "state x, y in [0, 1]; x' = x*y; y' = 0; x' >= 0",
        "state x, y, z in [0, 1]; x' = x*y*z*(1 - x); y' = 0; z' = 0; x' >= 0",
        "state x in [-1, 1]; x' = x^2; x' <= 1.1",
        "state x in [-1, 1]; x' = x^2; x' <= 1",
        "state x; x' = 1 + x; x' >= 0 on {x^2 = 1}",
        "state x in [0, 1]; x' = sum(sin(i*x)/i^2 for i in 1..30); x' <= 2",
        "state x in [0, 5]; x' = x*exp(-x); x' <= 0.375",
        "state x in [1000, 1006]; x' = (x - 1000)*sin(x - 1000); x' <= 1.85",
        "state x, y; x' = -pi^2*x + y; y' = -sqrt(3)*pi*y; (x^2 + y^2)' <= 0",
        "state x, y in [-2, 2]; x' = -sqrt(2)*x*y^2 - y; y' = x; invariant {x^2 + y^2 <= 1}",
        "state x, y in [0, 1]; x' = exp(-1)*(y - 0.5)^2 - x; y' = 0; invariant {x >= 0}",
        "state x in [-3, 3]; x' = -sqrt(2)*sin(x); x*x' <= 0",
        # The real points of these equalities do not determine a polynomial modulo them.
        "state x, y in [-1, 1]; x' = x*y + 0.1; y' = 0; x' >= 0 on {x^4 + x^2*y^2 = 0}",
        # These are too many for a Gröbner basis.
        "state a, b, c, d in [-1, 1]; a' = 0; b' = 0; c' = 0; d' = 0; a + b <= 1.8 on "
        "{a^4 + b^4 + c^4 + d^4 = 1, a^4 + 2*a*b^3 + 3*a*c^3 = 0.2, a*b*c*d = 0.01, c^3*d = a*b}",
        "state x; x' = (x - 0.5)^2*(x + 2)^2; x' >= 0",
        "state x, y; x' = y - x; y' = x - y; (x^2 + y^2)' <= 0",
        "state x, y; x' = -x^3 - y; y' = x - y^3; (x^2 + y^2)' <= 0",
        "state x, y in [-1, 1]; domain {x^2 + y^2 = 1}; x' = -y; y' = x; invariant domain",
        "state x, y; x' = x*(1 - x^2 - y^2) - y; y' = y*(1 - x^2 - y^2) + x; invariant {x^2 + y^2 <= 1}",
        "state S, I, R in [0, 1]; domain {S + I + R = 1}; "
        "S' = -2*S*I; I' = 2*S*I - I; R' = I; invariant domain",
        "state x in [0, 1]; time discrete; x' = 4*x*(1 - x); invariant domain; equilibrium (0), (0.75)",
        "state x in [0, 1]; input u in [0, 1]; x' = u - x; invariant domain; equilibrium (0) on {u = 0}",
        "state q, p; q' = p; p' = -sin(q); hamiltonian (q, p); conserved p^2/2 - cos(q); lipschitz 1.5",
        "state q in [0, pi]; q' = -sin(q); q' <= 0; invariant domain",
        "state x; x' = sin(x) + cos(x); x' <= 1.5",
        "state s >= 0; s' = -2*s/(1 + s); -2 <= s' <= 0; diff(s', s) <= 0",
        "state h in [0, 4]; h' = 1 - sqrt(h); invariant domain; h' >= 0 on {h <= 0.9}",
        "state x in [-1, 1]; x' = pi*x^2 - 4; x' <= 0",
        "state x, y in [0, 1]; x' = exp(-1)*y - x; y' = -y; invariant domain",
        "state x in [-3, 3]; x' = -sin(x); x*x' <= 0",
        "state x; x' = tanh(x) - x; x*x' <= 0",
        "state x in [0, 1000]; x' = exp(x); x' >= 1 + x",
        "state x in [0, 1e6]; x' = exp(-x); x' >= 0",
        "state x in [1, 4]; x' = log(x); x' <= x - 1; x' >= (x - 1)/3",
        "state x in [0, 1]; x' = sqrt(x) - x^0.75; x' >= 0",
        "state x, y; x' = sin(2*x); y' = -2*sin(x)*cos(x); conserved x + y",
        "state x in [0, 2]; x' = x*(1 - x); invariant {x^2 = 1}",
        "state x, y; x' = -x + y; y' = -x - y - y^3; contracting 1",
        "state x, y, z; x' = 10*(y - x); y' = x*(28 - z) - y; z' = x*y - 8/3*z; "
        "let V = x^2 + y^2 + (z - 38)^2; V' <= 0 on {V >= 1600}",
    ],
)
def test_true_clauses_are_proven_exactly(text):
    assert {clause.verdict for clause in model(text).fit().verify().clauses} == {"exact"}


@pytest.mark.parametrize(
    ("text", "is_counter_example"),
    [
        ("state x in [0, 1]; x' = x - 0.999; x' <= 0", lambda x: 0.999 < x <= 1),
        ("state x in [-1, 1]; x' = x^2 - 1e-12; x' >= 0", lambda x: abs(x) < 1e-6),
        ("state x in [0, 1]; x' = (x - 0.3137)^2 - 1e-5; x' >= 0", lambda x: (x - 0.3137) ** 2 < 1e-5),
        ("state x in [0, 1000]; x' = (x^2 - 200000)^2 - 100; x' >= 0", lambda x: abs(x * x - 2e5) < 10),
        ("state x; domain {(x - 1)^2 <= 1}; x' = -1; invariant {x >= 0}", lambda x: x == 0),
        ("state x; x' = 1 - x^2/10^6; x' >= 0", lambda x: abs(x) > 1000),
        ("state x in [0, 1]; x' = -x - 1e-10; invariant domain", lambda x: x == 0),
        ("state x in [0, 4]; x' = sin(x); x' >= 0", lambda x: 3.1416 < x <= 4),
        ("state x in [0, 4]; x' = x - 3.1415926; equilibrium (pi)", lambda x: abs(x - 3.14159265359) < 1e-9),
        (
            "state x, y; x' = x*y*(x^2 - y^2); y' = 0; invariant {x^2 + y^2 <= 1}",
            lambda x, y: y * (x * x - y * y) > 0,
        ),
        (
            "state x, y in [-1, 1]; x' = -x + 3*y; y' = -y; contracting 0.1",
            lambda x, y: max(abs(x), abs(y)) <= 1,
        ),
    ],
)
def test_false_clauses_are_refuted_with_a_point(text, is_counter_example):
    with pytest.raises(sosdsl.Infeasible, match="this clause is false") as refutation:
        model(text).fit()
    place = refutation.value.message.split("fails at")[1]
    assert is_counter_example(*(float(value) for value in re.findall(r"= (\S+)[,.]", place)))


@pytest.mark.parametrize(
    "text",
    [
        "state x; x' = -1; invariant {x^3 >= 0}",
        "state x, y; x' = 0; y' = 1; invariant {(x - 1)^2 + y^2 <= 1, (x + 1)^2 + y^2 <= 1}",
        "state x, y; x' = 1; y' = 0; invariant {x^2 + y^2 <= 0}",
        "state x, y; x' = 0; y' = 1; invariant {x^2 + y^2 <= 1, x >= 1}",
        "state x; x' = 1; invariant {x^2 = 0}",
        "state x in [-1, 1]; x' = -1; invariant {x^3 >= 0} on {x = 0}",
        "state x in [0, 1]; x' = -1; invariant {x^2 <= 0}",
        "state x; x' = -1; invariant {x^3 >= 0} within 1e-3",
    ],
)
def test_a_face_whose_gradient_vanishes_proves_nothing(text):
    with pytest.raises((sosdsl.Undecided, sosdsl.Infeasible)):
        model(text).fit()


@pytest.mark.parametrize(
    "text",
    [
        "state x in [0, 2]; x' = 1/(1 - x^2); invariant {x^2 <= 1}",
        "state x in [-2, 2]; x' = 1/x - x; contracting 1",
        "state x in [0, 2]; time discrete; x' = sqrt(1 - x); invariant domain",
        "state x in [-2, 2]; x' = x + sqrt(x); x' >= 0",
        "state x in [-2, -1]; x' = sqrt(x) - 5; x' >= 0",
        "state x in [0, 2]; x' = sqrt(x - 2); x' >= 0",
    ],
)
def test_a_clause_over_undefined_terms_is_refused(text):
    with pytest.raises(sosdsl.Error, match=r"not defined|pole"):
        model(text).fit()


@pytest.mark.parametrize(
    ("text", "proviso"),
    [
        ("state x in [-1, 1]; x' = -sqrt(x^2); diff(x', x, x) >= 0", "smooth"),
        ("state x in [-1, 1]; x' = -(x^2)^(1/4); invariant {x >= 0}", "unique"),
        ("state x, y; domain {x^2 + y^2 >= 1}; x' = -y/(x^2 + y^2); y' = x/(x^2 + y^2); gradient", "locally"),
        ("state x in [1, 2]; x' = 1/x + sqrt(x); x' >= 0", ""),
    ],
)
def test_a_verdict_says_when_it_leaves_out_kinks_and_poles(text, proviso):
    (verdict,) = model(text).fit().verify().clauses
    assert proviso in verdict.detail
    assert bool(verdict.detail) == bool(proviso)


def test_a_rotation_of_the_circle_is_no_gradient():
    text = (
        "state x, y in [-1, 1]; domain {x^2 + y^2 = 1}; let s = 2 - x^2 - y^2; x' = -y*s; y' = x*s; gradient"
    )
    with pytest.raises(sosdsl.Infeasible, match="equations as printed"):
        model(text).fit()


def test_a_printed_delta_is_rounded_up():
    assert "within 0.15" in str(model("state x in [0, 1]; x' = 0.144; x' <= 0 within 0.144").fit().verify())


def test_motzkins_polynomial_is_never_refuted():
    with pytest.raises(sosdsl.Undecided, match="certificate degree"):
        model("state x, y; x' = x^4*y^2 + x^2*y^4 - 3*x^2*y^2 + 1; y' = 0; x' >= 0").fit()


def test_a_lyapunov_function_is_found():
    text = (
        "state x, y in [-1, 1]; x' = -x + 4*y; y' = -y; let V = poly(2..2); V >= x^2 + y^2; V' <= -x^2 - y^2"
    )
    fit = model(text).fit()
    assert {clause.verdict for clause in fit.verify().clauses} == {"exact"}
    lyapunov = fit.functions["V"]
    x, y = sorted(lyapunov.free_symbols, key=str)
    rate = lyapunov.diff(x) * (4 * y - x) - lyapunov.diff(y) * y
    assert all(rate.subs({x: a / 4, y: 1}) < 0 for a in range(-20, 21))
