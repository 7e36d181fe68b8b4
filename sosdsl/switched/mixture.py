"""A mixture of regressions, and expectation-maximisation for it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.switched.problem import Problem

_SETTLED = 0.02  # sweeps end when the next would move the entries by this share of their variance
_GROWTHS = 6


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


def converge(problem: Problem, mixture: Mixture, sweeps: int, learn_growth: bool = False) -> Sweep:
    earlier = None
    for _ in range(sweeps):
        swept = _sweep(problem, mixture, learn_growth)
        better = swept.mixture
        steady = better.growth == mixture.growth and np.abs(better.levels / mixture.levels - 1).max() < 0.05
        # Where steps are rarely shared, one sweep is all but exact least squares.
        left = min(1.0, 3 * (1 - swept.certainty.min())) if mixture.power == 2 else 1.0
        if swept.moved * left**2 < _SETTLED and steady:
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
    spreads = np.sqrt(1 + mixture.growth**2 * problem.squares)
    energies = np.empty((states, problem.count))
    likelihood = 0.0
    for piece in problem.pieces(modes):
        x, scaled = problem.x[:, piece], problem.residuals(mixture.matrices, piece)
        scaled /= mixture.levels[:, None]
        if mixture.growth:
            x = x / spreads[piece]
            scaled /= spreads[piece]
        energy = np.square(scaled)
        if power > 2:
            squared = np.minimum(energy, 1e6)
            bend = squared if power == 4 else squared * squared * squared
            energy = bend * squared
        odds = np.log(mixture.shares)[:, None] - energy.sum(axis=1) / power
        best = odds.max(axis=0)
        odds = np.exp(np.maximum(odds - best, -200))
        total = odds.sum(axis=0)
        odds /= total
        likelihood += (best + np.log(total)).sum()
        totals += odds.sum(axis=1)
        sure += np.einsum("jk,jk->j", odds, odds)
        energies[:, piece] = np.einsum("jk,jik->ik", odds, energy)
        weighted = odds[:, None] * x
        if power == 2:
            curvatures[:, 0] += weighted @ x.T
        else:
            scaled *= bend
            # The 0.3 keeps a step that alone fixes a direction, and so has no residual, from flying off.
            stiffness = (odds[:, None] * ((power - 1) * bend + 0.3)).reshape(modes * states, -1)
            curvatures += (stiffness @ (x[:, None] * x).reshape(columns**2, -1).T).reshape(curvatures.shape)
        pulls += scaled @ weighted.transpose(0, 2, 1)
    # Solving for the change keeps the old value in each direction that a mode's steps leave open.
    diagonal = np.einsum("...ii->...i", curvatures)
    diagonal += 1e-14 * diagonal + (mixture.levels.max() / float(problem.tolerance.bound)) ** 2 + 1e-300
    change = pulls @ np.linalg.inv(curvatures[:, 0]) if power == 2 else _solve_rows(curvatures, pulls)
    width = 2 * power ** (1 / power) * math.gamma(1 + 1 / power)
    likelihood -= problem.count * np.log(width * mixture.levels).sum() + states * np.log(spreads).sum()
    if learn_growth:
        levels, growth = gaussian_noise(problem, energies * np.square(mixture.levels[:, None] * spreads))
    else:
        levels, growth = mixture.levels * energies.mean(axis=1) ** (1 / power), mixture.growth
    better = Mixture(
        matrices=mixture.matrices + change * mixture.levels[:, None],
        shares=(totals + 1) / (totals + 1).sum(),
        levels=np.maximum(levels, _least_level(problem, growth)),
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
    growths = np.append(0.0, span ** np.linspace(0, 1, _GROWTHS) / top)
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
