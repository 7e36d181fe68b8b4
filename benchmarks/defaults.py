"""Default fits to the paper's experiments, and how often true and false clauses draw a warning."""

from pathlib import Path

import numpy as np

import sosdsl
from benchmarks.textbook import FURTHER_SYSTEMS, TIMES
from models import make_data

MODELS = Path(make_data.__file__).parent
DRAWS = 20
# Each experiment, the time of its last sample, and the rates that are judged.
EXPERIMENTS = (("disease", 20, [0, 1]), ("disease", 1, [0, 1]), ("pendulum", 3, [1]), ("pendulum", 1, [1]))


def experiments():
    print(f"| Experiment | Median field error of {DRAWS} draws | Warnings |\n|---|---|---|")
    for name, horizon, judged in EXPERIMENTS:
        model, errors, warnings = sosdsl.load(MODELS / f"{name}.dyn"), [], 0
        points = np.random.default_rng(0).uniform(
            *((0, 1) if name == "disease" else (-np.pi, np.pi)), (4000, 2)
        )
        truth = getattr(make_data, f"{name}_field")(points)[:, judged]
        for seed in range(DRAWS):
            fit = model.fit(getattr(make_data, name)(seed, horizon))
            errors.append(np.linalg.norm(fit.f(points)[:, judged] - truth) / np.linalg.norm(truth))
            warnings += bool(fit.doubts)
        print(f"| {name}, to t = {horizon} | {np.median(errors):.3f} | {warnings} |", flush=True)


def trajectory(system, seed):
    return {"t": TIMES} | dict(zip(map(str, system.symbols), system.measured(seed).T, strict=True))


def rates(system, seed):
    random = np.random.default_rng(seed)
    points = system.points[:, random.choice(system.points.shape[1], 40)]
    clean = system.field(points)
    noisy = clean + 0.05 * clean.std(axis=1, keepdims=True) * random.normal(size=clean.shape)
    names = [*map(str, system.symbols), *(f"{x}'" for x in system.symbols)]
    return dict(zip(names, [*points, *noisy], strict=True))


def warnings():
    """A false clause is a true one about a slope's sign, turned round."""
    systems = [s for s in FURTHER_SYSTEMS if len(s.texts) == 2 and any(">=" in c for c in s.clauses())]
    print("\n| Data | Fits | Warned, all clauses true | One clause false: named | Another named |")
    print("|---|---|---|---|---|")
    for sampler, draws in ((rates, 8), (trajectory, 4)):
        counts = np.zeros(4, dtype=int)
        for system in systems:
            text = system.model(True)
            true = next(clause for clause in system.clauses() if ">=" in clause)
            wrong = sosdsl.parse(text.replace(true, "false: " + true.replace(">=", "<=")))
            for seed in range(draws):
                data = sampler(system, seed)
                named = ["`false`" in doubt for doubt in wrong.fit(data).doubts]
                counts += 1, bool(sosdsl.parse(text).fit(data).doubts), any(named), not all(named)
        print(f"| {sampler.__name__} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    experiments()
    warnings()
