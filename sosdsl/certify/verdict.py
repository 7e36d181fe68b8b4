"""What a check has shown."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Literal

type Verdict = Literal["exact", "within", "unproven"]


def bound_text(delta: float) -> str:
    """Two digits, rounded up: a bound that is printed must still hold."""
    return f"{float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(repr(delta))):.2g}"


@dataclass(frozen=True)
class ClauseVerdict:
    """`delta` bounds the violation in the user's units: 0 when exact, infinite when no bound is known."""

    label: str
    verdict: Verdict
    delta: float = 0.0
    detail: str = ""  # what the bound means and the region that it covers, or why there is no proof

    def __str__(self) -> str:
        verdict = f"within {bound_text(self.delta)}" if self.verdict == "within" else self.verdict
        return f"{self.label}: {verdict}" + (f" ({self.detail})" if self.detail else "")


@dataclass(frozen=True)
class Verification:
    clauses: tuple[ClauseVerdict, ...]

    @property
    def ok(self) -> bool:
        return all(clause.verdict != "unproven" for clause in self.clauses)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(map(str, self.clauses))
