"""How often true and false clauses draw a warning."""

import numpy as np

import sosdsl
from benchmarks.textbook import FURTHER_SYSTEMS, TIMES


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
    print("| Data | Fits | Warned, all clauses true | One clause false: named | Another named |")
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
    warnings()
