"""Side information: one function for each kind of clause."""

from collections.abc import Callable
from dataclasses import replace

import sympy as sp

from sosdsl.language import model, regions
from sosdsl.language.hints import counted
from sosdsl.language.lines import Line, clause_text
from sosdsl.language.names import potential_name
from sosdsl.language.scope import Indices, Scope, word
from sosdsl.language.syntax import Node
from sosdsl.language.unknown import Unknown


def read_clause(scope: Scope, line: Line) -> model.Clause:
    claim, *qualifiers = line.node.children
    indices = line.indices
    statement = _KINDS[claim.data](scope, claim, indices)
    on, within, seen = model.Region(), sp.S.Zero, set()
    for qualifier in qualifiers:
        kind, argument = qualifier.data, qualifier.children[0]
        if kind in seen:
            raise scope.error(f"a clause has one `{kind}` at most", qualifier)
        seen.add(kind)
        if kind == "within":
            within = _size(scope, argument, indices, "a tolerance")
        elif kind == "on":
            on = on if _is_domain(scope, argument) else regions.region(scope, argument, indices, close=True)
        elif isinstance(statement, model.Relation):
            statement = replace(statement, at=regions.points(scope, argument, indices))
        else:
            raise scope.error("`at` goes with a relation, as in `x' = 1 at (0, 1)`", qualifier)
    span = scope.source.span(line.node)
    of_pass = tuple((name, int(value)) for name, value in indices.items())
    return model.Clause(statement, clause_text(scope, line), span, line.label, on, within, of_pass)


def _relation(scope: Scope, claim: Node, indices: Indices) -> model.Statement:
    return model.Relation(regions.relation(scope, claim, indices))


def _equilibrium(scope: Scope, claim: Node, indices: Indices) -> model.Statement:
    return model.Equilibrium(regions.points(scope, claim.children[0], indices))


def _symmetry(scope: Scope, claim: Node, indices: Indices) -> model.Statement:
    left, right, *gives = claim.children
    moved = scope.symbols(left.children, indices, "state", "input")
    if not moved:
        raise scope.error("list the states that the symmetry moves", left)
    images = {}
    for symbol, (node, inner) in zip(moved, _matching(scope, right, indices, moved), strict=True):
        images[symbol] = scope.value(node, inner)
        if not _is_affine(scope, images[symbol]):
            raise scope.error("a symmetry must be a known affine map of the states and inputs", node)
    image = tuple(images.get(symbol, symbol) for symbol in scope.states + scope.inputs)
    if not gives:
        return model.Symmetry(image)
    states = [symbol for symbol in moved if symbol in scope.equations]
    values = (scope.value(*item) for item in _matching(scope, gives[0], indices, states))
    rates = dict(zip(states, values, strict=True))
    return model.Symmetry(image, tuple(rates.get(state, scope.rate(state, claim)) for state in scope.states))


def _matching(
    scope: Scope, node: Node, indices: Indices, left: list[sp.Symbol]
) -> list[tuple[Node, Indices]]:
    items = scope.unpacked(node.children, indices)
    if len(items) != len(left):
        wanted = counted(len(left), "value")
        raise scope.error(f"the left side of the symmetry calls for {wanted} here, not {len(items)}", node)
    return items


def _is_affine(scope: Scope, image: sp.Expr) -> bool:
    symbols = image.free_symbols
    if image.has(Unknown) or not symbols <= {*scope.states, *scope.inputs}:
        return False
    return not any(scope.partial(image, symbol).free_symbols for symbol in symbols)


def _invariant(scope: Scope, claim: Node, indices: Indices) -> model.Statement:
    node = claim.children[0]
    return model.Invariant(None if _is_domain(scope, node) else regions.region(scope, node, indices))


def _gradient(scope: Scope, claim: Node, indices: Indices) -> model.Statement:
    return model.Gradient(*_potential(scope, claim))


def _hamiltonian(scope: Scope, claim: Node, indices: Indices) -> model.Statement:
    pairs: list[tuple[sp.Symbol, sp.Symbol]] = []
    for node in claim.children[0].children:
        pair = scope.symbols(node.children, indices, "state")
        if len(pair) != 2:
            raise scope.error("each pair is two states: (position, momentum)", node)
        for state in pair:
            if any(state in earlier for earlier in pairs):
                raise scope.error(f"`{state}` is in two pairs", node)
        pairs.append((pair[0], pair[1]))
    return model.Hamiltonian(tuple(pairs), *_potential(scope, claim))


def _potential(scope: Scope, claim: Node) -> tuple[str, sp.Expr | None]:
    """Only a name that is spelled out refers to a let; the default steps aside for any declared name."""
    name = potential_name(claim)
    if name not in claim.children:
        while scope.names.get(name) or scope.names.family(name):
            name += "_"
        return name, None
    entry = scope.names.get(name) or next(iter(scope.names.family(name)), None)
    if entry is None:
        return name, None
    if entry.kind != "let" or scope.names.family(name):
        raise scope.error(f"{entry.described}; give the potential another name", claim.children[-1])
    return entry.name, scope.names.value(entry, claim)


def _conserved(scope: Scope, claim: Node, indices: Indices) -> model.Statement:
    node = claim.children[0]
    quantity = scope.value(node, indices)
    symbols = quantity.free_symbols
    if symbols.isdisjoint(scope.states) or not symbols.isdisjoint(scope.inputs):
        raise scope.error("a conserved quantity depends on states, and on no input", node)
    return model.Conserved(quantity)


def _contracting(scope: Scope, claim: Node, indices: Indices) -> model.Statement:
    return model.Contracting(_size(scope, claim.children[0], indices, "a rate of contraction"))


def _lipschitz(scope: Scope, claim: Node, indices: Indices) -> model.Statement:
    return model.Lipschitz(_size(scope, claim.children[0], indices, "a Lipschitz constant"))


def _size(scope: Scope, node: Node, indices: Indices, what: str) -> sp.Expr:
    size = scope.constant(node, indices, what)
    if float(size) < 0:
        raise scope.error(f"{what} cannot be negative", node)
    return size


def _is_domain(scope: Scope, node: Node) -> bool:
    entry = scope.names.get("domain")
    return word(node) == "domain" and not (entry and entry.kind == "set")


_KINDS: dict[str, Callable[[Scope, Node, Indices], model.Statement]] = {
    "chain": _relation,
    "member": _relation,
    "equilibrium": _equilibrium,
    "symmetry": _symmetry,
    "invariant": _invariant,
    "gradient": _gradient,
    "hamiltonian": _hamiltonian,
    "conserved": _conserved,
    "contracting": _contracting,
    "lipschitz": _lipschitz,
}
