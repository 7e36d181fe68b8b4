"""How often random satisfiable models end exact, within δ or undecided, and whether any verdict is wrong.

python -m benchmarks.robustness [--count 2000] [--first 0]
"""

import argparse
from collections import Counter

import sosdsl
from benchmarks.random_models import random_model

VIOLATED, REFUTED = "WRONG: a verified clause is violated", "WRONG: called infeasible"


def outcome(seed: int) -> str:
    model = random_model(seed)
    try:
        fit = sosdsl.parse(model.text).fit(model.data, time_limit=60)
    except sosdsl.Infeasible:
        return REFUTED
    except sosdsl.Undecided:
        return "undecided"
    clauses = fit.verify().clauses
    if model.worst_violation(fit.equations) > 1e-9 + max((clause.delta for clause in clauses), default=0):
        return VIOLATED
    return "exact" if all(clause.verdict == "exact" for clause in clauses) else "within δ"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    outcomes = {seed: outcome(seed) for seed in seeds}
    counts = Counter(outcomes.values())
    print("| Outcome | Models | First seeds |\n|---|---|---|")
    for name in ("exact", "within δ", "undecided", VIOLATED, REFUTED):
        examples = [str(seed) for seed in seeds if outcomes[seed] == name != "exact"]
        print(f"| {name} | {counts[name]} | {' '.join(examples[:25])} |")


if __name__ == "__main__":
    main()
