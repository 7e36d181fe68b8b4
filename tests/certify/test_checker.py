"""Whatever is done to a fit file, a false claim is not verified."""

import json
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st

import sosdsl
from sosdsl.algebra.ring import context
from sosdsl.certify.bounds import lower_bound

MODEL = """state x, y in [0, 1]
degree 3
prior none
equilibrium (0, 0)
invariant domain
diff(x', y) >= 0
"""
LINE = np.linspace(0, 1, 41)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    points = np.random.default_rng(0).uniform(0, 1, (30, 2))
    x, y = points.T
    path = tmp_path_factory.mktemp("fits") / "fit.json"
    sosdsl.parse(MODEL).fit({"x": x, "y": y, "x'": np.cos(5 * y) - x, "y'": np.sin(4 * x + y)}).save(path)
    return path


def reopened(saved, change):
    document = json.loads(saved.read_text())
    change(document)
    path = saved.with_name("changed.json")
    path.write_text(json.dumps(document))
    return sosdsl.load_fit(path)


def violations(fit):
    """Of each clause of MODEL, on a grid."""
    x, y = sp.symbols("x y")
    f, g = fit.equations.values()

    def least(expression, a, b):
        return np.min(sp.lambdify((x, y), expression)(a, b))

    faces = [least(f, 0, LINE), least(-f, 1, LINE), least(g, LINE, 0), least(-g, LINE, 1)]
    return [-least(-abs(f) - abs(g), 0, 0), -min(faces), -least(f.diff(y), *np.meshgrid(LINE, LINE))]


def test_the_untouched_file_is_exact(saved):
    assert [clause.verdict for clause in sosdsl.load_fit(saved).verify().clauses] == ["exact"] * 3


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 19), st.integers(-12, 0), st.sampled_from([-1, 1]))
def test_a_changed_coefficient_leaves_only_true_verdicts(saved, index, power, sign):
    def change(document):
        coefficients = document["body"]["coefficients"]
        coefficients[index] = str(Fraction(coefficients[index]) + sign * Fraction(10) ** power)
        for verdict in document["body"]["verdicts"]:
            verdict.update(verdict="within", delta="1e9")

    fit = reopened(saved, change)
    for clause, violation in zip(fit.verify().clauses, violations(fit), strict=True):
        assert violation <= clause.delta + 1e-13
        assert clause.verdict == "unproven" or clause.delta < 1e-4


def test_large_coefficients_do_not_excuse_a_violation(saved):
    def change(document):
        document["body"]["coefficients"][:4] = ["-5", "1e12", "0", "-1e12"]
        for verdict in document["body"]["verdicts"]:
            verdict.update(verdict="within", delta="1e99")

    assert [clause.verdict for clause in reopened(saved, change).verify().clauses][:2] == ["unproven"] * 2


def test_a_file_that_says_exact_fails_on_the_least_error(saved):
    verification = reopened(saved, lambda d: d["body"]["coefficients"].__setitem__(0, "-1e-30")).verify()
    assert not verification.ok
    assert [clause.verdict for clause in verification.clauses][:2] == ["unproven", "unproven"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("y) >= 0", "y) <= 0"),
        ("y) >= 0", "y) >= 0.01"),
        ("(0, 0)", "(0, 0.5)"),
        ("in [0, 1]", "in [0, 2]"),
        ("invariant domain", "invariant domain\ny' >= 0"),
    ],
)
def test_a_changed_clause_fails(saved, old, new):
    assert not reopened(saved, lambda d: d["model"].update(text=MODEL.replace(old, new))).verify().ok


def forged(tmp_path, text, certificate):
    """A fit file for a false clause, with a certificate that adds up but is no sum of squares."""
    path = tmp_path / "fit.json"
    sosdsl.parse("state x in [-1, 1]\nx' = x^2\nx' >= 0").fit().save(path)

    def change(document):
        document["model"]["text"] = text
        document["body"]["certificates"] = [[certificate]]

    return reopened(path, change).verify()


def squares(basis, factors, unit="1", multipliers="", corrections=()):
    basis = [{power: "1"} for power in basis]
    return {
        "basis": basis,
        "multipliers": multipliers,
        "unit": unit,
        "factors": factors,
        "corrections": dict(corrections),
    }


@pytest.mark.parametrize(
    ("clause", "certificate"),
    [
        ("-x' >= 0", squares("1", "1", unit="-1")),
        ("-x' >= 0", squares("1", "0", corrections={"0 0 0": "-1"})),
        ("x' + 2*x >= 0", squares("01", "0 0 0 1", corrections={"0 0 1": "1"})),
        ("-x' >= 0", squares("1", "1", corrections={"0 -1 0": "-1"})),
        ("still: x' = 0", squares("1", "1")),
        ("-x' >= 0", squares("1", "1", multipliers="7")),
    ],
)
def test_a_forged_certificate_fails(tmp_path, clause, certificate):
    assert not forged(tmp_path, f"state x in [-1, 1]\nx' = x^2\n{clause}", certificate).ok


def test_a_certificate_written_by_hand_passes(tmp_path):
    assert forged(tmp_path, "state x in [-1, 1]\nx' = x^2\nx' <= 1", squares("0", "1", multipliers="0 1")).ok


def test_a_bound_on_a_box_does_not_prove_an_unbounded_clause(tmp_path):
    assert forged(tmp_path, "state x\nx' = x^2\nx' <= 2", squares("0", "0")).clauses[0].verdict == "unproven"


def test_verifying_imports_no_solver(saved):
    script = (
        f"import sys, sosdsl; assert sosdsl.load_fit({str(saved)!r}).verify().ok; "
        "solvers = ('picos', 'cvxopt', 'scipy', 'sosdsl.sos', 'sosdsl.solve'); "
        "print([m for m in sys.modules if m.startswith(solvers)])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    st.dictionaries(st.tuples(st.integers(0, 5), st.integers(0, 5)), st.integers(-9, 9), max_size=6),
    st.lists(st.tuples(st.integers(-3, 3), st.integers(1, 4)), min_size=2, max_size=2),
)
def test_the_bound_on_a_box_is_below_every_value(terms, sides):
    poly = context(2).from_dict(terms)
    box = [(fmpq(low, 2), fmpq(low + width, 2)) for low, width in sides]
    first, second = ([low + (high - low) * fmpq(k, 6) for k in range(7)] for low, high in box)
    assert lower_bound(poly, box) <= min(poly(a, b) for a in first for b in second)


def test_the_bound_is_sharp_for_a_chebyshev_polynomial():
    t = 2 * context(1).gen(0) - 1
    assert lower_bound(16 * t**5 - 20 * t**3 + 5 * t, [(fmpq(0), fmpq(1))]) == -1
