"""Exact numbers and certificates as text, and back, with limits on what a file may ask for."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq, fmpz

from sosdsl.certify.certificate import Certificate, Squares

_RATIONAL = re.compile(r"-?[0-9]{1,20000}/[0-9]{1,20000}")
_DECIMAL = re.compile(r"-?[0-9]{1,400}(\.[0-9]{1,400})?([eE][-+]?[0-9]{1,3})?")
_HIGHEST_POWER = 200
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
            "multipliers": ";".join(map(_joined, squares.multipliers)),
            "unit": number_text(squares.unit),
            "factors": _joined(squares.factors.ravel().tolist()),
            "corrections": {
                _joined(entry): number_text(value) for entry, value in squares.corrections.items()
            },
        }
        for squares in certificate
    ]


def decode_certificate(encoded: list[dict[str, Any]]) -> Certificate:
    return tuple(map(_decode_squares, encoded))


def _decode_squares(squares: dict[str, Any]) -> Squares:
    basis = tuple({_powers(m): read_number(value) for m, value in poly.items()} for poly in squares["basis"])
    multipliers = tuple(map(_integers, squares["multipliers"].split(";")))
    if len({monomial for poly in basis for monomial in poly}) > _LARGEST_BASIS or len(basis) > _LARGEST_BASIS:
        raise ValueError(f"a basis passes the limit of {_LARGEST_BASIS} monomials")
    if max(map(len, multipliers)) > _HIGHEST_POWER:
        raise ValueError(f"a multiplier has more than {_HIGHEST_POWER} factors")
    factors = np.array(_integers(squares["factors"]), dtype=np.int64).reshape(
        len(multipliers), len(basis), -1
    )
    entries = ((_integers(entry), read_number(value)) for entry, value in squares["corrections"].items())
    corrections = {(k, a, b): value for (k, a, b), value in entries}
    return Squares(basis, multipliers, read_number(squares["unit"]), factors, corrections)


def _joined(integers: tuple[int, ...] | list[int]) -> str:
    return " ".join(map(str, integers))


def _integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split()))


def _powers(text: str) -> tuple[int, ...]:
    powers = _integers(text)
    if min(powers, default=0) < 0 or sum(powers) > _HIGHEST_POWER:
        raise ValueError(f"a monomial's degree is not between 0 and {_HIGHEST_POWER}")
    return powers
