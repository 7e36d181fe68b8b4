"""The checker. It trusts the model's text and exact arithmetic, and nothing that a solver said.

A certificate is a sum of terms that are nonnegative on the set, so a condition is at least what is left of
it after subtracting them. If that is zero, or nonnegative on a box around the set, the condition is exact.
Otherwise its bound on the box is δ.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import fmpq, fmpq_mpoly

from sosdsl.algebra.layout import Layout
from sosdsl.algebra.monomials import vandermonde
from sosdsl.algebra.numbers import IRRATIONAL_RADIUS, to_flint
from sosdsl.algebra.ring import remainder, with_values
from sosdsl.certify.bounds import lower_bound, quick_lower_bound
from sosdsl.certify.certificate import Certificate
from sosdsl.certify.squares import expanded, is_nonnegative
from sosdsl.certify.verdict import ClauseVerdict, Verification, bound_text
from sosdsl.clauses.claim import Claim
from sosdsl.clauses.conditions import Condition
from sosdsl.clauses.lower import lower
from sosdsl.clauses.space import Space
from sosdsl.clauses.tightening import tightened

# A δ that the user did not ask for passes up to these fractions of the size of the condition's terms: the
# first for an inequality on a bounded set, in a fit; the second where irrational numbers may be to blame.
TOLERANCE = 1e-9
IRRATIONAL_TOLERANCE = 1e-30


@dataclass(frozen=True)
class Finding:
    """The condition is violated by at most `delta`, on its whole set or only where `region` says."""

    delta: float = 0.0
    tolerated: bool = True
    region: tuple[str, ...] = ()


_NO_PROOF = Finding(math.inf, tolerated=False)


def verify(layout: Layout, coefficients: Sequence[fmpq], certificates: Sequence[Certificate]) -> Verification:
    conditions = lower(layout).conditions
    if len(certificates) != len(conditions):
        return verdicts(layout, [_NO_PROOF] * len(conditions))
    pairs = zip(conditions, certificates, strict=True)
    return verdicts(layout, [check(layout, condition, coefficients, proof) for condition, proof in pairs])


def check(
    layout: Layout, condition: Condition, coefficients: Sequence[fmpq], certificate: Certificate
) -> Finding:
    numbers = (number for squares in certificate for factors in squares.multipliers for number in factors)
    if max(numbers, default=-1) >= len(condition.space.nonnegative):
        condition = tightened(condition) or condition
    space = condition.space
    if certificate and condition.sign == "zero":
        return _NO_PROOF
    if not all(is_nonnegative(squares, space) for squares in certificate):
        return _NO_PROOF
    left = remainder(leftover(condition, coefficients, certificate), space.zero)
    if left.is_zero() or (condition.sign == "nonnegative" and _is_plainly_nonnegative(left, space)):
        return Finding()
    if condition.is_rescaled:
        return _NO_PROOF
    open_axes = _open_axes(left, space)
    violation = -lower_bound(left, space.window)
    # A box that stops short of the set can excuse only a rounding error, which is small on both sides.
    if condition.sign == "zero" or open_axes:
        violation = max(violation, -lower_bound(-left, space.window))
    if violation <= 0:
        return Finding()
    if condition.sign == "zero":
        tolerance = IRRATIONAL_TOLERANCE if space.free < len(space.box) else 0.0
    else:
        tolerance = TOLERANCE if layout.count and not open_axes else IRRATIONAL_TOLERANCE
    delta, region = _rounded_up(violation), tuple(_in_words(condition, axis) for axis in open_axes)
    return Finding(delta, delta <= tolerance * _size(condition, coefficients), region)


def _is_plainly_nonnegative(poly: fmpq_mpoly, space: Space) -> bool:
    """Whether it is a product of the set's constraints and of a polynomial that is >= 0 on the box.

    For a matrix condition, directions in a box stand for all: it is quadratic in them.
    """
    if space.is_bounded and quick_lower_bound(poly, space.window) >= 0:
        return True
    poly = space.divide(poly)[0]
    return not _open_axes(poly, space) and lower_bound(poly, space.window) >= 0


def _open_axes(poly: fmpq_mpoly, space: Space) -> list[int]:
    return [axis for axis, power in enumerate(poly.degrees()) if power > 0 and None in space.box[axis]]


def leftover(condition: Condition, coefficients: Sequence[fmpq], certificate: Certificate) -> fmpq_mpoly:
    """The condition less its certificate."""
    space = condition.space
    left = with_values(condition.poly, coefficients, space.ring)
    for squares in certificate:
        left -= expanded(squares, space)
    return left


def _size(condition: Condition, coefficients: Sequence[fmpq]) -> float:
    """How large the condition would be on its box if nothing in it cancelled."""
    sizes = [*map(_rounded_up, map(abs, coefficients)), 1.0]
    reach = np.array([[float(max(-low, high)) for low, high in condition.space.window]])
    errors = slice(condition.space.free, None)
    total = 0.0
    for (monomial, form), value in zip(
        condition.poly.items(), vandermonde(reach, condition.poly)[0], strict=True
    ):
        # A term in the error of an irrational constant shows how large the term with that constant is.
        value /= float(IRRATIONAL_RADIUS) if sum(monomial[errors]) == 1 else 1
        total += value * sum(abs(float(weight)) * sizes[unknown] for unknown, weight in form.items())
    return total if math.isfinite(total) else 0.0


def _rounded_up(value: fmpq) -> float:
    return math.inf if value > 10**300 else math.nextafter(float(value), math.inf)


def _in_words(condition: Condition, axis: int) -> str:
    coordinate = condition.coordinates[axis]
    low, high = (
        to_flint(coordinate.centre) + to_flint(coordinate.scale) * end for end in condition.space.window[axis]
    )
    return f"{coordinate.meaning} in [{float(low):.12g}, {float(high):.12g}]"


def verdicts(layout: Layout, findings: Sequence[Finding]) -> Verification:
    """One verdict for each clause, and for each declaration that does not hold exactly."""
    lowered = lower(layout)
    by_claim: list[list[Finding]] = [[] for _ in lowered.claims]
    for condition, finding in zip(lowered.conditions, findings, strict=True):
        by_claim[condition.claim].append(finding)
    judged = [(claim, _judge(claim, found)) for claim, found in zip(lowered.claims, by_claim, strict=True)]
    return Verification(
        tuple(verdict for claim, verdict in judged if claim.is_clause or verdict.verdict != "exact")
    )


def _judge(claim: Claim, findings: list[Finding]) -> ClauseVerdict:
    excess = max((finding.delta for finding in findings), default=0.0)
    if not excess and not claim.within:
        return ClauseVerdict(claim.label, "exact", detail=claim.proviso)
    delta = math.nextafter(float(claim.within) + excess, math.inf) if excess else float(claim.within)
    if not all(finding.tolerated for finding in findings) or 0 < claim.within < 1000 * excess:
        bound = f"; it bounds the violation only by {bound_text(delta)}" if math.isfinite(delta) else ""
        return ClauseVerdict(claim.label, "unproven", delta, "the certificate does not hold" + bound)
    if claim.meaning.needs_exact and not claim.within:
        return ClauseVerdict(claim.label, "unproven", delta, "only an exact certificate proves this clause")
    limits = dict.fromkeys(words for finding in findings for words in finding.region)
    region = f"only for {', '.join(limits)}" if limits else "on its whole set"
    return ClauseVerdict(
        claim.label, "within", delta, "; ".join(filter(None, [region, claim.meaning.weakened, claim.proviso]))
    )
