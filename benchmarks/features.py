"""Every feature at a usual size and at ten times that, and the time to verify beside the time to fit.

The system is a forced, damped pendulum, which nothing was tuned on. Times are CPU seconds of one call.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sosdsl
from benchmarks.networks import network

USUAL_ROWS, RUN_LENGTH, STEP = 300, 100, 0.1
STATES = "state x, v in [-4, 4]\ninput u in [-1, 1]\n"
CLAUSES = "\nequilibrium (0, 0) on {u = 0}\ndiff(v', v) <= 0"
TEXTBOOK = "param k, c >= 0\nx' = v\nv' = u - k*sin(x) - c*v"
# The model, and whether its table has rates.
FEATURES = {
    "Rates": ("degree auto" + CLAUSES, True),
    "Rates, `prior none`": ("degree 3\nprior none" + CLAUSES, True),
    "Rates, `loss l1`": ("degree 3\nloss l1" + CLAUSES, True),
    "Rates, `loss linf`": ("degree 3\nloss linf" + CLAUSES, True),
    "Rates, `loss huber`": ("degree 3\nloss huber" + CLAUSES, True),
    "Rates, `contracting`": ("degree 3\ncontracting 0", True),
    "Trajectories": ("degree auto" + CLAUSES, False),
    "Trajectories, `sparse`": ("degree 3\nsparse" + CLAUSES, False),
    "Trajectories, `loss l1`": ("degree 3\nloss l1" + CLAUSES, False),
    "Trajectories, `loss r^4 + r^2`": ("degree 3\nloss r^4 + r^2" + CLAUSES, False),
    "Params and `sin`": (TEXTBOOK + CLAUSES, False),
    "A nonlinear param": ("param k, w, c >= 0\nx' = v\nv' = u - k*sin(w*x) - c*v", False),
    "`hidden`": (TEXTBOOK + "\nhidden v", False),
    "`time discrete`": ("time discrete\ndegree 3\nequilibrium (0, 0) on {u = 0}", False),
    "`switched`": ("time discrete\nswitched affine {modes: 2, tau: 0.15, eps: 0.05}", False),
}
BANDED = ("Rates", "Trajectories", "`hidden`", "`time discrete`")


def table(rows, with_rates, discrete):
    """Runs from seeded starts, by the midpoint rule in 20 substeps."""
    rng, runs = np.random.default_rng(rows), rows // RUN_LENGTH
    pushes = np.repeat(rng.uniform(-1, 1, (RUN_LENGTH // 10, runs)), 10, axis=0)

    def rates(state, push):
        return np.array([state[1], push - 3 * np.sin(state[0]) - 0.3 * state[1]])

    path = [rng.uniform(-1.5, 1.5, (2, runs))]
    for push in pushes[:-1]:
        state = path[-1]
        for _ in range(20):
            state = state + STEP / 20 * rates(state + STEP / 40 * rates(state, push), push)
        path.append(state)
    states, pushes = np.transpose(path, (1, 2, 0)).reshape(2, -1), pushes.T.ravel()
    names, values = (
        ("x'", "v'") if with_rates else ("x", "v"),
        rates(states, pushes) if with_rates else states,
    )
    columns = {"x": states[0], "v": states[1], "u": pushes, "run": np.repeat(np.arange(runs), RUN_LENGTH)}
    columns["t"] = np.tile(np.arange(RUN_LENGTH) * (1 if discrete else STEP), runs)
    return columns | dict(zip(names, values + 0.02 * rng.normal(size=values.shape), strict=True))


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def fits():
    sizes = f"Fit, {USUAL_ROWS} rows | {10 * USUAL_ROWS:,} rows"
    print(f"| Feature | {sizes} | Save and open | Score | 40 refits + band |")
    print("|---|---|---|---|---|---|")
    for name, (text, with_rates) in FEATURES.items():
        model = sosdsl.parse(STATES + text)
        small, large = (table(rows, with_rates, model.discrete) for rows in (USUAL_ROWS, 10 * USUAL_ROWS))
        usual, (fit, tenfold) = timed(model.fit, small)[1], timed(model.fit, large)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "fit.json"
            stored = timed(fit.save, path)[1] + timed(sosdsl.load_fit, path)[1]
        cells = [f"{each:.2f}" for each in (usual, tenfold, stored, timed(fit.score)[1])]
        print(f"| {name} | {' | '.join(cells)} | {band(fit) if name in BANDED else ''} |", flush=True)


def band(fit):
    """The time of 40 refits, and of their band over 1,000 steps with a varying input."""
    steps = np.arange(1000)
    refits, refitting = timed(fit.bootstrap, 40)
    times = steps * (1 if fit.model.discrete else STEP)
    return f"{refitting:.1f} + {timed(refits.band, [1, 0], times, np.sin(steps / 9))[1]:.1f}"


def verification():
    print("\n| States, degree | Fit | `verify` | Open the file | `sosdsl verify`, on the clock |")
    print("|---|---|---|---|---|")
    for size in [(2, 3), (4, 3), (6, 3), (8, 3), (3, 7)]:
        problem = network(*size)
        fit, fitting = timed(sosdsl.parse(problem.text).fit, problem.data)
        with tempfile.TemporaryDirectory() as folder:
            fit.save(path := Path(folder) / "fit.json")
            opening, start = timed(sosdsl.load_fit, path)[1], time.perf_counter()
            subprocess.run([sys.executable, "-m", "sosdsl", "verify", path], check=True, capture_output=True)
            command = time.perf_counter() - start
        print(
            f"| {size} | {fitting:.3f} | {timed(fit.verify)[1]:.3f} | {opening:.3f} | {command:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    sosdsl.parse(STATES + TEXTBOOK + CLAUSES).fit(table(USUAL_ROWS, False, False)).score()
    fits()
    verification()
