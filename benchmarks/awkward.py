"""How often sosdsl and Clarabel are right on awkward problems: `python -m benchmarks.awkward`.

A feasible problem has a known true field that obeys its clauses. An answer is right if it obeys them at
sampled points and fits no more than 0.2% worse than that field. sosdsl must also come that near to Clarabel's
answer, where Clarabel's is right. An infeasible problem must be called so.
"""

import argparse
from collections import Counter
from itertools import product

import numpy as np

import sosdsl
from benchmarks.networks import (
    Problem,
    as_matrix,
    box,
    columns_of,
    cooperative,
    design,
    exponents,
    inward_on_box,
    network_text,
)
from benchmarks.solver import NEAR, row, table
from benchmarks.solver_peers import cvxpy_fit

KINDS = ("equilibrium at a corner", "equilibrium on a face", "scarce data", "degree 9", "infeasible")
VIOLATION = 1e-6  # relative to the field's size
NEGLIGIBLE_MISFIT = 1e-6


def awkward(kind, seed):
    """The problem, and the misfit of its true field (None if no field obeys the clauses)."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    states, degree = (2, 9) if kind == "degree 9" else [(2, 3), (2, 4), (2, 5), (3, 3)][random.integers(4)]
    width = len(exponents(states, degree))
    rest = random.integers(1, 8, states) / 8
    if kind == "equilibrium at a corner":
        rest = random.integers(2, size=states).astype(float)
    elif kind == "equilibrium on a face":
        rest[0] = random.integers(2)
    rows = random.choice([3, width // 2, width] if kind == "scarce data" else [width, 2 * width, 5 * width])
    x = random.random((rows, states))
    decay, gain = random.uniform(0.3, 1, (2, states))
    truth = gain * x * (1 - x) * np.roll(x - rest, 1, axis=1) - decay * (x - rest)
    rates = truth + random.choice([0, 1e-4, 1e-2, 1e-1]) * random.standard_normal(x.shape)

    fixed = [(state, rest, 0) for state in range(states)] if kind != "degree 9" or seed % 2 else []
    if kind == "infeasible":
        excess, moved = random.choice([0.1, 1e-3]), rest.copy()
        if seed % 2:  # it leaves through a face
            moved[0] = 0
        else:  # it falls as the second state rises
            moved[1] += 1 / 8
        fixed.append((0, moved, -excess))
    lines = [f"x[{state + 1}]' = {value} at {tuple(point.tolist())}" for state, point, value in fixed]
    problem = Problem(
        f"{kind}, seed {seed}",
        network_text("box", states, degree) + "\n".join(lines),
        columns_of(x, rates),
        degree,
        2 * x - 1,
        x,
        rates,
        inward_on_box(states, degree) + cooperative(box(states), degree),
        values=[(state, design(2 * point[None] - 1, degree)[0], value) for state, point, value in fixed],
    )
    return problem, None if kind == "infeasible" else problem.misfit(truth)


def grid(variables):
    return np.array(
        list(product(np.cos(np.linspace(0, np.pi, 41 if variables < 3 else 15)), repeat=variables))
    )


def violation(problem, coefficients):
    worst = max((abs(line @ coefficients[:, i] - value) for i, line, value in problem.values), default=0)
    for condition in problem.conditions:
        ((state, images),) = condition.images.items()
        shape = condition.region.variables, condition.degree
        worst = max(
            worst,
            -(design(grid(shape[0]), shape[1]) @ (as_matrix(images, *shape) @ coefficients[:, state])).min(),
        )
    return worst / max(1, abs(coefficients).max())


def our_answer(problem):
    try:
        fit = sosdsl.parse(problem.text).fit(problem.data)
    except sosdsl.Infeasible:
        return "infeasible", None
    except sosdsl.Undecided:
        return "undecided", None
    points = grid(problem.points.shape[1])
    return "optimal", np.linalg.lstsq(design(points, problem.degree), fit.f((points + 1) / 2))[0]


def judge(problem, answer, target):
    """The verdict, and the misfit of a right fit. An answer that calls itself inaccurate is not silent."""
    status, coefficients = answer
    wrong = "wrong in silence" if status in ("optimal", "infeasible") else "undecided"
    if target is None:
        return "right" if status.startswith("infeasible") else wrong, np.inf
    if coefficients is None:
        return wrong, np.inf
    misfit = problem.misfit(design(problem.points, problem.degree) @ coefficients)
    if misfit <= target * (1 + NEAR) + NEGLIGIBLE_MISFIT and violation(problem, coefficients) <= VIOLATION:
        return "right", misfit
    return wrong, np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40, help="problems of each kind")
    seeds = parser.parse_args().seeds
    verdicts = ("right", "undecided", "wrong in silence")
    columns = list(product(("sosdsl", "Clarabel"), verdicts))
    table("Awkward problems", "Kind", *(f"{name}: {verdict}" for name, verdict in columns))
    total, missed = Counter(), []
    for kind in KINDS:
        counts = Counter()
        for seed in range(seeds):
            problem, target = awkward(kind, seed)
            # Clarabel finds a norm's minimum more accurately than its square's.
            theirs, their_misfit = judge(problem, cvxpy_fit(problem, "CLARABEL", squared=False), target)
            mine, _ = judge(
                problem, our_answer(problem), None if target is None else min(target, their_misfit)
            )
            counts.update([("sosdsl", mine), ("Clarabel", theirs)])
            missed += [f"{problem.name}: {mine}"] * (mine != "right")
        row(kind, *(counts[column] for column in columns))
        total += counts
    row("all", *(total[column] for column in columns))
    print("", *missed, sep="\n")


if __name__ == "__main__":
    main()
