"""Accuracy and time of default fits to one noisy run, beside tuned PySINDy.

With --data, on the 35 systems of ODEBench (d'Ascoli et al., ICLR 2024) of degree at most 3; without, on the
further systems of textbook.py; with --random, on that many random ones, which nothing was tuned on.
"""

import argparse
import json
import re
import time
from pathlib import Path

import numpy as np

import sosdsl
from benchmarks.sindy import tuned_field
from benchmarks.textbook import FURTHER_SYSTEMS, TIMES, System, numeric, random_system

METHODS = ("PySINDy, tuned", "sosdsl, no clauses", "sosdsl, clauses")


def odebench_systems(folder):
    systems = []
    for entry in json.loads((folder / "odebench.json").read_text()):
        if (entry["polynomial_degree"] or 4) <= 3:
            values = entry["consts"]
            rates = [
                re.sub(r"c_(\d+)", lambda c, v=values: f"({v[int(c[1])]})", text) for text in entry["rhs"]
            ]
            texts = tuple(rate.replace("x_", "x") for rate in rates)
            systems.append(System(f"{entry['id']} {entry['name'][:32]}", texts, entry["init"]))
    return systems


def learned_field(method, system, measured):
    if method == METHODS[0]:
        return tuned_field([TIMES], [measured])
    columns = {"t": TIMES} | dict(zip(map(str, system.symbols), measured.T, strict=True))
    fit = sosdsl.parse(system.model(method == METHODS[2])).fit(columns)
    return numeric(system.symbols, fit.equations.values())


def measure(method, system, seed):
    """The field error, R² of the second run, and the CPU time."""
    measured, started = system.measured(seed), time.process_time()
    field = learned_field(method, system, measured)
    seconds = time.process_time() - started
    return (*system.judge(field), seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds odebench.json")
    parser.add_argument("--random", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    systems = odebench_systems(arguments.data) if arguments.data else FURTHER_SYSTEMS
    systems = [*map(random_system, range(arguments.random))] or systems
    print("| System | " + " | ".join(f"{method}: error, R²" for method in METHODS) + " |\n|---|---|---|---|")
    results = []
    for number, system in enumerate(systems):
        results.append(row := [measure(method, system, (arguments.seed, number)) for method in METHODS])
        cells = (f"{error:.3f}, {max(explained, -9.99):.2f}" for error, explained, _ in row)
        print(f"| {system.name} | {' | '.join(cells)} |", flush=True)
    errors, explained, seconds = np.array(results).transpose(2, 1, 0)
    means = np.exp(np.log(errors).mean(axis=1))
    timed = [len(system.texts) in (2, 3) for system in systems]
    print(
        f"\n| Method | Field error, geometric mean | Over PySINDy's | R² > 0.9, of {len(systems)} | Diverged "
        "| Time over PySINDy's, 2 or 3 states: median, largest |\n|---|---|---|---|---|---|"
    )
    for k, method in enumerate(METHODS):
        ratios = (seconds[k] / seconds[0])[timed]
        print(
            f"| {method} | {means[k]:.3f} | {means[k] / means[0]:.2f} | {(explained[k] > 0.9).sum()} "
            f"| {np.isinf(explained[k]).sum()} | {np.median(ratios):.2f}, {ratios.max():.2f} |"
        )


if __name__ == "__main__":
    main()
