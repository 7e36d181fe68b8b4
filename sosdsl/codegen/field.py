"""The source text of a system's rates, and the choice of the method that integrates them."""

import math
import textwrap
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.graph import Graph
from sosdsl.codegen.lowering import Lowering, vanishes_with
from sosdsl.codegen.switches import find_switches

_WIDTH = 110
_LONGEST_INLINE = 45  # characters; longer expressions get a name
# In multiply-adds. The limits keep a compilation to a second or two.
_FUNCTION_COST = 25
_BULKY_RATES = 300
_LONGEST_TAYLOR_STEP = 4000
_CROWDED_TAYLOR_STEP = 550  # beyond this, the series of a second register of lanes spill more than they gain
_SUM, _PRODUCT, _ATOM = range(3)


@dataclass(frozen=True)
class Field:
    source: str  # defines `rates(m, x, u)` and `switches(m, x, u)`
    settings: dict[str, Any]  # the rest of `runtime.system.System`
    method: str


def write_field(dynamics: Dynamics, allow_taylor: bool = True) -> Field:
    sizes = tuple(float(size) if 0 < size < math.inf else 1.0 for size in dynamics.sizes)
    dynamics = replace(dynamics, rates=tuple(map(sp.S, dynamics.rates)), sizes=sizes)
    chosen = Lowering(dynamics, dense=True)
    operations = _operations(chosen.graph, chosen.rates)
    bulky = _operations(chosen.graph, chosen.rates, tables=False) > _BULKY_RATES
    crowded = False
    method = "Iteration" if dynamics.discrete else "RungeKutta"
    if allow_taylor and not dynamics.discrete and not bulky:
        n = len(dynamics.states)
        best = min(chosen, Lowering(dynamics, dense=False), key=lambda form: _taylor_cost(form, n))
        cost = _taylor_cost(best, n)
        # Runge-Kutta takes about twice the steps, each of 12 evaluations and 100 multiply-adds for a state.
        if cost < min(_LONGEST_TAYLOR_STEP, 2 * (12 * operations + 100 * n)):
            chosen, method, bulky = best, "Taylor", cost > _LONGEST_TAYLOR_STEP / 2
            crowded = cost > _CROWDED_TAYLOR_STEP
    paces = find_switches(dynamics.rates, dynamics.states)
    source = _tables(chosen.graph) + _function("rates", chosen.graph, chosen.rates, dynamics)
    source += "\n\n" + _function("switches", chosen.graph, list(map(chosen.node, paces)), dynamics)
    settings: dict[str, Any] = {
        "sizes": sizes,
        "proportional": tuple(
            i for i, x in enumerate(dynamics.states) if vanishes_with(dynamics.rates[i], x)
        ),
        "paces": tuple(map(tuple, paces.values())),
        "operations": operations,
        "bulky": bulky,
        "crowded": crowded,
        "rooted": any(node.operation == "root" for node in chosen.graph.nodes),
        "ranges": tuple(
            (state, max(a, -1.7e308), min(b, 1.7e308)) for state, (a, b) in chosen.ranges.items()
        ),
    }
    return Field(source, settings, method)


def _uses(graph: Graph, results: list[int]) -> Counter[int]:
    uses = Counter(results)
    for number in reversed(range(len(graph.nodes))):
        if number in uses:
            uses.update(graph.nodes[number].operands)
    return uses


def _operations(graph: Graph, results: list[int], tables: bool = True) -> int:
    """Roughly, in multiply-adds."""
    cost = 0.0
    for number in _uses(graph, results):
        node = graph.nodes[number]
        if node.operation == "table":
            rows = node.setting[2]
            cost += len(rows[0]) * (len(rows) if tables else 1)
        elif node.operands:
            cheap = {"+": 0.5, "*": 0.6, "row": 0, "abs": 1, "inverse": 8, "sqrt": 8}
            cost += cheap.get(node.operation, _FUNCTION_COST)
    return int(cost) + len(results)


def _taylor_cost(form: Lowering, states: int) -> float:
    """The multiply-adds in a step of order 14, where a product of two series takes about 100."""
    graph, cost = form.graph, 35.0 * states
    varying: set[int] = set()
    for number in sorted(_uses(graph, form.rates)):
        operation, operands, _ = node = graph.nodes[number]
        moving = [operand in varying for operand in operands]
        if not (any(moving) or node.is_state):
            continue
        varying.add(number)
        if operation in ("root", "abs", "table"):
            return math.inf
        if operation == "*" and all(moving):
            cost += 60 if operands[0] == operands[1] else 105
        elif operation in ("+", "*"):
            cost += 8
        elif operands:
            cost += {"inverse": 110, "exp": 140, "sqrt": 220}.get(operation, 250)
    return cost


def _tables(graph: Graph) -> str:
    tables = []
    for number, node in enumerate(graph.nodes):
        if node.operation == "table":
            form, result, rows = node.setting
            lines, (value,) = _statements(form, [result])
            factors = "".join(f", a{k}" for k in range(len(node.operands)))
            body = "\n".join([*lines, f"    return {value}"])
            constants = "\n".join(_wrapped(f"{row!r},", "    ", "     ") for row in rows)
            tables.append(
                f"def form_{number}(c{factors}):\n{body}\n\n\nTABLE_{number} = (\n{constants}\n)\n\n\n"
            )
    return "".join(tables)


def _function(title: str, graph: Graph, results: list[int], dynamics: Dynamics) -> str:
    if not results:
        return f"def {title}(m, x, u):\n    return []\n"
    lines, values = _statements(graph, results)
    unpacking = [
        _wrapped(f"[{', '.join(f'{name}{k}' for k in range(len(symbols)))}]", "    ", "     ") + f" = {name}"
        for name, symbols in (("x", dynamics.states), ("u", dynamics.inputs))
        if symbols
    ]
    statements = [*unpacking, *lines, "    return [", *(f"        {value}," for value in values), "    ]"]
    return f"def {title}(m, x, u):\n" + "\n".join(statements) + "\n"


def _wrapped(line: str, first: str, rest: str) -> str:
    return textwrap.fill(line, _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _statements(graph: Graph, results: list[int]) -> tuple[list[str], list[str]]:
    """Assignments to the shared and the long parts, and an expression for each result."""
    uses = _uses(graph, results)
    lines: list[str] = []
    texts: dict[int, tuple[str, int]] = {}  # with how tightly each binds
    for number in sorted(uses):
        node = graph.nodes[number]
        text, binding = _expression(graph, number, texts)
        shared = uses[number] > 1 or len(text) > _LONGEST_INLINE or node.operation == "table"
        if node.operands and shared:
            name = f"v{len(lines)}"
            lines.append(
                _wrapped(f"{name} = {text}", "    ", "        ")
                if node.operation == "table"
                else f"    {name} = {text}"
            )
            text, binding = name, _ATOM
        texts[number] = text, binding
    return lines, [texts[result][0] for result in results]


def _expression(graph: Graph, number: int, texts: dict[int, tuple[str, int]]) -> tuple[str, int]:
    operation, operands, setting = graph.nodes[number]

    def operand(k: int, least: int = _SUM) -> str:
        text, binding = texts[operands[k]]
        return text if binding >= least else f"({text})"

    if not operands:
        return (repr(setting) if operation == "number" else setting), _ATOM
    if operation == "+":
        left, right = (1, 0) if texts[operands[1]][1] == _SUM or operand(0).startswith("-") else (0, 1)
        tail = operand(right, _PRODUCT)
        return operand(left) + (f" - {tail[1:]}" if tail.startswith("-") else f" + {tail}"), _SUM
    if operation == "*":
        if operand(0) == "-1.0":
            return f"-{operand(1, _ATOM)}", _PRODUCT
        for top, bottom in ((0, 1), (1, 0)):
            if (
                graph.nodes[operands[bottom]].operation == "inverse"
                and texts[operands[bottom]][1] == _PRODUCT
            ):
                return operand(top, _PRODUCT) + operand(bottom).removeprefix("1.0"), _PRODUCT
        return f"{operand(0, _PRODUCT)} * {operand(1, _ATOM)}", _PRODUCT
    if operation == "inverse":
        return f"1.0 / {operand(0, _ATOM)}", _PRODUCT
    if operation == "row":
        return f"{operand(0)}[{setting}]", _ATOM
    arguments = ", ".join(map(operand, range(len(operands))))
    if operation == "table":
        return f"m.each(form_{number}, TABLE_{number}, {arguments})", _ATOM
    function = "abs" if operation == "abs" else f"m.{operation}"
    return f"{function}({', '.join([arguments, *map(repr, setting or ())])})", _ATOM
