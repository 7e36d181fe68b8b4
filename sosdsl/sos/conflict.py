"""Proofs that clauses conflict. A failed search for certificates proves nothing; this does.

Each clause, at a point of its set, is a linear inequality in the unknowns. If nonnegative multiples of such
inequalities add up to "a negative number >= 0", no unknowns satisfy them all (Farkas).
"""

from collections.abc import Iterable, Sequence
from itertools import combinations, islice

import numpy as np
from flint import fmpq

from sosdsl.algebra.echelon import Echelon, add_multiple
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.ring import ONE, Form
from sosdsl.clauses.conditions import Condition
from sosdsl.clauses.lower import lower
from sosdsl.deadline import Deadline
from sosdsl.errors import Infeasible
from sosdsl.sos.witnesses import Witness, witnesses

_MOST_SECONDS = 20  # for one linear program
_MOST_SUBSETS = 60
_MOST_SINGLE_POINTS = 30
_MOST_POINTS_SHOWN = 4


def refute(layout: Layout, conditions: Sequence[Condition], deadline: Deadline) -> None:
    """Raises `Infeasible` if a conflict can be proven."""
    pool = witnesses(layout, conditions, deadline)

    def conflict(chosen: Iterable[Witness]) -> list[Witness]:
        deadline.check()
        return _checked_conflict(list(chosen), layout.count, min(_MOST_SECONDS, deadline.remaining))

    def among(claims: Iterable[int]) -> list[Witness]:
        wanted = set(claims)
        return conflict(witness for witness in pool if witness.condition.claim in wanted)

    if not (found := conflict(pool)):
        deadline.check()
        return
    for claim in _claims(found):
        if claim in _claims(found):
            found = among(set(_claims(found)) - {claim}) or found
    # No clause can now be left out, but other clauses might make a smaller conflict.
    fewer = (subset for size in range(1, len(_claims(found))) for subset in combinations(_claims(pool), size))
    found = next(filter(None, map(among, islice(fewer, _MOST_SUBSETS))), found)
    claims = _claims(found)
    points = list(dict.fromkeys(witness.point for witness in pool if witness.condition.claim in claims))
    suspects = dict.fromkeys([*points[:_MOST_SINGLE_POINTS], *(witness.point for witness in found)])
    alone = (
        conflict(w for w in pool if w.point == point and w.condition.claim in claims) for point in suspects
    )
    raise _explained(layout, next(filter(None, alone), found))


def _claims(chosen: list[Witness]) -> list[int]:
    return sorted({witness.condition.claim for witness in chosen})


def _checked_conflict(pool: list[Witness], unknowns: int, seconds: float) -> list[Witness]:
    """A linear program suggests which witnesses to combine; exact arithmetic decides."""
    from scipy.optimize import linprog
    from scipy.sparse import coo_array, diags_array

    for witness in pool:
        if (
            not len(witness.row.columns)
            and witness.row.offset[0] < 0
            and _is_contradiction([witness.exact()])
        ):
            return [witness]
    pool = [witness for witness in pool if len(witness.row.columns)]
    if not any(witness.row.offset[0] < 0 for witness in pool):
        return []
    rows = np.concatenate([np.append(witness.row.columns, unknowns) for witness in pool])
    values = np.concatenate([np.append(witness.row.matrix, witness.row.offset) for witness in pool])
    columns = np.repeat(np.arange(len(pool)), [len(witness.row.columns) + 1 for witness in pool])
    matrix = coo_array((values, (rows, columns)), shape=(unknowns + 1, len(pool))).tocsr()
    for axis in (1, 0, 1, 0):
        scales = diags_array(1 / np.maximum(abs(matrix).max(axis=axis).toarray().ravel(), 1e-300))
        matrix = scales @ matrix if axis else matrix @ scales
    target = np.append(np.zeros(unknowns), -1)
    answer = linprog(
        np.ones(len(pool)),
        A_eq=matrix,
        b_eq=target,
        method="highs-ds",
        options={"time_limit": max(seconds, 0)},
    )
    if answer.status != 0:
        return []
    chosen = [pool[place] for place in np.argsort(-answer.x) if answer.x[place] > 0]
    return chosen if _is_contradiction([witness.exact() for witness in chosen]) else []


def _is_contradiction(forms: list[Form | None]) -> bool:
    """Solves for the multipliers exactly, and checks the sum that they give."""
    known = [form for form in forms if form is not None]
    equations: dict[int, Form] = {ONE: {ONE: fmpq(1)}}
    for place, form in enumerate(known):
        for unknown, weight in form.items():
            equations.setdefault(unknown, {})[place] = weight
    echelon: Echelon[int] = Echelon()
    for equation in equations.values():
        echelon.add(equation, lambda row: min(row.keys() - {ONE}, default=None))
    multipliers = [echelon.solved.get(place, {}).get(ONE, fmpq(0)) for place in range(len(known))]
    total: Form = {}
    for multiplier, form in zip(multipliers, known, strict=True):
        add_multiple(total, multiplier, form)
    return all(multiplier >= 0 for multiplier in multipliers) and set(total) == {ONE} and total[ONE] < 0


def _explained(layout: Layout, conflict: list[Witness]) -> Infeasible:
    model = layout.model
    claims = [lower(layout).claims[index] for index in _claims(conflict)]
    names = [variable.name for variable in model.variables]
    points = list(
        dict.fromkeys(w.point for w in conflict if w.condition.space.free or w.condition.where.solved)
    )
    places = [
        ", ".join(f"{name} = {float(value):.12g}" for name, value in zip(names, point, strict=True))
        for point in points
    ]
    if len(places) > _MOST_POINTS_SHOWN:
        places[_MOST_POINTS_SHOWN:] = [f"{len(places) - _MOST_POINTS_SHOWN} more points"]
    if not any(len(witness.row.columns) for witness in conflict):
        headline = "this clause is false, whatever is fitted" if layout.count else "this clause is false"
    else:
        degree = (
            f" (tried with degree {layout.degree})" if any(p.highest is None for p in model.polys) else ""
        )
        headline = f"no model of this form{degree} satisfies " + (
            "these clauses together" if claims[1:] else "this clause"
        )
    lines = [f"{headline}:", *(f"    line {claim.span.line}: {claim.label}" for claim in claims)]
    if places:
        lines.append(("They clash at " if claims[1:] else "It fails at ") + "; and at ".join(places) + ".")
    lines += [f"Note: {note}." for note in dict.fromkeys(claim.meaning.note for claim in claims) if note]
    return Infeasible("\n".join(lines), claims[-1].span)
