"""The time of a default fit to trajectories beside PySINDy's search, and its growth with the rows."""

import time
import tracemalloc

import numpy as np

import sosdsl
from benchmarks.odebench import METHODS, measure
from benchmarks.textbook import FURTHER_SYSTEMS, NOISE, integrate

LONG_RUNS = {"Hopf normal form": 0.05, "Halvorsen": 0.01}  # with the time between samples
ROWS = (10_000, 100_000)


def short_runs():
    systems = [system for system in FURTHER_SYSTEMS if len(system.texts) in (2, 3)]
    for method in METHODS:  # pays for the imports
        measure(method, systems[0], 0)
    print("| 150 samples of | PySINDy, 24 settings (s) | No clauses (s) | Clauses (s) | Times as fast |")
    print("|---|---|---|---|---|")
    rows = []
    for system in systems:
        rows.append([measure(method, system, 0)[2] for method in METHODS])
        print(_line(system.name, *rows[-1]), flush=True)
    print(_line("Geometric mean", *np.exp(np.log(rows).mean(axis=0))))


def _line(name, peer, free, bound):
    return f"| {name} | {peer:.2f} | {free:.2f} | {bound:.2f} | {peer / free:.1f}, {peer / bound:.1f} |"


def long_runs():
    print("\n| System | Rows | Seconds | For 1,000 rows | Peak MB | For 1,000 rows | Field error |")
    print("|---|---|---|---|---|---|---|")
    for system in (system for system in FURTHER_SYSTEMS if system.name in LONG_RUNS):
        times = LONG_RUNS[system.name] * np.arange(ROWS[-1])
        clean = integrate(system.field, np.array(system.starts[0]), times, 1e-11, 10**7)
        measured = clean + NOISE * clean.std(axis=0) * np.random.default_rng(0).normal(size=clean.shape)
        for rows in ROWS:
            columns = {"t": times[:rows]} | dict(
                zip(map(str, system.symbols), measured[:rows].T, strict=True)
            )
            model = sosdsl.parse(system.model(False))
            tracemalloc.start()  # so the times include its overhead
            started = time.process_time()
            fit = model.fit(columns)
            seconds, megabytes = time.process_time() - started, tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            error = np.linalg.norm(fit.f(clean) - system.field(clean.T).T) / np.linalg.norm(
                system.field(clean.T)
            )
            print(
                f"| {system.name} | {rows:,} | {seconds:.1f} | {1000 * seconds / rows:.2f} | {megabytes:.0f} "
                f"| {1000 * megabytes / rows:.1f} | {error:.4f} |",
                flush=True,
            )


if __name__ == "__main__":
    short_runs()
    long_runs()
