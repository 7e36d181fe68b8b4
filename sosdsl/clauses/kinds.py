"""One function for each kind of side information."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import singledispatch
from itertools import combinations

import sympy as sp

from sosdsl.algebra.intervals import sides
from sosdsl.algebra.quadrics import ellipsoid, is_ellipsoid, linear_parts
from sosdsl.clauses.claim import Meaning, Requirement
from sosdsl.errors import Error
from sosdsl.language import model as dyn
from sosdsl.language.model import Clause, Model, Point, Region
from sosdsl.language.unknown import Unknown, derivative


@singledispatch
def meaning_of(statement: object, clause: Clause, model: Model) -> Meaning:
    """The requirements are stated on the whole domain; the caller narrows them to the clause's `on` set."""
    raise NotImplementedError(type(statement))


@meaning_of.register
def _relation(statement: dyn.Relation, clause: Clause, model: Model) -> Meaning:
    places = [_at(point, model) for point in statement.at] or [Region()]
    requirements = [
        Requirement("nonnegative", g, place) for place in places for g in statement.holds.nonnegative
    ]
    requirements += [Requirement("zero", h, place) for place in places for h in statement.holds.zero]
    words = "holds at the point" if statement.at else "holds at every point"
    return Meaning(
        words, tuple(requirements), note=_extension_note(model) if re.search(r"\bdiff\b", clause.text) else ""
    )


@meaning_of.register
def _equilibrium(statement: dyn.Equilibrium, clause: Clause, model: Model) -> Meaning:
    changes = [_change(state, model) for state in model.state_symbols]
    return Meaning(
        "a trajectory that starts there stays there",
        tuple(
            Requirement("zero", change, _at(point, model)) for point in statement.points for change in changes
        ),
    )


@meaning_of.register
def _symmetry(statement: dyn.Symmetry, clause: Clause, model: Model) -> Meaning:
    symbols = [variable.symbol for variable in model.variables]
    moved = dict(zip(symbols, statement.image, strict=True))
    images = statement.image[: len(model.states)]
    gives = statement.gives or [_prime(image, model) for image in images]
    shifted = [x for x, image in moved.items() if image != x and (image - x).is_number]
    frozen = [
        x for x in shifted if any(x in node.arguments for f in model.equations for node in f.atoms(Unknown))
    ]
    note = ""
    if frozen and statement.gives is None and sum(image != x for x, image in moved.items()) == 1:
        note = (
            f"a polynomial that repeats in {frozen[0]} is constant in it; "
            f"write terms in sin({frozen[0]}) and cos({frozen[0]}) to let the field depend on it"
        )
    return Meaning(
        "the field at the image of a point is as given"
        if statement.gives
        else "the map takes solutions to solutions",
        _zeros(f.xreplace(moved) - given for f, given in zip(model.equations, gives, strict=True)),
        note=note,
    )


@meaning_of.register
def _invariant(statement: dyn.Invariant, clause: Clause, model: Model) -> Meaning:
    region = _own_constraints(statement, clause, model)
    words = "no trajectory leaves through a face of the set"
    if model.discrete:
        stays = [Requirement("nonnegative", _prime(g, model), region) for g in region.nonnegative]
        stays += [Requirement("zero", _prime(h, model), region) for h in region.zero]
        return Meaning(
            words, tuple(stays), weakened="one step ends within δ of the set; invariance is not proven"
        )
    faces = [g for g in region.nonnegative if not _is_implied(g, region & Region(zero=model.domain.zero))]
    inward = [Requirement("nonnegative", _prime(g, model), region, face=g) for g in faces]
    inward += [Requirement("zero", _prime(h, model), region) for h in region.zero]
    curved = [g for g in (*faces, *region.zero) if linear_parts(g) is None]
    gradients = [(g, *(derivative(g, x) for x in g.free_symbols)) for g in curved if not is_ellipsoid(g)]
    return Meaning(
        words,
        tuple(inward),
        weakened=("g' >= -δ on each face g = 0" if curved else "the field points inward within δ")
        + "; invariance is not proven",
        # Where curved faces touch, a small δ in g' says nothing at all about the field.
        needs_exact=bool(curved),
        if_rough="for solutions that are unique, while the equations are defined",
        singular=tuple(region & Region(zero=gradient) for gradient in gradients),
    )


def _own_constraints(statement: dyn.Invariant, clause: Clause, model: Model) -> Region:
    region = statement.region
    if region is None:
        region = Region(tuple(g for x in model.states for g in sides(x.symbol, x.low, x.high))) & model.domain
    states, inputs = set(model.state_symbols), {u.symbol for u in model.inputs}
    if any(g.free_symbols & states and g.free_symbols & inputs for g in region.nonnegative + region.zero):
        raise Error("an invariant set cannot move with an input: its faces may hold only states", clause.span)
    nonnegative, zero = (
        [g for g in kind if not g.free_symbols & inputs] for kind in (region.nonnegative, region.zero)
    )
    if not nonnegative and not zero:
        raise Error("this set has no faces, so the clause says nothing; give the states bounds", clause.span)
    return Region(tuple(nonnegative), tuple(zero))


def _is_implied(face: sp.Expr, region: Region) -> bool:
    """A plane that only touches a ball or a sphere is no face of it."""
    curved = [*region.nonnegative, *region.zero, *(-h for h in region.zero)]
    ranges = (solid.range_of(face) for solid in filter(None, map(ellipsoid, curved)))
    return any(low >= 0 for low, _ in filter(None, ranges))


@meaning_of.register
def _gradient(statement: dyn.Gradient, clause: Clause, model: Model) -> Meaning:
    words = f"the field is minus the gradient of {statement.name}"
    return _has_potential(words, statement, clause, model)


@meaning_of.register
def _hamiltonian(statement: dyn.Hamiltonian, clause: Clause, model: Model) -> Meaning:
    words = f"each pair (q, p) has q' = ∂{statement.name}/∂p and p' = -∂{statement.name}/∂q"
    return _has_potential(words, statement, clause, model)


def potential_slopes(
    statement: dyn.Gradient | dyn.Hamiltonian, rates: dict[sp.Symbol, sp.Expr]
) -> dict[sp.Symbol, sp.Expr]:
    """The partial derivatives that the potential must have."""
    if isinstance(statement, dyn.Gradient):
        return {state: -rate for state, rate in rates.items()}
    return {x: slope for q, p in statement.pairs for x, slope in ((q, -rates[p]), (p, rates[q]))}


def _has_potential(
    words: str, statement: dyn.Gradient | dyn.Hamiltonian, clause: Clause, model: Model
) -> Meaning:
    if model.discrete:
        raise Error(
            "a potential describes a flow, and has no meaning for the map of `time discrete`", clause.span
        )
    slopes = potential_slopes(statement, _rates(model))
    note = _extension_note(model)
    if statement.potential is not None:
        return Meaning(
            words, _zeros(derivative(statement.potential, x) - slopes[x] for x in slopes), note=note
        )
    if clause.within:
        raise Error(
            f"`within` needs a potential to be near: add `let {statement.name} = poly(4)`, with a degree of "
            f"your choice, and write `as {statement.name}`",
            clause.span,
        )
    if any(h.free_symbols & set(slopes) for h in clause.on.zero):
        raise Error(
            f"on a set with equalities, name a potential: `let {statement.name} = poly(4)`", clause.span
        )
    # Mixed derivatives that agree give a potential on a box, though not on a ring or a circle.
    curls = [derivative(slopes[x], y) - derivative(slopes[y], x) for x, y in combinations(slopes, 2)]
    return Meaning(
        words,
        tuple(Requirement("zero", curl, beyond_domain=True) for curl in curls),
        weakened=f"the mixed derivatives of {statement.name} agree within δ",
        if_rough=f"locally, where the equations are smooth: {statement.name} need not close around a pole",
        note=note,
    )


@meaning_of.register
def _conserved(statement: dyn.Conserved, clause: Clause, model: Model) -> Meaning:
    if statement.quantity.free_symbols & {u.symbol for u in model.inputs}:
        raise Error("a conserved quantity cannot hold an input, whose rate is not known", clause.span)
    changes = _zeros([_change(statement.quantity, model)])
    return Meaning(
        "the quantity keeps its value along every trajectory", changes, "its rate is within δ of 0"
    )


@meaning_of.register
def _contracting(statement: dyn.Contracting, clause: Clause, model: Model) -> Meaning:
    if model.discrete:
        raise Error(
            "a map contracts when its Lipschitz constant is below 1: write `lipschitz 0.9`", clause.span
        )
    y = _directions("y", model)
    form = -_jacobian_form(y, y, model) - statement.rate * sp.Add(*[entry**2 for entry in y])
    words = "the Jacobian's symmetric part is at most minus this rate, so nearby trajectories converge"
    return Meaning(words, (Requirement("nonnegative", form, directions=y),), note=_extension_note(model))


@meaning_of.register
def _lipschitz(statement: dyn.Lipschitz, clause: Clause, model: Model) -> Meaning:
    # ‖J‖ <= L exactly when [[L·I, J], [Jᵀ, L·I]] is positive semidefinite.
    y, w = _directions("y", model), _directions("w", model)
    form = statement.constant * sp.Add(*[entry**2 for entry in y + w]) + 2 * _jacobian_form(y, w, model)
    words = "the spectral norm of the Jacobian is at most this"
    return Meaning(words, (Requirement("nonnegative", form, directions=y + w),), note=_extension_note(model))


def on_set(meaning: Meaning, region: Region) -> Meaning:
    return replace(
        meaning, requirements=tuple(replace(r, region=r.region & region) for r in meaning.requirements)
    )


def _directions(name: str, model: Model) -> tuple[sp.Symbol, ...]:
    return tuple(sp.Dummy(name) for _ in model.states)


def _jacobian_form(left: tuple[sp.Symbol, ...], right: tuple[sp.Symbol, ...], model: Model) -> sp.Expr:
    rows, columns = (
        zip(left, model.equations, strict=True),
        list(zip(right, model.state_symbols, strict=True)),
    )
    return sp.Add(*[a * b * derivative(f, x) for a, f in rows for b, x in columns])


def _extension_note(model: Model) -> str:
    if not model.domain.zero:
        return ""
    return "partial derivatives are those of the equations as printed, also across the domain's equalities"


def _rates(model: Model) -> dict[sp.Symbol, sp.Expr]:
    return dict(zip(model.state_symbols, model.equations, strict=True))


def _prime(expression: sp.Expr, model: Model) -> sp.Expr:
    rates = _rates(model)
    if model.discrete:
        return expression.xreplace(rates)
    return sp.Add(*[derivative(expression, x) * rates[x] for x in expression.free_symbols if x in rates])


def _change(expression: sp.Expr, model: Model) -> sp.Expr:
    return _prime(expression, model) - (expression if model.discrete else 0)


def _at(point: Point, model: Model) -> Region:
    return Region(zero=tuple(x.symbol - value for x, value in zip(model.variables, point, strict=False)))


def _zeros(expressions: Iterable[sp.Expr]) -> tuple[Requirement, ...]:
    return tuple(Requirement("zero", expression) for expression in expressions)
