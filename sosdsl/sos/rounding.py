"""From the solver's floats to exact coefficients and certificates.

Rounding leaves a tiny remainder. On a bounded set a constant held back from the certificate outweighs it.
Where the polynomial has zeros, or the set has no bounds, it is moved into the Gram matrices instead.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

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
from sosdsl.deadline import Deadline
from sosdsl.sos.compiled import Candidate
from sosdsl.sos.cone import Cone
from sosdsl.sos.nodes import nodes_of
from sosdsl.sos.presolve import Inequality

_FACTOR_BITS = 60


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

    tried = []
    if cone.is_full:
        tried.append(checked(_as_integers(_holding_back(factors), cone, item)))
        if not tried[-1][1].delta:
            return tried[-1]
    plain = _as_integers(factors, cone, item)
    for start in (lambda: plain, lambda: _polished(plain, cone, item, coefficients)):
        tried.append(checked(_corrected(start(), cone, item, coefficients)))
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


def _left(
    certificate: Certificate, cone: Cone, item: Inequality, coefficients: tuple[fmpq, ...]
) -> fmpq_mpoly:
    space = cone.space
    left = space.nominal(leftover(item.condition, coefficients, certificate))
    return remainder(divmod(left, space.product(item.divisors))[0], space.zero)


def _corrected(
    start: Certificate, cone: Cone, item: Inequality, coefficients: tuple[fmpq, ...]
) -> Certificate:
    """With the remainder moved, exactly, into as few Gram entries as can take it."""
    corrections = [dict(squares.corrections) for squares in start]
    for entry, value in cone.absorb(_left(start, cone, item, coefficients)).items():
        add_multiple(corrections[entry[0]], value, {entry[1:]: fmpq(1)})
    return tuple(replace(squares, corrections=c) for squares, c in zip(start, corrections, strict=True))


def _polished(
    plain: Certificate, cone: Cone, item: Inequality, coefficients: tuple[fmpq, ...]
) -> Certificate:
    """With nearly all the remainder spread over all Gram entries, by the least change in orthonormal bases.

    At a high degree, a remainder that is small on the set has coefficients too large for a few entries.
    """
    nodes = nodes_of(cone)
    values = float_values([terms_of(_left(plain, cone, item, coefficients))], nodes.points)[:, 0]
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
