"""The statements about data and fitting."""

from collections.abc import Iterator
from typing import Any

import sympy as sp
from lark import Token

from sosdsl.language import limits
from sosdsl.language.hints import nearest, one_of
from sosdsl.language.lines import Line
from sosdsl.language.model import Learning, Switched, Table
from sosdsl.language.scope import Scope, word
from sosdsl.language.syntax import Node
from sosdsl.language.unknown import Unknown

type Lines = dict[str, list[Line]]  # by the grammar's name for the statement

LOSSES = ("l2", "l1", "linf", "huber")
_SWITCHED_KEYS = ("modes", "tau", "eps", "gap", "bound", "norm", "centre")
_DEFAULT_BOUND = sp.Integer(100)


def only(scope: Scope, lines: Lines, kind: str) -> Line | None:
    """The statement of a kind that may stand once."""
    if len(lines[kind]) > 1:
        first, second, *_ = lines[kind]
        raise scope.error(f"this is already set on line {first.node.meta.line}", second.node)
    return next(iter(lines[kind]), None)


def choice(scope: Scope, node: Node | Token, *words: str) -> Any:
    chosen = word(node)
    if chosen not in words:
        raise scope.error(f"expected {one_of(f'`{w}`' for w in words)}{nearest(chosen or '', words)}", node)
    return chosen


def read_tables(scope: Scope, lines: Lines) -> Iterator[Table]:
    for line in lines["data"]:
        last = line.node.children[-1]
        columns = {} if isinstance(last, Token) else _columns(scope, last, line)
        for path in line.node.children:
            if isinstance(path, Token):
                if not path[1:-1].strip():
                    raise scope.error("the file name is empty", path)
                yield Table(path[1:-1], columns, scope.source.span(path))


def _columns(scope: Scope, mapping: Node, line: Line) -> dict[str, str]:
    columns: dict[str, str] = {}
    taken = {symbol.name for symbol in scope.states + scope.inputs}
    for entry in mapping.children:
        key, value = entry.children
        role = word(key)
        if role in ("time", "t", "run") and role not in taken:
            role = "time" if role == "t" and "time" not in taken else role
        elif key.data == "prime":
            role = f"{_one(scope, key.children[0], line, 'state')}'"
        elif role and not scope.names.get(role):
            raise scope.names.missing(role, key, ["time", "run"])
        else:
            role = _one(scope, key, line, "state", "input").name
        if role in columns:
            raise scope.error(f"`{role}` is given a column twice", key)
        if not isinstance(value, Token) and value.data not in ("name", "prime", "number"):
            raise scope.error("put this column's name in double quotes", value)
        columns[str(role)] = value[1:-1] if isinstance(value, Token) else scope.source.typed(value)
    return columns


def _one(scope: Scope, node: Node, line: Line, *kinds: str) -> sp.Symbol:
    symbol, *others = scope.symbols([node], line.indices, *kinds)
    if others:
        raise scope.error("name one member of the family", node)
    return symbol


def read_learning(scope: Scope, lines: Lines) -> Learning:
    listed = set()
    for line in lines["hidden"]:
        listed.update(scope.symbols(line.node.children[0].children, line.indices, "state"))
        if len(listed) == len(scope.states):
            raise scope.error("at least one state must be measured", line.node)
    hidden = tuple(state for state in scope.states if state in listed)
    noise, loss, prior = (only(scope, lines, kind) for kind in ("noise", "loss", "prior"))
    return Learning(
        hidden=hidden,
        initial=_initial(scope, lines),
        initial_from_data=bool(lines["initial_from_data"]),
        noise=_noise(scope, noise, hidden) if noise else "auto",
        loss=_loss(scope, loss) if loss else "l2",
        prior=not prior or choice(scope, prior.node.children[0], "auto", "none") == "auto",
        sparse=bool(lines["sparse"]),
    )


def _initial(scope: Scope, lines: Lines) -> dict[sp.Symbol, sp.Expr]:
    """Each start in terms of params and of the starts that are not given."""
    starts: dict[sp.Symbol, sp.Expr] = {}
    for line in lines["initial"]:
        for assignment in line.node.children:
            target, node = assignment.children
            for state in scope.symbols([target], line.indices, "state"):
                if state in starts:
                    raise scope.error(f"the start of `{state}` is given twice", target)
                value = scope.value(node, line.indices)
                if value.has(Unknown, *scope.inputs):
                    raise scope.error("a start may use numbers, params and other states only", node)
                value = scope.substitute(value, starts)
                if value.has(state):
                    raise scope.error(f"the start of `{state}` is given in terms of itself", node)
                for other, old in starts.items():
                    if not old.is_Number:
                        starts[other] = scope.substitute(old, {state: value})
                starts[state] = value
    return starts


def _noise(scope: Scope, line: Line, hidden: tuple[sp.Symbol, ...]) -> Any:
    node = line.node.children[0]
    if isinstance(node, Token):
        return choice(scope, node, "auto", "equal", "relative")
    levels = {}
    for key, value in (entry.children for entry in node.children):
        if isinstance(value, Token) or (level := float(scope.constant(value, line.indices, "noise"))) <= 0:
            raise scope.error("a noise level is a positive number", value)
        for state in scope.symbols([key], line.indices, "state"):
            if state in levels:
                raise scope.error(f"`{state}` is listed twice", key)
            levels[state] = level
    for state in scope.states:
        if state not in levels and state not in hidden:
            raise scope.error(f"give a level for every measured state; `{state}` has none", node)
    return levels


def _loss(scope: Scope, line: Line) -> Any:
    node = line.node.children[0]
    if word(node) not in (None, "r"):
        return choice(scope, node, *LOSSES)
    residual = sp.Symbol("r")
    loss = scope.value(node, {**line.indices, "r": residual})
    rational = not loss.atoms(sp.Function, sp.NumberSymbol, Unknown) and all(
        power.exp.is_Integer and power.exp > 0 for power in loss.atoms(sp.Pow)
    )
    if loss.free_symbols != {residual} or not rational:
        raise scope.error("a loss is a polynomial of the residual `r`, with rational coefficients", node)
    degree = scope.arithmetic.measure(loss).degree
    limits.require(degree, limits.POLY_DEGREE, "the degree of the loss is too high", scope.source.span(node))
    polynomial = sp.Poly(loss, residual, domain=sp.QQ)
    if polynomial.degree() < 2 or polynomial.degree() % 2 or polynomial.LC() < 0:
        raise scope.error("a loss must grow without bound on both sides, as `r^2` does", node)
    # The second derivative changes sign exactly at its real roots of odd multiplicity.
    _, factors = polynomial.diff((residual, 2)).sqf_list()
    if any(multiplicity % 2 and factor.intervals() for factor, multiplicity in factors):
        raise scope.error("this loss is not convex: its second derivative is negative somewhere", node)
    return loss


def read_switched(scope: Scope, line: Line) -> Switched:
    form, mapping = line.node.children
    given: dict[str, Node] = {}
    for key, value in (entry.children for entry in mapping.children):
        name = "centre" if word(key) == "center" else choice(scope, key, *_SWITCHED_KEYS)
        if name in given:
            raise scope.error(f"`{name}` is given twice", key)
        if isinstance(value, Token):
            raise scope.error("write this without quotes", value)
        given[name] = value

    def rational(name: str, default: sp.Expr | None = None) -> sp.Rational:
        if name not in given:
            if default is None:
                raise scope.error(f"give `{name}`: a step may miss by eps*‖x‖ + tau", mapping)
            return default
        value = scope.constant(given[name], line.indices, f"`{name}`")
        if not value.is_Rational:
            raise scope.error(f"write `{name}` as a decimal or a fraction", given[name])
        return value

    def require(holds: bool, name: str, rule: str) -> None:
        if not holds:
            raise scope.error(f"`{name}` must be {rule}", given.get(name, mapping))

    tau, eps = rational("tau"), rational("eps")
    gap, bound = rational("gap", eps / 2), rational("bound", _DEFAULT_BOUND)
    require(tau >= 0, "tau", "at least 0")
    require(eps > 0, "eps", "above 0")
    require(0 < gap <= eps, "gap", "above 0 and at most `eps`")
    require(bound > gap, "bound", "above `gap`")
    modes = None
    if "modes" in given and word(given["modes"]) != "auto":
        modes = scope.integer(given["modes"], line.indices, "`modes`")
        require(1 <= modes <= limits.MODES, "modes", f"`auto`, or from 1 to {limits.MODES}")
    return Switched(
        affine=choice(scope, form, "linear", "affine") == "affine",
        modes=modes,
        tau=tau,
        eps=eps,
        gap=gap,
        bound=bound,
        norm=choice(scope, given["norm"], "linf", "l1", "l2") if "norm" in given else "linf",
        mve="centre" in given and choice(scope, given["centre"], "mve", "auto") == "mve",
        span=scope.source.span(line.node),
    )
