"""From statements to a `Model`: declarations, then equations, then clauses and settings."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import sympy as sp

from sosdsl.errors import Error
from sosdsl.language import limits, regions, settings
from sosdsl.language.clauses import read_clause
from sosdsl.language.lines import Line, Wrapped, unwrap
from sosdsl.language.model import Clause, Model, Poly, Region, Variable
from sosdsl.language.names import Entry
from sosdsl.language.scope import Scope, sign_of
from sosdsl.language.settings import Lines, choice, only
from sosdsl.language.syntax import Node, Source

_DEFINITIONS = ("const", "let", "set")
_VARIABLES = ("state", "input", "param")
_IN_SWITCHED = {"state", "input", "const", "let", "time", "data", "switched"}


def build_model(source: Source, folder: Path) -> Model:
    scope = Scope(source)
    lines = _declare(scope, [unwrap(source, node) for node in source.statements])
    if not scope.states:
        raise Error(f"{source.file} declares no state; start with a line such as `state x, y in [0, 1]`")
    switched = only(scope, lines, "switched")
    scope.discrete = _is_discrete(scope, lines)
    if switched:
        _check_switched(scope, lines)
    claims = [] if switched else _set_equations(scope, lines)
    defined = {
        entry.name: scope.names.value(entry, entry.node) for entry in scope.names.of_kind(*_DEFINITIONS)
    }
    states, inputs, params = (_variables(scope, lines[kind]) for kind in _VARIABLES)
    equations = tuple(scope.rate(state, entry.node) for state, entry in scope.equations.items())
    clauses = tuple(read_clause(scope, line) for line in claims)
    domain = Region()
    for line in lines["domain"]:
        domain &= regions.region(scope, line.node.children[0], line.indices)
    certificate = only(scope, lines, "certificate")
    model = Model(
        text=source.text,
        file=source.file,
        folder=folder,
        states=states,
        inputs=inputs,
        params=params,
        polys=tuple(scope.polys),
        equations=equations,
        equation_spans=tuple(source.span(entry.node) for entry in scope.equations.values()),
        lets={entry.name: defined[entry.name] for entry in scope.names.of_kind("let")},
        domain=domain,
        domain_span=source.span(lines["domain"][0].node) if lines["domain"] else None,
        clauses=clauses,
        discrete=scope.discrete,
        tables=tuple(settings.read_tables(scope, lines)),
        learning=settings.read_learning(scope, lines),
        certificate_degree=_degree(scope, certificate, limits.CERTIFICATE_DEGREE),
        switched=settings.read_switched(scope, switched) if switched else None,
    )
    _check_params(model)
    return model


def _declare(scope: Scope, statements: list[Wrapped]) -> Lines:
    """Enters every name. Plain definitions go first, since a range may use one from further down."""
    _check_labels(scope, statements)

    def stage(statement: Wrapped) -> int:
        if statement.node.data in _DEFINITIONS:
            return int(bool(statement.loops) or len(statement.node.children[0].children) > 1)
        return 2 if statement.node.data in _VARIABLES else 3

    lines: Lines = defaultdict(list)
    count = total = 0
    for statement in sorted(statements, key=stage):
        kind = str(statement.node.data)
        unrolled = statement.unroll(scope)
        total += len(unrolled)
        limits.require(total, limits.STATEMENTS, "too many statements", scope.source.span(statement.node))
        for line in unrolled:
            lines[kind].append(line)
            if kind in _DEFINITIONS:
                _define(scope, line)
            elif kind in _VARIABLES:
                for name, node in _declared(scope, line):
                    scope.names.declare(Entry(kind, name, node, value=sp.Symbol(name)))
                    count += 1
                    limits.require(count, limits.VARIABLES, "too many variables", scope.source.span(node))
    scope.states = tuple(entry.value for entry in scope.names.of_kind("state"))
    scope.inputs = tuple(entry.value for entry in scope.names.of_kind("input"))
    return lines


def _define(scope: Scope, line: Line) -> None:
    target, body = line.node.children
    work_out = {
        "const": partial(scope.constant, body, line.indices, "a const", infinite=True),
        "let": partial(scope.value, body, line.indices),
        "set": partial(regions.region, scope, body, line.indices),
    }[line.node.data]
    name, *others = scope.members(target, line.indices)
    if others:
        raise scope.error("define a family with a loop, as in `for i in 1..n: let y[i] = ...`", target)
    scope.names.declare(Entry(str(line.node.data), name, target, work_out))


def _declared(scope: Scope, line: Line) -> list[tuple[str, Node]]:
    nodes = line.node.children[0].children
    return [(name, node) for node in nodes for name in scope.members(node, line.indices)]


def _variables(scope: Scope, lines: list[Line]) -> tuple[Variable, ...]:
    variables = []
    for line in lines:
        low, high = regions.bounds(scope, line.node.children[1], line.indices, line.node.data != "param")
        for name, node in _declared(scope, line):
            variables.append(Variable(sp.Symbol(name), low, high, scope.source.span(node)))
    return tuple(variables)


def _set_equations(scope: Scope, lines: Lines) -> list[Line]:
    """Gives each state its equation, and returns the lines that are clauses."""
    written: dict[sp.Symbol, Entry] = {}
    claims = []
    for line in lines["clause"]:
        state = _subject(scope, line)
        if state is None:
            claims.append(line)
            continue
        if state in written:
            earlier = written[state].node.meta.line
            advice = "to make this a clause, give it a label"
            raise scope.error(f"`{state}` already has an equation, on line {earlier}; {advice}", line.node)
        right = line.node.children[0].children[2]
        written[state] = Entry("equation", f"{state}'", line.node, partial(scope.value, right, line.indices))
    degree = _degree(scope, only(scope, lines, "degree"), limits.POLY_DEGREE)
    for entry in scope.names.of_kind("state"):
        poly = Poly(scope.states + scope.inputs, 0, degree, scope.source.span(entry.node))
        free = Entry("equation", f"{entry.name}'", entry.node, partial(scope.fresh_poly, poly))
        scope.equations[entry.value] = written.get(entry.value, free)
    return claims


def _subject(scope: Scope, line: Line) -> sp.Symbol | None:
    """The state whose equation the line is, if it is one."""
    claim, *qualifiers = line.node.children
    if line.label or qualifiers or claim.data != "chain" or len(claim.children) != 3:
        return None
    left, comparison, _ = claim.children
    if sign_of(comparison) != "=" or left.data != "prime":
        return None
    target = left.children[0]
    if target.data == "prime" and target.children[0].data == "name":
        advice = (
            "add a state for the rate, as in `x' = v` and `v' = ...`; to make this a clause, give it a label"
        )
        raise scope.error(f"an equation is of first order: {advice}", left)
    if target.data != "name":
        return None
    name, *others = scope.members(target, line.indices)
    entry = scope.names.get(name)
    return entry.value if entry and entry.kind == "state" and not others else None


def _degree(scope: Scope, line: Line | None, limit: int) -> int | None:
    return scope.degree(line.node.children[0], line.indices, limit) if line else None


def _is_discrete(scope: Scope, lines: Lines) -> bool:
    time = only(scope, lines, "time")
    if time is None:
        return bool(lines["switched"])
    allowed = ("discrete",) if lines["switched"] else ("discrete", "continuous")
    return choice(scope, time.node.children[0], *allowed) == "discrete"


def _check_labels(scope: Scope, statements: list[Wrapped]) -> None:
    seen: dict[str, int | None] = {}
    for label in (statement.label for statement in statements if statement.label):
        if label in seen:
            raise scope.error(f"the label `{label}` is already used on line {seen[label]}", label)
        seen[str(label)] = label.line


def _check_switched(scope: Scope, lines: Lines) -> None:
    for kind, found in lines.items():
        if found and kind not in _IN_SWITCHED:
            what = "equations or clauses" if kind == "clause" else f"`{kind.partition('_')[0]}`"
            raise scope.error(f"a switched model takes no {what}", found[0].node)


def _check_params(model: Model) -> None:
    if not model.params:
        return
    expressions = [*model.equations, *model.learning.initial.values()]
    for clause in model.clauses:
        expressions += _expressions(clause)
    used = set().union(*(expression.free_symbols for expression in set(expressions)))
    for param in model.params:
        if param.symbol not in used:
            message = (
                f"the param `{param.name}` is in no equation, clause or start, so nothing can determine it"
            )
            raise Error(message, param.span)


def _expressions(clause: Clause) -> list[sp.Expr]:
    """The parts of a clause that may hold params."""
    parts = vars(clause.statement)
    holds = parts.get("holds", Region())
    found = [*holds.nonnegative, *holds.zero, *(parts.get("gives") or ())]
    return found + [parts[name] for name in ("potential", "quantity") if parts.get(name) is not None]
