"""The equations, expanded into arrays of terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import fmpq_mpoly

from sosdsl.algebra.atoms import Atom, Lifting
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.linearity import NotAffine
from sosdsl.algebra.ring import ONE, Ring, exponents_of
from sosdsl.arrays import Floats, Indices
from sosdsl.errors import Error


@dataclass(frozen=True)
class FieldTerms:
    """Term t adds `coefficients[t] * c[unknowns[t]] * Π v**exponents[t]` to the rate of `equations[t]`.

    v is the scaled states and inputs, then the values of `atoms`. `unknowns[t]` is ONE (-1) for a known
    term, so that c with a 1 appended can be indexed by it. Rates are in the user's units.
    """

    layout: Layout
    atoms: tuple[sp.Expr, ...]  # in the user's states, inputs and nonlinear params
    equations: Indices
    unknowns: Indices
    exponents: Indices
    coefficients: Floats

    def sizes(self, rate_scales: Floats) -> Floats:
        """For each unknown, the size at which it moves some rate by about that rate's scale."""
        effects = np.zeros(self.layout.count + 1)
        np.maximum.at(effects, self.unknowns, abs(self.coefficients) / rate_scales[self.equations])
        effects = effects[:ONE]
        for poly in self.layout.polys:
            effects[poly.start : poly.stop] = effects[poly.start : poly.stop].max()
        return 1 / np.where(effects > 0, effects, 1)


def expand_all(
    layout: Layout, expressions: Sequence[sp.Expr], fixed_params: Sequence[sp.Symbol]
) -> tuple[list[fmpq_mpoly], list[Atom]]:
    """Tagged polynomials in the scaled states and inputs, then the atoms. Irrationals are approximated."""
    lifting = Lifting(layout.scaling, fixed_params)
    lifted = [lifting.lift(expression) for expression in expressions]
    atoms = lifting.atoms
    ring = Ring(layout, [*layout.scaling.axes, *(atom.symbol for atom in atoms)], layout.scaling.axes)
    varying = [atom for atom in atoms if not atom.is_constant]
    first = len(layout.scaling.axes)
    errors: dict[str | int, int] = dict.fromkeys(range(first + len(varying), first + len(atoms)), 0)
    return [poly.subs(errors) if errors else poly for poly in map(ring.expand, lifted)], varying


def expand_field(layout: Layout) -> FieldTerms:
    model = layout.model
    fixed = [model.params[index].symbol for index in layout.nonlinear]
    try:
        rates, atoms = expand_all(layout, model.equations, fixed)
    except Error:
        _blame_equation(layout, fixed)
        raise
    exponents = np.concatenate([exponents_of(rate) for rate in rates])
    return FieldTerms(
        layout,
        tuple(atom.meaning.doit() / atom.scale for atom in atoms),
        np.repeat(np.arange(len(rates)), [len(rate) for rate in rates]),
        exponents[:, -1] - 1,
        exponents[:, : len(model.variables) + len(atoms)],
        np.array([float(coefficient) for rate in rates for coefficient in rate.coeffs()]),
    )


def _blame_equation(layout: Layout, fixed: Sequence[sp.Symbol]) -> None:
    for equation, span in zip(layout.model.equations, layout.model.equation_spans, strict=True):
        try:
            expand_all(layout, [equation], fixed)
        except NotAffine as error:
            raise Error(f"{error.message}; only named params may enter nonlinearly", span) from None
        except Error as error:
            raise Error(error.message, span) from None
