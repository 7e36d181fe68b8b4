"""Rates as a graph of floating-point operations, in which equal parts are shared.

Sums are regrouped by Horner's rule, over whatever their terms multiply: (x − 1000.5) stays whole, and a
factor that vanishes still makes its terms exactly zero.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy as sp

from sosdsl.codegen.dynamics import Dynamics
from sosdsl.errors import Error

Monomial = tuple[tuple[int, int], ...]  # (node, power), in order of node
_FUNCTIONS = {sp.sin: "sin", sp.cos: "cos", sp.tanh: "tanh", sp.exp: "exp", sp.log: "log", sp.Abs: "abs"}
_ROOT_SLACK = 1e-12  # of a radicand's typical size: far above rounding, and below any tolerance in use
_LEAST_SHARED_TERMS = 6


class Node(NamedTuple):
    operation: str
    operands: tuple[int, ...] = ()
    setting: Any = None


class Graph:
    """Nodes are numbered so that operands come first."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[Node, int] = {}

    def node(self, operation: str, *operands: int, setting: Any = None) -> int:
        if operation in "+*":
            operands = tuple(sorted(operands, key=lambda k: (self.nodes[k].operation != "number", k)))
            if operation == "*" and self.nodes[operands[0]] == Node("number", (), 1.0):
                return operands[1]
        node = Node(operation, operands, setting)
        if node not in self._numbers:
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
        return self._numbers[node]

    def number(self, value: Any) -> int:
        return self.node("number", setting=_as_float(value))

    def power(self, base: int, exponent: int) -> int:
        if exponent == 1:
            return base
        if exponent % 2:
            return self.node("*", self.power(base, exponent - 1), base)
        half = self.power(base, exponent // 2)
        return self.node("*", half, half)

    def horner(self, terms: dict[Monomial, int]) -> int:
        """Σ coefficient·monomial, as a·q + r with a the commonest factor."""
        summands = []
        terms = dict(terms)
        if () in terms:
            summands.append(terms.pop(()))
        while terms:
            counts = Counter(factor for monomial in terms for factor, _ in monomial)
            factor = max(counts, key=lambda k: (counts[k], -k))
            holders = [monomial for monomial in terms if factor in dict(monomial)]
            least = min(dict(monomial)[factor] for monomial in holders)
            quotient = {_times(monomial, ((factor, -least),)): terms.pop(monomial) for monomial in holders}
            summands.append(self.node("*", self.horner(quotient), self.power(factor, least)))
        # The short summands come first, so that they need not wait for the long ones.
        return self._sum(summands[:1] + summands[:0:-1] if self._is_leaf(summands[0]) else summands[::-1])

    def monomials(self, terms: dict[Monomial, int]) -> int:
        """Σ coefficient·monomial, term by term: more operations than `horner`, but shared between sums."""
        return self._sum([self.node("*", c, self._monomial(monomial)) for monomial, c in terms.items()])

    def _monomial(self, monomial: Monomial) -> int:
        if not monomial:
            return self.number(1)
        last = self.power(*monomial[-1])
        return self.node("*", self._monomial(monomial[:-1]), last)

    def _sum(self, summands: list[int]) -> int:
        total = summands[0]
        for summand in summands[1:]:
            total = self.node("+", total, summand)
        return total

    def _is_leaf(self, node: int) -> bool:
        return not self.nodes[node].operands


class Lowering:
    """Builds the graph of a system's rates. `dense` chooses Horner's rule, and tables for similar sums."""

    def __init__(self, dynamics: Dynamics, dense: bool) -> None:
        self.graph = graph = Graph()
        self.ranges: dict[int, tuple[float, float]] = {}
        self._dynamics = dynamics
        self._dense = dense
        self._known: dict[sp.Expr, tuple[Any, Monomial]] = {}
        for name, symbols in (("x", dynamics.states), ("u", dynamics.inputs)):
            for k, symbol in enumerate(symbols):
                self._known[symbol] = 1, ((graph.node("name", setting=f"{name}{k}"), 1),)
        rates = [sp.S(rate) for rate in dynamics.rates]
        if dense:
            self._tabulate(rates)
        self.rates = [self._node(rate) for rate in rates]

    def _node(self, expression: sp.Expr) -> int:
        coefficient, monomial = self._product(expression)
        return self.graph.node("*", self.graph.number(coefficient), self.graph._monomial(monomial))

    def _product(self, expression: sp.Expr) -> tuple[Any, Monomial]:
        """The expression as a coefficient times powers of nodes."""
        if expression not in self._known:
            self._known[expression] = self._new_product(expression)
        return self._known[expression]

    def _new_product(self, expression: sp.Expr) -> tuple[Any, Monomial]:
        graph = self.graph
        if expression.is_number:
            return (expression if expression.is_Rational else _as_float(expression)), ()
        if expression.is_Mul:
            factors = [self._product(factor) for factor in expression.args]
            return math.prod(c for c, _ in factors), _times(*(monomial for _, monomial in factors))
        if expression.is_Add:
            return self._sum(expression)
        if expression.is_Pow:
            return self._power(*expression.args)
        if expression.func in _FUNCTIONS:
            return _lone(graph.node(_FUNCTIONS[expression.func], self._node(expression.args[0])))
        raise Error(f"cannot simulate an equation that holds {expression}")

    def _terms(self, expression: sp.Expr) -> dict[Monomial, Any]:
        terms: dict[Monomial, Any] = {}
        for coefficient, monomial in map(self._product, expression.args):
            terms[monomial] = terms.get(monomial, 0) + coefficient
        return terms

    def _sum(self, expression: sp.Expr) -> tuple[Any, Monomial]:
        terms = self._terms(expression)
        # c·(x − r) and c·(x − y) are exactly zero where they should be; a fused c·x − c·r is not.
        leading = next((c for monomial, c in terms.items() if monomial), 0)
        alike = all(abs(c) == abs(leading) for monomial, c in terms.items() if monomial)
        common = abs(leading) if leading and alike else 1
        nodes = {monomial: self.graph.number(c / common) for monomial, c in terms.items()}
        return common, (((self.graph.horner if self._dense else self.graph.monomials)(nodes), 1),)

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> tuple[Any, Monomial]:
        graph = self.graph
        if not exponent.is_number:
            return self._product(sp.exp(exponent * sp.log(base), evaluate=False))
        power = _as_float(exponent)
        if power.is_integer() and power > 0:
            coefficient, monomial = self._product(base)
            return coefficient ** int(power), tuple((node, k * int(power)) for node, k in monomial)
        if power.is_integer():
            return _lone(graph.node("inverse", self._node(base)), -int(power))
        if power == -0.5 or (power < 0 and (2 * power).is_integer()):
            return _lone(graph.node("inverse", graph.node("sqrt", self._node(base))), -int(2 * power))
        if power < 0:
            return _lone(graph.node("power", self._node(base), setting=(power,)))
        self._note_range(base)
        return _lone(graph.node("root", self._node(base), setting=(power, _ROOT_SLACK * self._size(base))))

    def _size(self, expression: sp.Expr) -> float:
        """A typical magnitude, without cancellation."""
        dynamics = self._dynamics
        if expression in dynamics.states:
            return dynamics.sizes[dynamics.states.index(expression)]
        if expression.is_number:
            return abs(_as_float(expression))
        if expression.is_Add or expression.is_Mul:
            return (math.fsum if expression.is_Add else math.prod)(map(self._size, expression.args))
        if expression.is_Pow and expression.exp.is_number:
            return self._size(expression.base) ** _as_float(expression.exp)
        return 1.0

    def _note_range(self, radicand: sp.Expr) -> None:
        """A root of a·x + b confines the state x."""
        (state, *others) = radicand.free_symbols
        if others or state not in self._dynamics.states or self._dynamics.discrete:
            return
        slope = radicand.diff(state)
        if slope.is_number and slope:
            index, edge = self._dynamics.states.index(state), float(-radicand.subs(state, 0) / slope)
            least, most = self.ranges.get(index, (-math.inf, math.inf))
            self.ranges[index] = (max(least, edge), most) if slope > 0 else (least, min(most, edge))

    def _tabulate(self, rates: Sequence[sp.Expr]) -> None:
        """Gives sums with mostly the same monomials one form, and a table with a row of coefficients for each."""
        groups: list[tuple[set[Monomial], dict[sp.Expr, dict[Monomial, Any]]]] = []
        for expression in dict.fromkeys(long for rate in rates for long in _long_sums(rate)):
            terms = self._terms(expression)
            for monomials, members in groups:
                if len(monomials & terms.keys()) >= 0.8 * len(monomials | terms.keys()):
                    monomials.update(terms)
                    members[expression] = terms
                    break
            else:
                groups.append((set(terms), {expression: terms}))
        for monomials, members in groups:
            if len(members) > 1:
                self._table(sorted(monomials), members)

    def _table(self, monomials: list[Monomial], members: dict[sp.Expr, dict[Monomial, Any]]) -> None:
        factors = sorted({factor for monomial in monomials for factor, _ in monomial})
        form = Graph()
        names = {factor: form.node("name", setting=f"a{k}") for k, factor in enumerate(factors)}
        result = form.horner(
            {
                tuple((names[factor], power) for factor, power in monomial): form.node(
                    "name", setting=f"c[{k}]"
                )
                for k, monomial in enumerate(monomials)
            }
        )
        rows = tuple(tuple(_as_float(terms.get(m, 0)) for m in monomials) for terms in members.values())
        table = self.graph.node("table", *factors, setting=(form, result, rows))
        for row, expression in enumerate(members):
            self._known[expression] = _lone(self.graph.node("row", table, setting=row))


def _long_sums(expression: sp.Expr) -> list[sp.Expr]:
    """The innermost sums of many terms."""
    inner = [found for part in expression.args if part.args for found in _long_sums(part)]
    return inner or [expression] * (expression.is_Add and len(expression.args) >= _LEAST_SHARED_TERMS)


def _lone(node: int, power: int = 1) -> tuple[Any, Monomial]:
    return 1, ((node, power),)


def _times(*monomials: Monomial) -> Monomial:
    powers: Counter[int] = Counter()
    for monomial in monomials:
        for node, power in monomial:
            powers[node] += power
    return tuple(sorted((node, power) for node, power in powers.items() if power))


def _as_float(number: Any) -> float:
    try:
        value = number.p / number.q if isinstance(number, sp.Rational) else float(number)
    except (TypeError, OverflowError):
        value = math.nan
    if not math.isfinite(value):
        raise Error(
            f"cannot simulate an equation with the constant {sp.N(number, 6)}: it is not a real float"
        )
    return value
