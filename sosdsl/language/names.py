"""The table of a model's names. A definition is worked out at its first use, so order does not matter."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import sympy as sp

from sosdsl.errors import Error
from sosdsl.language.hints import nearest
from sosdsl.language.syntax import Node, Source, keywords

_CONSTANTS = {"pi": sp.pi, "π": sp.pi, "inf": sp.oo, "∞": sp.oo}


@dataclass
class Entry:
    """`kind` is the keyword that declared the name, or "equation"."""

    kind: str
    name: str
    node: Node
    work_out: Callable[[], Any] = lambda: None
    value: Any = None
    busy: bool = False

    @property
    def described(self) -> str:
        return f"`{self.name}` is {'an' if self.kind == 'input' else 'a'} {self.kind}"


def key(name: str) -> str:
    """The same for letters that only look different, such as the micro sign and mu."""
    return name if name.isascii() else unicodedata.normalize("NFKC", name)


class Names:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._entries: dict[str, Entry] = {}
        self._families: dict[str, list[Entry]] = {}

    def declare(self, entry: Entry) -> None:
        family, bracket, _ = key(entry.name).partition("[")
        earlier = self.get(entry.name) or self.get(family) or next(iter(self.family(entry.name)), None)
        if earlier:
            line = earlier.node.meta.line
            message = f"`{entry.name}` is declared twice: {earlier.described} on line {line}"
            raise self._source.error(message, entry.node)
        self._entries[key(entry.name)] = entry
        if bracket:
            self._families.setdefault(family, []).append(entry)

    def get(self, name: str) -> Entry | None:
        return self._entries.get(key(name))

    def find(self, name: str, use: Node, others: Iterable[str] = ()) -> Entry:
        entry = self.get(name)
        if entry is None:
            raise self.missing(name, use, others)
        return entry

    def family(self, name: str) -> list[Entry]:
        return self._families.get(key(name), [])

    def of_kind(self, *kinds: str) -> list[Entry]:
        return [entry for entry in self._entries.values() if entry.kind in kinds]

    def value(self, entry: Entry, use: Node) -> Any:
        if entry.value is None:
            if entry.busy:
                raise self._source.error(f"`{entry.name}` is defined in terms of itself", use)
            entry.busy = True
            entry.value = entry.work_out()
        return entry.value

    def expression(self, name: str, use: Node, indices: Iterable[str]) -> sp.Expr:
        if name in _CONSTANTS and not (self.get(name) or self.family(name)):
            return _CONSTANTS[name]
        entry = self.find(name, use, [*indices, "pi", "inf"])
        if entry.kind == "set":
            raise self._source.error(f"{entry.described}, which goes after `on` or `invariant`", use)
        return self.value(entry, use)

    def missing(self, name: str, use: Node, others: Iterable[str] = ()) -> Error:
        family, bracket, _ = name.partition("[")
        if members := self.family(family):
            problem = f"there is no `{name}`" if bracket else f"`{name}` needs an index"
            message = f"{problem}; the family runs from `{members[0].name}` to `{members[-1].name}`"
        elif whole := self.get(family):
            message = f"{whole.described}, not a family"
        else:
            message = f"unknown name `{name}`{self._advice(name, others)}"
        return self._source.error(message, use)

    def _advice(self, name: str, others: Iterable[str]) -> str:
        for named in self._source.statements:
            for claim in named.find_pred(lambda node: node.data in ("gradient", "hamiltonian")):
                if name == potential_name(claim):
                    return f"; to use the potential elsewhere, declare it: `let {name} = poly(4)`"
        undotted = unicodedata.normalize("NFD", name).replace("\u0307", "")
        for state in self.of_kind("state"):
            if state.name == undotted or name in (f"d{state.name}", f"{state.name}dot", f"{state.name}_dot"):
                return f"; the derivative of `{state.name}` is `{state.name}'`"
        for cut in range(1, min(len(name), 20)):
            if self.get(name[:cut]) and self.get(name[cut:]):
                return f"; a product needs its `*`: write `{name[:cut]}*{name[cut:]}`"
        if name in ("t", "time"):
            return f"; a field cannot depend on time itself: add `state {name}` and `{name}' = 1`"
        if name in keywords().values():
            return f"; as a statement, `{name}` takes no `=`"
        if name == "e":
            return "; write `exp(...)` for the exponential"
        known = [*others, *(entry.name for entry in self._entries.values())]
        return nearest(name, known) or "; declare it with `state`, `input`, `param`, `const` or `let`"


def potential_name(claim: Node) -> str:
    given = [part for part in claim.children if isinstance(part, str)]
    return str(given[0]) if given else "V" if claim.data == "gradient" else "H"
