"""Time to decide random switched systems, beside a MILP, the plain tree search and k-LinReg.

A peer that ran out of time is not run on more steps of the same system, unless --all is given. An undecided
case counts as the time limit. sosdsl is timed warm through `model.fit`, from a table; the peers get arrays.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np

import sosdsl
from benchmarks.switched_peers import REFUTED, Answer, Task, big_m, k_linreg, plain_tree
from models.switched.make_data import as_columns
from models.switched.planted import Planted, plant
from sosdsl.switched.jit import compile_kernel

SHAPES = ((2, 4), (4, 3), (6, 3), (8, 5))
STEPS = (100, 1_000, 10_000, 100_000)
LIMIT = 10.0
TOLERANCE, BOUND = 0.05, 10
PEERS = {"MILP": big_m, "Plain tree": plain_tree, "k-LinReg": k_linreg}


def fitter(planted: Planted, modes: int) -> Callable[[], Answer]:
    states = planted.runs.shape[2]
    settings = f"modes: {modes}, tau: {TOLERANCE}, eps: {TOLERANCE}, gap: {TOLERANCE}, bound: {BOUND}"
    model = sosdsl.parse(f"state x[1..{states}]\nswitched linear {{{settings}}}")
    table = as_columns(planted.runs, [f"x{k + 1}" for k in range(states)])

    def fit() -> Answer:
        try:
            return model.fit(table, time_limit=LIMIT).matrices
        except sosdsl.Infeasible:
            return REFUTED
        except sosdsl.Undecided:
            return None

    return fit


def timed(solve: Callable[[], Answer]) -> tuple[float, Answer]:
    """The median of three runs, or one run if it is slow."""
    times = []
    while len(times) < 3 and sum(times) < 1:
        start = time.perf_counter()
        answer = solve()
        times.append(time.perf_counter() - start)
    return LIMIT if answer is None else min(statistics.median(times), LIMIT), answer


def cell(task: Task, seconds: float, answer: Answer) -> str:
    if answer is None:
        return "limit"
    wrong = isinstance(answer, np.ndarray) and not task.explains(answer)
    return f"{1000 * seconds:,.1f}" + " (breaks the bound)" * wrong


def run_series(
    states: int, true_modes: int, modes: int, options: argparse.Namespace
) -> list[dict[str, float]]:
    rows = []
    running = {name for name in PEERS if name != "k-LinReg" or modes == true_modes}
    for steps in STEPS:
        planted = plant(states, true_modes, steps, options.seed)
        task = Task(planted.x, planted.y, modes, TOLERANCE, TOLERANCE, TOLERANCE, BOUND, LIMIT)
        seconds, answer = timed(fitter(planted, modes))
        verdict = "undecided" if answer is None else REFUTED if isinstance(answer, str) else "matrices"
        row, cells = {"sosdsl": seconds, "true": modes == true_modes}, [cell(task, seconds, answer)]
        for name, peer in PEERS.items():
            if name not in running:
                row[name] = LIMIT
                cells.append("(limit)" if row["true"] or name != "k-LinReg" else "cannot refute")
                continue
            row[name], answer = timed(lambda peer=peer, task=task: peer(task))
            cells.append(cell(task, row[name], answer))
            if answer is None and not options.all:
                running.remove(name)
        print(
            f"| {states} | {modes} of {true_modes} | {steps:,} | {verdict} | {' | '.join(cells)} |",
            flush=True,
        )
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all", action="store_true", help="run every peer on every case: about 12 minutes")
    options = parser.parse_args()
    compile_kernel()
    for modes in (2, 3, 4):
        fitter(plant(2, 4, 100, seed=99), modes)()

    print(
        f"Milliseconds. limit: undecided after {LIMIT:g} s. (limit): not run, after a limit on fewer steps.\n"
    )
    print(f"| States | Modes | Steps | Answer | sosdsl | {' | '.join(PEERS)} |\n|{'---|' * (5 + len(PEERS))}")
    series = [run_series(n, m, modes, options) for n, m in SHAPES for modes in (m, m - 1)]
    rows = [row for some in series for row in some]
    true = [row for row in rows if row["true"]]

    def gain(name: str, among: list[dict[str, float]]) -> str:
        return f"{statistics.geometric_mean(row[name] / row['sosdsl'] for row in among):,.0f}×"

    print(f"\n| Geometric mean of peer / sosdsl | {' | '.join(PEERS)} |\n|{'---|' * (1 + len(PEERS))}")
    print(f"| All cases | {gain('MILP', rows)} | {gain('Plain tree', rows)} | |")
    print(f"| True number of modes | {' | '.join(gain(name, true) for name in PEERS)} |")
    growth = max(some[-1]["sosdsl"] / some[-2]["sosdsl"] for some in series)
    print(f"\nSlowest case with the true number of modes: {max(row['sosdsl'] for row in true):.3f} s.")
    print(
        f"Ten times the steps, from {STEPS[-2]:,} to {STEPS[-1]:,}, take at most {growth:.1f} times as long."
    )


if __name__ == "__main__":
    main()
