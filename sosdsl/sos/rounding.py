"""From the solver's floats to exact coefficients and certificates.

Rounding leaves a tiny remainder. On a bounded set a constant held back from the certificate outweighs it.
Where the polynomial has zeros, or the set has no bounds, it is moved into the Gram matrices instead.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from flint import fmpq, fmpq_mpoly

from sosdsl.algebra.echelon import add_multiple
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.ring import float_values, remainder, terms_of
from sosdsl.arrays import Floats
from sosdsl.certify.certificate import Certificate, Squares
from sosdsl.certify.checker import Finding, check, leftover, verdicts
from sosdsl.certify.proof import Proof
from sosdsl.clauses.lower import lower
from sosdsl.clauses.tightening import error_terms
from sosdsl.deadline import Deadline
from sosdsl.sos.compiled import Candidate
from sosdsl.sos.cone import Cone
from sosdsl.sos.nodes import nodes_of
from sosdsl.sos.presolve import Inequality

_FACTOR_BITS = 60
_SHARE_FOR_ERRORS = fmpq(1, 10**25)


@dataclass(frozen=True)
class Rounded:
    proof: Proof
    missed: tuple[Finding, ...]  # for the inequalities that did not come out exact

    @property
    def rank(self) -> tuple[bool, int, float]:
        """Less is better."""
        return (
            not self.proof.verification.ok,
            len(self.missed),
            max((f.delta for f in self.missed), default=0),
        )


def round_candidate(layout: Layout, candidate: Candidate, deadline: Deadline) -> Rounded:
    presolved, conditions = candidate.compiled.presolved, lower(layout).conditions
    coefficients = presolved.subspace.exact(candidate.z)
    items = {item.index: item for item in presolved.cones}
    certificates, findings = [], []
    for index, condition in enumerate(conditions):
        deadline.check()
        if index in items:
            certificate, finding = _certify(layout, candidate, items[index], coefficients)
        else:
            certificate, finding = (), check(layout, condition, coefficients, ())
        certificates.append(certificate)
        findings.append(finding)
    missed = [
        f for f, condition in zip(findings, conditions, strict=True) if f.delta and condition.sign != "zero"
    ]
    return Rounded(Proof(coefficients, tuple(certificates), verdicts(layout, findings)), tuple(missed))


def _certify(
    layout: Layout, candidate: Candidate, item: Inequality, coefficients: tuple[fmpq, ...]
) -> tuple[Certificate, Finding]:
    cone, scale = candidate.compiled.presolved.cones[item], candidate.compiled.shares[item].scale
    nodes = nodes_of(cone)
    factors = [
        to_exact @ factor * np.sqrt(scale / norms)[:, None, None]
        for to_exact, norms, factor in zip(
            nodes.to_exact, nodes.norms, candidate.factors_of(item), strict=True
        )
    ]

    def checked(certificate: Certificate) -> tuple[Certificate, Finding]:
        return certificate, check(layout, item.condition, coefficients, certificate)

    def left(certificate: Certificate) -> fmpq_mpoly:
        return leftover(item.condition, coefficients, certificate)

    tried = []
    if cone.is_full:
        tried.append(checked(_as_integers(_holding_back(factors), cone, item)))
        if not tried[-1][1].delta:
            return tried[-1]
    plain = _as_integers(factors, cone, item)
    for is_polished in (False, True):
        start = _polished(plain, left(plain), cone, item) if is_polished else plain
        corrected = _adding(start, left(start), cone, item)
        tried.append(checked(corrected))
        if tried[-1][1].delta and error_terms(item.condition):
            tried.append(checked(_for_all_errors(corrected, left(corrected), cone, item)))
        if not tried[-1][1].delta:
            return tried[-1]
    return min([*tried, checked(plain)], key=lambda attempt: attempt[1].delta)


def _holding_back(factors: list[Floats]) -> list[Floats]:
    """Takes half the constant that it can spare out of the first block, whose basis starts with 1."""
    first = factors[0].copy()
    factor = first[0]
    # With Lw = e, LLᵀ − eeᵀ/(2|w|²) is L(I − ŵŵᵀ/2)Lᵀ.
    with suppress(np.linalg.LinAlgError):  # a singular block can spare nothing
        w = np.linalg.solve(factor, np.eye(len(factor))[0])
        factor -= (1 - math.sqrt(0.5)) * np.outer(factor @ w, w) / (w @ w)
    return [first, *factors[1:]]


def _as_integers(factors: list[Floats], cone: Cone, item: Inequality) -> Certificate:
    certificate = []
    for group, factor in zip(cone.groups, factors, strict=True):
        shift = _FACTOR_BITS - math.frexp(abs(factor).max())[1]
        integers = np.rint(np.ldexp(factor, shift)).astype(np.int64)
        multipliers = (
            tuple(item.divisors + g for g in group.multipliers) if item.divisors else group.multipliers
        )
        certificate.append(Squares(group.terms, multipliers, fmpq(1, 4) ** shift, integers))
    return tuple(certificate)


def _reduced(poly: fmpq_mpoly, cone: Cone, item: Inequality) -> fmpq_mpoly:
    """A part of the condition, as the cone sees it."""
    space = cone.space
    return remainder(divmod(space.nominal(poly), space.product(item.divisors))[0], space.zero)


def _adding(start: Certificate, poly: fmpq_mpoly, cone: Cone, item: Inequality) -> Certificate:
    """With the polynomial moved, exactly, into as few Gram entries as can take it."""
    corrections = [dict(squares.corrections) for squares in start]
    for entry, value in cone.absorb(_reduced(poly, cone, item)).items():
        add_multiple(corrections[entry[0]], value, {entry[1:]: fmpq(1)})
    return tuple(replace(squares, corrections=c) for squares, c in zip(start, corrections, strict=True))


def _for_all_errors(nominal: Certificate, left: fmpq_mpoly, cone: Cone, item: Inequality) -> Certificate:
    """Each term e·r that an irrational constant leaves is (1 + e)(tσ + r/2) + (1 − e)(tσ − r/2) − 2tσ.

    σ is the nominal certificate, and r is so much smaller than tσ that both brackets are certificates too.
    """
    errors, space = error_terms(item.condition), cone.space
    number = len((space.coarse or space).nonnegative)
    certificate = list(_scaled(nominal, 1 - 2 * len(errors) * _SHARE_FOR_ERRORS))
    for error, sign in product(errors, (1, -1)):
        signed = _adding(_scaled(nominal, _SHARE_FOR_ERRORS), divmod(left, error)[0] * sign / 2, cone, item)
        certificate += [replace(s, multipliers=tuple((*g, number) for g in s.multipliers)) for s in signed]
        number += 1
    return tuple(certificate)


def _scaled(certificate: Certificate, factor: fmpq) -> Certificate:
    return tuple(
        replace(s, unit=factor * s.unit, corrections={k: factor * v for k, v in s.corrections.items()})
        for s in certificate
    )


def _polished(plain: Certificate, left: fmpq_mpoly, cone: Cone, item: Inequality) -> Certificate:
    """With nearly all the remainder spread over all Gram entries, by the least change in orthonormal bases.

    At a high degree, a remainder that is small on the set has coefficients too large for a few entries.
    """
    nodes = nodes_of(cone)
    values = float_values([terms_of(_reduced(left, cone, item))], nodes.points)[:, 0]
    schur = sum(
        (group.weights.T @ group.weights) * (group.basis @ group.basis.T) ** 2 for group in nodes.blocks
    )
    prices = np.linalg.lstsq(schur, values)[0]
    polished = []
    for squares, group, to_exact, norms in zip(plain, nodes.blocks, nodes.to_exact, nodes.norms, strict=True):
        basis = group.basis @ to_exact.T
        changes = (basis.T * (group.weights * prices / norms[:, None])[:, None]) @ basis
        grid = fmpq(2) ** (math.frexp(abs(changes).max())[1] - _FACTOR_BITS)
        upper = {entry: value for entry, value in np.ndenumerate(changes) if entry[1] <= entry[2]}
        polished.append(
            replace(squares, corrections={e: round(v / float(grid)) * grid for e, v in upper.items()})
        )
    return tuple(polished)
