"""Exact coefficients, with the certificates that they satisfy the clauses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import fmpq

from sosdsl.arrays import Floats
from sosdsl.certify.certificate import Certificate
from sosdsl.certify.verdict import Verification


@dataclass(frozen=True)
class Proof:
    coefficients: tuple[fmpq, ...]
    certificates: tuple[Certificate, ...]  # one for each condition
    verification: Verification  # what the checker made of these
    notes: tuple[str, ...] = ()

    @cached_property
    def values(self) -> Floats:
        return np.array([float(coefficient) for coefficient in self.coefficients])
