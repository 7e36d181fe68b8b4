"""The SDP of a `networks.Problem` in CVXPY, written as an expert would, and in SumOfSquares.py."""

import time
import warnings

import cvxpy as cp
import numpy as np
import picos
import sympy as sp
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from SumOfSquares import SOSProblem, poly_variable

from benchmarks.networks import as_matrix, design, exponents, product


def independent_equations(problem):
    states = problem.rates.shape[1]
    joined = np.eye(states)
    for condition in problem.conditions:
        joined[min(condition.images), list(condition.images)] = 1
    labels = connected_components(joined, directed=False)[1]
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def degree_of(poly):
    return max(map(sum, poly))


def certificate_degree(condition):
    curved = condition.region.curved or condition.region.zero
    return condition.degree + (condition.degree % 2 if curved else 0)


def certificate_maps(region, degree, lean):
    """For each size of Gram block, the map from their entries to coefficients; and the free multipliers'."""
    by_size = {}
    for multiplier in region.multipliers(degree, lean):
        if degree >= degree_of(multiplier):
            basis = np.array(
                list(exponents(region.variables, (degree - degree_of(multiplier)) // 2)), dtype=int
            )
            squares = map(tuple, (basis[:, None] + basis).reshape(len(basis) ** 2, -1).tolist())
            by_size.setdefault(len(basis), []).extend(product({square: 1}, multiplier) for square in squares)
    free = [
        product({p: 1}, h) for h in region.zero for p in exponents(region.variables, degree - degree_of(h))
    ]
    maps = {size: as_matrix(polys, region.variables, degree) for size, polys in by_size.items()}
    return maps, as_matrix(free, region.variables, degree)


def _sdp(problem, equations, matrix, maps, lean):
    """One variable for all blocks of a size and one sparse equality, which keeps CVXPY's own time small."""
    width = matrix.shape[1]
    conditions = [condition for condition in problem.conditions if min(condition.images) in equations]
    c = cp.Variable(len(equations) * width)
    rows, chosen = [], []
    for condition in conditions:
        region, degree = condition.region, certificate_degree(condition)
        if (id(region), degree) not in maps:
            maps[id(region), degree] = certificate_maps(region, degree, lean)
        chosen.append(maps[id(region), degree])
        images = [condition.images.get(state, [{}] * width) for state in equations]
        rows.append(sparse.hstack([as_matrix(image, region.variables, degree) for image in images]))
    remainder, constraints = sparse.vstack(rows) @ c, []
    for size in {size for blocks, _ in chosen for size in blocks}:
        entries = sparse.block_diag(
            [blocks.get(size, np.empty((free.shape[0], 0))) for blocks, free in chosen]
        )
        count = entries.shape[1] // size**2
        if size == 1:
            remainder -= entries @ cp.Variable(count, nonneg=True)
        else:
            remainder -= entries @ cp.vec(cp.Variable((count, size, size), PSD=True), order="C")
    if (free := sparse.block_diag([free for _, free in chosen])).shape[1]:
        remainder -= free @ cp.Variable(free.shape[1])
    constraints.append(remainder == 0)
    own = {state: c[place * width : (place + 1) * width] for place, state in enumerate(equations)}
    for state in own:
        if fixed := [(row, value) for owner, row, value in problem.values if owner == state]:
            lefts, rights = map(np.array, zip(*fixed, strict=True))
            constraints.append(lefts @ own[state] == rights)
    return c, own, constraints


def cvxpy_fit(problem, solver, lean=False, seconds=np.inf, squared=True, **settings):
    """The status, and a column of coefficients for each state if there are any. Splits by equation."""
    matrix, maps = design(problem.points, problem.degree), {}
    orthogonal, triangle = np.linalg.qr(matrix)
    coefficients, statuses = np.zeros((matrix.shape[1], problem.rates.shape[1])), set()
    end = time.perf_counter() + seconds
    for equations in independent_equations(problem):
        c, own, constraints = _sdp(problem, equations, matrix, maps, lean)
        if problem.loss == "l1":
            misfit = sum(cp.norm1(matrix @ own[state] - problem.rates[:, state]) for state in own)
        else:
            misses = cp.hstack([triangle @ own[i] - orthogonal.T @ problem.rates[:, i] for i in own])
            misfit = cp.sum_squares(misses) if squared else cp.norm(misses)
        sdp = cp.Problem(cp.Minimize(misfit), constraints)
        if (left := end - time.perf_counter()) <= 0:
            return "user_limit", None
        if left < np.inf:
            settings["time_limit_secs" if solver == "SCS" else "time_limit"] = left
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                sdp.solve(solver=solver, **settings)
        except cp.SolverError:
            return "failed", None
        if c.value is None or sdp.status == "user_limit":
            return sdp.status, None
        statuses.add(sdp.status)
        coefficients[:, equations] = c.value.reshape(len(equations), -1).T
    return max(statuses, key=len), coefficients


def _expression(poly, symbols):
    return sp.Poly.from_dict(poly, *symbols).as_expr() if poly else 0


def sum_of_squares_fit(problem):
    """The same SDP in SumOfSquares.py, split by equation. Only for uncoupled l2 problems on polytopes."""
    orthogonal, triangle = np.linalg.qr(design(problem.points, problem.degree))
    columns = []
    for state, rates in enumerate(problem.rates.T):
        sdp, unknowns = SOSProblem(), sp.symbols(f"c:{triangle.shape[1]}")
        for number, condition in enumerate(problem.conditions):
            if state not in condition.images:
                continue
            symbols = list(sp.symbols(f"y:{condition.region.variables}"))
            pairs = zip(unknowns, condition.images[state], strict=True)
            terms = [unknown * _expression(image, symbols) for unknown, image in pairs]
            for place, multiplier in enumerate(condition.region.multipliers(condition.degree, lean=False)):
                degree = (condition.degree - degree_of(multiplier)) // 2 * 2
                square = poly_variable(f"s{number}_{place}", symbols, degree)
                if degree:
                    sdp.add_sos_constraint(square, symbols)
                else:
                    sdp.add_constraint(sdp.sp_to_picos(square) >= 0)
                terms.append(-square * _expression(multiplier, symbols))
            for coefficient in sp.Poly(sp.Add(*terms), *symbols).coeffs():
                sdp.add_constraint(sdp.sp_to_picos(coefficient) == 0)
        c = picos.block([[sdp[unknown]] for unknown in unknowns])
        sdp.set_objective("min", abs(picos.Constant(triangle) * c - picos.Constant(orthogonal.T @ rates)))
        sdp.solve(solver="cvxopt", primals=None, rel_ipm_opt_tol=1e-4)
        columns.append(np.ravel(c.np))
    return "optimal", np.transpose(columns)
