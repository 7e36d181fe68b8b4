import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from sosdsl.algebra.layout import Layout
from sosdsl.algebra.scaling import choose_scaling
from sosdsl.language.read import parse_model
from sosdsl.learn.chain import Chain
from sosdsl.learn.defects import defects_of
from sosdsl.learn.field import Field
from sosdsl.learn.mesh import Mesh
from sosdsl.learn.noise import redundancy
from sosdsl.learn.prior import posterior
from sosdsl.learn.squares import constrained
from sosdsl.learn.subsets import best_subsets
from sosdsl.solve.program import Affine

seeded = settings(derandomize=True, deadline=None, max_examples=20)
generators = st.integers(0, 10**6).map(np.random.default_rng)

MODEL = parse_model("""
state x in [1, 3]
state y in [1000, 1001]
input u in [0, 1]
param a, K
x' = a*sin(x)/(K + x) + u*y - sqrt(x)
y' = a*x*(y - 1000)^2
""")
FIELD = Field(Layout(MODEL, choose_scaling(MODEL), 0))


@seeded
@given(generators)
def test_rates_and_slopes_match_sympy(random):
    point, params = random.uniform([1, 1000, 0], [3, 1001, 1]), random.uniform(0.5, 2, 2)
    symbols = [variable.symbol for variable in (*MODEL.variables, *MODEL.params)]
    values, rates = dict(zip(symbols, [*point, *params], strict=True)), sp.Matrix(MODEL.equations)
    slopes = np.array(rates.jacobian(symbols).subs(values), dtype=float)
    found, jacobian = FIELD.rates_and_jacobians(point[None], params)
    assert found[0] == pytest.approx(np.array(rates.subs(values), dtype=float)[:, 0])
    assert jacobian[0] == pytest.approx(slopes[:, :2])
    assert FIELD.design(point[None], params, np.eye(2))[0] == pytest.approx(slopes[:, 3:])


def one_link(length, stiff, inputs=()):
    return Mesh(
        np.array([length]), np.ones(1), np.array([inputs]), np.arange(2), np.zeros(2, dtype=int), stiff
    )


def known_field(text):
    model = parse_model(text)
    return Field(Layout(model, choose_scaling(model), 0))


@pytest.mark.parametrize(("stiff", "order", "length"), [(False, 4, 0.02), (True, 5, 0.05)])
def test_the_defect_of_a_solution_falls_with_the_methods_order(stiff, order, length):
    field = known_field("state x\nx' = x*(1 - x)")

    def defect(step):
        path = 1 / (1 + 9 * np.exp(-np.array([[0], [step]])))
        return defects_of(field, one_link(step, stiff), path, np.zeros(0), -np.inf).values[0, 0]

    assert defect(length) / defect(length / 2) == pytest.approx(2 ** (order + 1), rel=0.05)


@pytest.mark.parametrize(("rate", "sound"), [("-1e9", True), ("1e9", False)])
def test_a_stiff_link_damps_a_decay_and_distrusts_a_growth(rate, sound):
    field = known_field(f"state x\nx' = {rate}*x")
    defects = defects_of(field, one_link(1.0, True), np.array([[1.0], [0.0]]), np.zeros(0), -np.inf)
    assert defects.values == pytest.approx(0, abs=1e-8)
    assert defects.sound == sound
    assert defects.unseen_growth == pytest.approx(max(float(rate), 0))


@pytest.mark.parametrize("stiff", [False, True])
def test_the_slopes_of_defects_match_differences(stiff):
    here = np.array([2, 1000.5, 2.1, 1000.6, 1.2, 0.7])

    def at(values):
        return defects_of(FIELD, one_link(0.1, stiff, [0.001]), values[:4].reshape(2, 2), values[4:], -np.inf)

    differences = [
        (at(here + nudge).values - at(here - nudge).values)[0] / 2e-5 for nudge in 1e-5 * np.eye(6)
    ]
    found = at(here)
    slopes = np.hstack([found.by_start[0], found.by_end[0], found.slopes(np.eye(2))[0]])
    assert slopes == pytest.approx(np.transpose(differences), abs=1e-6)


@seeded
@given(generators)
def test_the_banded_system_is_the_dense_one(random):
    starts, ends, first = (
        random.normal(size=(4, 2, 2)),
        random.normal(size=(4, 2, 2)),
        random.normal(size=(1, 1, 2)),
    )
    singles, forces = random.uniform(0.5, 2, (5, 2)), random.normal(size=(5, 2, 3))
    rows = np.zeros((9, 10))
    rows[8, :2] = first
    for link in range(4):
        rows[2 * link : 2 * link + 2, 2 * link : 2 * link + 4] = np.hstack([starts[link], ends[link]])
    normal = rows.T @ rows + np.diag(singles.ravel())
    chain = Chain(singles, starts, ends, np.array([0]), first)
    assert chain.solve(forces).reshape(10, 3) == pytest.approx(np.linalg.solve(normal, forces.reshape(10, 3)))
    assert chain.log_determinant == pytest.approx(np.linalg.slogdet(normal)[1])
    blocks, nodes = np.linalg.inv(normal).reshape(5, 2, 5, 2), np.arange(5)
    own, with_next = chain.covariances()
    assert own == pytest.approx(blocks[nodes, :, nodes])
    assert with_next == pytest.approx(blocks[nodes[:-1], :, nodes[1:]])
    leverages = np.diag(rows @ np.linalg.solve(normal, rows.T))
    assert chain.spent_by_links(1) == pytest.approx(leverages[1:8:2].sum(), rel=0.01)


@seeded
@given(generators)
def test_the_evidence_is_the_normal_density_of_the_data(random):
    problem, variances = random.normal(size=(6, 4)), random.uniform(0.1, 5, 3)
    covariance = np.eye(6) + problem[:, :3] * variances @ problem[:, :3].T
    expected = problem[:, 3] @ np.linalg.solve(covariance, problem[:, 3]) + np.linalg.slogdet(covariance)[1]
    found = posterior(problem, variances)
    assert found.squares + found.volume == pytest.approx(expected)


@seeded
@given(generators)
def test_the_beam_finds_the_best_of_all_subsets(random):
    design = random.normal(size=(12, 7)) + 2 * random.normal(size=(12, 1))
    problem = np.column_stack([design, 2 * (design[:, 1] - design[:, 4]) + random.normal(size=12)])

    def cost(subset):
        found = posterior(problem[:, [*subset, -1]], np.full(len(subset), 4.0))
        return found.squares + found.volume + 3 * len(subset)

    least = min(cost([k for k in range(7) if mask >> k & 1]) for mask in range(128))
    assert best_subsets(problem, 4.0, np.full(7, 3.0), 5)[0][0] == pytest.approx(least)


@seeded
@given(generators)
def test_the_nearest_obedient_point_matches_slsqp(random):
    limit = Affine(np.arange(3), random.normal(size=(60, 3)), random.uniform(0.1, 1, 60))
    best, root = 3 * random.normal(size=3), np.eye(3) + 0.3 * random.normal(size=(3, 3))
    inside = {"type": "ineq", "fun": lambda w: limit.at(best + root @ w)}
    expected = minimize(lambda w: w @ w, np.linalg.solve(root, -best), constraints=inside, tol=1e-9)
    point, distance = constrained(best, root, [limit])
    assert distance == pytest.approx(expected.fun, rel=1e-4)
    assert limit.at(point).min() > -1e-6


def test_inequalities_in_conflict_give_no_point():
    limit = Affine(np.arange(1), np.array([[1.0], [-1.0]]), np.array([-2.0, 1.0]))
    assert constrained(np.zeros(1), np.eye(1), [limit]) is None


def test_redundancy_is_the_length_over_which_errors_repeat():
    white = np.random.default_rng(0).normal(size=(3000, 1))
    assert redundancy(white) == 1
    assert redundancy(np.repeat(white, 8, axis=0)) == pytest.approx(8, rel=0.15)
