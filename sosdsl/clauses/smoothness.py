"""Where equations have poles, kinks or no value. A proof by lifting says nothing about those points."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp

from sosdsl.algebra.intervals import enclose
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.numeric import evaluate
from sosdsl.algebra.sampling import in_all_variables, sample_set
from sosdsl.algebra.sets import Set
from sosdsl.errors import Error
from sosdsl.language.unknown import Unknown

_SAMPLES = 400


@dataclass(frozen=True)
class Hazard:
    """`term` is smooth where `base` is not zero. If `one_sided`, it has no value where `base` is negative."""

    term: sp.Expr
    base: sp.Expr
    one_sided: bool


def hazards(expressions: Iterable[sp.Expr]) -> list[Hazard]:
    return list(
        dict.fromkeys(
            hazard
            for expression in expressions
            for hazard in _hazards(expression)
            if not hazard.base.has(Unknown)
        )
    )


def _hazards(expression: sp.Expr) -> Iterator[Hazard]:
    if expression.is_Atom or isinstance(expression, sp.Tuple):
        return
    if isinstance(expression, sp.log) or (expression.is_Pow and not expression.exp.is_Integer):
        yield Hazard(expression, expression.args[0], one_sided=True)
    elif expression.is_Pow and expression.exp < 0:
        yield Hazard(expression, expression.base, one_sided=False)
    for argument in expression.args:
        yield from _hazards(argument)


def rough(found: list[Hazard], where: Set, layout: Layout) -> list[Hazard]:
    """The hazards that interval arithmetic cannot keep out of the set."""
    box = where.box | {param.symbol: (param.low, param.high) for param in layout.model.params}

    def is_clear(hazard: Hazard) -> bool:
        if not hazard.base.free_symbols & set(where.variables):
            return True
        low, high = enclose(hazard.base.xreplace(where.solved), box)
        return bool(low > 0 or (high < 0 and not hazard.one_sided))

    return [hazard for hazard in found if not is_clear(hazard)]


def refuse_undefined(found: list[Hazard], where: Set, layout: Layout) -> None:
    """Raises if samples show a pole across the set, or a part of it where a term has no value."""
    points = sample_set(where, layout.scaling, _SAMPLES)
    columns = in_all_variables(where, points)
    for hazard in found:
        if hazard.base.free_symbols & set(layout.params):
            continue
        values = evaluate(hazard.base, columns, len(points))
        rounding = 1e-9 * np.nanmax(abs(values), initial=0)
        if (values < -rounding).any() and (hazard.one_sided or (values > rounding).any()):
            fault = "is negative in" if hazard.one_sided else "changes sign in"
            raise Error(
                f"{hazard.term} is not defined on all of this clause's set: {hazard.base} {fault} it. "
                "Narrow the bounds of the states, or the clause with `on {...}`"
            )
