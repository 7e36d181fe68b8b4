"""How often the bootstrap's 90% intervals hold the true params, over seeded data sets."""

import argparse

import numpy as np

import sosdsl
from models.make_data import trajectory


def logistic(random):
    """15 noisy states, and params that enter nonlinearly."""
    times = np.linspace(0, 10, 15)
    true = 50 / (1 + (50 / 3 - 1) * np.exp(-0.8 * times))
    return {"t": times, "x": random.normal(true, 1.5)}


def oscillator(random):
    """12 noisy rates."""
    x, v = random.uniform(-1, 1, (2, 12))
    return {"x": x, "v": v, "v'": random.normal(-2 * x - 0.5 * v, 0.1)}


def epidemic(random):
    """14 noisy counts of the ill; those at risk are hidden."""
    times = np.arange(14.0)
    true = trajectory(lambda x: [-1.7 * x[0] * x[1], 1.7 * x[0] * x[1] - 0.45 * x[1]], (0.99, 0.01), times)
    return {"t": times, "I": random.normal(true[:, 1], 0.015)}


STUDIES = {
    oscillator: ("state x, v\nparam k, c >= 0\nx' = v\nv' = -k*x - c*v", {"k": 2, "c": 0.5}),
    logistic: ("state x >= 0\nparam r, K >= 0\nx' = r*x*(1 - x/K)", {"r": 0.8, "K": 50}),
    epidemic: (
        "state S, I in [0, 1]\nparam beta, gamma >= 0\nS' = -beta*S*I\nI' = beta*S*I - gamma*I\n"
        "hidden S\ninitial S = 1 - I",
        {"beta": 1.7, "gamma": 0.45},
    ),
}


def covered(sample, sets, refits):
    """For each data set, whether each param's interval holds the truth."""
    text, truth = STUDIES[sample]
    model, hits = sosdsl.parse(text), []
    for seed in range(sets):
        fit = model.fit(sample(np.random.default_rng([1, seed])))
        intervals = fit.bootstrap(refits, seed=seed).intervals(0.9)
        hits.append([intervals[name][0] <= value <= intervals[name][1] for name, value in truth.items()])
    return np.array(hits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100, help="data sets for each model")
    # The least and the greatest of 19 draws bound exactly 90% of their distribution, on average.
    parser.add_argument("--refits", type=int, default=19)
    arguments = parser.parse_args()
    print("| Model | Coverage of each param | Both |\n|---|---|---|")
    means = []
    for sample, (_, truth) in STUDIES.items():
        shares = covered(sample, arguments.sets, arguments.refits).mean(axis=0)
        each = ", ".join(f"{name} {share:.0%}" for name, share in zip(truth, shares, strict=True))
        print(f"| {sample.__name__} | {each} | {shares.mean():.1%} |", flush=True)
        means.append(shares.mean())
    chance = np.sqrt(0.9 * 0.1 / arguments.sets)
    print(f"\nIn all {np.mean(means):.1%} (target: 85 to 95%). Standard error of one param's: {chance:.1%}.")


if __name__ == "__main__":
    main()
