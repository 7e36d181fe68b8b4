"""From a model to everything that its fit must prove."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import sympy as sp

from sosdsl.algebra.intervals import sides
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.linearity import NotAffine
from sosdsl.algebra.monomials import monomials
from sosdsl.algebra.sampling import finds_a_point
from sosdsl.algebra.sets import Set, simplify_set
from sosdsl.clauses.claim import Claim, Meaning, Requirement
from sosdsl.clauses.conditions import Condition, Expander
from sosdsl.clauses.kinds import meaning_of, on_set
from sosdsl.clauses.smoothness import hazards, refuse_undefined, rough
from sosdsl.errors import Error, Span, Undecided
from sosdsl.language.model import Model, Region
from sosdsl.language.unknown import Unknown

_SEARCHED_POINTS = (2, 200)
_OWN_SET = "the part of the domain that this clause speaks of"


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
    lowering, claims, conditions = _Lowering(layout), [], []
    with _blamed_on(layout.model.domain_span, layout.model):
        lowering.inhabited(Region(), "the domain")
    for index, claim in enumerate([*_clause_claims(layout.model), *_declared_claims(layout)]):
        with _blamed_on(claim.span, layout.model):
            lowering.refuse_singular(claim)
            claims.append(lowering.with_proviso(claim))
            conditions += [condition for condition in lowering.conditions(index, claim) if condition.poly]
    return Lowered(tuple(claims), tuple(conditions))


@contextmanager
def _blamed_on(span: Span | None, model: Model) -> Iterator[None]:
    try:
        yield
    except NotAffine as error:
        is_equation = span is not None and re.search(r"'\s*=", span.line_text)
        hint = ". In discrete time, only linear expressions of the next state are" if model.discrete else ""
        hint += ". An equation has the rate alone on its left, as in x' = force/m" if is_equation else ""
        raise Error(f"a clause must be affine in the unknowns, but {error.message}{hint}", span) from None
    except Error as error:
        raise type(error)(error.message, error.span or span) from None


class _Lowering:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._expander = Expander(layout)
        self._bounds = tuple((x.symbol, (x.low, x.high)) for x in layout.model.variables)
        self._hazards = hazards(layout.model.equations)
        self._has_points: dict[Set, bool] = {}

    def _set(self, region: Region, beyond_domain: bool = False) -> Set | None:
        whole = region if beyond_domain else self._layout.model.domain & region
        distinct = (tuple(dict.fromkeys(kind)) for kind in (whole.nonnegative, whole.zero))
        return simplify_set(self._bounds, Region(*distinct))

    def _is_inhabited(self, where: Set) -> bool:
        if where not in self._has_points:
            searches = (finds_a_point(where, self._layout.scaling, count) for count in _SEARCHED_POINTS)
            self._has_points[where] = where.region == Region() or any(searches)
        return self._has_points[where]

    def inhabited(self, region: Region, what: str, beyond_domain: bool = False) -> Set:
        where = self._set(region, beyond_domain)
        if where is None:
            raise Error(f"{what} is empty")
        if not self._is_inhabited(where):
            raise Error(f"{what} seems to be empty: a search found no point in it")
        return where

    def refuse_singular(self, claim: Claim) -> None:
        for region in claim.meaning.singular:
            if (where := self._set(region)) and self._is_inhabited(where):
                raise Undecided(
                    "the gradient of a face vanishes on it, so the face test would prove nothing. "
                    "Describe the set by other inequalities, as {x >= 0} for {x^3 >= 0}"
                )

    def with_proviso(self, claim: Claim) -> Claim:
        """Checks that the claim's sets have points, and that its terms have values there."""
        is_rough = False
        for requirement in claim.meaning.requirements if claim.is_clause else ():
            where = self.inhabited(requirement.region, _OWN_SET, requirement.beyond_domain)
            if found := rough(self._hazards + hazards([requirement.expression]), where, self._layout):
                is_rough = True
                if requirement.sign == "nonnegative":
                    refuse_undefined(found, where, self._layout)
        return replace(claim, proviso=claim.meaning.if_rough) if is_rough else claim

    def conditions(self, index: int, claim: Claim) -> Iterator[Condition]:
        for requirement in _loosened(claim):
            face = Region() if requirement.face is None else Region(zero=(requirement.face,))
            if where := self._set(face & requirement.region, requirement.beyond_domain):
                yield self._expander.expand(index, requirement, where)


def _clause_claims(model: Model) -> Iterator[Claim]:
    for clause in model.clauses:
        meaning = on_set(meaning_of(clause.statement, clause, model), clause.on)
        yield Claim(clause.name, clause.span, meaning, clause.within)


def _declared_claims(layout: Layout) -> Iterator[Claim]:
    for param in layout.model.params:
        if bounds := tuple(Requirement("nonnegative", g) for g in sides(param.symbol, param.low, param.high)):
            ends = ", ".join(str(float(end) if end.is_infinite else end) for end in (param.low, param.high))
            meaning = Meaning("the param is within its bounds", bounds, needs_exact=True)
            yield Claim(f"{param.name} in [{ends}]", param.span, meaning, is_clause=False)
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
