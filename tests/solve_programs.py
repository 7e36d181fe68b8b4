"""Programs built by hand for the solver's tests: polynomials on the unit box, in monomials."""

from functools import cache
from itertools import combinations

import numpy as np
import scipy.linalg

from sosdsl.solve.program import Affine, Blocks, Identity, Objective, Program


@cache
def exponents(variables, degree):
    if variables == 0:
        return np.zeros((1, 0), dtype=int)
    rows = [
        (power, *rest) for power in range(degree + 1) for rest in exponents(variables - 1, degree - power)
    ]
    return np.array(sorted(rows, key=sum))


def monomials(points, degree, along=None):
    """Values of each monomial, or of its derivative along one variable."""
    powers = exponents(points.shape[1], degree)
    if along is None:
        return np.prod(points[:, None] ** powers, axis=2)
    lowered = np.maximum(powers - np.eye(points.shape[1], dtype=int)[along], 0)
    return powers[:, along] * np.prod(points[:, None] ** lowered, axis=2)


def orthonormal(points, degree):
    return np.linalg.qr(monomials(2 * points - 1, degree))[0] * np.sqrt(len(points))


@cache
def box_cone(variables, degree):
    """Points that determine a polynomial of this degree, and the blocks that prove it nonnegative."""
    count = len(exponents(variables, degree))
    candidates = (1 + np.cos(np.pi * np.random.default_rng(0).random((5 * count, variables)))) / 2
    points = candidates[scipy.linalg.qr(orthonormal(candidates, degree).T, pivoting=True)[2][:count]]
    faces = [*points.T, *(1 - points.T)]
    if degree % 2:
        return points, (Blocks(orthonormal(points, degree // 2), np.array(faces)),)
    cone = [Blocks(orthonormal(points, degree // 2), np.ones((1, count)))]
    if degree:
        pairs = [g * h for g, h in combinations(faces, 2)] if degree == 2 else 4 * (points * (1 - points)).T
        cone.append(Blocks(orthonormal(points, degree // 2 - 1), np.array(pairs)))
    return points, tuple(cone)


def affine(matrix, offset=0.0, first=0):
    matrix = np.atleast_2d(np.asarray(matrix, dtype=float))
    return Affine(first + np.arange(matrix.shape[1]), matrix, offset + np.zeros(len(matrix)))


def cooperative(states, degree, rows, noise, seed=0):
    """A network on an invariant box with nonnegative cross-derivatives: program, objective and true z."""
    random = np.random.default_rng(seed)
    samples = random.random((rows, states))
    design = monomials(samples, degree)
    width = design.shape[1]
    place = {tuple(powers): index for index, powers in enumerate(exponents(states, degree))}
    unit = np.eye(states, dtype=int)
    face_points, face_cone = box_cone(states - 1, degree)
    slope_points, slope_cone = box_cone(states, degree - 1)
    truth, identities, squares = np.zeros((states, width)), [], []
    for state in range(states):
        source, rate = (state + 1) % states, random.uniform(0.5, 1)
        truth[state, place[tuple(unit[state])]] = -random.uniform(0.3, 0.6)
        truth[state, place[tuple(unit[source])]] = rate
        truth[state, place[tuple(unit[source] + unit[state])]] = -rate
        for side in (0, 1):
            inward = (1 - 2 * side) * monomials(np.insert(face_points, state, side, axis=1), degree)
            identities.append(Identity(affine(inward, first=state * width), face_cone))
        for other in set(range(states)) - {state}:
            slopes = monomials(slope_points, degree, along=other)
            identities.append(Identity(affine(slopes, first=state * width), slope_cone))
        rates = design @ truth[state] + noise * random.standard_normal(rows)
        squares.append(affine(design, -rates, first=state * width))
    return Program(truth.size, tuple(identities), ()), Objective(tuple(squares)), truth.ravel()


def certificate_quality(program, solution):
    """The largest residual of an identity, relative to its terms, and the least eigenvalue of any Q."""
    residual, least = 0.0, np.inf
    for identity, factors in zip(program.identities, solution.factors, strict=True):
        values = identity.values.at(solution.unknowns)
        size = max(1.0, (abs(identity.values.matrix) @ abs(solution.unknowns[identity.values.columns])).max())
        for blocks, factor in zip(identity.cone, factors, strict=True):
            values = values - (blocks.weights * ((blocks.basis @ factor) ** 2).sum(axis=2)).sum(axis=0)
            least = min(least, np.linalg.svd(factor, compute_uv=False).min() ** 2)
        residual = max(residual, abs(values).max() / size)
    return residual, least
