import numpy as np
import pytest

import sosdsl

POINTS = np.random.default_rng(0).uniform(0, 1, (12, 2))
DATA = {"x": POINTS[:, 0], "y": POINTS[:, 1], "x'": POINTS[:, 1], "y'": -POINTS[:, 0]}


def fit(clauses, head="state x, y in [0, 1]\ndegree 3\nprior none\n"):
    return sosdsl.parse(head + clauses.replace("; ", "\n")).fit(DATA)


@pytest.mark.parametrize(
    ("clauses", "lines", "place"),
    [
        ("y' <= 0; equilibrium (0, 0); diff(x', y) >= 0; x' = 1 at (0, 0)", [5, 7], "x = 0, y = 0"),
        ("x' >= 1 on {x >= 0.37}; y' <= 0; x' <= 0 on {x <= 0.37}", [4, 6], "x = 0.37"),
        ("diff(y', x) <= 0; invariant domain; x' + y' >= 0.1", [5, 6], "x = 1, y = 1"),
        ("x' = 1 at (0, 0); y' <= 0; diff(x', y) >= 0; x' = 0 at (0, 1)", [4, 6, 7], "x = 0"),
        ("diff(x', y) >= 0; x' = 0 at (0.3, 0.25); x' = -0.1 at (0.3, 0.375)", [4, 5, 6], "x = 0.3"),
        ("x' >= y'; y' >= 1; x' <= 0; x' + y' <= 5; y' <= 0.5", [5, 8], "x = "),
        ("symmetry (x, y) -> (y, x); x' = 1 at (1, 1); y' = 2 at (1, 1)", [4, 5, 6], "x = 1, y = 1"),
    ],
)
def test_a_conflict_names_the_fewest_clauses_and_where_they_clash(clauses, lines, place):
    with pytest.raises(sosdsl.Infeasible) as conflict:
        fit(clauses)
    named = [line for line in conflict.value.message.splitlines() if line.startswith("    line")]
    assert [int(line.split()[1].rstrip(":")) for line in named] == lines
    assert place in conflict.value.message


@pytest.mark.parametrize(
    ("high", "clauses"),
    [(1000, "x' >= 1 on {x <= 1}\nx' <= 0 on {x <= 1}"), (1e6, "x' >= 1\nx' <= 0 at (0)")],
)
def test_large_rates_do_not_hide_a_conflict(high, clauses):
    values = np.linspace(0, high, 20)
    with pytest.raises(sosdsl.Infeasible):
        sosdsl.parse(f"state x in [0, {high}]\ndegree 3\nprior none\n{clauses}").fit(
            {"x": values, "x'": 10 * values**3}
        )


def test_the_bounds_of_a_param_take_part_in_a_conflict():
    head = "state x, y in [0, 1]\nparam k >= 1\nx' = k*y\ny' = -x\n"
    with pytest.raises(
        sosdsl.Infeasible, match=r"line 2: k in \[1, inf\]\n    line 5|line 5: .*\n    line 2: k in"
    ):
        fit("x' <= 0.5", head)


@pytest.mark.parametrize(
    "clause",
    [
        "x' >= 0 on {x >= 2}",
        "x' >= 0 on {x + y >= 2.5}",
        "x' >= 0 on {x^2 + y^2 <= -1}",
        "x' >= 0 on {x*y >= 2}",
        "equilibrium (3, 0)",
        "invariant {x >= 2}",
        "domain {x + y = 3}",
    ],
)
def test_an_empty_set_is_a_mistake_not_a_conflict(clause):
    with pytest.raises(sosdsl.Error, match="empty") as error:
        fit(clause)
    assert error.value.exit_status == 2
    assert error.value.span.line == 4


@pytest.mark.parametrize("face", ["x >= -1", "x + y <= 3", "x^2 + y^2 <= 9", "x*y <= 2"])
def test_an_empty_face_asks_nothing(face):
    result = fit(f"invariant {{{face}}}")
    assert result.verify().clauses[0].verdict == "exact"
    assert result.f([0.2, 0.9]) == pytest.approx(fit("").f([0.2, 0.9]), abs=0.02)


@pytest.mark.parametrize(
    ("clauses", "reason"),
    [
        ("param m; m*x' = y - x", "rate alone on its left"),
        ("x'*y' >= 0", "affine in the unknowns"),
        ("time discrete; invariant {x^2 + y^2 <= 1}", "discrete time"),
        ("time discrete; gradient", "time discrete"),
        ("time discrete; contracting 1", "lipschitz"),
        ("gradient within 0.1", "let V = poly"),
        ("param K >= 1; x' = x*(1 - x/K); x' <= 0.1", "nonlinearly on the param K"),
        ("x' = log(x) + poly(1); invariant domain", "not defined"),
        ("certificate degree 2; x' >= 0", "too low"),
    ],
)
def test_what_cannot_be_proven_is_refused_with_the_reason(clauses, reason):
    with pytest.raises(sosdsl.Error, match=reason) as error:
        fit(clauses)
    assert error.value.exit_status == 2


def test_a_problem_too_large_for_memory_is_refused_before_it_is_built():
    text = "state x[1..14] in [0, 1]\nx[1]' = poly(2)\nfor i in 2..14: x[i]' = 0\n"
    text += "prior none\ncertificate degree 10\nx[1]' >= 0"
    data = {name: np.linspace(0, 1, 5) for name in [f"x[{i}]" for i in range(1, 15)] + ["x[1]'"]}
    with pytest.raises(sosdsl.Error, match=r"GB.*certificate degree"):
        sosdsl.parse(text).fit(data)
