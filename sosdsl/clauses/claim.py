"""The form that every kind of side information takes: expressions that are zero or nonnegative on sets."""

from dataclasses import dataclass, field
from typing import Literal

import sympy as sp

from sosdsl.errors import Span
from sosdsl.language.model import Region

type Sign = Literal["zero", "nonnegative"]


@dataclass(frozen=True)
class Requirement:
    """`expression` has the sign on the part of the domain in `region`.

    With `directions` y the expression is yᵀMy, and the requirement is that M is positive semidefinite.
    """

    sign: Sign
    expression: sp.Expr
    region: Region = field(default_factory=Region)
    directions: tuple[sp.Symbol, ...] = ()
    face: sp.Expr | None = None  # only where this is zero, which may be nowhere; `region` must have points
    beyond_domain: bool = False  # on the whole box of the bounds


@dataclass(frozen=True)
class Meaning:
    """What a statement comes to."""

    words: str
    requirements: tuple[Requirement, ...]
    weakened: str = ""  # what is left of the claim when it holds only within δ
    needs_exact: bool = False  # nothing is left of it
    if_rough: str = "wherever the equations are defined and smooth"  # the proviso where they may not be
    # Where a face's gradient vanishes: nothing is proven if there is such a point.
    singular: tuple[Region, ...] = ()
    note: str = ""  # something the user should know, whatever the fit


@dataclass(frozen=True)
class Claim:
    label: str
    span: Span
    meaning: Meaning
    within: sp.Expr = sp.S.Zero
    proviso: str = ""
    is_clause: bool = True  # false for what a declaration implies, such as the bounds of a param
