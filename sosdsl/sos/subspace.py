"""The unknowns that exact linear equalities leave free. The solver sees z: those, each over its size."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from itertools import chain

import numpy as np
from flint import fmpq

from sosdsl.algebra.echelon import Echelon
from sosdsl.algebra.numbers import decimal, simplest
from sosdsl.algebra.ring import ONE, Form, FormPoly, value_of
from sosdsl.arrays import Floats, Indices
from sosdsl.solve.program import Affine

# Irrational equalities are known to 60 digits, so below this fraction of a row an entry is zero. That keeps
# the six cubic fields that commute with a turn of 120°, where double precision would leave two.
_NEGLIGIBLE = 1e-30
_LARGEST_DENOMINATOR = 10**25


class Subspace:
    def __init__(self, sizes: Floats) -> None:
        self.sizes = sizes
        self.is_approximate = False
        self._weights = [*sizes.tolist(), 1.0]
        self._echelon: Echelon[int] = Echelon()
        self._maps: dict[bytes, Affine] = {}

    @property
    def rank(self) -> int:
        return len(self._echelon.solved)

    def restricted(self, forms: Iterable[Form], approximate: bool = False) -> Subspace | None:
        """The part where each form is zero; None if there is none."""
        listed = [form for form in forms if form]
        if not listed:
            return self
        part = Subspace(self.sizes)
        part.is_approximate = self.is_approximate or approximate
        part._echelon = copy(self._echelon)
        return part if all(part._impose(form) for form in listed) else None

    def _impose(self, form: Form) -> bool:
        row = self._reduce(form)
        pivot = max((j for j in row if j != ONE), key=lambda j: (self._effect(j, row), j), default=None)
        if pivot is None:
            return not row
        if self.is_approximate:
            row = {j: simplest(weight / row[pivot], _LARGEST_DENOMINATOR) for j, weight in row.items()}
        self._echelon.add(row, lambda _: pivot)
        return True

    def _effect(self, unknown: int, form: Form) -> float:
        return abs(float(form[unknown])) * self._weights[unknown]

    def _reduce(self, form: Form) -> Form:
        row = self._echelon.reduce(form)
        if not self.is_approximate:
            return row
        floor = _NEGLIGIBLE * max(self._effect(j, form) for j in form)
        return {j: weight for j, weight in row.items() if self._effect(j, row) > floor}

    def reduce(self, poly: FormPoly) -> FormPoly:
        """In the free unknowns alone."""
        if not self.rank:
            return poly
        return {monomial: row for monomial, form in poly.items() if (row := self._reduce(form))}

    @cached_property
    def free(self) -> Indices:
        return np.array([j for j in range(len(self.sizes)) if j not in self._echelon.solved], dtype=np.intp)

    def exact(self, z: Floats) -> tuple[fmpq, ...]:
        """c, with only z rounded, so that the equalities hold exactly."""
        coefficients = [fmpq(0)] * len(self.sizes)
        for j, value in zip(self.free.tolist(), (z * self.sizes[self.free]).tolist(), strict=True):
            coefficients[j] = decimal(value)
        for j, form in self._echelon.solved.items():
            coefficients[j] = value_of(form, coefficients)
        return tuple(coefficients)

    def as_affine(self, forms: list[Form]) -> Affine:
        """Forms in the free unknowns, as rows over z."""
        unknowns = np.fromiter(chain.from_iterable(forms), np.intp)
        weights = np.fromiter(chain.from_iterable(form.values() for form in forms), float)
        used = np.array(sorted({ONE}.union(*forms)), np.intp)  # ONE comes first
        table = np.zeros((len(forms), len(used)))
        table[np.arange(len(forms)).repeat(list(map(len, forms))), used.searchsorted(unknowns)] = weights
        return Affine(
            self.free.searchsorted(used[1:]), table[:, 1:] * self.sizes[used[1:]], table[:, 0].copy()
        )

    def entries(self, columns: Indices) -> Affine:
        """c[columns] as a function of z."""
        key = columns.tobytes()
        if key not in self._maps:
            solved = self._echelon.solved
            self._maps[key] = self.as_affine([solved.get(j, {j: fmpq(1)}) for j in columns.tolist()])
        return self._maps[key]

    def pull_back(self, rows: Affine) -> Affine:
        """Rows over c, as rows over z."""
        if not self.rank:
            return Affine(rows.columns, rows.matrix * self.sizes[rows.columns], rows.offset)
        inner = self.entries(rows.columns)
        return Affine(inner.columns, rows.matrix @ inner.matrix, rows.matrix @ inner.offset + rows.offset)

    def values(self, z: Floats) -> Floats:
        """c, in floats."""
        coefficients = np.zeros(len(self.sizes))
        coefficients[self.free] = z * self.sizes[self.free]
        solved = np.array(sorted(self._echelon.solved), dtype=np.intp)
        coefficients[solved] = self.entries(solved).at(z)
        return coefficients
