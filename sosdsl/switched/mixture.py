"""A mixture of regressions, and expectation-maximisation for it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.deadline import Deadline
from sosdsl.switched.problem import Problem

_SETTLED = 0.02  # sweeps end when the next would move the entries by this share of their variance
_GRID = np.linspace(0, 1, 6)


@dataclass(frozen=True)
class Mixture:
    """The error r in state i of a step from x has density ∝ exp(−|r/s|ᵖ/p).

    Here s = levels[i]·√(1 + growth²‖x‖₂²), and p is 2 for Gaussian noise, or 4 or 8 for noise with an edge.
    """

    matrices: Floats
    shares: Floats
    levels: Floats
    growth: float
    power: int = 2


@dataclass(frozen=True)
class Sweep:
    """`mixture` is the improved one; the rest describes the one before."""

    mixture: Mixture
    likelihood: float  # its logarithm
    certainty: Floats  # for each mode, how sure it is of its steps: 1 if it shares none
    moved: float


def converge(
    problem: Problem, mixture: Mixture, sweeps: int, deadline: Deadline, learn_growth: bool = False
) -> Sweep:
    """It takes one sweep even if time has run out."""
    earlier = None
    for _ in range(sweeps):
        swept = _sweep(problem, mixture, learn_growth)
        better = swept.mixture
        steady = better.growth == mixture.growth and np.abs(better.levels / mixture.levels - 1).max() < 0.05
        # Where steps are rarely shared, one sweep is all but exact least squares.
        left = min(1.0, 3 * (1 - swept.certainty.min())) if mixture.power == 2 else 1.0
        if (swept.moved * left**2 < _SETTLED and steady) or deadline.remaining <= 0:
            break
        change = better.matrices - mixture.matrices
        if earlier is not None and steady:
            # Overlapping modes converge geometrically and slowly: add the rest of the series (Aitken).
            rate = np.clip((change * earlier).sum((1, 2)) / ((earlier**2).sum((1, 2)) + 1e-300), 0, 0.8)
            better = replace(better, matrices=better.matrices + (rate / (1 - rate))[:, None, None] * change)
        mixture, earlier = better, change if earlier is None else None
    return swept


def _sweep(problem: Problem, mixture: Mixture, learn_growth: bool) -> Sweep:
    """Shares the steps out among the modes, and takes one Newton step on each row of each matrix."""
    (modes, states, columns), power = mixture.matrices.shape, mixture.power
    curvatures = np.zeros((modes, 1 if power == 2 else states, columns, columns))
    pulls, totals, sure = np.zeros((modes, states, columns)), np.zeros(modes), np.zeros(modes)
    levels = mixture.levels[:, None]
    spreads = np.sqrt(1 + mixture.growth**2 * problem.squares) if mixture.growth else np.ones(1)
    stacked, log_shares = (mixture.matrices / levels).reshape(-1, columns), np.log(mixture.shares)[:, None]
    energies = np.empty((states, problem.count))
    likelihood = 0.0
    for piece in problem.pieces(modes):
        x, y = problem.x[:, piece], problem.y[:, piece] / levels
        if mixture.growth:
            x, y = x / spreads[piece], y / spreads[piece]
        scaled = (stacked @ x).reshape(modes, states, -1)
        np.subtract(y, scaled, out=scaled)
        pull = scaled  # the energy |r|ᵖ/p has slope `pull`, and curvature (p − 1)·`bend`
        if power > 2:
            squared = np.minimum(scaled * scaled, 1e6)
            bend = squared if power == 4 else squared * squared * squared
            pull = bend * scaled
        odds = log_shares - np.einsum("jik,jik->jk", pull, scaled) / power
        best = odds.max(axis=0)
        odds = np.exp(np.maximum(odds - best, -200))
        total = odds.sum(axis=0)
        odds /= total
        likelihood += (best + np.log(total)).sum()
        totals += odds.sum(axis=1)
        sure += np.einsum("jk,jk->j", odds, odds)
        pull = pull * odds[:, None]
        energies[:, piece] = np.einsum("jik,jik->ik", pull, scaled)
        pulls += (pull.reshape(modes * states, -1) @ x.T).reshape(pulls.shape)
        if power == 2:
            curvatures += ((odds[:, None] * x).reshape(modes * columns, -1) @ x.T).reshape(curvatures.shape)
        else:
            # The 0.3 keeps a step that alone fixes a direction, and so has no residual, from flying off.
            stiffness = (odds[:, None] * ((power - 1) * bend + 0.3)).reshape(modes * states, -1)
            curvatures += (stiffness @ (x[:, None] * x).reshape(columns**2, -1).T).reshape(curvatures.shape)
    # Solving for the change keeps the old value in each direction that a mode's steps leave open.
    diagonal = np.einsum("...ii->...i", curvatures)
    diagonal += 1e-14 * diagonal + (mixture.levels.max() / float(problem.tolerance.bound)) ** 2 + 1e-300
    change = pulls @ np.linalg.inv(curvatures[:, 0]) if power == 2 else _solve_rows(curvatures, pulls)
    width = 2 * power ** (1 / power) * math.gamma(1 + 1 / power)
    likelihood -= problem.count * np.log(width * mixture.levels).sum() + states * np.log(spreads).sum()
    if learn_growth:
        noise, growth = gaussian_noise(problem, energies * np.square(levels * spreads))
    else:
        noise, growth = mixture.levels * energies.mean(axis=1) ** (1 / power), mixture.growth
    better = Mixture(
        matrices=mixture.matrices + change * levels,
        shares=(totals + 1) / (totals + 1).sum(),
        levels=np.maximum(noise, _least_level(problem, growth)),
        growth=growth,
        power=power,
    )
    return Sweep(better, likelihood, sure / (totals + 1), float((change * pulls).sum()) / change.size)


def _solve_rows(curvatures: Floats, pulls: Floats) -> np.ndarray:
    return np.linalg.solve(curvatures, pulls[..., None])[..., 0]


def nearest_noise(problem: Problem, matrices: Floats) -> Mixture:
    """The matrices, with the Gaussian noise that is likeliest if each step takes its nearest mode."""
    squared = np.square(problem.residuals(matrices))
    nearest = squared[squared.sum(axis=1).argmin(axis=0), :, np.arange(problem.count)].T
    return Mixture(matrices, np.full(len(matrices), 1 / len(matrices)), *gaussian_noise(problem, nearest))


def gaussian_noise(problem: Problem, squared: Floats) -> tuple[Floats, float]:
    """The likeliest levels, and growth on a grid, for squared residuals of shape (states, steps)."""
    top = max(problem.squares.max(), 1e-100)
    span = 100 * top / max(problem.typical_square, 1e-16 * top)
    growths = np.append(0.0, span**_GRID / top)
    spreads = 1 + growths[:, None] * problem.squares
    variances = (1 / spreads) @ squared.T / problem.count + 1e-300
    costs = np.log(variances).mean(axis=1) + np.log(spreads).mean(axis=1)
    costs[0] -= np.log(problem.count) / squared.size  # growth is one more parameter, and must earn its place
    best = costs.argmin()
    growth = math.sqrt(growths[best])
    return np.maximum(np.sqrt(variances[best]), _least_level(problem, growth)), growth


def _least_level(problem: Problem, growth: float) -> float:
    """Exact data still have rounding."""
    size = math.sqrt(problem.typical_square)
    return 1e-12 * size / math.hypot(1, growth * size) + 1e-50
