"""Accuracy: matrices that merely explain the steps can be far from the truth, so maximise the likelihood."""

import itertools
from dataclasses import replace

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.deadline import Deadline
from sosdsl.switched.mixture import Mixture, Sweep, converge, nearest_noise
from sosdsl.switched.problem import Problem, largest, whiten

_SAMPLE, _LARGE_SAMPLE = 1500, 10_000  # choices are made on about this many steps, or if need be this many
_SWEEPS, _FINAL_SWEEPS = 30, 10
_HEAVY_TAILED = 6.0  # the mean fourth power of the standardised residuals; a Gaussian's is 3
_CLEARLY_BETTER = 25.0  # in squared deviations
_REDISTRICTINGS = 6
_MOST_SPLIT_ENTRIES = 256  # a split takes the eigenvectors of a matrix of this size
_ENOUGH_FOR_SHAPE = 200  # fewer steps say too little about the noise to separate modes by
_SIGNIFICANT = 3.0  # in standard errors, of the sign that one mode covers two
_HOPELESS = 20.0  # a split that is this far behind in log-likelihood after a few sweeps is dropped
_CONFUSED = 0.55  # two equal modes are each half sure of their steps
_PAIRED = 0.75  # two modes that have exchanged rows are no surer than this
_DISTINCT = 0.9  # a mode that is less sure of its steps overlaps another


def polish(problem: Problem, matrices: Floats, deadline: Deadline) -> Floats:
    part = sample(problem)
    best = _settle(part, matrices, deadline)
    if len(matrices) > 1 and _kurtosis(part, best.mixture) > _HEAVY_TAILED:
        best = _redistrict(part, best, deadline)
    if len(matrices) > 1 and best.certainty.min() < _DISTINCT and part.count >= _ENOUGH_FOR_SHAPE:
        best = _separate(part, best, deadline)
    if deadline.remaining <= 0:
        return best.mixture.matrices
    if part.count < problem.count and best.certainty.min() < _CONFUSED:
        part = sample(problem, _LARGE_SAMPLE)
        best = _separate(part, _settle(part, best.mixture.matrices, deadline), deadline)
    if part.count < problem.count:
        best = converge(problem, best.mixture, _FINAL_SWEEPS, deadline)
    return best.mixture.matrices


def sample(problem: Problem, size: int = _SAMPLE) -> Problem:
    """Random steps and the largest; choosing by x alone biases nothing."""
    if problem.count < 2 * size:
        return problem
    drawn = np.random.default_rng(0).choice(problem.count, size, replace=False)
    return problem.take(np.union1d(drawn, largest(problem.squares, size // 4)))


def _settle(part: Problem, matrices: Floats, deadline: Deadline) -> Sweep:
    best = converge(part, nearest_noise(part, matrices), _SWEEPS, deadline, learn_growth=True)
    return _flatten(part, best, deadline)


def _flatten(part: Problem, best: Sweep, deadline: Deadline) -> Sweep:
    """Tries noise that does not grow with x, since matrices that are a little off look like such growth."""
    if best.mixture.growth:
        flat = converge(part, replace(best.mixture, growth=0.0), _SWEEPS, deadline)
        if flat.likelihood + np.log(part.count) / 2 > best.likelihood:
            return flat
    return best


def _standardised(part: Problem, mixture: Mixture) -> tuple[Floats, Floats]:
    """x and the residuals, both divided by the noise's spread, and the residuals by its levels too."""
    spreads = np.sqrt(1 + mixture.growth**2 * part.squares)
    return part.x / spreads, part.residuals(mixture.matrices) / spreads / mixture.levels[:, None]


def _kurtosis(part: Problem, mixture: Mixture) -> float:
    squared = np.square(_standardised(part, mixture)[1])
    nearest = squared[squared.sum(axis=1).argmin(axis=0), :, np.arange(part.count)]
    return float(np.square(nearest).mean())


def _redistrict(part: Problem, best: Sweep, deadline: Deadline) -> Sweep:
    """Outlying residuals may mean that one mode serves two regions, such as both walls of a cart.

    So free a mode, halve another's steps by how they depart from the usual mode, and keep what is likelier.
    """
    modes = len(best.certainty)
    for freed, cut in itertools.islice(itertools.permutations(range(modes), 2), _REDISTRICTINGS):
        ranked = np.argsort(best.mixture.shares)
        freed, cut, usual = ranked[[freed, cut, -2 if cut == modes - 1 else -1]]
        x, residuals = _standardised(part, best.mixture)
        misfits = np.square(residuals).sum(axis=1)
        misfits[freed] = np.inf
        misfits[cut] += _CLEARLY_BETTER  # steps that it holds by chance would spoil both halves
        own = np.flatnonzero(misfits.argmin(axis=0) == cut)
        if len(own) < 4 * len(x):
            continue
        pushes = (residuals[usual] - residuals[cut])[:, own]
        centred = pushes - pushes.mean(axis=1, keepdims=True)
        along = np.linalg.eigh(centred @ centred.T)[1][:, -1] @ centred
        low, high = np.quantile(along, [0.3, 0.7])  # the steps between may belong to neither
        matrices = best.mixture.matrices.copy()
        for mode, steps in ((freed, own[along <= low]), (cut, own[along >= high])):
            change = np.linalg.lstsq(x[:, steps].T, residuals[cut][:, steps].T)[0].T
            matrices[mode] = best.mixture.matrices[cut] + best.mixture.levels[:, None] * change
        if (tried := _settle(part, matrices, deadline)).likelihood > best.likelihood + np.log(part.count):
            best = tried
    return best


def _sharpen(part: Problem, best: Sweep, deadline: Deadline) -> Sweep:
    """If the noise has an edge, that tells overlapping modes apart far better than a Gaussian can."""
    for power, sweeps in ((4, 3), (8, _SWEEPS)):
        edged = replace(best.mixture, power=power, levels=best.mixture.levels * 1.2)
        tried = converge(part, edged, sweeps, deadline)
        if not tried.likelihood > best.likelihood + np.log(part.count):
            break
        best = tried
    return best


def _separate(part: Problem, plain: Sweep, deadline: Deadline) -> Sweep:
    """Where modes overlap, one may be spare while another covers two.

    A split is fitted with Gaussian noise, which forgives a poor start, but judged with the noise's edge.
    """
    best = _sharpen(part, plain, deadline)
    for _ in range(len(plain.certainty) - 1):
        for split in _splits(part, plain) if deadline.remaining > 0 else ():
            if (tried := converge(part, split, 4, deadline)).likelihood < plain.likelihood - _HOPELESS:
                continue
            tried = converge(part, tried.mixture, _SWEEPS, deadline)
            if _merit(part, sharp := _sharpen(part, tried, deadline)) > _merit(part, best):
                plain, best = tried, sharp
                break
        else:
            break
    return _flatten(part, best, deadline)


def _merit(part: Problem, sweep: Sweep) -> float:
    """Where the likelihood cannot say which mode is two, a prior on the shares says the most used."""
    return sweep.likelihood + np.log(part.count) * np.log(sweep.mixture.shares).sum()


def _splits(part: Problem, best: Sweep) -> list[Mixture]:
    """The least certain mode, moved beside the one whose residuals vary with x the most, if any clearly do.

    If it only repeats another, it is also tried beside the most used.
    """
    mixture, spare = best.mixture, int(best.certainty.argmin())
    all_x, scaled = _standardised(part, mixture)
    misfits, confused = np.square(scaled).sum(axis=1), best.certainty[spare] < _CONFUSED
    if best.certainty[spare] < _PAIRED:  # it may be one of a pair that is split the wrong way
        misfits[spare] = np.inf
    owners = misfits.argmin(axis=0)
    states, columns = mixture.matrices.shape[1:]
    if states * columns > _MOST_SPLIT_ENTRIES:
        return []
    strengths, splits = {}, {}
    for mode in range(len(scaled)):
        own = np.flatnonzero(owners == mode)
        if mode == spare or len(own) < 4 * columns:
            continue
        x = all_x[:, own]
        whitener = whiten(x, floor=1e-100)
        x, residuals = whitener @ x, scaled[mode][:, own]
        # Two modes A ± D under one matrix add Dx to the residuals: D leads the excess of (r ⊗ x)'s moments.
        scores = (residuals[:, None] * x).reshape(states * columns, -1)
        excess = scores @ scores.T - np.kron(residuals @ residuals.T / len(own), x @ x.T)
        values, vectors = np.linalg.eigh(excess / np.sqrt(len(own)))
        strength = values[-1] / np.square(residuals).mean()
        if strength > (0.0 if confused else _SIGNIFICANT):
            size = np.sqrt(values[-1] / np.sqrt(len(own)) / 2)
            apart = size * mixture.levels[:, None] * vectors[:, -1].reshape(states, columns) @ whitener
            matrices, shares = mixture.matrices.copy(), mixture.shares.copy()
            matrices[[mode, spare]] = matrices[mode] + apart, matrices[mode] - apart
            shares[[mode, spare]] = shares[mode] / 2
            strengths[mode] = strength
            splits[mode] = replace(mixture, matrices=matrices, shares=shares / shares.sum())
    chosen = sorted(splits, key=strengths.__getitem__)[-1:]
    if confused and (usual := int(np.bincount(owners).argmax())) in splits and usual not in chosen:
        chosen.append(usual)
    return [splits[mode] for mode in chosen]
