"""Refusing a problem that is too large, from its sizes alone."""

import math
from collections.abc import Sequence

import numpy as np

from sosdsl.algebra.layout import Layout
from sosdsl.algebra.ring import ONE
from sosdsl.clauses.conditions import Condition
from sosdsl.clauses.lower import lower
from sosdsl.errors import Error
from sosdsl.solve.components import merged
from sosdsl.solve.sizes import memory_needed
from sosdsl.sos.degree import points_needed

MOST_BYTES = 3.5e9


def refuse_if_too_large(layout: Layout, degrees: Sequence[tuple[Condition, int]]) -> None:
    """`degrees` pairs each inequality with the degree of its certificate."""
    if not degrees:
        return
    parts = _parts(layout.count, [condition for condition, _ in degrees])
    shapes = [(points_needed(c.space, degree), _blocks(c, degree)) for c, degree in degrees]
    needed = max(
        memory_needed(unknowns, [shapes[i] for i in members], parts=len(parts)) for unknowns, members in parts
    )
    if needed > MOST_BYTES:
        largest = max(range(len(shapes)), key=lambda place: shapes[place][0])
        condition, degree = degrees[largest]
        raise Error(
            f"this fit would need about {needed / 1e9:.3g} GB, past the limit of {MOST_BYTES / 1e9:g} GB: "
            f"it has {layout.count:,} unknowns and {len(degrees):,} inequalities, and this clause alone has "
            f"a certificate of degree {degree} with {shapes[largest][0]:,} terms. Lower the `degree` or the "
            "`certificate degree`, or give each poly only the variables that it needs, as in poly(3, x, y)",
            lower(layout).claims[condition.claim].span,
        )


def _blocks(condition: Condition, degree: int) -> list[tuple[int, int]]:
    """How many Gram blocks there are of each size, at most."""
    space = condition.space
    constraints = len(space.nonnegative)
    counts = (1, constraints, math.comb(constraints, 2))
    return [
        (count, math.comb(space.positions + (degree - used) // 2, space.positions) * max(1, space.directions))
        for used, count in enumerate(counts)
        if count and used <= degree
    ]


def _parts(count: int, conditions: list[Condition]) -> list[tuple[int, list[int]]]:
    """For each part that shares no unknown with another: how many unknowns it has, and its conditions."""
    used = [{j for form in condition.poly.values() for j in form} - {ONE} for condition in conditions]
    labels = merged(np.arange(count), (np.fromiter(unknowns, np.intp) for unknowns in used))
    members: dict[int, list[int]] = {}
    for place, unknowns in enumerate(used):
        members.setdefault(labels[min(unknowns)] if unknowns else -1 - place, []).append(place)
    return [(int((labels == label).sum()), places) for label, places in members.items()]
