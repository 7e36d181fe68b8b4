"""The true systems behind the synthetic examples, and their noisy samples.

`python -m models.make_data` writes the CSV files again. Each sampler returns a dict of columns, which
`model.fit` takes as it is. Each `*_field` takes one point (n,) or many (k, n).
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.integrate import solve_ivp

from sosdsl.arrays import Floats
from sosdsl.data.write import csv_text
from sosdsl.files import write_whole

Columns = dict[str, NDArray]
Field = Callable[[ArrayLike], Floats]


def disease_field(x: ArrayLike) -> Floats:
    males, females = np.transpose(x)
    return _stack(-0.05 * males + 0.1 * (1 - males) * females, -0.05 * females + 0.1 * (1 - females) * males)


def pendulum_field(x: ArrayLike) -> Floats:
    theta, omega = np.transpose(x)
    return _stack(omega, -np.sin(theta))


def tumour_field(x: ArrayLike) -> Floats:
    size, capacity = np.transpose(x)
    return _stack(0.2 * size * (1 - np.sqrt(size / capacity)), 0.1 * size - 0.2 * size ** (2 / 3) * capacity)


def lorenz_field(point: ArrayLike) -> Floats:
    x, y, z = np.transpose(point)
    return _stack(10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z)


def sir_field(x: ArrayLike) -> Floats:
    """Contacts fall as more people are ill, and immunity wanes."""
    susceptible, infected, recovered = np.transpose(x)
    infection = 0.9 * susceptible * infected * (1 - 0.8 * infected)
    recovery, waning = 0.25 * infected, 0.02 * recovered
    return _stack(waning - infection, infection - recovery, recovery - waning)


def gradient_field(point: ArrayLike) -> Floats:
    """Minus the gradient of x^4/4 - x^2/2 + y^2/2 + 0.3xy."""
    x, y = np.transpose(point)
    return _stack(x - x**3 - 0.3 * y, -y - 0.3 * x)


def contracting_field(point: ArrayLike) -> Floats:
    x, y = np.transpose(point)
    return _stack(-0.5 * x + y - 0.8 * x**3, -x - 0.4 * y - 0.3 * y**3)


def controlled_field(point: ArrayLike, force: ArrayLike) -> Floats:
    x, v = np.transpose(point)
    return _stack(v, -x - 0.5 * x**3 - 0.4 * v + np.asarray(force))


def disease(seed: int = 0, horizon: float = 20.0) -> Columns:
    columns = _samples(disease_field, ("males", "females"), [(0.7, 0.3)], _after_start(horizon, 20))
    del columns["run"]
    return _noisy(columns, seed, {"males'": 1e-4, "females'": 1e-4})


def pendulum(seed: int = 0, horizon: float = 3.0) -> Columns:
    starts = [(np.pi / 4, 0), (0.9 * np.pi, 0)]
    columns = _samples(pendulum_field, ("theta", "omega"), starts, _after_start(horizon, 5))
    del columns["theta'"]  # it is omega, which is measured already
    return _noisy(columns, seed, {"theta": 1e-2, "omega": 1e-2, "omega'": 1e-2})


def tumour(seed: int = 0, horizon: float = 10.0) -> Columns:
    starts = [(1.8, 0.5), (0.1, 1.5), (1.8, 1.5)]
    columns = _samples(tumour_field, ("N", "K"), starts, _after_start(horizon, 20))
    return _noisy(columns, seed, {"N'": 1e-3, "K'": 1e-3})


def lorenz(
    seed: int = 0, horizon: float = 1.0, runs: int = 2, samples: int = 20, noise: float = 0.1
) -> Columns:
    starts = np.random.default_rng([seed, 1]).uniform(0, 10, (runs, 3))
    columns = _samples(lorenz_field, ("x", "y", "z"), starts, _after_start(horizon, samples))
    return _noisy(columns, seed, {"x'": noise, "y'": noise, "z'": noise})


def sir(seed: int = 0, horizon: float = 40.0) -> Columns:
    """States only. The shares come from a survey, so they add up to 1."""
    starts = [(0.98, 0.02, 0), (0.6, 0.1, 0.3)]
    columns = _samples(sir_field, ("S", "I", "R"), starts, np.linspace(0, horizon, 21), rates=False)
    shares = _stack(columns["S"], columns["I"], columns["R"]).clip(0, 1)
    surveyed = np.random.default_rng(seed).multinomial(2000, shares) / 2000
    return columns | dict(zip("SIR", surveyed.T, strict=True))


def gradient(seed: int = 0, horizon: float = 2.0) -> Columns:
    starts = [(1.8, 1.5), (-0.2, 1.8), (0.3, -1.2)]
    columns = _samples(gradient_field, ("x", "y"), starts, np.linspace(0, horizon, 8))
    return _noisy(columns, seed, {"x'": 0.02, "y'": 0.02})


def contracting(seed: int = 0, horizon: float = 5.0) -> Columns:
    starts = [(-0.9, 0.8), (-0.7, 0.9), (-0.9, 0.4)]
    columns = _samples(contracting_field, ("x", "y"), starts, np.linspace(0, horizon, 12))
    return _noisy(columns, seed, {"x'": 0.02, "y'": 0.02})


def controlled(seed: int = 0, horizon: float = 20.0) -> Columns:
    """States only, under a force that changes at every fifth sample."""
    times = np.linspace(0, horizon, 81)
    forces = np.random.default_rng([seed, 1]).uniform(-1, 1, 17).round(2).repeat(5)[: len(times)]
    points = [np.array([1.0, 0.0])]
    for step, force in zip(np.diff(times), forces, strict=False):
        points.append(trajectory(lambda x, u=force: controlled_field(x, u), points[-1], [step])[0])
    x, v = np.transpose(points)
    return _noisy({"t": times, "u": forces, "x": x, "v": v}, seed, {"x": 0.01, "v": 0.01})


def trajectory(field: Field, start: ArrayLike, times: ArrayLike) -> Floats:
    """The states (len(times), n) of the solution that is at `start` at time 0."""
    span = (0, np.max(times))
    return solve_ivp(lambda _, x: field(x), span, start, "DOP853", times, rtol=1e-11, atol=1e-13).y.T


def _after_start(horizon: float, count: int) -> Floats:
    return horizon * np.arange(1, count + 1) / count


def _samples(
    field: Field, names: Sequence[str], starts: ArrayLike, times: Floats, rates: bool = True
) -> Columns:
    runs = [trajectory(field, start, times) for start in np.asarray(starts, dtype=float)]
    points = np.vstack(runs)
    columns = {"run": np.arange(1, len(runs) + 1).repeat(len(times)), "t": np.tile(times, len(runs))}
    columns |= dict(zip(names, points.T, strict=True))
    if rates:
        columns |= {f"{name}'": values for name, values in zip(names, field(points).T, strict=True)}
    return columns


def _noisy(columns: Columns, seed: int, levels: Mapping[str, float]) -> Columns:
    random = np.random.default_rng(seed)
    return columns | {name: random.normal(columns[name], level) for name, level in levels.items()}


def _stack(*columns: ArrayLike) -> Floats:
    return np.stack(columns, axis=-1)


SAMPLERS = (disease, pendulum, tumour, lorenz, sir, gradient, contracting, controlled)


def main() -> None:
    for sampler in SAMPLERS:
        columns = sampler()
        rounded = (
            np.array([float(f"{value:.8g}") if isinstance(value, float) else value for value in column])
            for column in columns.values()
        )
        write_whole(Path(__file__).with_name(f"{sampler.__name__}.csv"), csv_text(list(columns), rounded))


if __name__ == "__main__":
    main()
