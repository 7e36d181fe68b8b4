"""Choosing a solver, stopping it, and what it says when it fails."""

import signal
import threading
import tracemalloc

import pytest
from solve_programs import cooperative

from sosdsl.deadline import Deadline
from sosdsl.errors import Error, Undecided
from sosdsl.solve import interior, solver, stock
from sosdsl.solve.formulation import GramProblem, StructuredSolver
from sosdsl.solve.parts import split
from sosdsl.solve.program import Objective, Program
from sosdsl.solve.sizes import memory_needed
from sosdsl.solve.solver import Solver, check_solver_name
from sosdsl.solve.standard import layout_of, recover, standardise


class Tripwire(Deadline):
    """Calls `action` at each check after the first few."""

    def __init__(self, action):
        super().__init__()
        self.action, self.checks = action, 0

    def check(self):
        self.checks += 1
        if self.checks > 12:
            self.action(self.checks - 12)


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(solver, "cores", lambda: 2)
    monkeypatch.setattr(solver, "_THREADED_OPERATIONS", 0)


def test_unknown_and_missing_solvers_are_named(monkeypatch):
    with pytest.raises(Error, match=r"'cvxpot' is unknown; choose from sosdsl, .*cvxopt"):
        check_solver_name("cvxpot")
    monkeypatch.setattr("picos.settings.SOLVER_BLACKLIST", ["mosek"])
    with pytest.raises(Error, match="'mosek' is not installed"):
        check_solver_name("mosek")


def test_a_solver_without_semidefinite_cones_says_so():
    pytest.importorskip("osqp")
    program, objective, _ = cooperative(2, 3, 20, 0.01)
    with pytest.raises(Error, match="'osqp' cannot solve this kind of problem"):
        Solver(program, "osqp", Deadline()).minimise(objective)


def test_a_general_solver_refuses_what_it_cannot_hold(monkeypatch):
    monkeypatch.setattr(stock, "_MOST_VARIABLES", 10)
    program, objective, _ = cooperative(2, 3, 20, 0.01)
    with pytest.raises(Error, match="use the default solver"):
        Solver(program, "cvxopt", Deadline()).minimise(objective)


def test_one_picos_problem_goes_to_either_solver():
    program, objective, _ = cooperative(2, 3, 20, 0.01)
    part = split(program, objective)[0]
    batch = standardise([part], layout_of(part), lambda: None)
    problem = GramProblem(batch, 1e-8, lambda: None)
    read = problem.spell_out()
    (own,) = problem.solve(ad_hoc_solver=StructuredSolver).info["outcomes"]
    del problem.strategy
    problem.solve(solver="cvxopt", apply_solution=True)
    expected = recover(part, batch.unwhiten[0], read()[0])
    assert recover(part, batch.unwhiten[0], own.unknowns) == pytest.approx(expected, abs=1e-3)


def test_cvxopt_has_a_second_try_and_failure_is_never_called_optimal(monkeypatch):
    program, objective, _ = cooperative(2, 3, 20, 0.01)
    best = objective.at(Solver(program, None, Deadline()).minimise(objective).unknowns)
    monkeypatch.setattr(interior, "_MOST_ITERATIONS", 3)
    rescued = Solver(program, None, Deadline()).minimise(objective)
    assert rescued.status == "optimal"
    assert objective.at(rescued.unknowns) == pytest.approx(best, rel=1e-5)
    monkeypatch.setattr(stock, "_QUICK_VARIABLES", 0)
    assert Solver(program, None, Deadline()).minimise(objective).status == "stalled"


def test_threads_give_the_same_optimum(request):
    program, objective, _ = cooperative(4, 3, 100, 0.01)
    alone = Solver(program, None, Deadline()).minimise(objective, 1e-6)
    request.getfixturevalue("two_threads")
    shared = Solver(program, None, Deadline()).minimise(objective, 1e-6)
    assert shared.unknowns == pytest.approx(alone.unknowns, abs=1e-6)


def test_the_time_limit_stops_every_thread(two_threads):
    def run_out(_):
        raise Undecided("out of time")

    program, objective, _ = cooperative(4, 3, 100, 0.01)
    deadline, threads = Tripwire(run_out), threading.active_count()
    with pytest.raises(Undecided, match="out of time"):
        Solver(program, None, deadline).minimise(objective)
    assert deadline.checks <= 14
    assert threading.active_count() == threads


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_every_thread(two_threads):
    def interrupt(count):
        if count == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals reach only the main thread")
    program, objective, _ = cooperative(4, 3, 100, 0.01)
    threads, before = threading.active_count(), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Solver(program, None, Tripwire(interrupt)).minimise(objective)
    finally:
        signal.signal(signal.SIGINT, before)
    assert threading.active_count() == threads


def test_the_time_limit_ends_a_solver_that_ignores_it():
    program, objective, _ = cooperative(4, 5, 400, 0.01)
    with pytest.raises(Undecided, match="time"):
        Solver(program, "cvxopt", Deadline(0.3)).minimise(objective)


def test_the_memory_estimate_is_a_modest_upper_bound(monkeypatch):
    monkeypatch.setattr(solver, "cores", lambda: 1)
    program, objective, _ = cooperative(4, 5, 150, 0.01)
    part = split(program, objective)[0]
    sizes = [
        (len(identity.values.offset), [(len(group.weights), group.basis.shape[1]) for group in identity.cone])
        for _, identity in part.identities
    ]
    program = Program(126, tuple(identity for _, identity in part.identities), ())
    tracemalloc.start()
    Solver(program, None, Deadline()).minimise(Objective(tuple(part.squares)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < memory_needed(126, sizes) < 4 * peak
