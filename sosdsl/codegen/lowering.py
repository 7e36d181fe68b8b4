"""From SymPy's expressions to a graph of operations."""

import math
from collections.abc import Sequence
from typing import Any

import sympy as sp

from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.graph import Graph, Monomial, as_float, multiply
from sosdsl.errors import Error

_FUNCTIONS = {sp.sin: "sin", sp.cos: "cos", sp.tanh: "tanh", sp.exp: "exp", sp.log: "log", sp.Abs: "abs"}
_ROOT_SLACK = 1e-12  # of a radicand's typical size: far above rounding, and below the usual tolerances
_LEAST_SHARED_TERMS = 6
_NEARLY_ZERO = 1e-280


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
        rates = dynamics.rates
        self._has_logarithm = any(rate.has(sp.log) for rate in rates)
        if dense:
            self._tabulate(rates)
        self.rates = [self.node(rate) for rate in rates]

    def node(self, expression: sp.Expr) -> int:
        coefficient, monomial = self._product(expression)
        return self.graph.node("*", self.graph.number(coefficient), self.graph.monomial(monomial))

    def _product(self, expression: sp.Expr) -> tuple[Any, Monomial]:
        """The expression as a coefficient times powers of nodes."""
        if expression not in self._known:
            self._known[expression] = self._new_product(expression)
        return self._known[expression]

    def _new_product(self, expression: sp.Expr) -> tuple[Any, Monomial]:
        graph = self.graph
        if expression.is_number:
            return (expression if expression.is_Rational else as_float(expression)), ()
        if expression.is_Mul:
            parts = _spare_logarithms(expression) if self._has_logarithm else expression.args
            factors = [self._product(part) for part in parts]
            return math.prod(c for c, _ in factors), multiply(*(monomial for _, monomial in factors))
        if expression.is_Add:
            return self._sum(expression)
        if expression.is_Pow:
            return self._power(*expression.args)
        if expression.func in _FUNCTIONS:
            return _lone(graph.node(_FUNCTIONS[expression.func], self.node(expression.args[0])))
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
        power = as_float(exponent)
        if power.is_integer() and power > 0:
            coefficient, monomial = self._product(base)
            return coefficient ** int(power), tuple((node, k * int(power)) for node, k in monomial)
        if power.is_integer():
            return _lone(graph.node("inverse", self.node(base)), -int(power))
        if power < 0 and (2 * power).is_integer():
            return _lone(graph.node("inverse", graph.node("sqrt", self.node(base))), -int(2 * power))
        if power < 0:
            return _lone(graph.node("power", self.node(base), setting=(power,)))
        self._note_range(base)
        return _lone(graph.node("root", self.node(base), setting=(power, _ROOT_SLACK * self._size(base))))

    def _size(self, expression: sp.Expr) -> float:
        """A typical magnitude, without cancellation."""
        dynamics = self._dynamics
        if expression in dynamics.states:
            return dynamics.sizes[dynamics.states.index(expression)]
        if expression.is_number:
            return abs(as_float(expression))
        if expression.is_Add or expression.is_Mul:
            return (math.fsum if expression.is_Add else math.prod)(map(self._size, expression.args))
        if expression.is_Pow and expression.exp.is_number:
            return (self._size(expression.base) or 1.0) ** as_float(expression.exp)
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
        """Gives sums with mostly the same monomials one form, and a row of a table for each."""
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
        rows = tuple(tuple(as_float(terms.get(m, 0)) for m in monomials) for terms in members.values())
        table = self.graph.node("table", *factors, setting=(form, result, rows))
        for row, expression in enumerate(members):
            self._known[expression] = _lone(self.graph.node("row", table, setting=row))


def _long_sums(expression: sp.Expr) -> list[sp.Expr]:
    """The innermost sums of many terms."""
    inner = [found for part in expression.args if part.args for found in _long_sums(part)]
    return inner or [expression] * (expression.is_Add and len(expression.args) >= _LEAST_SHARED_TERMS)


def _lone(node: int, power: int = 1) -> tuple[Any, Monomial]:
    return 1, ((node, power),)


def vanishes_with(expression: sp.Expr, state: sp.Symbol) -> bool:
    """Whether `state` is a factor of each term."""
    if expression.is_Add or expression.is_Mul:
        return (all if expression.is_Add else any)(vanishes_with(part, state) for part in expression.args)
    if expression.is_Pow and expression.exp.is_number:
        return bool(expression.exp >= 1) and vanishes_with(expression.base, state)
    return expression == state


def _spare_logarithms(product: sp.Expr) -> list[sp.Expr]:
    """The factors, with x·log(x) changed to be 0 at x = 0, which is its limit."""
    changes = {}
    for logarithm in product.atoms(sp.log):
        shifts = {
            base: base + _NEARLY_ZERO ** (1 / max(1.0, abs(as_float(power))))
            for base, power in logarithm.args[0].as_powers_dict().items()
            if base.is_Symbol and sp.S(power).is_number and vanishes_with(product, base)
        }
        changes[logarithm] = logarithm.xreplace(shifts)
    return [factor.xreplace(changes) for factor in product.args]
