"""Prints every figure in the docs, in about 40 minutes: `python -m benchmarks [--data FOLDER]`."""

import argparse
import subprocess
import sys

# `{data}` marks what needs the folder of reference data, and is skipped without it.
RUNS = [
    "ladder",
    "doubts",
    "classical --data {data}",
    "odebench --data {data}",
    "odebench",
    "odebench --random 30",
    "forecasts --data {data}",
    "stiff",
    "coverage",
    "robustness",
    "awkward",
    "switched_accuracy",
    "solver --lean",
    "learning_speed",
    "simulation",
    "switched",
    "features",
    "commands",
    "large",
    "commands --only bootstrap --data {data}",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", metavar="FOLDER")
data = parser.parse_args().data
for run in RUNS:
    if data or "{data}" not in run:
        name, *options = (word.format(data=data) for word in run.split())
        print(f"\n## {run}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options], check=True)
