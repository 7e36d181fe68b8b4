"""Requirements, expanded exactly into polynomials whose coefficients are affine in the unknowns."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp
from flint import fmpq, fmpq_mpoly

from sosdsl.algebra.atoms import Atom, Lifting, is_algebraic, with_like_terms_alike
from sosdsl.algebra.envelopes import envelopes
from sosdsl.algebra.intervals import Interval, enclose, moderated
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.linearity import NotAffine, nonlinear_params
from sosdsl.algebra.numbers import IRRATIONAL_RADIUS, outward, to_flint
from sosdsl.algebra.ring import ONE, FormPoly, Ring, context, form_poly, remainder
from sosdsl.algebra.scaling import Axis, axis_for
from sosdsl.algebra.sets import Set
from sosdsl.clauses.claim import Requirement, Sign
from sosdsl.clauses.space import Coordinate, Range, Space, groebner, normalised
from sosdsl.errors import Error
from sosdsl.language.unknown import Unknown

_SMALL_SET = 1 / 8  # of the scale of a state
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
    is_rescaled: bool  # a positive factor was left out, so a δ would be in no known units

    @property
    def is_known(self) -> bool:
        """Whether it is free of unknowns."""
        return all(form.keys() == {ONE} for form in self.poly.values())

    @property
    def is_lifted(self) -> bool:
        return any(
            not coordinate.meaning.is_Symbol for coordinate in self.coordinates[: self.space.positions]
        )


@dataclass(frozen=True)
class _Variable:
    symbol: sp.Symbol
    coordinate: Coordinate
    bounds: Range  # these become multipliers
    box: Range
    axis: Axis | None = None


class Expander:
    """Expands the requirements of one layout. Equal spaces are one object, so that later work is shared."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._rings: dict[object, Ring] = {}
        self._states: dict[tuple[sp.Symbol, Interval, Interval], _Variable] = {}
        self._sets: dict[Set, list[_Variable]] = {}
        self._polynomial_sets: set[Set] = set()
        self._spaces: dict[str, Space] = {}
        self._known_spaces: dict[tuple[object, ...], Space] = {}  # by set and variables

    def expand(self, claim: int, requirement: Requirement, where: Set) -> Condition:
        written = requirement.expression.xreplace(where.solved)
        if written.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I):
            place = ", ".join(f"{symbol} = {value}" for symbol, value in where.solved.items())
            raise Error(f"an equation or the clause is not defined at {place}; keep the set away from there")
        is_equality = requirement.sign == "zero"
        fixed = nonlinear_params([written], self._layout.params)
        signed = self._without_signed_factors(written, fixed, where)
        lifting = Lifting(self._layout.scaling, fixed)
        lifted = lifting.lift(with_like_terms_alike(signed) if is_equality else signed)
        nonnegative, zero = self._lifted_region(where, lifting)
        enveloped = [
            a for a in lifting.atoms if not (is_equality or a.is_constant or is_algebraic(a.meaning))
        ]
        facts = {a.symbol: [lifting.lift(g) for g in envelopes(a.meaning, where.box)] for a in enveloped}
        relations = lifting.relations()

        if where not in self._sets:
            self._sets[where] = [self._state(symbol, where) for symbol in where.box]
        variables = self._sets[where] + [_atom(atom, where) for atom in lifting.atoms if not atom.is_constant]
        positions = len(variables)
        variables += map(_direction, requirement.directions)
        variables += [_atom(atom, where) for atom in lifting.atoms if atom.is_constant]
        expand = self._ring(variables).expand

        # Only the variables that occur are kept, with what is known of the atoms among them.
        tagged, inequalities, equalities = expand(lifted), [*map(expand, nonnegative)], [*map(expand, zero)]
        kept: set[int] = set()
        directions = set(range(positions, positions + len(requirement.directions)))
        while new := (_occurring([tagged, *inequalities, *equalities]) | directions) - kept:
            kept |= new
            for symbol in (variables[index].symbol for index in sorted(new)):
                inequalities += map(expand, facts.get(symbol, ()))
                equalities += [expand(relations[symbol])] if symbol in relations else []
        order = sorted(kept)
        self._refuse_nonlinear([variables[index].coordinate.meaning for index in order])
        equalities = groebner([h for h in equalities if h])
        if relations and any(h.is_constant() for h in equalities):
            raise Error("an equation or the clause has a pole all over this set, or over one of its faces")
        chosen = [variables[index] for index in order]
        key = (where, *(variable.symbol for variable in chosen))
        if key not in self._known_spaces:
            self._known_spaces[key] = self._space(
                chosen,
                sum(index < positions for index in order),
                len(directions),
                *([_narrowed(g, order) for g in polys if g] for polys in (inequalities, equalities)),
            )
        space = self._known_spaces[key]
        poly = form_poly(remainder(tagged, equalities), order)
        coordinates = tuple(variable.coordinate for variable in chosen)
        return Condition(claim, requirement.sign, poly, space, coordinates, where, signed != written)

    def _lifted_region(self, where: Set, lifting: Lifting) -> tuple[Sequence[sp.Expr], Sequence[sp.Expr]]:
        written = where.region.nonnegative, where.region.zero
        if where in self._polynomial_sets:
            return written
        nonnegative, zero = (tuple(map(lifting.lift, kind)) for kind in written)
        if (nonnegative, zero) == written:
            self._polynomial_sets.add(where)
        return nonnegative, zero

    def _without_signed_factors(self, expression: sp.Expr, fixed: set[sp.Symbol], where: Set) -> sp.Expr:
        """v·s/(km + s) has the sign of v·s whatever km is, given the bounds of km."""
        if not fixed:
            return expression
        box = where.box | {param.symbol: (param.low, param.high) for param in self._layout.model.params}
        factors = []
        for factor in sp.Mul.make_args(expression):
            if factor.free_symbols & fixed and not factor.has(Unknown):
                low, high = enclose(factor, box)
                never_zero = isinstance(factor, sp.exp) or (factor.is_Pow and factor.exp.is_negative)
                if low > 0 or high < 0 or (never_zero and (low >= 0 or high <= 0)):
                    factor = sp.S.One if high > 0 else sp.S.NegativeOne
            factors.append(factor)
        return sp.Mul(*factors)

    def _ring(self, variables: list[_Variable]) -> Ring:
        key = tuple((variable.symbol, variable.axis) for variable in variables)
        if key not in self._rings:
            axes = {symbol: axis for symbol, axis in key if axis}
            self._rings[key] = Ring(self._layout, [symbol for symbol, _ in key], axes)
        return self._rings[key]

    def _state(self, symbol: sp.Symbol, where: Set) -> _Variable:
        bounds, box = where.bounds[symbol], where.box[symbol]
        if (symbol, bounds, box) not in self._states:
            axis, (low, high) = self._layout.scaling.axes[symbol], map(float, box)
            if 0 < high - low < _SMALL_SET * float(axis.scale):
                axis = axis_for(low, high)
            coordinate = Coordinate(symbol, axis.centre, axis.scale)
            ranges = _scaled(bounds, coordinate), _scaled(box, coordinate)
            self._states[symbol, bounds, box] = _Variable(symbol, coordinate, *ranges, axis)
        return self._states[symbol, bounds, box]

    def _refuse_nonlinear(self, meanings: list[sp.Expr]) -> None:
        params = self._layout.params
        if held := [str(p) for p in params if any(meaning.has(p) for meaning in meanings)]:
            advice = "make it a `const`, or give it bounds that fix the sign of its factor"
            raise NotAffine(f"it depends nonlinearly on the param {', '.join(held)}; {advice}")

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


def _direction(symbol: sp.Symbol) -> _Variable:
    return _Variable(symbol, Coordinate(symbol, sp.S.Zero, sp.S.One), _UNBOUNDED, _UNIT)


def _atom(atom: Atom, where: Set) -> _Variable:
    if atom.is_constant:
        error = Coordinate(atom.meaning, atom.scale, atom.scale * IRRATIONAL_RADIUS)
        return _Variable(atom.symbol, error, _UNBOUNDED, _UNIT)
    coordinate = Coordinate(atom.meaning, sp.S.Zero, atom.scale)
    bounds = _scaled(moderated(enclose(atom.meaning, where.box)), coordinate)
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
