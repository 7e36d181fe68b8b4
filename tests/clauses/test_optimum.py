"""Each kind of clause, on data that contradict it, against a program written with SymPy and CVXOPT alone."""

from itertools import product

import cvxopt
import numpy as np
import pytest
import sympy as sp
from scipy.linalg import null_space

import sosdsl

x, y, *DIRECTIONS = sp.symbols("x y v1 v2 w1 w2")
V, W = DIRECTIONS[:2], DIRECTIONS[2:]
TERMS = [x**i * y**j for i in range(4) for j in range(4 - i)]
UNKNOWNS = sp.symbols(f"c:{2 * len(TERMS)}")
GENERAL = [sum(c * term for c, term in zip(UNKNOWNS[k::2], TERMS, strict=True)) for k in (0, 1)]

LINE = np.linspace(-1, 1, 41)
SQUARE = np.array([(a, b) for a in LINE for b in LINE])
ANGLES = np.linspace(0, 2 * np.pi, 721)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
COARSE = SQUARE.reshape(41, 41, 2)[::4, ::4].reshape(-1, 2)


def where(test):
    return SQUARE[test(*SQUARE.T)]


def crossed(*tables):
    return np.array([np.concatenate(row) for row in product(*tables)])


def moved(f, image):
    return sp.sympify(f).subs(dict(zip((x, y), image, strict=True)), simultaneous=True)


def stretch(f, g, left, right):
    return sum(
        a * b * sp.diff(h, v)
        for a, h in zip(left, (f, g), strict=True)
        for b, v in zip(right, (x, y), strict=True)
    )


# For each clause: (what is zero, what is nonnegative), each as pairs of an expression and its points.
CASES = {
    "x' = 2 at (0.5, 0)": lambda f, g: ([(f - 2, np.array([[0.5, 0]]))], []),
    "equilibrium (0, 0), (1, 1)": lambda f, g: ([(h, np.array([[0, 0], [1, 1]])) for h in (f, g)], []),
    "symmetry (x, y) -> (y, x)": lambda f, g: ([(moved(f, (y, x)) - g, COARSE)], []),
    "symmetry (x, y) -> (1 - x, y)": lambda f, g: (
        [(moved(f, (1 - x, y)) + f, COARSE), (moved(g, (1 - x, y)) - g, COARSE)],
        [],
    ),
    "symmetry (x, y) -> (-x, -y) gives (x', y')": lambda f, g: (
        [(moved(h, (-x, -y)) - h, COARSE) for h in (f, g)],
        [],
    ),
    "y' <= 0 on {x >= 0}": lambda f, g: ([], [(-g, where(lambda a, b: a >= 0))]),
    "-0.3 <= x' <= 0.3": lambda f, g: ([], [(0.3 - f, SQUARE), (0.3 + f, SQUARE)]),
    "diff(x', y) <= 0": lambda f, g: ([], [(-sp.diff(f, y), SQUARE)]),
    "diff(y', x, x) >= 0": lambda f, g: ([], [(sp.diff(g, x, 2), COARSE)]),
    "invariant domain": lambda f, g: (
        [],
        [(-side * h, SQUARE[SQUARE[:, k] == side]) for k, h in enumerate((f, g)) for side in (-1, 1)],
    ),
    "invariant {x^2 + y^2 <= 1}": lambda f, g: ([], [(-x * f - y * g, CIRCLE)]),
    "invariant {x^2 + y^2 <= 1}\nequilibrium (1, 0)": lambda f, g: (
        [(h, CIRCLE[:1]) for h in (f, g, sp.diff(f, y))],
        [(-x * f - y * g, CIRCLE[1:-1])],
    ),
    "invariant {x^2 + y^2 = 1}": lambda f, g: ([(x * f + y * g, CIRCLE[::20])], []),
    "gradient": lambda f, g: ([(sp.diff(f, y) - sp.diff(g, x), COARSE)], []),
    "hamiltonian (x, y)": lambda f, g: ([(sp.diff(f, x) + sp.diff(g, y), COARSE)], []),
    "conserved x^2 + 2*y^2": lambda f, g: ([(x * f + 2 * y * g, COARSE)], []),
    "x' = y' within 0.2": lambda f, g: ([], [(0.2 + f - g, SQUARE), (0.2 - f + g, SQUARE)]),
    "(x^2 + y^2)' <= 0 on {x^2 + y^2 >= 0.25}": lambda f, g: (
        [],
        [(-x * f - y * g, np.vstack([where(lambda a, b: a * a + b * b >= 0.25), CIRCLE / 2]))],
    ),
    "contracting 0.1": lambda f, g: ([], [(-stretch(f, g, V, V) - 0.1, crossed(COARSE, CIRCLE[:360:10]))]),
    "lipschitz 1": lambda f, g: (
        [],
        [(1 - stretch(f, g, V, W), crossed(COARSE[::2], CIRCLE[:360:24], CIRCLE[:720:24]))],
    ),
}


def samples():
    rng = np.random.default_rng(3)
    points = rng.uniform(-1, 1, (40, 2))
    a, b = points.T
    rates = np.column_stack([np.sin(2 * a + b) + 0.4, np.cos(2 * a - b) + b]) + 0.05 * rng.normal(
        size=(40, 2)
    )
    return points, rates


def rows(pairs):
    """The expressions of the general field at their points, as [slopes, constant]."""
    blocks = [np.zeros((0, len(UNKNOWNS) + 1))]
    for expression, points in pairs:
        width = points.shape[1]
        terms = sp.Poly(expression, *[x, y, *DIRECTIONS][:width], *UNKNOWNS).terms()
        block = np.zeros((len(points), len(UNKNOWNS) + 1))
        for powers, coefficient in terms:
            column = powers[width:].index(1) if any(powers[width:]) else -1
            block[:, column] += float(coefficient) * (points ** np.array(powers[:width])).prod(axis=1)
        blocks.append(block)
    return np.vstack(blocks)


def sampled_optimum(zero, nonnegative, loss="l2"):
    points, rates = samples()
    design = rows([(h, points) for h in GENERAL])[:, :-1]
    zero, nonnegative = rows(zero), rows(nonnegative)
    origin = np.linalg.lstsq(zero[:, :-1], -zero[:, -1], rcond=1e-10)[0]
    basis = null_space(zero[:, :-1], 1e-10) if len(zero) else np.eye(len(UNKNOWNS))
    matrix, target = design @ basis, rates.T.ravel() - design @ origin
    limits, room = -nonnegative[:, :-1] @ basis, nonnegative[:, :-1] @ origin + nonnegative[:, -1]
    options = {"show_progress": False}
    if loss != "l2":
        bound = np.eye(len(target)) if loss == "l1" else np.ones((len(target), 1))
        left = np.block(
            [[matrix, -bound], [-matrix, -bound], [limits, np.zeros((len(room), bound.shape[1]))]]
        )
        cost = np.append(np.zeros(basis.shape[1]), np.ones(bound.shape[1]))
        problem = map(cvxopt.matrix, (cost, left, np.concatenate([target, -target, room])))
        return cvxopt.solvers.lp(*problem, options=options)["primal objective"]
    if not len(room):
        return np.linalg.norm(matrix @ np.linalg.lstsq(matrix, target)[0] - target)
    problem = map(cvxopt.matrix, (matrix.T @ matrix, -matrix.T @ target, limits, room))
    return np.linalg.norm(matrix @ np.ravel(cvxopt.solvers.qp(*problem, options=options)["x"]) - target)


def fitted(clause, solver=None):
    points, rates = samples()
    text = f"state x, y in [-1, 1]\ndegree 3\nprior none\nnoise equal\n{clause}"
    data = {"x": points[:, 0], "y": points[:, 1], "x'": rates[:, 0], "y'": rates[:, 1]}
    fit = sosdsl.parse(text).fit(data, solver=solver)
    field = [fit.equations["x"], fit.equations["y"]]
    return fit, field, rows([(h, points) for h in field])[:, -1] - rates.T.ravel()


@pytest.mark.parametrize("clause", CASES)
def test_the_fit_obeys_the_clause_at_the_least_misfit(clause):
    fit, field, residuals = fitted(clause)
    assert {verdict.verdict for verdict in fit.verify().clauses} == {
        "within" if "within" in clause else "exact"
    }
    zero, nonnegative = CASES[clause](*GENERAL)
    coefficients = [sp.Poly(h, x, y).coeff_monomial(term) for term in TERMS for h in field]
    vector = np.array([*coefficients, 1], dtype=float)
    assert abs(rows(zero) @ vector).max(initial=0) < 1e-12
    assert (rows(nonnegative) @ vector).min(initial=0) > -1e-12
    optimum = sampled_optimum(zero, nonnegative)
    assert optimum > 1.2 * sampled_optimum([], []), "the data must contradict the clause"
    assert optimum * (1 - 1e-6) <= np.linalg.norm(residuals) <= optimum * 1.012


@pytest.mark.parametrize(("loss", "order"), [("l1", 1), ("linf", np.inf)])
def test_losses_with_corners_reach_their_optimum(loss, order):
    residuals = fitted(f"invariant domain\nloss {loss}")[2]
    optimum = sampled_optimum(*CASES["invariant domain"](*GENERAL), loss)
    assert np.linalg.norm(residuals, order) == pytest.approx(optimum, rel=2e-3)


def test_cvxopt_gives_the_same_certified_fit():
    clause = "invariant domain\ndiff(x', y) <= 0\nequilibrium (1, 1)"
    fit, _, residuals = fitted(clause, solver="cvxopt")
    assert {verdict.verdict for verdict in fit.verify().clauses} == {"exact"}
    assert np.linalg.norm(residuals) == pytest.approx(np.linalg.norm(fitted(clause)[2]), rel=1e-4)
