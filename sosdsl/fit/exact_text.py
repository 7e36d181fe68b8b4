"""Exact numbers and certificates as text, and back, with limits on what a file may ask for."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from flint import fmpq, fmpz

from sosdsl.certify.certificate import Certificate, Gram, Squares

_RATIONAL = re.compile(r"-?[0-9]{1,20000}/[0-9]{1,20000}")
_DECIMAL = re.compile(r"-?[0-9]{1,400}(\.[0-9]{1,400})?([eE][-+]?[0-9]{1,3})?")
_HIGHEST_POWER = 100
_LARGEST_BASIS = 1000


def number_text(number: fmpq) -> str:
    """A decimal if there is a short one, and else a fraction."""
    short = str(Decimal(int(number.p)) / Decimal(int(number.q)))
    return short if _DECIMAL.fullmatch(short) and read_number(short) == number else f"{number.p}/{number.q}"


def read_number(text: str) -> fmpq:
    if _DECIMAL.fullmatch(text):
        return fmpq(*Fraction(text).as_integer_ratio())
    if _RATIONAL.fullmatch(text):
        return fmpq(*map(fmpz, text.split("/")))
    raise ValueError(f"{text!r:.40} is not a number")


def encode_certificate(certificate: Certificate) -> list[dict[str, Any]]:
    return [
        {
            "basis": [
                {_joined(m): number_text(value) for m, value in poly.items()} for poly in squares.basis
            ],
            "unit": number_text(squares.unit),
            "grams": [_encode_gram(gram) for gram in squares.grams],
        }
        for squares in certificate
    ]


def _encode_gram(gram: Gram) -> dict[str, Any]:
    correction = {_joined(pair): number_text(value) for pair, value in gram.correction.items()}
    entry = {"multiplier": _joined(gram.multiplier), "factor": ";".join(map(_joined, gram.factor))}
    return {**entry, "correction": correction} if correction else entry


def decode_certificate(encoded: list[dict[str, Any]]) -> Certificate:
    if any(len(squares["basis"]) > _LARGEST_BASIS for squares in encoded):
        raise ValueError(f"a basis passes the limit of {_LARGEST_BASIS} polynomials")
    return tuple(
        Squares(
            tuple({_powers(m): read_number(value) for m, value in poly.items()} for poly in squares["basis"]),
            read_number(squares["unit"]),
            tuple(map(_decode_gram, squares["grams"])),
        )
        for squares in encoded
    )


def _decode_gram(gram: dict[str, Any]) -> Gram:
    multiplier = _integers(gram["multiplier"])
    if len(multiplier) > _HIGHEST_POWER:
        raise ValueError(f"a multiplier has more than {_HIGHEST_POWER} factors")
    pairs = {_integers(pair): read_number(value) for pair, value in gram.get("correction", {}).items()}
    factor = [list(_integers(row)) for row in gram["factor"].split(";")]
    return Gram(multiplier, factor, {(a, b): value for (a, b), value in pairs.items()})


def _joined(integers: tuple[int, ...] | list[int]) -> str:
    return " ".join(map(str, integers))


def _integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split()))


def _powers(text: str) -> tuple[int, ...]:
    powers = _integers(text)
    if min(powers, default=0) < 0 or sum(powers) > _HIGHEST_POWER:
        raise ValueError(f"a monomial's degree is not between 0 and {_HIGHEST_POWER}")
    return powers
