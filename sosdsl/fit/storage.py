"""Saving a result, and opening it again. What the file claims is checked, never believed."""

import math
import os
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import cattrs

from sosdsl.algebra.layout import Layout
from sosdsl.algebra.numbers import to_flint, to_sympy
from sosdsl.algebra.scaling import Axis, Scaling
from sosdsl.certify.checker import verify
from sosdsl.certify.proof import Proof
from sosdsl.certify.verdict import ClauseVerdict, Verification, bound_text
from sosdsl.fit.estimate import Estimate
from sosdsl.fit.exact_text import decode_certificate, encode_certificate, number_text, read_number
from sosdsl.fit.file import Stored, decoding, write_fit_file
from sosdsl.fit.result import Result

KIND = "field"

_converter = cattrs.Converter(detailed_validation=False)
_converter.register_unstructure_hook(float, lambda value: repr(float(value)))


def save_result(path: str | os.PathLike[str], result: Result) -> None:
    layout, proof = result.layout, result.proof
    body = {
        "verdicts": [_converter.unstructure(clause) for clause in proof.verification.clauses],
        "estimate": _converter.unstructure(result.estimate),
        "notes": proof.notes,
        "degree": int(layout.degree),
        "axes": [_encode_axis(axis) for axis in layout.scaling.axes.values()],
        "coefficients": [number_text(coefficient) for coefficient in proof.coefficients],
        "certificates": [encode_certificate(certificate) for certificate in proof.certificates],
    }
    write_fit_file(path, KIND, result.model, result.data, body)


def load_result(path: str | os.PathLike[str], stored: Stored) -> Result:
    model, body = stored.model, stored.body
    with decoding(path):
        if stored.kind != KIND or model.switched:
            raise ValueError(f"its kind, {stored.kind!r:.40}, is not that of its model")
        axes = {x.symbol: _decode_axis(axis) for x, axis in zip(model.variables, body["axes"], strict=True)}
        layout = Layout(model, Scaling(axes), max(0, min(int(body["degree"]), 10**6)))
        coefficients = tuple(map(read_number, body["coefficients"]))
        if len(coefficients) != layout.count:
            raise ValueError(
                f"it has {len(coefficients)} coefficients, and its model {layout.count} unknowns"
            )
        certificates = tuple(map(decode_certificate, body["certificates"]))
        claimed = _converter.structure(body["verdicts"], tuple[ClauseVerdict, ...])
        verification = _held_to(claimed, verify(layout, coefficients, certificates))
        proof = Proof(coefficients, certificates, verification, tuple(map(str, body["notes"])))
        if not all(map(math.isfinite, proof.values)):
            raise ValueError("a coefficient is too large")
        estimate = _converter.structure(body["estimate"], Estimate)
        if not _describes(estimate, layout):
            raise ValueError("its estimate is not that of its model")
        # Starts are read by position, and another program may have sorted the file's keys.
        initial = tuple({x.name: start[x.name] for x in model.states} for start in estimate.initial)
        return Result(layout, proof, stored.data, replace(estimate, initial=initial))


def _describes(estimate: Estimate, layout: Layout) -> bool:
    model = layout.model
    states = {state.name for state in model.states}
    return (
        all(start.keys() == states and all(map(math.isfinite, start.values())) for start in estimate.initial)
        and {*estimate.misfit, *estimate.noise, *estimate.drift} <= states
        and {*estimate.stderr, *estimate.flags} <= {*model.lets, *(param.name for param in model.params)}
        and all(0 <= index < len(model.clauses) for doubt in estimate.doubts for index in doubt.clauses)
        and len(estimate.spreads) in (0, layout.count)
    )


def _held_to(claimed: tuple[ClauseVerdict, ...], found: Verification) -> Verification:
    """A clause fails if the file says more of it than its certificate shows."""
    promises = [0.0 if clause.verdict == "exact" else clause.delta for clause in claimed]
    return Verification(
        tuple(
            clause
            if clause.verdict == "unproven" or clause.delta <= promised
            else replace(
                clause,
                verdict="unproven",
                detail=f"it holds within {bound_text(clause.delta)}, not as the file says",
            )
            for clause, promised in zip(found.clauses, chain(promises, repeat(0.0)), strict=False)
        )
    )


def _encode_axis(axis: Axis) -> dict[str, str]:
    exact = {"centre": number_text(to_flint(axis.centre)), "scale": number_text(to_flint(axis.scale))}
    return {**exact, "low": repr(float(axis.low)), "high": repr(float(axis.high))}


def _decode_axis(axis: dict[str, Any]) -> Axis:
    centre, scale, low, high = (read_number(axis[key]) for key in ("centre", "scale", "low", "high"))
    if not (float(scale) > 0 and low <= high and math.isfinite(float(abs(centre) + scale + high - low))):
        raise ValueError("an axis has no positive scale, or no finite range")
    return Axis(to_sympy(centre), to_sympy(scale), float(low), float(high))
