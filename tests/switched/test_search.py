"""The search against brute force, and the exact checks against corrupted proofs."""

import functools
import itertools
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from cvxopt import matrix, solvers
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from models.switched.planted import plant
from sosdsl.deadline import Deadline
from sosdsl.errors import Undecided
from sosdsl.switched import jit, tree
from sosdsl.switched.decide import Found, NoneExist, decide
from sosdsl.switched.ellipsoid import EllipsoidCentres
from sosdsl.switched.exact import Refutation, flaw, unexplained
from sosdsl.switched.problem import Problem, Tolerance

NORMS = {"linf": np.inf, "l1": 1, "l2": 2}
each_norm = pytest.mark.parametrize("norm", NORMS)
seeds = st.integers(0, 2**32)


@pytest.fixture(scope="module", autouse=True)
def compiled():
    """The same loops run interpreted in the test of a small fit's start-up."""
    jit.compile_kernel()


def tolerance(norm="linf", tau="0.05", eps="0.05", gap="0.02", bound="2"):
    return Tolerance(*map(Fraction, (tau, eps, gap, bound)), norm)


def problem_of(x, y, tolerance):
    return Problem(np.array(x, float).T.copy(), np.array(y, float).T.copy(), tolerance)


def small_case(seed, norm, modes, steps, noise, states=2):
    """Each step is off by `noise` times what is allowed at eps − gap."""
    rng, limits = np.random.default_rng(seed), tolerance(norm)
    matrices = rng.uniform(-1.98, 1.98, (modes, states, states))
    x = rng.normal(size=(steps, states)) * 10 ** rng.uniform(-1, 1, (steps, 1))
    off = rng.normal(size=x.shape)
    off *= (noise * (0.05 + 0.03 * size(x, norm)) / size(off, norm))[:, None]
    return problem_of(x, np.einsum("kij,kj->ki", matrices[rng.integers(modes, size=steps)], x) + off, limits)


def size(rows, norm):
    return np.linalg.norm(rows, NORMS[norm], axis=-1)


def explains(problem, matrices):
    limits, x, y = problem.tolerance, problem.x.T, problem.y.T
    errors = size(y - x @ matrices.transpose(0, 2, 1), limits.norm).min(axis=0)
    allowed = float(limits.tau) + float(limits.eps) * size(x, limits.norm)
    return (errors <= allowed).all() and np.abs(matrices).max() <= limits.bound


def least_overshoot(problem, steps, less):
    """The least t such that one matrix misses each of the steps by at most t more than is allowed."""
    limits, x, y = problem.tolerance, problem.x.T[list(steps)], problem.y.T[list(steps)]
    allowed = float(limits.tau) + float(limits.eps - less) * size(x, limits.norm)
    bound, cost = float(limits.bound - less), np.eye(5)[4]
    predicts = [np.kron(np.eye(2), row) for row in x]
    if limits.norm == "l2":
        cones = [matrix(np.vstack([-cost, np.c_[predict, [0, 0]]])) for predict in predicts]
        offsets = [matrix(np.append(limit, end)) for limit, end in zip(allowed, y, strict=True)]
        box = matrix(np.vstack([np.eye(5)[:4], -np.eye(5)[:4]])), matrix(np.full(8, bound))
        return solvers.socp(matrix(cost), *box, cones, offsets, options={"show_progress": False})["x"][4]
    faces = np.array([[1, 0], [0, 1]] if limits.norm == "linf" else [[1, 1], [1, -1]])
    faces = np.vstack([faces, -faces])
    left = np.vstack([np.c_[faces @ predict, -np.ones(4)] for predict in predicts])
    right = (allowed[:, None] + y @ faces.T).ravel()
    return linprog(cost, left, right, bounds=[(-bound, bound)] * 4 + [(None, None)]).fun


def brute_force(problem, modes, less):
    """Whether any way to share out the steps is feasible."""

    @functools.cache
    def feasible(steps):
        return not steps or (feasible(steps[:-1]) and least_overshoot(problem, steps, less) <= 0)

    return any(
        all(
            feasible(tuple(k for k, owner in enumerate((0, *owners)) if owner == mode))
            for mode in range(modes)
        )
        for owners in itertools.product(range(modes), repeat=problem.count - 1)
    )


def tree_alone(problem, modes, centre=None):
    return tree.explore(problem, np.arange(problem.count), modes, 100_000, Deadline(), centre)


@each_norm
@settings(max_examples=15, derandomize=True, deadline=None)
@given(seed=seeds, modes=st.integers(1, 2), extra=st.integers(0, 1), noise=st.sampled_from([0.5, 1.5, 4]))
def test_the_tree_and_the_whole_search_agree_with_brute_force(norm, seed, modes, extra, noise):
    problem = small_case(seed, norm, modes + extra, 3 + 2 * modes, noise)
    outcome, answer = tree_alone(problem, modes), decide(problem, modes, Deadline(), None)
    if outcome.refutation is None:
        assert explains(problem, outcome.matrices)
    else:
        assert flaw(outcome.refutation) is None
    if isinstance(answer, Found):
        assert explains(problem, answer.witness.matrices)
    if outcome.refutation is not None or isinstance(answer, NoneExist):
        assert not brute_force(problem, modes, less=problem.tolerance.gap)
    else:
        assert brute_force(problem, modes, less=0)


@each_norm
@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=seeds, modes=st.integers(1, 3), states=st.integers(1, 3), steps=st.integers(1, 30))
def test_a_case_with_every_step_at_its_limit_is_never_refuted(norm, seed, modes, states, steps):
    problem = small_case(seed, norm, modes, steps, noise=1 - 1e-9, states=states)
    assert explains(problem, tree_alone(problem, modes).matrices)
    assert explains(problem, decide(problem, modes, Deadline(), None).witness.matrices)


@functools.cache
def refutation_in(norm):
    return tree_alone(small_case(1, norm, modes=3, steps=40, noise=0.5), 2).refutation


@each_norm
@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=seeds)
def test_a_corrupted_refutation_is_rejected(norm, seed):
    proof, rng = refutation_in(norm), np.random.default_rng(seed)
    assert flaw(proof) is None
    leaves = np.flatnonzero(proof.nodes[:, 1] < 0)
    leaf = rng.integers(len(leaves))
    own = np.repeat(np.arange(len(leaves)), proof.nodes[leaves, 2]) == leaf
    other_mode, no_child = proof.nodes.copy(), np.delete(proof.nodes, leaves[leaf], axis=0)
    other_mode[rng.integers(1, len(other_mode)), 0] ^= 1
    explainable = proof.problem.x * rng.uniform(-1, 1)
    corrupted = [
        replace(proof, weights=np.where(own[:, None], -proof.weights, proof.weights)),
        replace(proof, weights=np.where(own[:, None], 0.0, proof.weights)),
        replace(proof, weights=np.where(own[:, None], np.nan, proof.weights)),
        replace(proof, terms=np.where(own, proof.problem.count, proof.terms)),
        replace(proof, nodes=no_child, terms=proof.terms[~own], weights=proof.weights[~own]),
        replace(proof, nodes=other_mode),
        replace(proof, nodes=proof.nodes[: rng.integers(len(proof.nodes))]),
        replace(proof, modes=3),
        replace(proof, modes=None),
        replace(proof, problem=replace(proof.problem, y=explainable)),
        replace(proof, problem=replace(proof.problem, tolerance=tolerance(norm, tau="100"))),
    ]
    assert [k for k, each in enumerate(corrupted) if flaw(each) is None] == []


@each_norm
def test_a_leaf_is_judged_exactly_at_its_threshold(norm):
    """x = 1 goes to both 0.1 and 0.3: one mode needs an error of exactly 0.1, which floats get wrong."""

    def proof(tau):
        problem = problem_of([[1], [1]], [[0.1], [0.3]], tolerance(norm, tau=tau, eps="0.02"))
        nodes = np.array([[0, 0, 1], [0, 1, 1], [0, -1, 2]])
        return Refutation(problem, np.arange(2), 1, nodes, np.arange(2), np.array([[-1.0], [1.0]]))

    assert flaw(proof("0.0999999999999999999999")) is None
    assert "no contradiction" in flaw(proof("0.1"))


def test_a_leaf_may_not_mix_the_steps_of_two_modes():
    problem = problem_of([[1], [1]], [[0], [1]], tolerance())
    nodes = np.array([[0, 0, 1], [0, 1, 2], [0, -1, 2], [1, -1, 2]])
    proof = Refutation(problem, np.arange(2), 2, nodes, np.array([0, 1, 0, 1]), np.array([[-1.0], [1.0]] * 2))
    assert "steps of one mode" in flaw(proof)


@pytest.mark.parametrize(("norm", "exactly"), [("linf", "0.36"), ("l1", "0.63"), ("l2", "0.45")])
def test_matrices_are_judged_exactly_at_their_threshold(norm, exactly):
    """With A = I the error is (0.3, 0.4), and x is the same vector."""

    def failed(tau):
        problem, identity = (
            problem_of([[0.3, 0.4]], [[0.6, 0.8]], tolerance(norm, tau, "0.1")),
            np.eye(2)[None],
        )
        return unexplained(problem, identity, problem.errors(identity)).tolist()

    assert failed(Fraction(exactly)) == []
    assert failed(Fraction(exactly) - Fraction(1, 10**25)) == [0]


@each_norm
def test_the_ellipsoid_centre_of_a_symmetric_set_is_its_middle(norm):
    wanted = np.array([[0.5, -0.3], [0.2, 1.1]])
    assert EllipsoidCentres()(problem_of(np.eye(2), wanted.T, tolerance(norm))) == pytest.approx(
        wanted, abs=1e-4
    )


def test_the_ellipsoid_centre_of_a_triangle_is_its_centroid():
    """a + b ≥ 3 cuts the corner (1, 2), (2, 1), (2, 2) off the box."""
    steps = problem_of([[1, 1]], [[5]], tolerance(tau="1.95"))
    assert EllipsoidCentres()(steps) == pytest.approx(np.full((1, 2), 5 / 3), abs=1e-3)


@pytest.mark.parametrize(
    ("norm", "states", "modes", "true_modes", "steps"),
    [
        ("linf", 1, 2, 2, 400),
        ("linf", 2, 1, 1, 400),
        ("linf", 2, 2, 3, 30),
        ("l1", 2, 2, 2, 20),
        ("l2", 2, 2, 2, 20),
    ],
)
def test_with_ellipsoid_centres_the_depth_stays_within_the_appendix_bound(
    norm, states, modes, true_modes, steps
):
    problem = small_case(3, norm, true_modes, steps, noise=0.99, states=states)
    outcome = tree_alone(problem, modes, EllipsoidCentres())
    if modes == true_modes:
        assert explains(problem, outcome.matrices)
    else:
        assert flaw(outcome.refutation) is None
    assert 0 < outcome.depth <= modes * states ** (3 if norm == "linf" else 4) * math.log(states * 2 / 0.02)


def planted_problem(*shape, **options):
    planted = plant(*shape, **options)
    return planted, problem_of(planted.x, planted.y, tolerance(gap="0.05", bound="10"))


@pytest.mark.parametrize(
    ("states", "modes", "steps", "seed", "rotating"),
    [
        *(
            (*shape, 5, rotating)
            for shape in [(2, 4, 1000), (4, 3, 5000), (6, 3, 1000), (8, 5, 1000)]
            for rotating in (False, True)
        ),
        (2, 4, 10_000, 0, True),  # two of these modes differ by less than the noise
    ],
)
def test_matrices_are_as_accurate_as_least_squares_on_the_true_modes(states, modes, steps, seed, rotating):
    planted, problem = planted_problem(states, modes, steps, seed=seed, rotating=rotating)
    found = decide(problem, modes, Deadline(), None).witness.matrices
    error = np.square(planted.matrices[:, None] - found).sum(axis=(2, 3)).min(axis=1).sum()
    known = [
        np.linalg.lstsq(planted.x[planted.modes == j], planted.y[planted.modes == j])[0].T
        for j in range(modes)
    ]
    assert math.sqrt(error) <= 1.5 * np.linalg.norm(known - planted.matrices)


@pytest.mark.parametrize(("modes", "tau"), [(2, "0.05"), (3, "0.01")])
def test_the_suggested_tau_fits(modes, tau):
    problem = planted_problem(4, 3, 1000, seed=0)[1]
    tight = replace(problem, tolerance=replace(problem.tolerance, tau=Fraction(tau)))
    enough = decide(tight, modes, Deadline(), None).enough_tau
    loose = replace(problem, tolerance=replace(problem.tolerance, tau=Fraction(str(enough))))
    assert explains(loose, decide(loose, modes, Deadline(), None).witness.matrices)
    assert modes == 2 or enough < 0.06


@pytest.mark.parametrize(("states", "modes"), [(2, 4), (4, 3), (6, 3), (8, 5)])
def test_one_mode_too_few_is_refuted_by_a_few_of_many_steps(states, modes):
    problem = planted_problem(states, modes, 10_000, seed=3)[1]
    proof = decide(problem, modes - 1, Deadline(), None).refutation
    assert flaw(proof) is None
    assert np.array_equal(proof.problem.y, problem.y[:, proof.places])
    assert proof.problem.count < 100


def test_a_mode_of_a_few_small_steps_is_found():
    planted, _ = planted_problem(3, 2, 5000, seed=2)
    x = np.random.default_rng(0).uniform(-0.3, 0.3, (6, 3))
    problem = problem_of(
        [*planted.x, *x], [*planted.y, *(-5 * x[:, ::-1])], tolerance(gap="0.05", bound="10")
    )
    answer = decide(problem, None, Deadline(), None)
    assert len(answer.witness.matrices) == 3
    assert answer.fewer.modes == 2


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_units_of_the_data_do_not_matter(unit):
    planted, problem = planted_problem(4, 3, 300, seed=1)
    limits = replace(problem.tolerance, tau=Fraction(unit) / 20)
    answer = decide(problem_of(planted.x * unit, planted.y * unit, limits), None, Deadline(), None)
    assert answer.witness.matrices == pytest.approx(
        decide(problem, 3, Deadline(), None).witness.matrices, abs=1e-3
    )
    assert answer.fewer is not None


def test_a_refutation_past_its_room_is_not_claimed(monkeypatch):
    monkeypatch.setattr(tree, "MOST_MULTIPLIERS", 4)
    with pytest.raises(Undecided, match="neither found nor refuted"):
        decide(planted_problem(4, 3, 100, seed=0)[1], 2, Deadline(0.1), None)
