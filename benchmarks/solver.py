"""Model text to certified fit, beside the same SDP by hand: `python -m benchmarks.solver [SECTION ...]`.

The sections are box, other, unseen, small, paper and scale. `--lean` adds CVXPY on a smaller SDP.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from sympy.core.cache import clear_cache

import sosdsl
from benchmarks.networks import (
    Condition,
    Problem,
    Region,
    box,
    cooperative,
    design,
    exponents,
    inward_on_box,
    linear,
    network,
)
from benchmarks.solver_peers import cvxpy_fit, sum_of_squares_fit
from models.make_data import disease, pendulum

ROOT = Path(__file__).parent.parent
BOX = [(6, 3), (8, 3), (10, 3), (4, 5), (5, 5), (3, 7), (3, 9)]
OTHER = [
    (7, 3, "ball"),
    (4, 5, "ball"),
    (7, 3, "simplex"),
    (4, 5, "simplex"),
    (7, 3, "box", "l1"),
    (3, 7, "box", "l1"),
]
# Nothing was tuned or profiled on these. Once something is, they belong in OTHER.
UNSEEN = [
    (6, 3, "ellipsoid"),
    (8, 3, "ellipsoid"),
    (5, 4, "ellipsoid"),
    (8, 3, "simplex"),
    (5, 4, "simplex"),
    (7, 3, "dissipative box"),
    (5, 4, "dissipative box"),
    (6, 3, "simplex", "l1"),
    (4, 4, "ellipsoid", "l1"),
]
NEAR = 0.002
# Each peer runs at the loosest tolerances that were found to land within NEAR of the optimum.
CLARABEL = {"tol_gap_rel": 1e-3, "tol_gap_abs": 1e-4, "tol_feas": 1e-5}
SCS_TOLERANCES = (1e-3, 3e-4, 1e-4)


def forget_models():
    """Empties the caches that would let a repeat skip work which a model's first fit has to do."""
    clear_cache()
    for name, module in list(sys.modules.items()):
        if name.startswith(
            ("sosdsl.algebra", "sosdsl.clauses", "sosdsl.certify", "sosdsl.sos.", "sosdsl.learn")
        ):
            for value in vars(module).values():
                getattr(value, "cache_clear", lambda: None)()


def timed(work, budget=1.5):
    """The result, and the least time of as many runs as fit in the budget."""
    times = []
    while sum(times) < budget and len(times) < 20:
        forget_models()
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)


def table(title, *header):
    print(f"\n{title}\n")
    row(*header)
    row(*["---"] * len(header))


def row(*cells):
    print("| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |")
    sys.stdout.flush()


def ours(problem):
    """The misfit and the time. Each fit checks its own certificates before it returns."""
    fit, seconds = timed(lambda: sosdsl.parse(problem.text).fit(problem.data))
    if any(clause.verdict != "exact" for clause in fit.verify().clauses):
        raise SystemExit(f"{problem.name}: a clause is not proven exactly")
    return problem.misfit(fit.f(problem.inputs)), seconds


def peer(problem, work):
    (_, coefficients), seconds = timed(work)
    if coefficients is None:
        return np.inf, seconds
    return problem.misfit(design(problem.points, problem.degree) @ coefficients), seconds


def fastest_cvxpy(problem, optimum=None, lean=False):
    """The optimum (by default Clarabel's), and the name and time of the fastest solver that gets near it."""
    misfit, seconds = peer(problem, partial(cvxpy_fit, problem, "CLARABEL", lean, **CLARABEL))
    optimum = optimum or misfit
    name, best = ("Clarabel", seconds) if abs(misfit / optimum - 1) <= NEAR else ("none", np.inf)
    for eps in SCS_TOLERANCES:
        misfit, seconds = peer(problem, partial(cvxpy_fit, problem, "SCS", lean, best, eps=eps))
        if seconds >= best:
            break
        if abs(misfit / optimum - 1) <= NEAR:
            return optimum, "SCS", seconds
    return optimum, name, best


def race(title, cases, lean, seed=0):
    extra = ["CVXPY on the lean SDP, s", "Ratio"] * lean
    table(title, "Domain, loss, (states, degree)", "sosdsl, s", "CVXPY, s", "With", "Ratio", "Misfit", *extra)
    ratios = []
    for case in cases:
        problem = network(*case, seed=seed)
        misfit, seconds = ours(problem)
        optimum, name, theirs = fastest_cvxpy(problem)
        ratios.append(theirs / seconds)
        cells = [problem.name, seconds, theirs, name, ratios[-1], f"{misfit / optimum - 1:+.3%}"]
        if lean:
            smaller = fastest_cvxpy(problem, optimum, lean=True)[2]
            cells += [smaller, smaller / seconds]
        row(*cells)
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def small():
    table("SumOfSquares.py", "Problem", "sosdsl, s", "SumOfSquares.py, s", "Ratio", "Misfit")
    for case in [(2, 3), (3, 3), (2, 5), (4, 3)]:
        problem = network(*case)
        misfit, seconds = ours(problem)
        optimum, theirs = peer(problem, partial(sum_of_squares_fit, problem))
        row(problem.name, seconds, theirs, theirs / seconds, f"{misfit / optimum - 1:+.3%}")


def paper_problems():
    def text(name):
        return (ROOT / "models" / f"{name}.dyn").read_text(encoding="utf-8") + "\nprior none\nnoise equal\n"

    data = disease()
    x, rates = (np.column_stack([data[f"males{mark}"], data[f"females{mark}"]]) for mark in ("", "'"))
    conditions = inward_on_box(2, 3) + cooperative(box(2), 3)
    values = [(state, design(-np.ones((1, 2)), 3)[0], 0) for state in range(2)]
    yield Problem("disease", text("disease"), data, 3, 2 * x - 1, x, rates, conditions, values=values)

    # With θ' = ω, odd and Hamiltonian leave ω' only the odd powers of θ.
    data, powers = pendulum(), exponents(2, 5)
    x, rates = np.column_stack([data["theta"], data["omega"]]), data["omega'"][:, None]
    faces = linear(0, [1, 0]), linear(1, [-1, 0]), linear(1, [0, 1]), linear(1, [0, -1])
    falling = Condition(Region(2, faces, is_box=True), 5, {0: [{power: -1} for power in powers]})
    values = [(0, np.eye(len(powers))[j], 0) for power, j in powers.items() if power[1] or power[0] % 2 == 0]
    yield Problem("pendulum", text("pendulum"), data, 5, x / np.pi, x, rates, [falling], values=values)


def paper():
    table("The paper's examples, warm", "Example", "sosdsl, ms", "CVXPY with Clarabel, ms", "Ratio", "Misfit")
    for problem in paper_problems():
        misfit, seconds = ours(problem)
        optimum, theirs = peer(problem, partial(cvxpy_fit, problem, "CLARABEL"))
        row(problem.name, 1e3 * seconds, 1e3 * theirs, theirs / seconds, f"{misfit / optimum - 1:+.3%}")


LARGE_SCRIPT = """
import resource, time, sosdsl
from benchmarks.networks import network
problem, start = network(12, 3), time.perf_counter()
sosdsl.parse(problem.text).fit(problem.data)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


def scale():
    table("12 states at degree 3", "Time, s", "Peak memory, GB")
    row(*map(float, subprocess.check_output([sys.executable, "-c", LARGE_SCRIPT], cwd=ROOT).split()))
    title = "Tall data. One pass is NumPy building the monomials and taking their QR, in slices"
    table(title, "Problem", "1,000 rows, s", "1,000,000 rows, s", "One pass, s", "Added time in passes")
    for case in [(2, 3), (4, 3)]:
        short, tall = (network(*case, rows=rows) for rows in (1000, 1_000_000))

        def one_pass(tall=tall):
            for points, rates in zip(np.split(tall.points, 250), np.split(tall.rates, 250), strict=True):
                np.linalg.qr(np.hstack([design(points, tall.degree), rates]), mode="r")

        few, many, once = ours(short)[1], ours(tall)[1], timed(one_pass)[1]
        row(tall.name, few, many, once, (many - few) / once)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["box", "other", "unseen", "small", "paper", "scale"])
    parser.add_argument("--lean", action="store_true")
    options = parser.parse_args()
    sections = {
        "box": partial(race, "Cooperative networks on a box", BOX, options.lean),
        "other": partial(race, "Other domains, coupled equations and l1", OTHER, options.lean),
        "unseen": partial(race, "A family that nothing was tuned on", UNSEEN, options.lean, seed=7),
        "small": small,
        "paper": paper,
        "scale": scale,
    }
    warm_up = network(2, 3)
    ours(warm_up)
    fastest_cvxpy(warm_up)
    for name in options.sections:
        sections[name]()


if __name__ == "__main__":
    main()
