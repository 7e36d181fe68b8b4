"""Generated modules beside heyoka, SciPy and PySINDy: python -m benchmarks.simulation

Each solver gets the loosest setting at which it reaches the error. heyoka's settings are coarse, so the
module is then held to the error that heyoka achieved. An error is the largest over a trajectory's outputs,
relative to the largest state, and the median of that over the first starts. Times are CPU times on one
thread, except where threads are compared.
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType

import heyoka
import numpy as np

from benchmarks import simulation_peers as peers
from benchmarks.simulation_fields import Case, cases, dense
from benchmarks.simulation_peers import seconds
from sosdsl.codegen.module import module_source, write_module

ERRORS = (1e-6, 1e-10)
WORKLOADS = {
    "One trajectory, 1,000 outputs": (1, 1000),
    "10,000 starts, final state": (10_000, 2),
    "10,000 starts, 100 outputs": (10_000, 100),
}
JUDGED_STARTS = 32
TOLERANCES = 10 ** -np.arange(3, 14.1, 0.125)


class Job:
    def __init__(self, case: Case, count: int, outputs: int) -> None:
        self.starts = case.starts(count)
        self.judged = self.starts[:JUDGED_STARTS]
        self.times = np.linspace(0, case.horizon, outputs)
        exact = peers.heyoka_single(peers.heyoka_forms(case.dynamics)[0], 20, compact=True)
        self.truth = np.array([exact(start, self.times) for start in self.judged])

    def error(self, simulate: peers.Simulate) -> float:
        found = np.array([simulate(start, self.times) for start in self.judged])
        return float(np.median(abs(found - self.truth).max(axis=(1, 2)) / abs(self.truth).max(axis=(1, 2))))

    def loosest(self, solver: Callable[[float], peers.Simulate], settings: Iterable, error: float) -> float:
        return next(setting for setting in settings if self.error(solver(setting)) <= error)


def heyoka_best(case: Case, job: Job, error: float) -> tuple[Callable[[], object], float]:
    """The job at heyoka's best form of the equations and best batch size, and the error that it achieves."""
    forms = peers.heyoka_forms(case.dynamics)
    probe = functools.partial(peers.heyoka_single, forms[0], compact=True)
    order = int(job.loosest(probe, range(5, 20), error))
    singles = [
        functools.partial(peers.heyoka_single(form, order), job.starts[0], job.times) for form in forms
    ]
    best = min((0, 1), key=lambda k: seconds(singles[k]))
    if len(job.starts) == 1:
        return singles[best], job.error(probe(order))
    timed = []
    for size in peers.BATCH_SIZES:
        simulate = peers.heyoka_batch(forms[best], order, size)
        timed.append((seconds(functools.partial(simulate, job.starts[:512], job.times)), size, simulate))
        if timed[-1][0] > 1.1 * min(timed)[0]:
            break
    return functools.partial(min(timed)[2], job.starts, job.times), job.error(probe(order))


def ours(module: ModuleType, job: Job, error: float) -> Callable[[], object]:
    def solver(tolerance: float) -> peers.Simulate:
        shape = (-1,) if len(job.starts) == 1 else (1, -1)
        return lambda start, times: module.simulate(
            start.reshape(shape), times, rtol=tolerance, atol=tolerance
        ).reshape(len(times), -1)

    tolerance = float(job.loosest(solver, TOLERANCES, error))
    starts = job.starts[0] if len(job.starts) == 1 else job.starts
    return functools.partial(module.simulate, starts, job.times, rtol=tolerance, atol=tolerance, threads=1)


def in_turn(*jobs: Callable[[], object], clock: Callable[[], float] = time.process_time) -> np.ndarray:
    """The least time of each, taken alternately so that a noisy spell hits all alike."""
    return np.min([[seconds(job, 1, clock) for job in jobs] for _ in range(4)], axis=0)


def shown(duration: float) -> str:
    scale, unit = (1e6, "µs") if duration < 1e-3 else (1e3, "ms") if duration < 1 else (1, "s")
    return f"{duration * scale:.3g} {unit}"


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def against_heyoka(modules: dict[Case, ModuleType]) -> None:
    table("Times heyoka's speed (and the module's time), at errors of 1e-6 / 1e-10", "Field", *WORKLOADS)
    ratios = []
    for case, module in modules.items():
        cells = []
        for workload in WORKLOADS.values():
            job, parts = Job(case, *workload), []
            for error in ERRORS:
                peer, achieved = heyoka_best(case, job, error)
                theirs, mine = in_turn(peer, ours(module, job, achieved))
                ratios.append(theirs / mine)
                parts.append(f"{ratios[-1]:.1f}× ({shown(mine)})")
            cells.append(" / ".join(parts))
        row(case.name, *cells)
    print(f"\nGeometric mean {np.exp(np.mean(np.log(ratios))):.2f}×, least {min(ratios):.2f}×.")


def for_scale(modules: dict[Case, ModuleType]) -> None:
    title = "One trajectory, 1,000 outputs: times their speed"
    table(title, "Field", "SciPy DOP853, 1e-6", "SciPy DOP853, 1e-10", "PySINDy, rtol 1e-7")
    for case, module in modules.items():
        job, ratios = Job(case, 1, 1000), []
        solver = functools.partial(peers.scipy_single, case.dynamics)
        for error in ERRORS:
            simulate = solver(job.loosest(solver, TOLERANCES[::4], error))
            peer = functools.partial(simulate, job.starts[0], job.times)
            theirs, mine = in_turn(peer, ours(module, job, job.error(simulate)))
            ratios.append(f"{theirs / mine:,.0f}×")
        if all(rate.is_polynomial() for rate in case.dynamics.rates):
            simulate, began = peers.pysindy_single(case.dynamics, 1e-7), time.process_time()
            achieved = job.error(simulate)  # one run takes seconds, so it is also the timed one
            ratios.append(f"{(time.process_time() - began) / seconds(ours(module, job, achieved)):,.0f}×")
        row(case.name, *[*ratios, "–"][:3])


def batched_rates(modules: dict[Case, ModuleType]) -> None:
    counts = 1000, 100_000
    table(
        "Batched f: times the speed of heyoka's cfunc, given columns as it is / given rows",
        "Field",
        *(f"{count:,} points" for count in counts),
    )
    for case, module in modules.items():
        functions = [
            heyoka.cfunc(
                [rate for _, rate in form], [state for state, _ in form], fast_math=True, batch_size=size
            )
            for form in peers.heyoka_forms(case.dynamics)
            for size in peers.BATCH_SIZES[:3]
        ]
        cells = []
        for points in map(case.starts, counts):
            columns = points.T.copy()  # heyoka's own layout
            peer = min((functools.partial(f, columns) for f in functions), key=lambda job: seconds(job, 1))
            theirs, *mine = in_turn(
                peer, *(functools.partial(module.f, each) for each in (columns.T, points))
            )
            cells.append(" / ".join(f"{theirs / each:.1f}× ({shown(each)})" for each in mine))
        row(case.name, *cells)


def two_threads(modules: dict[Case, ModuleType]) -> None:
    table("100,000 starts, final state: wall time", "Field", "One thread", "Two threads", "Ratio")
    for case, module in list(modules.items())[:3]:
        job = functools.partial(module.simulate, case.starts(100_000), [0, case.horizon])
        one, two = in_turn(*(functools.partial(job, threads=k) for k in (1, 2)), clock=time.perf_counter)
        row(case.name, shown(one), shown(two), f"{one / two:.2f}×")


def in_new_process(folder: Path, program: str) -> tuple[float, str]:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    began = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=environment, text=True)
    return time.perf_counter() - began, output


def first_result(folder: Path) -> None:
    table("From starting Python to the first result: wall time", "Field", "Starts", "Cold", "Cached")
    for k, case in enumerate([*cases()[:3], dense(2, 21)]):
        n = len(case.dynamics.states)
        terms = sum(len(rate.expand().args) for rate in case.dynamics.rates)
        (folder / f"cold{k}.py").write_text(module_source(case.dynamics, case.name), encoding="utf-8")
        for count, starts in (("1", f"[0.1] * {n}"), ("100", f"[[0.1] * {n}] * 100")):
            program = f"import cold{k} as m; m.simulate({starts}, [0, 1, 2])"
            cold, *cached = (in_new_process(folder, program)[0] for _ in range(3))
            row(f"{case.name} ({terms} terms)", count, shown(cold), shown(min(cached)))


def memory(folder: Path) -> None:
    # VmHWM is the peak of this process alone; getrusage would inherit its parent's.
    program = """
import re, numpy as np, cold1 as m
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
starts = np.random.default_rng(0).uniform(0, 10, (1_000_000, 3))
m.simulate(starts[:100], [0, 1])
before = peak()
print(m.simulate(starts, [0, 1]).nbytes, peak() - before)
"""
    output, growth = (int(word) / 1e6 for word in in_new_process(folder, program)[1].split())
    print(f"\n1,000,000 Lorenz starts: the output is {output:.0f} MB; peak memory grows by {growth:.0f} MB.")


def main() -> None:
    heyoka.set_nthreads(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        modules = {
            case: write_module(folder / f"model{k}.py", module_source(case.dynamics, case.name))
            for k, case in enumerate(cases())
        }
        for part in (against_heyoka, for_scale, batched_rates, two_threads):
            part(modules)
        first_result(folder)
        memory(folder)


if __name__ == "__main__":
    main()
