"""Default fits to systems whose rates span decades, as textbook models with params and as bare states.

A fit is right if its solution, by LSODA from its fitted start, is nearer to the true one than the noise is.
"""

import argparse
import time
import warnings
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp
from scipy.integrate import odeint

import sosdsl

TIME_LIMIT = 60
FIRST_NETWORK = 2000  # lower seeds were in view while the method was built


@dataclass(frozen=True)
class Kinetics:
    name: str
    rates: dict[str, str]
    params: dict[str, float]
    start: tuple[float, ...]
    times: np.ndarray
    noise: float = 0.01  # of each state's range

    def text(self, textbook):
        lines = [f"state {', '.join(self.rates)}"]
        if textbook:
            lines += [f"param {', '.join(self.params)} >= 0"]
            lines += [f"{state}' = {rate}" for state, rate in self.rates.items()]
        return "\n".join(lines)

    @property
    def equations(self):
        names = {name: sp.Symbol(name) for name in self.rates} | self.params
        return [sp.sympify(rate, names) for rate in self.rates.values()]

    def solution(self, equations):
        """By LSODA; NaN after a blow-up."""
        states = sp.symbols(list(self.rates))
        equations = sp.Matrix(
            [rate.xreplace({s: sp.Symbol(s.name) for s in rate.free_symbols}) for rate in equations]
        )
        rate, slopes = (
            sp.lambdify(["t_", states], form) for form in ([*equations], equations.jacobian(states))
        )
        found, report = odeint(
            rate,
            self.start,
            self.times,
            Dfun=slopes,
            tfirst=True,
            rtol=1e-9,
            atol=1e-13,
            mxstep=5000,
            full_output=True,
        )
        return found if report["message"] == "Integration successful." else found * np.nan

    def table(self, seed):
        clean = self.solution(self.equations)
        noisy = clean + self.noise * np.ptp(clean, axis=0) * np.random.default_rng(seed).normal(
            size=clean.shape
        )
        return {"t": self.times} | dict(zip(self.rates, noisy.T, strict=True))


def decades(first, last, count):
    return np.append(0, np.geomspace(first, last, count))


def bursts(*spans):
    """Even samples, 25 in each of several ever longer spans."""
    return np.unique(np.concatenate([np.linspace(0, span, 26) for span in spans]).round(12))


def chain(fast):
    rates = {"a": "-k*a", "b": "k*a - m*b"}
    return Kinetics(f"Chain, {fast:g}", rates, {"k": fast, "m": 1}, (1, 0), decades(0.1 / fast, 4, 50))


SYSTEMS = (
    chain(1e2),
    chain(1e4),
    chain(1e6),
    chain(1e9),
    Kinetics("Two decays", {"a": "-k*a", "b": "-m*b"}, {"k": 2e3, "m": 0.05}, (3, 40), bursts(2e-3, 70)),
    Kinetics(
        "Three steps",
        {"a": "-k*a", "b": "k*a - m*b", "c": "m*b - n*c"},
        {"k": 500, "m": 2, "n": 0.01},
        (1, 0, 0),
        decades(2e-4, 400, 70),
    ),
    Kinetics(
        "Two compartments",
        {"a": "-k*a + m*b - n*a", "b": "k*a - m*b"},
        {"k": 3e3, "m": 1e3, "n": 0.4},
        (10, 0),
        decades(2e-5, 40, 60),
    ),
    Kinetics(
        "Enzyme",
        {"s": "-k*s*(1 - c) + m*c", "c": "k*s*(1 - c) - m*c - n*c"},
        {"k": 1e4, "m": 5e3, "n": 1},
        (3, 0),
        decades(3e-6, 12, 80),
    ),
    Kinetics(
        "Dimer and decay",
        {"a": "-2*k*a^2", "b": "k*a^2 - m*b"},
        {"k": 5e4, "m": 0.3},
        (1, 0),
        decades(1e-6, 15, 60),
    ),
    Kinetics(
        "Fast prey",
        {"a": "k*a*(1 - a - b)", "b": "m*a*b - n*b"},
        {"k": 1e3, "m": 0.5, "n": 0.1},
        (0.05, 0.05),
        bursts(8e-3, 25),
    ),
    Kinetics(
        "Robertson",
        {"a": "-k*a + n*b*c", "b": "k*a - n*b*c - m*b^2", "c": "m*b^2"},
        {"k": 0.04, "m": 3e7, "n": 1e4},
        (1, 0, 0),
        decades(1e-5, 1e5, 60),
    ),
    Kinetics(
        "Even samples",
        {"a": "-k*(a - b)", "b": "-m*a"},
        {"k": 40, "m": 0.1},
        (0, 1),
        np.linspace(0, 30, 1500),
    ),
    Kinetics(
        "Unseen transient",
        {"a": "-k*(a - b^2)", "b": "-m*a"},
        {"k": 1e4, "m": 0.5},
        (0, 1),
        np.linspace(0, 10, 60),
    ),
    Kinetics(
        "Van der Pol",
        {"a": "k*(a - a^3/3 - b)", "b": "m*a"},
        {"k": 30, "m": 0.1},
        (2, 0),
        np.linspace(0, 40, 800),
    ),
)


def random_network(seed):
    """Three or four reactions among three species, by mass action, with rates over three to six decades."""
    random = np.random.default_rng(seed)
    while True:
        count, span = random.integers(3, 5), random.uniform(3, 6)
        exponents = random.permutation([0, span, *random.uniform(0, span, count - 2)])
        changes, params, used = dict.fromkeys("abc", "0"), {}, set()
        for name, exponent in zip("kmnp", exponents, strict=False):
            taken = tuple(sorted(random.choice([*"abc"], random.integers(1, 3))))
            made = random.choice([state for state in "abc" if state not in taken], random.integers(2))
            params[name], flux = float(f"{10**exponent:.2g}"), "*".join([name, *taken])
            used.add(taken)
            for sign, states in (("-", taken), ("+", made)):
                for state in states:
                    changes[state] += f" {sign} {flux}"
        times = decades(0.03 / 10**span, 5, random.integers(40, 100))
        start, noise = tuple(random.uniform(0.2, 1, 3).round(2)), random.choice([0.002, 0.01, 0.03])
        system = Kinetics(f"Network {seed}", changes, params, start, times, noise)
        if (
            len(used) == count
            and all(_shows(system, name) for name in params)
            and "0" not in changes.values()
        ):
            return system


def _shows(system, name):
    """Whether doubling a param moves some state by a tenth of its range."""
    clean = system.solution(system.equations)
    doubled = system.solution(
        replace(system, params=system.params | {name: 2 * system.params[name]}).equations
    )
    return (abs(doubled - clean) > 0.1 * np.ptp(clean, axis=0) + 1e-3).any()


def _distance(system, found):
    """The worst state's RMS distance from the true solution, in noise levels."""
    clean = system.solution(system.equations)
    distances = np.sqrt(((found - clean) ** 2).mean(axis=0)) / np.ptp(clean, axis=0)
    return np.nan_to_num(distances.max() / system.noise, nan=np.inf, posinf=np.inf)


def measure(system, seed, textbook):
    """The fit's distance, or NaN if it is undecided, and its time."""
    table, started = system.table(seed), time.process_time()
    try:
        fit = sosdsl.parse(system.text(textbook)).fit(table, time_limit=TIME_LIMIT)
    except sosdsl.Undecided:
        return np.nan, time.process_time() - started
    seconds, fitted = time.process_time() - started, replace(system, start=(*fit.initial[0].values(),))
    return _distance(system, fitted.solution(fit.equations.values())), seconds


def _both_ways(system, seed):
    return (*measure(system, seed, textbook=True), *measure(system, seed, textbook=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=100)
    seeds = range(FIRST_NETWORK, FIRST_NETWORK + parser.parse_args().networks)
    warnings.simplefilter("ignore")
    print("| System | Params: distance, seconds | Bare states |\n|---|---|---|")
    for system in SYSTEMS:
        print(
            "| {} | {:.2f}, {:.1f} | {:.2f}, {:.1f} |".format(system.name, *_both_ways(system, 0)), flush=True
        )
    rows = np.array([_both_ways(random_network(seed), seed) for seed in seeds])
    print(f"\n| {len(rows)} random networks | Right | Wrong | Undecided | Seconds: median, most |")
    print("|---|---|---|---|---|")
    for name, (distances, seconds) in (("Params", rows.T[:2]), ("Bare states", rows.T[2:])):
        print(
            f"| {name} | {(distances < 1).sum()} | {(distances >= 1).sum()} | {np.isnan(distances).sum()} "
            f"| {np.median(seconds):.1f}, {seconds.max():.1f} |"
        )


if __name__ == "__main__":
    main()
