"""Statements with their labels taken off and their loops unrolled."""

from dataclasses import dataclass

from lark import Token

from sosdsl.language import limits
from sosdsl.language.scope import Indices, Scope, word
from sosdsl.language.syntax import Node, Source, extent, one_line


@dataclass(frozen=True)
class Line:
    """One pass of a statement."""

    node: Node
    indices: Indices
    label: str | None


@dataclass(frozen=True)
class Wrapped:
    """A statement as it is written."""

    node: Node
    loops: tuple[Node, ...]
    label: Token | None

    def unroll(self, scope: Scope) -> list[Line]:
        passes: list[Indices] = [{}]
        for loop in self.loops:
            passes = [inner for outer in passes for inner in scope.passes(loop, outer)]
        return [Line(self.node, indices, self.label and str(self.label)) for indices in passes]


def unwrap(source: Source, node: Node) -> Wrapped:
    loops: list[Node] = []
    label = None
    while node.data in ("labelled", "repeated"):
        head, node = node.children
        if not isinstance(head, Token):
            loops.append(head)
            limits.require(len(loops), limits.NESTING, "loops are nested too deeply", source.span(head))
        elif label is None:
            label = head
        else:
            raise source.error("a clause has one label at most", head)
    if label is not None and node.data != "clause":
        raise source.error("only a clause can have a label", label)
    if loops and node.data == "data":
        raise source.error("a `data` line cannot be repeated; list its files", loops[0])
    return Wrapped(node, tuple(loops), label)


def clause_text(scope: Scope, line: Line) -> str:
    """The clause as it was typed, with the values of this pass in place of the loop indices."""
    position, end = extent(line.node)
    pieces = []
    for node, value in _filled(scope, line.node, line.indices) if line.indices else ():
        start, stop = extent(node)
        pieces += [scope.source.text[position:start], value]
        position = stop
    return one_line("".join(pieces) + scope.source.text[position:end])


def _filled(scope: Scope, node: Node, indices: Indices) -> list[tuple[Node, str]]:
    if (name := word(node)) in indices:
        value = indices[name]
        return [(node, f"({value.p})" if value.p < 0 else str(value.p))]
    found = []
    for child in node.children:
        if isinstance(child, Token):
            continue
        if node.data == "name" and child.data not in ("name", "range") and _is_known(scope, child, indices):
            found.append((child, str(scope.integer(child, indices, "an index"))))
        else:
            found += _filled(scope, child, indices)
    return found


def _is_known(scope: Scope, subscript: Node, indices: Indices) -> bool:
    """Whether a subscript is free of the indices of sums, which have no one value."""
    entries = (
        scope.names.get(name)
        for node in subscript.find_data("name")
        if (name := str(node.children[0])) not in indices
    )
    return all(entry is not None and entry.kind == "const" for entry in entries)
