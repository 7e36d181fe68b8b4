"""Presolved conditions as a program for the solver, and its answers in terms of the conditions."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sosdsl.algebra.monomials import vandermonde
from sosdsl.arrays import Floats
from sosdsl.deadline import Deadline
from sosdsl.solve.program import Affine, Identity, Objective, Program, Solution, Status
from sosdsl.solve.solver import Solver
from sosdsl.sos.nodes import Nodes, nodes_of
from sosdsl.sos.presolve import Inequality, Presolved
from sosdsl.sos.subspace import Subspace


@dataclass(frozen=True)
class Share:
    """An inequality is `scale` times the identity at `place`. Duplicates share one."""

    place: int
    scale: float


@dataclass(frozen=True)
class Candidate:
    """The solver's answer: z, and for each identity the factors of its Gram blocks."""

    compiled: Compiled
    status: Status
    z: Floats
    factors: tuple[tuple[Floats, ...], ...]

    @property
    def rung(self) -> int:
        return self.compiled.presolved.raised

    @property
    def values(self) -> Floats:
        return self.compiled.presolved.subspace.values(self.z)

    def factors_of(self, item: Inequality) -> tuple[Floats, ...]:
        return self.factors[self.compiled.shares[item].place]


def pull_back(objective: Objective, subspace: Subspace) -> Objective:
    kinds = (objective.squares, objective.absolute, objective.largest)
    return Objective(*(tuple(map(subspace.pull_back, parts)) for parts in kinds))


class Compiled:
    def __init__(self, presolved: Presolved, solver: str | None, deadline: Deadline) -> None:
        self.presolved = presolved
        self.shares: dict[Inequality, Share] = {}
        self._solver_name, self._deadline = solver, deadline
        self._nodes: list[Nodes] = []
        self._solvers: dict[float, Solver] = {}
        identities: list[Identity] = []
        size = len(presolved.subspace.free)
        generic = np.random.default_rng(0).uniform(1, 2, size)
        seen: dict[object, int] = {}
        powers_at = cache(lambda nodes, monomials: vandermonde(nodes.points, monomials))
        for item, cone in presolved.cones.items():
            deadline.check()
            nodes, coefficients = nodes_of(cone), item.coefficients
            powers = powers_at(nodes, tuple(item.poly))
            matrix, offset = powers @ coefficients.matrix, powers @ coefficients.offset
            scale = max(matrix.max(initial=0), -matrix.min(initial=0), abs(offset).max())
            matrix /= scale
            values = Affine(coefficients.columns, matrix, offset / scale)
            key = (cone, values.columns.tobytes(), values.at(generic).round(12).tobytes())
            if key not in seen:
                seen[key] = len(identities)
                # Multiples of the set's equalities may take any sign, so each is one more unknown.
                if spare := nodes.free_values.shape[1]:
                    columns = np.append(values.columns, size + np.arange(spare))
                    values = Affine(columns, np.hstack([matrix, nodes.free_values]), values.offset)
                    size += spare
                identities.append(Identity(values, nodes.blocks))
                self._nodes.append(nodes)
            self.shares[item] = Share(seen[key], scale)
        self.program = Program(size, tuple(identities), ())

    def solve(self, objective: Objective, margin: float = 0.0) -> Candidate:
        """With a `margin`, every Gram matrix stays about that far inside its cone."""
        if margin not in self._solvers:
            program = self.program
            if margin:
                pairs = zip(program.identities, self._nodes, strict=True)
                shifted = [
                    _with(i, offset=i.values.offset - margin * nodes.centre_values) for i, nodes in pairs
                ]
                program = replace(program, identities=tuple(shifted))
            self._solvers[margin] = Solver(program, self._solver_name, self._deadline)
        solution = self._solvers[margin].minimise(pull_back(objective, self.presolved.subspace))
        return self._candidate(solution, margin)

    def deepest(self, reach: float, enough: float, tolerance: float) -> tuple[Candidate, float]:
        """The largest margin, up to `enough`, with all unknowns within `reach`. It may be negative.

        An interior-point method ends in the relative interior of the optimal set, so at a margin of 0 what
        is zero in the answer is zero in every solution.
        """
        size = self.program.size
        identities = tuple(
            _with(
                identity,
                columns=np.append(identity.values.columns, size),
                matrix=np.column_stack([identity.values.matrix, -nodes.centre_values]),
            )
            for identity, nodes in zip(self.program.identities, self._nodes, strict=True)
        )
        used = np.unique(np.concatenate([identity.values.columns for identity in identities]))[:-1]
        sides = np.vstack([np.eye(len(used)), -np.eye(len(used))]) / reach
        program = Program(
            size + 1, identities, (Affine(used, sides, np.ones(len(sides))),) if len(used) else ()
        )
        shortfall = Affine(np.array([size]), -np.ones((1, 1)), np.array([enough]))
        solver = Solver(program, self._solver_name, self._deadline)
        solution = solver.minimise(Objective(absolute=(shortfall,)), tolerance)
        return self._candidate(solution, 0.0), float(solution.unknowns[size])

    def _candidate(self, solution: Solution, margin: float) -> Candidate:
        factors = solution.factors
        if margin and solution.status != "infeasible":
            factors = tuple(
                tuple(_widened(group, margin / nodes.total_size) for group in groups)
                for groups, nodes in zip(factors, self._nodes, strict=True)
            )
        return Candidate(
            self, solution.status, solution.unknowns[: len(self.presolved.subspace.free)], factors
        )


def _with(identity: Identity, **changes: np.ndarray) -> Identity:
    return replace(identity, values=replace(identity.values, **changes))


def _widened(factors: Floats, shift: float) -> Floats:
    """Factors of LLᵀ + shift·I."""
    left, singular, _ = np.linalg.svd(factors)
    return left * np.sqrt(singular**2 + shift)[:, None, :]
