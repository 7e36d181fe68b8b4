"""Optima against closed forms and against independent solvers."""

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st
from solve_programs import affine, box_cone, certificate_quality, cooperative, monomials

from sosdsl.deadline import Deadline
from sosdsl.solve import parts, slack
from sosdsl.solve.program import Affine, Blocks, Identity, Objective, Program
from sosdsl.solve.solver import Solver

seeds = st.integers(0, 10**6)
quick = settings(derandomize=True, deadline=None, max_examples=15)


@pytest.fixture(autouse=True, scope="module")
def no_second_try():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sosdsl.solve.stock.is_quick", lambda batch: False)
        yield


def solve(program, objective, name=None, **options):
    return Solver(program, name, Deadline()).minimise(objective, **options)


def optimum(program, objective, name=None, **options):
    solution = solve(program, objective, name, **options)
    assert solution.status == "optimal"
    return solution.unknowns


def on_unit_interval(degree, values):
    points, cone = box_cone(1, degree)
    return Identity(values(points[:, 0]), cone)


def test_the_least_constant_that_lifts_a_cubic_above_zero():
    lifted = on_unit_interval(3, lambda x: affine(np.ones((4, 1)), x**3 - x))
    z = optimum(Program(1, (lifted,), ()), Objective(squares=(affine([[1]]),)))
    assert z[0] == pytest.approx(2 / 27**0.5, rel=1e-6)


def test_multipliers_may_be_negative_at_the_points():
    x = np.linspace(-2, 2, 3)  # c + x >= 0 where 1 - x² >= 0
    basis = np.linalg.qr(np.vander(x, 2))[0] * 3**0.5
    cone = Blocks(basis, np.ones((1, 3))), Blocks(np.ones((3, 1)), (1 - x**2)[None] / 3)
    program = Program(1, (Identity(affine(np.ones((3, 1)), x), cone),), ())
    assert optimum(program, Objective(absolute=(affine([[1]]),)))[0] == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize(("loss", "expected"), [("squares", 4), ("absolute", 2), ("largest", 6.5)])
def test_mean_median_and_midrange(loss, expected):
    objective = Objective(**{loss: (affine(np.ones((5, 1)), -np.array([1, 2, 2, 3, 12])),)})
    assert optimum(Program(1, (), ()), objective)[0] == pytest.approx(expected, abs=1e-4)


def test_one_largest_row_couples_all_pieces():
    rows = affine([[1], [1]], np.array([0, -2])), affine([[1], [1]], np.array([0, -8]), first=1)
    objective = Objective(squares=(affine([[1]], -3),), largest=rows)
    assert optimum(Program(2, (), ()), objective) == pytest.approx([3, 4], abs=5e-3)


@quick
@given(seeds)
def test_nonnegative_least_squares_matches_scipy(seed):
    random = np.random.default_rng(seed)
    matrix, target = random.standard_normal((30, 8)), random.standard_normal(30)
    objective = Objective(squares=(affine(matrix, -target),))
    z = optimum(Program(8, (), (affine(np.eye(8)),)), objective)
    assert z.min() > 0
    assert objective.at(z) == pytest.approx(scipy.optimize.nnls(matrix, target)[1] ** 2, rel=3e-6)


def test_l1_under_thousands_of_sampled_rows_matches_highs():
    random = np.random.default_rng(0)
    x = random.random((60, 1))
    matrix, target = monomials(x, 5), np.sin(7 * x[:, 0]) + 0.1 * random.standard_normal(60)
    slopes = monomials(np.linspace(0, 1, 3000)[:, None], 5, along=0)
    objective = Objective(absolute=(affine(matrix, -target),))
    z = optimum(Program(6, (), (affine(-slopes),)), objective)
    rows = np.block([[matrix, -np.eye(60)], [-matrix, -np.eye(60)], [slopes, np.zeros((3000, 60))]])
    bounds, cost = np.r_[target, -target, np.zeros(3000)], np.r_[np.zeros(6), np.ones(60)]
    best = scipy.optimize.linprog(cost, rows, bounds, bounds=(None, None))
    assert objective.at(z) == pytest.approx(best.fun, rel=1e-5)


@quick
@given(seeds, st.sampled_from([3, 4]), st.sampled_from([1e-3, 1e-1]), st.sampled_from(range(4)))
def test_optimum_matches_cvxopt_and_both_can_be_rounded(seed, degree, noise, loss):
    program, fitted, _ = cooperative(2, degree, 30, noise, seed)
    rows = fitted.squares
    objective = [fitted, Objective(absolute=rows), Objective(largest=rows), Objective(rows, rows, rows)][loss]
    own, oracle = solve(program, objective), solve(program, objective, "cvxopt")
    assert own.status == oracle.status == "optimal"
    assert objective.at(own.unknowns) == pytest.approx(objective.at(oracle.unknowns), rel=1e-4)
    for solution in (own, oracle):
        residual, least_eigenvalue = certificate_quality(program, solution)
        assert residual < 1e-13
        assert least_eigenvalue > 1e-11


def test_blocks_too_many_to_merge_match_cvxopt():
    program, objective, _ = cooperative(3, 5, 150, 0.05)
    program, objective = Program(56, program.identities[:4], ()), Objective(objective.squares[:1])
    own, oracle = (
        optimum(program, objective, tolerance=1e-6),
        optimum(program, objective, "cvxopt", tolerance=1e-6),
    )
    assert objective.at(own) == pytest.approx(objective.at(oracle), rel=1e-5)


def test_clean_data_give_back_the_truth():
    program, objective, truth = cooperative(2, 3, 20, 0)
    solution = solve(program, objective)
    assert solution.unknowns == pytest.approx(truth, abs=1e-6)
    assert certificate_quality(program, solution)[1] > 1e-11


@pytest.mark.parametrize("noise", [1e-2, 1e-6])
def test_the_gap_is_relative_to_the_misfit_however_small(noise):
    # The data want a line that is just negative at 0, so the best one goes through the origin.
    x = np.linspace(0, 1, 50)
    y = x + noise * (np.random.default_rng(0).standard_normal(50) - 2)
    line = on_unit_interval(1, lambda t: affine(np.column_stack([t**0, t])))
    objective = Objective(squares=(affine(np.column_stack([x**0, x]), -y),))
    z = optimum(Program(2, (line,), ()), objective)
    assert objective.at(z) == pytest.approx(objective.at(np.array([0, x @ y / (x @ x)])), rel=1e-4)


def test_degree_nine_in_monomials_on_the_unit_box():
    program, objective, truth = cooperative(2, 9, 200, 1e-2)
    solution = solve(program, objective)
    assert solution.status == "optimal"
    assert objective.at(solution.unknowns) < objective.at(truth)
    assert certificate_quality(program, solution)[0] < 1e-13


def test_an_optimum_far_from_the_start_is_reached():
    objective = Objective(squares=(affine([[1, 0], [0, 1e-4], [0, 0]], np.array([1, -1, 1])),))
    z = optimum(Program(2, (), (affine([[1, 0], [1, 1]]),)), objective)
    assert z == pytest.approx([0, 1e4], rel=1e-2, abs=1e-4)


@pytest.mark.parametrize(("loss", "rows"), [("squares", 100), ("squares", 10), ("absolute", 100)])
def test_equations_linked_by_one_identity_match_the_dense_solve(loss, rows, monkeypatch):
    program, fitted, _ = cooperative(3, 3, rows, 0.01)
    points, cone = box_cone(3, 3)
    sum_is_small = Identity(affine(-np.tile(monomials(points, 3), 3), 0.05), cone)
    program = Program(program.size, (*program.identities, sum_is_small), ())
    objective = Objective(**{loss: fitted.squares})
    dense = optimum(program, objective, tolerance=1e-6)

    monkeypatch.setattr(parts, "_FEWEST_TO_GROUP", 0)
    (part,) = parts.split(program, objective)
    parts.find_groups(part)
    assert (len(part.groups), part.links) == (3, 1)
    grouped = solve(program, objective, tolerance=1e-6)
    assert objective.at(grouped.unknowns) == pytest.approx(objective.at(dense), rel=1e-4)
    assert certificate_quality(program, grouped)[0] < 1e-13


@pytest.mark.parametrize(("cap", "misled"), [(3.0, False), (0.05, True)])
def test_a_link_that_seems_slack_is_set_aside_and_still_holds(cap, misled, monkeypatch):
    program, objective, _ = cooperative(3, 3, 100, 0.01)
    points, cone = box_cone(3, 3)
    sum_is_small = Identity(affine(-np.tile(monomials(points, 3), 3), cap), cone)
    program = Program(program.size, (sum_is_small, *program.identities), ())
    dense = optimum(program, objective, tolerance=1e-6)

    monkeypatch.setattr(parts, "_FEWEST_TO_GROUP", 0)
    if misled:
        monkeypatch.setattr(slack, "_CLEARANCE", -1e9)
    (part,) = parts.split(program, objective)
    parts.find_groups(part)
    assert [place for place, _ in slack.slack_links(part)] == [0]
    solution = solve(program, objective, tolerance=1e-6)
    assert objective.at(solution.unknowns) == pytest.approx(objective.at(dense), rel=1e-4)
    assert certificate_quality(program, solution)[0] < 1e-13


def test_each_part_is_solved_to_its_own_scale():
    program, loud, _ = cooperative(2, 3, 20, 0.1)
    _, quiet, _ = cooperative(2, 3, 20, 1e-4)
    second = Objective(quiet.squares[1:])
    together = optimum(program, Objective((loud.squares[0], quiet.squares[1])))
    assert second.at(together) == pytest.approx(second.at(optimum(program, second, "cvxopt")), rel=1e-4)


def test_columns_may_come_in_any_order():
    piece = Affine(np.array([2, 0]), np.diag([1.0, 2.0]), np.array([-5.0, 6.0]))
    z = optimum(Program(3, (), (Affine(np.array([0, 2]), np.eye(2), np.zeros(2)),)), Objective((piece,)))
    assert z == pytest.approx([0, 0, 5], abs=1e-3)


def test_noise_that_no_fit_removes_does_not_loosen_a_large_solve():
    program, objective, _ = cooperative(6, 3, 300, 0.01)
    rows = objective.squares[0]
    program, objective = Program(84, program.identities[:7], ()), Objective((rows,))
    best = objective.at(optimum(program, objective, tolerance=1e-6))
    # A million rows, once compressed, leave one large constant row.
    tall = Objective((rows, affine(np.zeros((1, 84)), np.sqrt(1000 * best))))
    assert objective.at(optimum(program, tall)) == pytest.approx(best, rel=5e-3)
