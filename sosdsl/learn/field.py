"""The field and its derivatives at arrays of points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from sosdsl.algebra.field import FieldTerms, expand_field
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.monomials import vandermonde
from sosdsl.algebra.numeric import evaluate
from sosdsl.algebra.ring import ONE
from sosdsl.arrays import Floats, Indices


@dataclass(frozen=True)
class Equation:
    """One rate is `vandermonde(monomials) @ weights @ (c[columns], 1)`."""

    monomials: Indices
    columns: Indices
    weights: Floats


class Field:
    """Points are rows of states, then inputs. An atom counts as 0 where it is undefined, as √x below 0."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.terms: FieldTerms = expand_field(layout)
        self.states = len(layout.model.states)
        self.nonlinear = np.array(layout.nonlinear, dtype=np.intp)
        model = layout.model
        self._variables = [variable.symbol for variable in model.variables]
        self._params = [model.params[index].symbol for index in layout.nonlinear]

    @cached_property
    def equations(self) -> tuple[Equation, ...]:
        terms, found = self.terms, []
        for state in range(self.states):
            own = terms.equations == state
            monomials, rows = _distinct(terms.exponents[own])
            unknowns = terms.unknowns[own]
            columns = np.unique(unknowns[unknowns != ONE])
            weights = np.zeros((len(monomials), len(columns) + 1))
            places = np.where(unknowns == ONE, len(columns), np.searchsorted(columns, unknowns))
            np.add.at(weights, (rows, places), terms.coefficients[own])
            found.append(Equation(monomials, columns, weights))
        return tuple(found)

    @cached_property
    def poles(self) -> list[tuple[int, float]]:
        """The params' indices, each with a bound at which the model has no value, as 0 for V in x/V."""
        model = self.layout.model
        forms = (*self.terms.atoms, *model.learning.initial.values())
        return [
            (index, float(bound))
            for index, param in enumerate(model.params)
            for bound in (param.low, param.high)
            if bound.is_finite and any(form.subs(param.symbol, bound).has(sp.zoo, sp.nan) for form in forms)
        ]

    def nears_pole(self, before: Floats, after: Floats) -> bool:
        return any(
            (after[k] - pole) * np.sign(before[k] - pole) < 0.01 * abs(before[k] - pole)
            for k, pole in self.poles
        )

    def atoms(self, points: Floats, unknowns: Floats) -> Floats:
        """Not finite where undefined."""
        values = self._values(points, unknowns)
        return np.array([evaluate(atom, values, len(points)) for atom in self.terms.atoms]).T

    def lifted(self, points: Floats, unknowns: Floats) -> Floats:
        """The variables that the monomials are in."""
        scaling = self.layout.scaling
        scaled = (points - scaling.centres) / scaling.scales
        return np.hstack([scaled, _defined(self.atoms(points, unknowns))]) if self.terms.atoms else scaled

    def rates(self, points: Floats, unknowns: Floats) -> Floats:
        return self._with_slopes(points, unknowns)[:, :, 0]

    def rates_and_jacobians(self, points: Floats, unknowns: Floats) -> tuple[Floats, Floats]:
        values, count = self._with_slopes(points, unknowns), self.states
        jacobians = values[:, :, 1 : 1 + count] / self.layout.scaling.scales[:count]
        if self.terms.atoms:
            jacobians += self._through_atoms(values, points, unknowns, self._variables[:count])
        return values[:, :, 0], jacobians

    def nonlinear_slopes(self, points: Floats, unknowns: Floats) -> Floats:
        """(points, states, nonlinear params)."""
        return self._through_atoms(self._with_slopes(points, unknowns), points, unknowns, self._params)

    def design(self, points: Floats, unknowns: Floats, directions: Floats) -> Floats:
        """(points, states, directions): the slopes of the rates along each column of `directions`."""
        lifted = self.lifted(points, unknowns)
        slopes = np.empty((len(points), self.states, directions.shape[1]))
        for state, equation in enumerate(self.equations):
            weights = equation.weights[:, :-1] @ directions[equation.columns]
            used = weights.any(axis=1)
            slopes[:, state] = vandermonde(lifted, equation.monomials[used]) @ weights[used]
        if directions[self.nonlinear].any():
            slopes += self.nonlinear_slopes(points, unknowns) @ directions[self.nonlinear]
        return slopes

    @cached_property
    def _derived(self) -> tuple[Indices, Indices, Indices, Floats]:
        """The terms of each rate and of its slopes: monomials, then each term's place, unknown and factor."""
        terms = self.terms
        width = terms.exponents.shape[1]
        lowerings = np.vstack([np.zeros(width, dtype=np.intp), np.eye(width, dtype=np.intp)])
        powers = np.column_stack([np.ones(len(terms.exponents)), terms.exponents])
        term, slope = np.nonzero(powers)
        monomials, rows = _distinct(terms.exponents[term] - lowerings[slope])
        places = (rows * self.states + terms.equations[term]) * (1 + width) + slope
        return monomials, places, terms.unknowns[term], terms.coefficients[term] * powers[term, slope]

    def _with_slopes(self, points: Floats, unknowns: Floats) -> Floats:
        """(points, states, 1 + lifted variables): each rate, then its slopes."""
        monomials, places, owners, factors = self._derived
        shape = (self.states, 1 + monomials.shape[1])
        size = shape[0] * shape[1]
        weights = np.bincount(places, factors * np.append(unknowns, 1.0)[owners], len(monomials) * size)
        weights = weights.reshape(-1, size)
        used = weights.any(axis=1)
        return (vandermonde(self.lifted(points, unknowns), monomials[used]) @ weights[used]).reshape(
            -1, *shape
        )

    @cached_property
    def _atom_slopes(self) -> dict[sp.Symbol, list[tuple[int, sp.Expr]]]:
        atoms = list(enumerate(self.terms.atoms))
        return {
            symbol: [(index, atom.diff(symbol)) for index, atom in atoms if atom.has(symbol)]
            for symbol in self._variables + self._params
        }

    def _through_atoms(
        self, with_slopes: Floats, points: Floats, unknowns: Floats, symbols: list[sp.Symbol]
    ) -> Floats:
        values, first = self._values(points, unknowns), 1 + len(self._variables)
        slopes = np.zeros((len(points), self.states, len(symbols)))
        for position, symbol in enumerate(symbols):
            for atom, slope in self._atom_slopes[symbol]:
                inner = _defined(evaluate(slope, values, len(points)))
                slopes[:, :, position] += with_slopes[:, :, first + atom] * inner[:, None]
        return slopes

    def _values(self, points: Floats, unknowns: Floats) -> dict[sp.Symbol, Floats]:
        return dict(zip(self._variables + self._params, [*points.T, *unknowns[self.nonlinear]], strict=True))


def _defined(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)


def _distinct(exponents: Indices) -> tuple[Indices, Indices]:
    """The distinct rows, and where each row stands among them."""
    places: dict[tuple[int, ...], int] = {}
    rows = [places.setdefault(tuple(row), len(places)) for row in exponents.tolist()]
    distinct = np.array(list(places), dtype=np.intp).reshape(len(places), exponents.shape[1])
    return distinct, np.array(rows, dtype=np.intp)
