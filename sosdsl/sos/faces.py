"""Facial reduction: finding the equalities that several clauses imply together, and making them exact.

The solver suggests them and exact algebra imposes them. A wrong suggestion can cost misfit, which the
caller watches, but never a false proof.
"""

from collections.abc import Callable, Iterator

import numpy as np
from flint import fmpq_mpoly
from scipy.linalg import qr

from sosdsl.algebra.numbers import simplest
from sosdsl.algebra.ring import Form
from sosdsl.arrays import Floats
from sosdsl.sos.compiled import Candidate, Compiled
from sosdsl.sos.nodes import nodes_of
from sosdsl.sos.presolve import Faces, Presolved, Presolver
from sosdsl.sos.subspace import Subspace

_AMPLE_MARGIN = 1e-2
_NO_MARGIN = 2e-7  # a margin, or a value of a condition of size 1, that counts as zero
_CLEARLY_NEGATIVE = -1e-5
_NULL_EIGENVALUE = 1e-6
_LARGEST_DENOMINATOR = 200
_ROUNDING_ERROR = 2e-4
_MOST_ROUNDS = 10

type Shrink = Callable[[tuple[fmpq_mpoly, ...], Floats, Floats], list[fmpq_mpoly]]


def reduce_faces(
    compiled: Compiled, presolver: Presolver, reach: float, compile_: Callable[[Presolved], Compiled]
) -> Iterator[Compiled | None]:
    """Ever smaller problems with the same solutions; None if the first seems to have none."""
    for step in range(_MOST_ROUNDS):
        if not compiled.shares:
            return
        centre, margin = compiled.deepest(reach, _AMPLE_MARGIN, tolerance=1e-8)
        if margin < _CLEARLY_NEGATIVE and centre.status == "optimal" and step == 0:
            yield None
        if not _CLEARLY_NEGATIVE <= margin <= _NO_MARGIN or centre.status == "infeasible":
            return
        presolved, faces = compiled.presolved, compiled.presolved.faces
        subspace = _with_vanishing_forms(centre, presolver)
        if subspace.rank == presolved.subspace.rank:
            subspace, found = (
                presolved.subspace,
                _smaller_bases(centre, _used_members) or _smaller_bases(centre, _rational_range),
            )
            if not found:
                return
            faces = {**faces, **found}
        smaller = presolver.run(subspace, presolved.raised, faces)
        if smaller is None:
            return
        compiled = compile_(smaller)
        yield compiled


def _with_vanishing_forms(centre: Candidate, presolver: Presolver) -> Subspace:
    """On a set far smaller than the domain, one zero makes all its points look like zeros. So each locus is
    judged again by what is left of its forms once the earlier ones are imposed."""
    subspace, values = centre.compiled.presolved.subspace, centre.values
    for forms in _vanishing_forms(centre, presolver):
        left = subspace.as_affine([*subspace.reduce({(k,): form for k, form in enumerate(forms)}).values()])
        sizes = np.maximum(abs(left.matrix).max(axis=1, initial=0), abs(left.offset))
        z = (values / subspace.sizes)[subspace.free]
        if (abs(left.at(z)) <= _ROUNDING_ERROR * abs(z).max(initial=1) * sizes).all():
            subspace = subspace.restricted(forms) or subspace
    return subspace


def _vanishing_forms(centre: Candidate, presolver: Presolver) -> Iterator[list[Form]]:
    for item, share in centre.compiled.shares.items():
        coefficients = item.coefficients.at(centre.z) / share.scale
        if not item.condition.space.free:
            yield from [list(item.poly.values())] if coefficients[0] <= _NO_MARGIN else ()
            continue
        loci = presolver.loci(item.condition)
        powers = loci.powers(tuple(item.poly))
        for locus in loci.among(powers @ coefficients <= _NO_MARGIN * abs(powers).max(axis=1)):
            yield [form for form in locus.equalities(item.poly) if form]


def _smaller_bases(centre: Candidate, shrink: Shrink) -> Faces:
    found: dict[tuple[int, tuple[int, ...], tuple[int, ...]], tuple[fmpq_mpoly, ...]] = {}
    for item, cone in centre.compiled.presolved.cones.items():
        bases: dict[tuple[int, ...], list[fmpq_mpoly]] = {}
        shrunk = set()
        for group, to_exact, factors in zip(
            cone.groups, nodes_of(cone).to_exact, centre.factors_of(item), strict=True
        ):
            for multiplier, factor in zip(group.multipliers, factors, strict=True):
                basis = shrink(group.basis, to_exact, factor)
                bases.setdefault(multiplier, []).extend(basis)
                shrunk |= {multiplier} if len(basis) < len(group.basis) else set()
        found |= {(item.index, item.divisors, multiplier): tuple(bases[multiplier]) for multiplier in shrunk}
    return found


def _used_members(basis: tuple[fmpq_mpoly, ...], to_exact: Floats, factor: Floats) -> list[fmpq_mpoly]:
    """The members whose diagonal entry of the Gram matrix is not zero. This finds zeros at infinity."""
    diagonal = ((to_exact @ factor) ** 2).sum(axis=1) / (to_exact**2).sum(axis=1)
    return [member for member, entry in zip(basis, diagonal, strict=True) if entry > _NULL_EIGENVALUE]


def _rational_range(basis: tuple[fmpq_mpoly, ...], to_exact: Floats, factor: Floats) -> list[fmpq_mpoly]:
    """The Gram matrix's range, in echelon form with simple fractions; all of `basis` if they are not."""
    vectors, singular, _ = np.linalg.svd(factor)
    spanning = to_exact @ vectors[:, singular**2 > _NULL_EIGENVALUE]
    rank = spanning.shape[1]
    if rank in (0, len(basis)):
        return list(basis[:rank])
    pivots = qr(np.linalg.qr(spanning)[0].T, mode="r", pivoting=True)[1][:rank]
    echelon = np.linalg.solve(spanning[pivots].T, spanning.T)
    polys = []
    for row in echelon.tolist():
        poly = 0 * basis[0]
        for value, member in zip(row, basis, strict=True):
            near = (simplest(value, limit) for limit in (1, 12, _LARGEST_DENOMINATOR))
            weight = next((weight for weight in near if abs(float(weight) - value) <= _ROUNDING_ERROR), None)
            if weight is None:
                return list(basis)
            poly += weight * member
        polys.append(poly)
    return polys
