"""Programs with something missing: constraints, unknowns, an objective, a unique optimum, an interior."""

import numpy as np
import pytest
from solve_programs import affine, box_cone, certificate_quality, cooperative

from sosdsl.deadline import Deadline
from sosdsl.errors import Undecided
from sosdsl.solve.program import Affine, Identity, Objective, Program
from sosdsl.solve.solver import Solver

both_solvers = pytest.mark.parametrize("name", [None, "cvxopt"])


def solve(program, objective, name=None):
    return Solver(program, name, Deadline()).minimise(objective)


def test_nothing_at_all():
    solution = solve(Program(0, (), ()), Objective())
    assert (solution.status, solution.unknowns.shape, solution.factors) == ("optimal", (0,), ())


@pytest.mark.parametrize("shape", [(3, 7), (40, 7), (20_000, 7)])
def test_least_squares_has_the_least_norm(shape):
    random = np.random.default_rng(0)
    matrix, target = random.standard_normal(shape), random.standard_normal(shape[0])
    matrix[:, 6] = matrix[:, 0]
    z = solve(Program(8, (), ()), Objective((affine(matrix, -target),))).unknowns
    assert z == pytest.approx([*np.linalg.pinv(matrix, 1e-12) @ target, 0], abs=1e-10)


@both_solvers
@pytest.mark.parametrize(("constant", "status"), [(0.26, "optimal"), (0.24, "infeasible")])
def test_a_known_polynomial(name, constant, status):
    points, cone = box_cone(1, 2)
    x = points[:, 0]
    program = Program(0, (Identity(affine(np.zeros((3, 0)), x**2 - x + constant), cone),), ())
    solution = solve(program, Objective(), name)
    assert solution.status == status
    if status == "optimal":
        residual, least_eigenvalue = certificate_quality(program, solution)
        assert residual < 1e-13
        assert least_eigenvalue > 1e-4


@pytest.mark.parametrize(("offset", "status"), [(1, "optimal"), (0, "optimal"), (-1, "infeasible")])
def test_a_row_without_unknowns(offset, status):
    assert solve(Program(0, (), (affine(np.zeros((1, 0)), offset),)), Objective()).status == status


def test_pieces_without_rows_are_ignored():
    empty = affine(np.zeros((0, 1)))
    objective = Objective((empty, affine([[1]], -2)), (empty,), (empty,))
    assert solve(Program(1, (), (empty,)), objective).unknowns == pytest.approx([2])


def test_no_objective_gives_a_point_well_inside():
    program, _, _ = cooperative(2, 3, 5, 0)
    solution = solve(program, Objective())
    assert solution.status == "optimal"
    assert certificate_quality(program, solution)[1] > 1e-4


def test_an_unbounded_optimal_set_gives_a_moderate_and_repeatable_answer():
    program, objective, _ = cooperative(2, 4, 3, 0.01)
    first, second = solve(program, objective), solve(program, objective)
    assert first.status == "optimal"
    assert objective.at(first.unknowns) < 1e-14
    assert abs(first.unknowns).max() < 50
    assert np.array_equal(first.unknowns, second.unknowns)


@both_solvers
def test_redundant_columns_of_an_identity_share_their_value(name):
    points, cone = box_cone(1, 1)
    twice = Affine(np.arange(3), np.column_stack([np.ones(2), points - 0.5, points - 0.5]), -points[:, 0])
    solution = solve(Program(3, (Identity(twice, cone),), ()), Objective((affine([[1]]),)), name)
    assert solution.unknowns == pytest.approx([0.5, 0.5, 0.5], abs=1e-4)


@both_solvers
def test_no_strict_interior(name):
    program, objective, _ = cooperative(2, 3, 20, 0.01)
    pinned = Program(program.size, program.identities, (affine([[-1]]),))  # f(0) <= 0, and a face has it >= 0
    solution = solve(pinned, objective, name)
    assert solution.status == "optimal"
    assert abs(solution.unknowns[0]) < 1e-8
    assert certificate_quality(pinned, solution)[0] < 1e-8


@both_solvers
@pytest.mark.parametrize("excess", [0.1, 1e-3])
def test_a_field_that_must_leave_is_infeasible(name, excess):
    program, objective, _ = cooperative(2, 3, 20, 0.01)
    leaving = Program(program.size, program.identities, (affine([[-1]], -excess),))
    assert solve(leaving, objective, name).status == "infeasible"


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("loss", ["squares", "absolute"])
def test_numbers_that_overflow_are_refused(bad, loss):
    with pytest.raises(Undecided, match="overflow"):
        solve(Program(1, (), ()), Objective(**{loss: (affine([[1], [bad], [2]]),)}))
