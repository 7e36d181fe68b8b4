"""The entry point: a program, prepared once and solved for many objectives."""

import numpy as np
import picos

from sosdsl.arrays import Floats
from sosdsl.deadline import Deadline
from sosdsl.errors import Error
from sosdsl.solve.formulation import GramProblem
from sosdsl.solve.layout import Layout
from sosdsl.solve.parts import Part, split
from sosdsl.solve.program import Objective, Program, Solution, Status
from sosdsl.solve.standard import layout_of, least_squares, standardise

OWN_NAME = "sosdsl"
DEFAULT_TOLERANCE = 1e-6


def check_solver_name(name: str | None) -> None:
    """Raises unless `name` is None, "sosdsl" or an installed PICOS solver."""
    if name is None or name == OWN_NAME:
        return
    installed = [OWN_NAME, *picos.available_solvers()]
    if name not in installed:
        fault = "is not installed" if name in picos.solvers.all_solvers() else "is unknown"
        raise Error(f"the solver '{name}' {fault}; choose from {', '.join(installed)}")


class Solver:
    def __init__(self, program: Program, name: str | None, deadline: Deadline) -> None:
        check_solver_name(name)
        self.program, self.name, self.deadline = program, name, deadline
        self._layouts: dict[tuple[object, ...], Layout] = {}

    def minimise(self, objective: Objective, tolerance: float = DEFAULT_TOLERANCE) -> Solution:
        """Stops when each independent part is within `tolerance` of its optimum, relative to its value."""
        self.deadline.check()
        unknowns = np.zeros(self.program.size)
        factors: list[tuple[Floats, ...]] = [()] * len(self.program.identities)
        statuses: set[Status] = set()
        shapes: dict[tuple[object, ...], list[Part]] = {}
        for part in split(self.program, objective):
            if part.only_squares:
                unknowns[part.columns] = least_squares(part)
            else:
                shapes.setdefault(part.shape, []).append(part)
        for shape, parts in shapes.items():
            if shape not in self._layouts:
                self._layouts[shape] = layout_of(parts[0])
            layout = self._layouts[shape]
            batch = standardise(parts, layout)
            outcomes = GramProblem(batch, tolerance, self.deadline.check).solve_structured()
            for index, (part, outcome) in enumerate(zip(parts, outcomes, strict=True)):
                statuses.add(outcome.status)
                unknowns[part.columns] = batch.unwhiten[index] @ outcome.unknowns
                row = 0
                for place, blocks in zip(part.identities, layout.blocks(outcome.factors), strict=True):
                    factors[place] = tuple(np.sqrt(batch.row_scales[index, row]) * group for group in blocks)
                    row += len(self.program.identities[place].values.offset)
        status: Status = (
            "infeasible" if "infeasible" in statuses else "stalled" if "stalled" in statuses else "optimal"
        )
        return Solution(status, unknowns, tuple(factors))
