"""Time to decide random switched systems, beside a MILP, the plain tree search and k-LinReg.

A peer that ran out of time is not run on more steps of the same system, unless --all is given. An undecided
case counts as the time limit. The peers get the steps as two arrays. sosdsl is timed warm through
`model.fit`, both from the same pairs as x and x' columns and from a table of 10-step runs.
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


def fitter(planted: Planted, modes: int, as_runs: bool = False) -> Callable[[], Answer]:
    states = planted.runs.shape[2]
    settings = f"modes: {modes}, tau: {TOLERANCE}, eps: {TOLERANCE}, gap: {TOLERANCE}, bound: {BOUND}"
    model = sosdsl.parse(f"state x[1..{states}]\nswitched linear {{{settings}}}")
    names = [f"x{k + 1}" for k in range(states)]
    pairs = zip(
        [*names, *(f"{name}'" for name in names)], np.hstack([planted.x, planted.y]).T.copy(), strict=True
    )
    table = as_columns(planted.runs, names) if as_runs else dict(pairs)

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
        row["runs"], answer = (LIMIT, None) if answer is None else timed(fitter(planted, modes, as_runs=True))
        cells.append(cell(task, row["runs"], answer))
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
    print(f"| States | Modes | Steps | Answer | sosdsl | sosdsl, from runs | {' | '.join(PEERS)} |")
    print(f"|{'---|' * (6 + len(PEERS))}")
    series = [run_series(n, m, modes, options) for n, m in SHAPES for modes in (m, m - 1)]
    rows = [row for some in series for row in some]
    true = [row for row in rows if row["true"]]
    print("\nGeometric mean of peer / sosdsl. k-LinReg is compared on the true number of modes alone.\n")
    print(f"| Input | {' | '.join(PEERS)} | Slowest feasible case | 10× the steps takes at most |")
    print(f"|{'---|' * (3 + len(PEERS))}")
    for label, ours in (("Pairs", "sosdsl"), ("Runs", "runs")):
        gains = [
            statistics.geometric_mean(row[name] / row[ours] for row in (true if name == "k-LinReg" else rows))
            for name in PEERS
        ]
        slowest, growth = (
            max(row[ours] for row in true),
            max(some[-1][ours] / some[-2][ours] for some in series),
        )
        print(
            f"| {label} | {' | '.join(f'{gain:,.0f}×' for gain in gains)} | {slowest:.3f} s | {growth:.1f}× |"
        )


if __name__ == "__main__":
    main()
