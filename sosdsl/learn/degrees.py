"""The degrees that `degree auto` looks at. Each holds all lower ones, among which the evidence chooses."""

from collections.abc import Callable, Iterator

from sosdsl.algebra.layout import Layout
from sosdsl.algebra.scaling import Scaling
from sosdsl.deadline import Deadline
from sosdsl.errors import Error, Infeasible, Undecided
from sosdsl.language.model import Model

_FEW_UNKNOWNS, _MOST_UNKNOWNS = 180, 1500
_USUAL_DEGREE, _HIGHEST_DEGREE = 5, 9


def degrees_to_try(model: Model, scaling: Scaling) -> list[int]:
    """The highest usual degree that is cheap, then higher ones: two at a time, for the sake of odd fields."""

    def within(degree: int, unknowns: int) -> bool:
        try:
            return degree <= _HIGHEST_DEGREE and Layout(model, scaling, degree).count <= unknowns
        except Error:
            return False

    if all(poly.highest is not None for poly in model.polys):
        return [0]
    degree = 1
    while degree < _USUAL_DEGREE and within(degree + 1, _MOST_UNKNOWNS if degree < 3 else _FEW_UNKNOWNS):
        degree += 1
    degrees = [degree]
    while within(degree := degree + (2 if within(degree + 2, _FEW_UNKNOWNS) else 1), _MOST_UNKNOWNS):
        degrees.append(degree)
    return degrees


def first_feasible[Found](
    degrees: Iterator[int], attempt: Callable[[int], Found], deadline: Deadline
) -> Found:
    """The first attempt that succeeds. Only the failure of the highest degree is the model's."""
    degree = next(degrees)
    while True:
        try:
            return attempt(degree)
        except Infeasible, Undecided:
            deadline.check()
            if not (degree := next(degrees, 0)):
                raise
