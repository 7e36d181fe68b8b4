"""Systems with a known field, and the protocol by which a model learned from one noisy run is judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp

TIMES = np.linspace(0, 10, 150)
NOISE = 0.05  # of each state's standard deviation


class _Stalled(Exception):
    pass


def integrate(field, start, times, rtol=1e-7, budget=60_000):
    """The states at `times`, or None if the trajectory blows up."""
    calls = 0

    def rate(_, state):
        nonlocal calls
        calls += 1
        if calls > budget or not abs(state).max() < 1e9:
            raise _Stalled
        return field(state)

    try:
        solution = solve_ivp(rate, times[[0, -1]], start, "LSODA", times, rtol=rtol, atol=rtol * 1e-2)
    except _Stalled:
        return None
    return solution.y.T if solution.success else None


def numeric(symbols, rates):
    """The field as a function of one state, or of states along the first axis."""
    function = sp.lambdify(symbols, list(rates))
    return lambda x: np.array(
        function(*x) if x.ndim == 1 else np.broadcast_arrays(x[0], *function(*x))[1:], float
    )


@dataclass(frozen=True)
class System:
    """Trained on the run from the first start, and tested on that from the second."""

    name: str
    texts: tuple[str, ...]  # the rates, in x0, x1, ...
    starts: tuple[tuple[float, ...], ...]

    @cached_property
    def symbols(self):
        return sp.symbols(f"x0:{len(self.texts)}")

    @cached_property
    def rates(self):
        return [sp.expand(sp.sympify(text, rational=True)) for text in self.texts]

    @cached_property
    def field(self):
        return numeric(self.symbols, self.rates)

    @cached_property
    def runs(self):
        return [integrate(self.field, np.array(start, float), TIMES, 1e-11, 10**6) for start in self.starts]

    @cached_property
    def box(self):
        """Around both runs, padded by a tenth; from 0 where a nonnegative state comes near it."""
        low, high = np.vstack(self.runs).min(axis=0), np.vstack(self.runs).max(axis=0)
        near_zero = (low > -1e-9) & (low < (high - low) / 2)
        return np.where(near_zero, 0, low - (high - low) / 10), high + (high - low) / 10

    @cached_property
    def points(self):
        return np.random.default_rng(0).uniform(*self.box, (4000, len(self.texts))).T

    def measured(self, seed):
        clean = self.runs[0]
        return clean + NOISE * clean.std(axis=0) * np.random.default_rng(seed).normal(size=clean.shape)

    def model(self, with_clauses):
        lines = [
            f"state {x} in [{low:.4g}, {high:.4g}]"
            for x, low, high in zip(self.symbols, *self.box, strict=True)
        ]
        return "\n".join(lines + (self.clauses() if with_clauses else []))

    def clauses(self):
        """Those of a fixed list that the true field satisfies on the box."""
        symbols, rates, (low, high) = self.symbols, self.rates, self.box
        found = []
        if ((low <= 0) & (high >= 0)).all() and all(
            rate.subs(dict.fromkeys(symbols, 0)) == 0 for rate in rates
        ):
            found.append(f"equilibrium ({', '.join('0' for _ in symbols)})")
        mirror = {x: -x for x in symbols}
        if all(sp.expand(rate + rate.xreplace(mirror)) == 0 for rate in rates):
            found.append(
                f"symmetry ({', '.join(map(str, symbols))}) -> ({', '.join(f'-{x}' for x in symbols)})"
            )
        # Drawn past the box and clipped, to reach its faces and corners.
        points = np.random.default_rng(1).uniform(
            low - (high - low) / 4, high + (high - low) / 4, (20_000, len(low))
        )
        points = points.clip(low + 1e-12 * (high - low), high).T
        for x, rate, least, most in zip(symbols, rates, low, high, strict=True):
            if least <= 0 <= most and rate.subs(x, 0) == 0:
                found.append(f"{x}' = 0 on {{{x} = 0}}")
            for y, slopes in zip(
                symbols, numeric(symbols, [rate.diff(y) for y in symbols])(points), strict=True
            ):
                relation = {(True, True): "=", (True, False): ">=", (False, True): "<="}.get(
                    (bool(slopes.min() >= 0), bool(slopes.max() <= 0))
                )
                found += [f"diff({x}', {y}) {relation} 0"] if relation else []
        return found

    def judge(self, field):
        """The relative RMS error of the field on the box, and R² of the second run (−inf on a blow-up)."""
        truth, second = self.field(self.points), self.runs[1]
        error = np.sqrt(((field(self.points) - truth) ** 2).sum() / (truth**2).sum())
        forecast = integrate(field, second[0], TIMES, 1e-9)
        if forecast is None:
            return error, -np.inf
        return error, 1 - ((forecast - second) ** 2).sum() / ((second - second.mean(axis=0)) ** 2).sum()


def _system(name, rates, first, second):
    return System(name, tuple(rates.split(";")), (first, second))


FURTHER_SYSTEMS = (
    _system("Cooling with radiation", "0.3*(1 - x0) + 0.01*(1 - x0**4)", (3.5,), (0.3,)),
    _system("Bistable switch", "0.8*x0 - 0.5*x0**3 + 0.1", (0.05,), (-2.0,)),
    _system("Dimerisation", "1 - 0.6*x0**2 - 0.2*x0", (4.0,), (0.1,)),
    _system(
        "Hopf normal form",
        "0.5*x0 - 2*x1 - x0*(x0**2 + x1**2); 2*x0 + 0.5*x1 - x1*(x0**2 + x1**2)",
        (1.5, 0.0),
        (0.1, 0.2),
    ),
    _system("Cubic oscillator", "-0.1*x0**3 + 2*x1**3; -2*x0**3 - 0.1*x1**3", (1.3, 0.0), (0.0, 0.9)),
    _system("FitzHugh-Nagumo", "3*(x0 - x0**3/3 + x1); -(x0 - 0.2 + 0.2*x1)/3", (-1.0, 1.0), (1.5, -0.5)),
    _system("Prey with crowding", "x0*(2 - 0.3*x0 - x1); x1*(0.8*x0 - 1.2)", (4.0, 0.5), (1.0, 2.5)),
    _system("Mutualism", "x0*(0.8 - x0 + 0.4*x1); x1*(0.5 - 0.8*x1 + 0.3*x0)", (0.05, 1.8), (2.0, 0.2)),
    _system(
        "Two-group epidemic", "-0.5*x0 + 1.2*(1 - x0)*x1; -0.4*x1 + 0.9*(1 - x1)*x0", (0.02, 0.1), (0.9, 0.1)
    ),
    _system("Hardening spring", "x1; -x0 - 0.8*x0**3 - 0.3*x1", (2.0, 0.0), (-0.5, 2.0)),
    _system("Takens-Bogdanov", "x1; -1 + x0**2 - 0.5*x1 - 0.2*x0*x1", (0.6, 0.0), (-1.5, 0.8)),
    _system("Enzyme binding", "-2*x0*(1 - x1) + 0.5*x1; 2*x0*(1 - x1) - 1.3*x1", (3.0, 0.0), (1.5, 0.9)),
    _system("Rigid body", "-1.5*x1*x2; 2*x0*x2; -0.7*x0*x1", (1.0, 0.3, 0.8), (0.4, 1.0, 0.7)),
    _system("Reaction chain", "-0.9*x0; 0.9*x0 - 0.5*x1; 0.5*x1 - 0.2*x2", (5.0, 0.0, 0.0), (2.0, 2.0, 1.0)),
    _system(
        "Rock-paper-scissors",
        "x0*(1 - x0 - 1.6*x1 - 0.2*x2)*4; x1*(1 - x1 - 1.6*x2 - 0.2*x0)*4; x2*(1 - x2 - 1.6*x0 - 0.2*x1)*4",
        (0.9, 0.1, 0.02),
        (0.2, 0.7, 0.4),
    ),
    _system("Sprott B", "2*x1*x2; 2*(x0 - x1); 2*(1 - x0*x1)", (0.5, 1.0, 0.2), (1.2, 0.8, -0.5)),
    _system(
        "Halvorsen",
        "-1.89*x0 - 4*x1 - 4*x2 - x1**2; -1.89*x1 - 4*x2 - 4*x0 - x2**2; -1.89*x2 - 4*x0 - 4*x1 - x0**2",
        (-1.48, -1.51, 2.04),
        (-5.0, 0.0, 0.0),
    ),
    _system(
        "Coupled springs",
        "x1; -3*x0 + x2 - 0.2*x1; x3; x0 - 1.5*x2",
        (1.0, 0.0, -0.3, 0.5),
        (0.0, 1.0, 0.8, 0.0),
    ),
    _system("Damped pendulum", "x1; -3*sin(x0) - 0.25*x1", (2.6, 0.0), (-1.0, 2.0)),
    _system(
        "Saturating predator",
        "2*x0*(1 - x0/3) - 2*x0*x1/(1 + x0); 2.4*x0*x1/(1 + x0) - x1",
        (2.5, 0.4),
        (1.0, 1.5),
    ),
    _system("Gompertz growth", "0.6*x0*log(10/x0)", (0.5,), (13.0,)),
    _system(
        "Neural oscillator",
        "-x0 + 2*tanh(x0) - 2*tanh(x1); -x1 + 2*tanh(x0) + tanh(x1)/2",
        (2.0, -1.5),
        (0.3, 0.2),
    ),
)


def random_system(seed):
    """Two or three states with two to four terms each, up to cubic, whose runs are bounded and lively."""
    random = np.random.default_rng(seed)
    names = [f"x{k}" for k in range(random.integers(2, 4))]

    def term():
        factors = random.choice(names, random.choice(4, p=[0.1, 0.4, 0.3, 0.2]))
        return "*".join([f"({random.choice([-1, 1]) * 10 ** random.uniform(-0.7, 0.5):.2g})", *factors])

    while True:
        texts = tuple(" + ".join(term() for _ in range(random.integers(2, 5))) for _ in names)
        system = System(f"Random {seed}", texts, random.uniform(-2, 2, (2, len(names))).round(1).tolist())
        rough = [integrate(system.field, np.array(start), TIMES, 1e-5, 3000) for start in system.starts]
        if all(run is not None and abs(run).max() < 10 and _lively(run) for run in rough):
            return system


def _lively(run):
    """Every state moves, slowly enough for the samples, and not only at first."""
    reach = np.ptp(run, axis=0)
    resolved = (abs(np.diff(run, axis=0)) < reach / 4).all()
    return (reach > 0.3).all() and resolved and (np.ptp(run[20:], axis=0) > reach / 5).all()
