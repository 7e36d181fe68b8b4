"""Each command on inputs of ten times the usual size or more, which nothing was tuned on: CPU seconds."""

import argparse
import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import sosdsl
from benchmarks.commands import run
from benchmarks.features import FEATURES, STATES, table, timed
from benchmarks.networks import network
from sosdsl.data.read import read_data

OUTPUTS = 100_000  # rows of a simulation
CHAIN = """const n = 100
state x[1..n] in [-1, 1]
for i in 1..n: x[i]' = tanh(2*x[mod(i, n) + 1]) - x[i] - x[i]^3
equilibrium (0 for i in 1..n)"""


def pendulum(feature, rows):
    text, with_rates = FEATURES[feature]
    return STATES + text, table(rows, with_rates, "discrete" in text)


def long_sum():
    powers = itertools.islice(itertools.product(range(18), repeat=3), 5000)
    terms = (f"{np.sin(k) / 1000:.7f}*x^{a}*y^{b}*z^{c}" for k, (a, b, c) in enumerate(powers))
    return f"state x, y, z in [-1, 1]\ny' = -z\nz' = y\nx' = -x + ({' + '.join(terms)})", None


def large_network():
    problem = network(8, 3)
    return problem.text, problem.data


CASES = {
    "Rates, 300,000 rows": lambda: pendulum("Rates", 300_000),
    "Trajectories, 3,000 rows": lambda: pendulum("Params and `sin`", 3000),
    "`switched`, 300,000 rows": lambda: pendulum("`switched`", 300_000),
    "8 states, degree 3, 72 inequalities": large_network,
    "100 states, known": lambda: (CHAIN, None),
    "A sum of 5,000 terms, known": long_sum,
}


def commands(folder, text, columns):
    source, saved = folder / "model.dyn", folder / "fit.json"
    source.write_text(text + '\ndata "table.csv"' * bool(columns))
    pd.DataFrame(columns).to_csv(folder / "table.csv", index=False)
    model = sosdsl.load(source)
    start = ",".join(["0.3"] * len(model.states))
    rows = min(OUTPUTS, 10 * OUTPUTS // len(model.states))
    simulation = ["--from", start, "--until", rows if model.discrete else 100]
    simulation += [] if model.discrete else ["--step", 100 / rows]
    if model.inputs:
        times = np.arange(rows + 1) * (1 if model.discrete else 100 / rows)
        pd.DataFrame({"t": times, "u": np.sin(times / 9)}).to_csv(folder / "inputs.csv", index=False)
        simulation = ["--from", start, "--input", folder / "inputs.csv"]
    lines = [
        ["check", source],
        ["fit", source, "-o", saved],
        ["verify", saved],
        ["compile", saved, "-o", folder / "module.py"],
        ["simulate", saved, *simulation, "-o", folder / "out.csv"],
        ["report", saved, "--no-ladder", "-o", folder / "page.html"],
    ]
    return [run("-m", "sosdsl", *line)[1] for line in lines]


def tables(folder):
    print("\n| 300,000 rows of CSV | Read and checked | `pandas.read_csv` |\n|---|---|---|")
    model, frame = sosdsl.parse(STATES), pd.DataFrame(table(300_000, False, False))
    forms = {
        "Plain": (frame, {}),
        "With gaps": (frame.assign(x=frame.x.mask(frame.index % 50 == 1)), {}),
        "Decimal commas": (frame, {"sep": ";", "decimal": ","}),
    }
    for name, (rows, options) in forms.items():
        rows.to_csv(path := folder / "table.csv", index=False, **options)
        jobs = partial(read_data, model, path), partial(pd.read_csv, path, **options)
        ours, theirs = np.min([[timed(job)[1] for job in jobs] for _ in range(3)], axis=0)
        print(f"| {name} | {ours:.2f} | {theirs:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the files here, to be profiled")
    with tempfile.TemporaryDirectory() as scratch:
        root = parser.parse_args().keep or Path(scratch)
        print(f"| Input | `check` | `fit` | `verify` | `compile` | `simulate` | `report` |\n|{'---|' * 7}")
        for number, (name, make) in enumerate(CASES.items()):
            (folder := root / str(number)).mkdir(parents=True, exist_ok=True)
            print(
                f"| {name} | {' | '.join(f'{each:.1f}' for each in commands(folder, *make()))} |", flush=True
            )
        tables(Path(scratch))


if __name__ == "__main__":
    main()
