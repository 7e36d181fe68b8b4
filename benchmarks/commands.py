"""The time that a user waits: each command from a cold start, each example's report, and the bootstrap.

With --data, the bootstrap is of the lynx model in FOLDER/held_out; without, of models/sir.dyn.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sosdsl

MODELS = Path(__file__).parent.parent / "models"
PYSINDY_SCRIPT = f"""
import numpy as np, pysindy as ps
table = np.loadtxt({str(MODELS / "disease.csv")!r}, delimiter=",", skiprows=1)
model = ps.SINDy(ps.STLSQ(threshold=0.01), ps.PolynomialLibrary(3))
model.fit(table[:, 1:3], t=table[:, 0], x_dot=table[:, 3:5])
model.print()
"""


def run(*arguments):
    """The seconds on the clock, and of CPU."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, sum(after[:2]) - sum(before[:2])


def commands(folder):
    disease, saved = MODELS / "disease.dyn", folder / "fit.json"
    run("-m", "sosdsl", "fit", disease, "-o", saved)
    cases = {
        "`sosdsl --help` (target: 0.3 s)": ["--help"],
        "`sosdsl check` (target: 1 s)": ["check", disease],
        "`sosdsl fit`": ["fit", disease],
        "`sosdsl verify`": ["verify", saved],
        "`sosdsl compile`": ["compile", saved, "-o", folder / "module.py"],
        "`sosdsl simulate`": ["simulate", saved, "--from", "0.7,0.3", "--until", 20],
    }
    cases = {name: ["-m", "sosdsl", *arguments] for name, arguments in cases.items()}
    cases["a script that fits the same table with PySINDy"] = ["-c", PYSINDY_SCRIPT]
    rounds = [{name: run(*arguments) for name, arguments in cases.items()} for _ in range(3)]
    print("| On models/disease.dyn, best of 3 | Seconds | CPU seconds |\n|---|---|---|")
    for name in cases:
        wall, cpu = map(min, zip(*(each[name] for each in rounds), strict=True))
        print(f"| {name} | {wall:.2f} | {cpu:.2f} |")


def reports(folder):
    print(
        "\n| `sosdsl report`, with the fit (target: 10 s for the paper's two) | Seconds | CPU seconds | kB |"
    )
    print("|---|---|---|---|")
    for model in sorted(MODELS.rglob("*.dyn")):
        page = folder / f"{model.stem}.html"
        wall, cpu = run("-m", "sosdsl", "report", model, "-o", page)
        print(f"| {model.stem} | {wall:.1f} | {cpu:.1f} | {page.stat().st_size / 1000:.0f} |", flush=True)


def bootstrap(path):
    def seconds(work):
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    model = sosdsl.load(path)
    fit = model.fit()
    once = min(seconds(model.fit) for _ in range(3))
    print(f"\n| 200 refits of {path.name} | Seconds | Times one warm fit (target: 100) |\n|---|---|---|")
    for jobs in (1, 2):
        taken = seconds(lambda jobs=jobs: fit.bootstrap(200, n_jobs=jobs))
        print(f"| n_jobs={jobs} | {taken:.1f} | {taken / once:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--only", choices=("commands", "reports", "bootstrap"))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the reports here, to be looked at")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only in (None, "commands"):
            commands(Path(scratch))
        if arguments.only in (None, "reports"):
            reports(arguments.keep or Path(scratch))
    if arguments.only in (None, "bootstrap"):
        bootstrap(arguments.data / "held_out/lynx.dyn" if arguments.data else MODELS / "sir.dyn")


if __name__ == "__main__":
    main()
