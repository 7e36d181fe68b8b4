"""Rates as a graph of floating-point operations, in which equal parts are shared.

Sums are regrouped by Horner's rule, over whatever their terms multiply: (x − 1000.5) stays whole, and a
factor that vanishes still makes its terms exactly zero.
"""

import math
from collections import Counter
from typing import Any, NamedTuple

import sympy as sp

from sosdsl.errors import Error

type Monomial = tuple[tuple[int, int], ...]  # (node, power), in order of node


class Node(NamedTuple):
    operation: str
    operands: tuple[int, ...] = ()
    setting: Any = None

    @property
    def is_state(self) -> bool:
        return self.operation == "name" and self.setting.startswith("x")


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
        return self.node("number", setting=as_float(value))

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
            powers = {monomial: power for monomial in terms for node, power in monomial if node == factor}
            least = min(powers.values())
            quotient = {_divided(monomial, factor, least): terms.pop(monomial) for monomial in powers}
            summands.append(self.node("*", self.horner(quotient), self.power(factor, least)))
        # The short summands come first, so that they need not wait for the long ones.
        return self._sum(summands[:1] + summands[:0:-1] if self._is_leaf(summands[0]) else summands[::-1])

    def monomials(self, terms: dict[Monomial, int]) -> int:
        """Σ coefficient·monomial, term by term: more operations than `horner`, but shared between sums."""
        return self._sum([self.node("*", c, self.monomial(monomial)) for monomial, c in terms.items()])

    def monomial(self, monomial: Monomial) -> int:
        if not monomial:
            return self.number(1)
        last = self.power(*monomial[-1])
        return self.node("*", self.monomial(monomial[:-1]), last)

    def _sum(self, summands: list[int]) -> int:
        total = summands[0]
        for summand in summands[1:]:
            total = self.node("+", total, summand)
        return total

    def _is_leaf(self, node: int) -> bool:
        return not self.nodes[node].operands


def _divided(monomial: Monomial, factor: int, times: int) -> Monomial:
    lowered = [(node, power - times) if node == factor else (node, power) for node, power in monomial]
    return tuple([pair for pair in lowered if pair[1]])


def multiply(*monomials: Monomial) -> Monomial:
    powers: Counter[int] = Counter()
    for monomial in monomials:
        for node, power in monomial:
            powers[node] += power
    return tuple(sorted((node, power) for node, power in powers.items() if power))


def as_float(number: Any) -> float:
    try:
        value = number.p / number.q if isinstance(number, sp.Rational) else float(number)
    except TypeError, OverflowError:
        value = math.nan
    if not math.isfinite(value):
        raise Error(
            f"cannot simulate an equation with the constant {sp.N(number, 6)}: it is not a real float"
        )
    return value
