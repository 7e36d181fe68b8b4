"""From a model to everything that its fit must prove."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import sympy as sp

from sosdsl.algebra.layout import Layout
from sosdsl.algebra.linearity import NotAffine
from sosdsl.algebra.monomials import monomials
from sosdsl.algebra.sampling import sample_set
from sosdsl.algebra.sets import Set, simplify_set
from sosdsl.clauses.claim import Claim, Meaning, Requirement
from sosdsl.clauses.conditions import Condition, Expander
from sosdsl.clauses.kinds import meaning_of, on_set
from sosdsl.errors import Error, Span
from sosdsl.language.model import Model, Region
from sosdsl.language.unknown import Unknown

_SEARCHED_POINTS = 200


@dataclass(frozen=True, eq=False)
class Lowered:
    """`claims` begin with the model's clauses, in order."""

    claims: tuple[Claim, ...]
    conditions: tuple[Condition, ...]


_lowered: WeakKeyDictionary[Layout, Lowered] = WeakKeyDictionary()


def lower(layout: Layout) -> Lowered:
    if layout not in _lowered:
        _lowered[layout] = _lower(layout)
    return _lowered[layout]


def _lower(layout: Layout) -> Lowered:
    model = layout.model
    claims = (*_clause_claims(model), *_declared_claims(layout))
    expander, conditions = Expander(layout), []
    inhabited: set[Set] = set()
    bounds = tuple((x.symbol, (x.low, x.high)) for x in model.variables)

    def set_of(region: Region, span: Span | None, what: str) -> Set:
        where = simplify_set(bounds, model.domain & region)
        if where is None:
            raise Error(f"{what} is empty", span)
        if where not in inhabited and not len(sample_set(where, layout.scaling, _SEARCHED_POINTS)):
            raise Error(f"{what} seems to be empty: a search found no point in it", span)
        inhabited.add(where)
        return where

    set_of(Region(), model.domain_span, "the domain")
    for index, claim in enumerate(claims):
        for requirement in _loosened(claim):
            # A face is the set with one more equality, which comes first. The set itself must have points.
            region = requirement.region
            whole = replace(region, zero=region.zero[1:]) if requirement.is_face else region
            set_of(whole, claim.span, "the part of the domain that this clause speaks of")
            if (where := simplify_set(bounds, model.domain & region)) is None:
                continue
            try:
                condition = expander.expand(index, requirement, where)
            except NotAffine as error:
                hint = (
                    "; in discrete time, only linear expressions of the next state are"
                    if model.discrete
                    else ""
                )
                raise Error(
                    f"a clause must be affine in the unknowns, but {error.message}{hint}", claim.span
                ) from None
            except Error as error:
                raise Error(error.message, error.span or claim.span) from None
            if condition.poly:
                conditions.append(condition)
    return Lowered(claims, tuple(conditions))


def _clause_claims(model: Model) -> Iterator[Claim]:
    for clause in model.clauses:
        meaning = on_set(meaning_of(clause.statement, clause, model), clause.on)
        yield Claim(clause.name, clause.span, meaning, clause.within)


def _declared_claims(layout: Layout) -> Iterator[Claim]:
    for param in layout.model.params:
        sides = [
            sign * (param.symbol - end)
            for sign, end in ((1, param.low), (-1, param.high))
            if not end.is_infinite
        ]
        if sides:
            meaning = Meaning(
                "the param is within its bounds", tuple(Requirement("nonnegative", g) for g in sides)
            )
            yield Claim(
                f"{param.name} in [{param.low}, {param.high}]".replace("-oo,", "-inf,").replace(
                    " oo]", " inf]"
                ),
                param.span,
                meaning,
                is_clause=False,
            )
    for index, poly in enumerate(layout.model.polys):
        if poly.lowest and layout.is_shifted(poly):
            origin = [sp.S.Zero] * len(poly.variables)
            low_terms = tuple(
                Requirement("zero", Unknown(sp.Integer(index), sp.Tuple(*orders), *origin))
                for orders in monomials(len(origin), poly.lowest - 1)
            )
            label = f"no terms below degree {poly.lowest}"
            yield Claim(label, poly.span, Meaning("the polynomial has " + label, low_terms), is_clause=False)


def _loosened(claim: Claim) -> Iterator[Requirement]:
    """The requirements, each eased by the clause's `within`."""
    for requirement in claim.meaning.requirements:
        if not claim.within:
            yield requirement
            continue
        slack = claim.within * (sp.Add(*[y**2 for y in requirement.directions]) or 1)
        for sign in (1, -1) if requirement.sign == "zero" else (1,):
            yield replace(requirement, sign="nonnegative", expression=slack + sign * requirement.expression)
