"""What a .dyn file says, with names resolved, in the user's own coordinates.

Expressions hold plain `Symbol(name)`s for states, inputs and params, `Unknown` nodes for polys, and exact
numbers. Consts, lets, sums, primes and `diff` are already worked out.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import sympy as sp

from sosdsl.errors import Span


@dataclass(frozen=True)
class Variable:
    """A state, an input or a param. A missing bound is infinite."""

    symbol: sp.Symbol
    low: sp.Expr
    high: sp.Expr
    span: Span

    @property
    def name(self) -> str:
        return self.symbol.name


@dataclass(frozen=True)
class Poly:
    """An unknown polynomial with terms of degree `lowest` to `highest`; None stands for `degree auto`."""

    variables: tuple[sp.Symbol, ...]
    lowest: int
    highest: int | None
    span: Span


@dataclass(frozen=True)
class Region:
    """The points where each of `nonnegative` is at least 0 and each of `zero` is 0."""

    nonnegative: tuple[sp.Expr, ...] = ()
    zero: tuple[sp.Expr, ...] = ()

    def __and__(self, other: Region) -> Region:
        return Region(self.nonnegative + other.nonnegative, self.zero + other.zero)


type Point = tuple[sp.Expr, ...]


@dataclass(frozen=True)
class Relation:
    """`holds` is true on the clause's region, or at each point of `at` if there are any."""

    holds: Region
    at: tuple[Point, ...] = ()


@dataclass(frozen=True)
class Equilibrium:
    points: tuple[Point, ...]


@dataclass(frozen=True)
class Symmetry:
    """`image` is Ax + b, for every state and then every input; `gives` is f there, if it is spelled out."""

    image: tuple[sp.Expr, ...]
    gives: tuple[sp.Expr, ...] | None = None


@dataclass(frozen=True)
class Invariant:
    """None stands for the domain."""

    region: Region | None


@dataclass(frozen=True)
class Gradient:
    """`potential` is given when `name` is a `let`; otherwise it is found by integrating the fitted field."""

    name: str
    potential: sp.Expr | None = None


@dataclass(frozen=True)
class Hamiltonian:
    """`pairs` are (position, momentum); `name` and `potential` are as in `Gradient`."""

    pairs: tuple[tuple[sp.Symbol, sp.Symbol], ...]
    name: str
    potential: sp.Expr | None = None


@dataclass(frozen=True)
class Conserved:
    quantity: sp.Expr


@dataclass(frozen=True)
class Contracting:
    rate: sp.Expr


@dataclass(frozen=True)
class Lipschitz:
    constant: sp.Expr


type Statement = (
    Relation
    | Equilibrium
    | Symmetry
    | Invariant
    | Gradient
    | Hamiltonian
    | Conserved
    | Contracting
    | Lipschitz
)


@dataclass(frozen=True)
class Clause:
    """One piece of side information. A `for` gives one clause for each pass, all with its span and label."""

    statement: Statement
    text: str
    span: Span
    label: str | None = None
    on: Region = field(default_factory=Region)
    within: sp.Expr = sp.S.Zero
    indices: tuple[tuple[str, int], ...] = ()  # of this pass

    @property
    def name(self) -> str:
        return self.label or self.text


@dataclass(frozen=True)
class Table:
    """A file of a `data` line. `columns` maps `time`, `run`, a state, an input or `x'` to its header."""

    path: str
    columns: dict[str, str]
    span: Span


@dataclass(frozen=True)
class Learning:
    """How the data are used. A polynomial loss is an expression in `Symbol("r")`, checked to be convex."""

    hidden: tuple[sp.Symbol, ...] = ()
    initial: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)
    initial_from_data: bool = False
    noise: Literal["auto", "equal", "relative"] | dict[sp.Symbol, float] = "auto"
    loss: Literal["l2", "l1", "linf", "huber"] | sp.Expr = "l2"
    prior: bool = True
    sparse: bool = False


@dataclass(frozen=True)
class Switched:
    """The `switched` statement, with defaults filled in. `modes` is None for `auto`."""

    affine: bool
    modes: int | None
    tau: sp.Rational
    eps: sp.Rational
    gap: sp.Rational
    bound: sp.Rational
    norm: Literal["linf", "l1", "l2"]
    mve: bool
    span: Span


@dataclass(frozen=True)
class Model:
    """`text` alone rebuilds the model: keywords given from Python are written into it."""

    text: str
    file: str
    folder: Path
    states: tuple[Variable, ...]
    inputs: tuple[Variable, ...]
    params: tuple[Variable, ...]
    polys: tuple[Poly, ...]
    equations: tuple[sp.Expr, ...]  # one for each state; none in a switched model
    equation_spans: tuple[Span, ...]
    lets: dict[str, sp.Expr]
    domain: Region  # what `domain` lines add to the box of the bounds
    domain_span: Span | None
    clauses: tuple[Clause, ...]
    discrete: bool
    tables: tuple[Table, ...]
    learning: Learning
    certificate_degree: int | None
    switched: Switched | None

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The arguments of the field: states, then inputs."""
        return self.states + self.inputs

    @property
    def state_symbols(self) -> tuple[sp.Symbol, ...]:
        return tuple(state.symbol for state in self.states)
