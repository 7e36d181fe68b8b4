"""Requirements, expanded exactly into polynomials whose coefficients are affine in the unknowns."""

from dataclasses import dataclass

import sympy as sp
from flint import fmpq, fmpq_mpoly

from sosdsl.algebra.atoms import Atom, Lifting
from sosdsl.algebra.intervals import Interval, enclose
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.linearity import NotAffine, nonlinear_params
from sosdsl.algebra.numbers import IRRATIONAL_RADIUS, outward, to_flint
from sosdsl.algebra.ring import FormPoly, Ring, context, form_poly, remainder
from sosdsl.algebra.sets import Set
from sosdsl.clauses.claim import Requirement, Sign
from sosdsl.clauses.space import Coordinate, Range, Space, groebner, normalised
from sosdsl.errors import Error

_UNIT: Range = (fmpq(-1), fmpq(1))
_UNBOUNDED: Range = (None, None)


@dataclass(frozen=True, eq=False)
class Condition:
    """`poly` has the sign on `space`, which covers the set `where` of the user's variables."""

    claim: int
    sign: Sign
    poly: FormPoly
    space: Space
    coordinates: tuple[Coordinate, ...]
    where: Set
    is_face: bool


@dataclass(frozen=True)
class _Variable:
    symbol: sp.Symbol
    coordinate: Coordinate
    bounds: Range  # these become multipliers
    box: Range


class Expander:
    """Expands the requirements of one layout. Equal spaces are one object, so that later work is shared."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._rings: dict[tuple[sp.Symbol, ...], Ring] = {}
        self._states: dict[tuple[sp.Symbol, Interval, Interval], _Variable] = {}
        self._spaces: dict[str, Space] = {}

    def expand(self, claim: int, requirement: Requirement, where: Set) -> Condition:
        expression = requirement.expression.xreplace(where.solved)
        if expression.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I):
            raise Error("an equation or the clause is not defined on this set")
        lifting = Lifting(self._layout.scaling, nonlinear_params([expression], self._layout.params))
        lifted = lifting.lift(expression)
        nonnegative = [lifting.lift(g) for g in where.region.nonnegative]
        zero = [lifting.lift(h) for h in where.region.zero]
        relations = lifting.relations()

        variables = [self._state(symbol, where) for symbol in where.box]
        variables += [_atom(atom, where) for atom in lifting.atoms if not atom.is_constant]
        positions = len(variables)
        variables += [
            _Variable(y, Coordinate(y, sp.S.Zero, sp.S.One), _UNBOUNDED, _UNIT)
            for y in requirement.directions
        ]
        variables += [_atom(atom, where) for atom in lifting.atoms if atom.is_constant]
        symbols = tuple(variable.symbol for variable in variables)
        if symbols not in self._rings:
            self._rings[symbols] = Ring(self._layout, symbols)
        expand = self._rings[symbols].expand

        tagged, inequalities, equalities = (
            expand(lifted),
            list(map(expand, nonnegative)),
            list(map(expand, zero)),
        )
        used = _occurring([tagged, *inequalities, *equalities])
        used |= set(range(positions, positions + len(requirement.directions)))
        while related := [symbol for symbol in relations if symbols.index(symbol) in used]:
            equalities += [expand(relations.pop(symbol)) for symbol in related]
            used |= _occurring(equalities)
        kept = sorted(used)
        self._refuse_nonlinear([variables[index].coordinate.meaning for index in kept])
        equalities = groebner([h for h in equalities if h])
        space = self._space(
            [variables[index] for index in kept],
            sum(index < positions for index in kept),
            len(requirement.directions),
            *([_narrowed(g, kept) for g in polys if g] for polys in (inequalities, equalities)),
        )
        poly = form_poly(remainder(tagged, equalities), kept)
        coordinates = tuple(variables[index].coordinate for index in kept)
        return Condition(claim, requirement.sign, poly, space, coordinates, where, requirement.is_face)

    def _state(self, symbol: sp.Symbol, where: Set) -> _Variable:
        key = (symbol, where.bounds[symbol], where.box[symbol])
        if key not in self._states:
            axis = self._layout.scaling.axes[symbol]
            coordinate = Coordinate(symbol, axis.centre, axis.scale)
            self._states[key] = _Variable(
                symbol, coordinate, _scaled(key[1], coordinate), _scaled(key[2], coordinate)
            )
        return self._states[key]

    def _refuse_nonlinear(self, meanings: list[sp.Expr]) -> None:
        params = self._layout.params
        if held := [str(p) for p in params if any(meaning.has(p) for meaning in meanings)]:
            raise NotAffine(f"it depends nonlinearly on the param {', '.join(held)}")

    def _space(
        self,
        variables: list[_Variable],
        positions: int,
        directions: int,
        inequalities: list[fmpq_mpoly],
        equalities: list[fmpq_mpoly],
    ) -> Space:
        inequalities.sort(key=str)
        key = str((positions, directions, [(v.bounds, v.box) for v in variables], inequalities, equalities))
        if key not in self._spaces:
            bounds = []
            for generator, variable in zip(context(len(variables)).gens(), variables, strict=True):
                low, high = variable.bounds
                bounds += [] if low is None else [normalised(generator - low)]
                bounds += [] if high is None else [normalised(high - generator)]
            box = tuple(variable.box for variable in variables)
            self._spaces[key] = Space(positions, directions, box, (*bounds, *inequalities), tuple(equalities))
        return self._spaces[key]


def _atom(atom: Atom, where: Set) -> _Variable:
    if atom.is_constant:
        error = Coordinate(atom.meaning, atom.scale, atom.scale * IRRATIONAL_RADIUS)
        return _Variable(atom.symbol, error, _UNBOUNDED, _UNIT)
    coordinate = Coordinate(atom.meaning, sp.S.Zero, atom.scale)
    bounds = _scaled(enclose(atom.meaning, where.box), coordinate)
    return _Variable(atom.symbol, coordinate, bounds, bounds)


def _scaled(interval: Interval, coordinate: Coordinate) -> Range:
    """Irrational ends move outward: what is proven on the larger set holds on the true one."""
    low, high = (
        None if end.is_infinite else to_flint((outward(end, side) - coordinate.centre) / coordinate.scale)
        for end, side in zip(interval, (-1, 1), strict=True)
    )
    return low, high


def _occurring(polys: list[fmpq_mpoly]) -> set[int]:
    return {index for poly in polys for index, degree in enumerate(poly.degrees()[:-1]) if degree > 0}


def _narrowed(known: fmpq_mpoly, kept: list[int]) -> fmpq_mpoly:
    terms = {tuple(monomial[index] for index in kept): value for monomial, value in known.terms()}
    return normalised(context(len(kept)).from_dict(terms))
