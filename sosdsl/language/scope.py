"""Working out expressions: names, loops, polys, primes and partial derivatives."""

import itertools
import math
import unicodedata
from collections.abc import Iterator

import sympy as sp
from lark import Token

from sosdsl.errors import Error
from sosdsl.language import limits
from sosdsl.language.arithmetic import FUNCTION_STEPS, FUNCTIONS, Arithmetic, number
from sosdsl.language.hints import REWRITTEN, nearest, one_of
from sosdsl.language.model import Poly
from sosdsl.language.names import Entry, Names
from sosdsl.language.syntax import Node, Source
from sosdsl.language.unknown import Unknown, derivative

type Indices = dict[str, sp.Expr]  # the values of the loop indices around a node

CALLS = (*FUNCTIONS, "poly", "diff", "sum", "mod")
SIGNS = {"==": "=", "≤": "<=", "⩽": "<=", "≥": ">=", "⩾": ">=", "≠": "!="}
_TRUE_SIGNS = {"=": (0,), "!=": (-1, 1), "<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1)}


def word(node: Node | Token) -> str | None:
    """The text of a bare name."""
    if isinstance(node, Token):
        return str(node)
    return str(node.children[0]) if node.data == "name" and len(node.children) == 1 else None


def sign_of(comparison: Node) -> str:
    sign = str(comparison.children[0])
    return SIGNS.get(sign, sign)


class Scope:
    """What the declarations have set up, and the value of any expression under them."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.error = source.error
        self.names = Names(source)
        self.arithmetic = Arithmetic()
        self.spend = self.arithmetic.spend
        self.states: tuple[sp.Symbol, ...] = ()
        self.inputs: tuple[sp.Symbol, ...] = ()
        self.equations: dict[sp.Symbol, Entry] = {}
        self.polys: list[Poly] = []
        self.discrete = False
        self._depth = self._passes = self._coefficients = 0

    def value_or_infinity(self, node: Node, indices: Indices) -> sp.Expr:
        self._depth += 1
        try:
            limits.require(self._depth, limits.NESTING, "operations and lets are nested too deeply")
            self.spend(1)
            result = getattr(self, f"_{node.data}")(node, indices)
            if not is_infinite(result):
                self.arithmetic.measure(result)
            return result
        except Error as error:
            if error.span is None:
                raise self.error(error.message, node) from None
            raise
        finally:
            self._depth -= 1

    def value(self, node: Node, indices: Indices) -> sp.Expr:
        result = self.value_or_infinity(node, indices)
        if is_infinite(result):
            raise self.error("`inf` can only stand alone, as a bound", node)
        return result

    def constant(self, node: Node, indices: Indices, what: str, infinite: bool = False) -> sp.Expr:
        result = (self.value_or_infinity if infinite else self.value)(node, indices)
        if not is_infinite(result) and self.arithmetic.measure(result).value is None:
            culprit = min(map(str, result.free_symbols), default="poly")
            raise self.error(f"{what} must be a known number, but this depends on `{culprit}`", node)
        return result

    def integer(self, node: Node, indices: Indices, what: str) -> int:
        result = self.constant(node, indices, what)
        if not result.is_Integer:
            raise self.error(f"{what} must be a whole number, not {result}", node)
        return int(result)

    def degree(self, node: Node, indices: Indices, limit: int = limits.POLY_DEGREE) -> int | None:
        if word(node) == "auto" and not self.names.get("auto"):
            return None
        degree = self.integer(node, indices, "a degree")
        if degree < 0:
            raise self.error("a degree cannot be negative", node)
        limits.require(degree, limit, f"degree {degree} is too high", self.source.span(node))
        return degree

    def members(self, node: Node, indices: Indices) -> list[str]:
        """The names that `x`, `x[2]` or `x[1..n, 1..n]` spells."""
        name, *subscripts = node.children
        if not subscripts:
            return [str(name)]
        choices = [self._subscripts(each, indices) for each in subscripts]
        count = math.prod(max(0, each.stop - each.start) for each in choices)
        if not 0 < count <= limits.VARIABLES:
            limits.require(count, limits.VARIABLES, "this family is too large", self.source.span(node))
            raise self.error("this family is empty; a range runs upwards, as in `1..n`", node)
        return [f"{name}[{','.join(map(str, each))}]" for each in itertools.product(*choices)]

    def symbols(self, nodes: list[Node], indices: Indices, *kinds: str) -> list[sp.Symbol]:
        """Distinct variables of the given kinds. A family's name stands for all its members."""
        found: dict[sp.Symbol, None] = {}
        wanted = f"expected the name of a {one_of(kinds)}"
        for node, inner in self.unpacked(nodes, indices):
            if node.data != "name":
                raise self.error(wanted, node)
            for name in self.members(node, inner):
                for entry in self.names.family(name) or [self.names.find(name, node)]:
                    if entry.kind not in kinds:
                        raise self.error(f"{wanted}, but {entry.described}", node)
                    if entry.value in found:
                        raise self.error(f"`{entry.name}` is listed twice", node)
                    found[entry.value] = None
        return list(found)

    def unpacked(self, items: list[Node], indices: Indices) -> list[tuple[Node, Indices]]:
        """The items between brackets, where `e for i in 1..n` is one for each pass."""
        if items and items[-1].data == "loop":
            return [(items[0], inner) for inner in self.passes(items[-1], indices)]
        return [(item, indices) for item in items]

    def passes(self, loop: Node, indices: Indices) -> list[Indices]:
        passes = [indices]
        for part in loop.children:
            if part.data == "index":
                passes = [inner for outer in passes for inner in self._run_through(part, outer)]
            else:
                passes = [inner for inner in passes if self._is_true(part, inner)]
        return passes

    def fresh_poly(self, poly: Poly) -> Unknown:
        count = len(poly.variables)
        self._coefficients += math.comb(count + (poly.highest or poly.lowest or 1), count)
        limits.require(self._coefficients, limits.COEFFICIENTS, "too many unknown coefficients", poly.span)
        self.polys.append(poly)
        return Unknown.of(len(self.polys) - 1, poly.variables)

    def rate(self, state: sp.Symbol, use: Node) -> sp.Expr:
        if state not in self.equations:
            raise self.error(f"`{state}'` has no meaning here", use)
        return self.names.value(self.equations[state], use)

    def partial(self, expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
        self.spend(self.arithmetic.measure(expression).size // 4)
        result = derivative(expression, variable)
        self.arithmetic.measure(result)
        return result

    def substitute(self, expression: sp.Expr, values: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        self.spend(self.arithmetic.measure(expression).size)
        result = self.arithmetic.substitute(expression, values)
        self.arithmetic.measure(result)
        return result

    def _subscripts(self, node: Node, indices: Indices) -> range:
        ends = node.children if node.data == "range" else [node]
        values = [self.integer(end, indices, "an index") for end in ends]
        return range(values[0], values[-1] + 1)

    def _run_through(self, index: Node, indices: Indices) -> Iterator[Indices]:
        name, values = str(index.children[0]), self._subscripts(index.children[1], indices)
        if name in indices:
            raise self.error(f"the index `{name}` is already in use", index)
        self._passes += max(1, values.stop - values.start)
        span = self.source.span(index)
        limits.require(self._passes, limits.PASSES, "the loops make too many passes", span)
        limits.require(len(indices), limits.NESTING, "loops are nested too deeply", span)
        return ({**indices, name: sp.Integer(value)} for value in values)

    def _is_true(self, condition: Node, indices: Indices) -> bool:
        if condition.data != "chain":
            raise self.error("write this condition with comparisons, as in `1 <= i <= 3`", condition)
        sides = [self.constant(side, indices, "a condition") for side in condition.children[::2]]
        values = [side if side.is_Rational else float(side) for side in sides]
        return all(
            (0 if left == right else 1 if left > right else -1) in _TRUE_SIGNS[sign_of(comparison)]
            for left, comparison, right in zip(values, condition.children[1::2], values[1:], strict=False)
        )

    # One method for each rule of the grammar that an expression can be.

    def _number(self, node: Node, indices: Indices) -> sp.Expr:
        return number(str(node.children[0]))

    def _name(self, node: Node, indices: Indices) -> sp.Expr:
        name, *others = self.members(node, indices)
        if others:
            raise self.error("one value is needed here; add up a family with `sum(x[i] for i in 1..n)`", node)
        return indices[name] if name in indices else self.names.expression(name, node, indices)

    def _range(self, node: Node, indices: Indices) -> sp.Expr:
        raise Error("one value is needed here, not a range")

    def _signed(self, node: Node, indices: Indices) -> sp.Expr:
        sign, operand = node.children
        value = self.value_or_infinity(operand, indices)
        return value if sign == "+" else -value

    def _sum(self, node: Node, indices: Indices) -> sp.Expr:
        terms = [self.value(term, indices) for term in node.children[::2]]
        signs = ["+", *node.children[1::2]]
        return self._total([t if sign == "+" else -t for sign, t in zip(signs, terms, strict=True)])

    def _total(self, terms: list[sp.Expr]) -> sp.Expr:
        self.spend(sum(len(term.args) for term in terms if term.is_Add))
        return self.arithmetic.total(terms)

    def _product(self, node: Node, indices: Indices) -> sp.Expr:
        factors = [self.value(factor, indices) for factor in node.children[::2]]
        limits.require(len(factors), limits.DEGREE, "this product has too many factors")
        for position, operator in enumerate(node.children[1::2], start=1):
            if operator in ("/", "÷"):
                factors[position] = self.arithmetic.power(factors[position], sp.S.NegativeOne)
        self.spend(sum(len(factor.args) for factor in factors if factor.is_Add))
        return sp.Mul(*factors)

    def _power(self, node: Node, indices: Indices) -> sp.Expr:
        return self.arithmetic.power(*(self.value(part, indices) for part in node.children))

    def _raised(self, node: Node, indices: Indices) -> sp.Expr:
        base, superscript = node.children[0], str(node.children[1])
        size = number(unicodedata.normalize("NFKC", superscript.lstrip("⁻")))
        return self.arithmetic.power(self.value(base, indices), -size if superscript[0] == "⁻" else size)

    def _prime(self, node: Node, indices: Indices) -> sp.Expr:
        expression = self.value(node.children[0], indices)
        if expression in self.equations:
            return self.rate(expression, node)
        self.spend(self.arithmetic.measure(expression).size // 4)
        symbols = expression.free_symbols
        for signal in self.inputs:
            if signal in symbols:
                advice = "; list the states of a poly, as in `poly(4, x, y)`" * expression.has(Unknown)
                raise Error(f"the input `{signal}` has no prime, since its future is not known{advice}")
        rates = {state: self.rate(state, node) for state in self.states if state in symbols}
        if not rates:
            raise Error(f"`{self.source.typed(node.children[0])}` holds no state, so it has no prime")
        if self.discrete:
            return self.substitute(expression, rates)
        return sp.Add(*[self.partial(expression, state) * rate for state, rate in rates.items()])

    def _call(self, node: Node, indices: Indices) -> sp.Expr:
        name, items = str(node.children[0]), node.children[1].children
        if name not in CALLS:
            if self.names.get(name) or name in indices or name in ("pi", "π"):
                advice = f"a product needs its `*`: write `{name}*(`"
                if self.source.typed(node.children[1]) in ("(t)", "(0)"):
                    advice = f"write `{name}` with no `(t)`, and give a start as in `initial {name} = 1`"
                raise Error(f"`{name}` is not a function; {advice}")
            advice = f"; write `{REWRITTEN[name]}`" if name in REWRITTEN else nearest(name, CALLS, 0.8)
            raise Error(f"unknown function `{name}`{advice or '; use ' + one_of(CALLS)}")
        if name == "poly":
            return self._poly(node, items, indices)
        if name == "diff":
            return self._diff(items, indices)
        arguments = self.unpacked(items, indices)
        if len(arguments) > len(items):  # a sum that is sure to pass the limit need not begin
            self.arithmetic.foresee(len(arguments) * _least_steps(items[0]))
        values = [self.value(*item) for item in arguments]
        if name == "sum":
            return self._total(values)
        if name == "mod":
            if len(values) != 2 or not all(value.is_Integer for value in values) or values[1] <= 0:
                raise Error("`mod` takes a whole number and a positive whole number")
            return values[0] % values[1]
        if len(values) != 1:
            raise Error(f"`{name}` takes one argument, not {len(values)}")
        return self.arithmetic.apply(name, values[0])

    def _poly(self, node: Node, items: list[Node], indices: Indices) -> sp.Expr:
        if not self.equations or (items and items[-1].data == "loop"):
            raise Error(
                "`poly` takes a degree and then variables, and stands in an equation, a let or a clause"
            )
        lowest, highest = 0, None
        if items and items[0].data == "range":
            lowest = self.degree(items[0].children[0], indices) or 0
            highest = self.degree(items[0].children[1], indices)
            if highest is not None and lowest > highest:
                raise self.error("the lowest degree comes first", items[0])
        elif items:
            highest = self.degree(items[0], indices)
        variables = self.symbols(items[1:], indices, "state", "input") or self.states + self.inputs
        return self.fresh_poly(Poly(tuple(variables), lowest, highest, self.source.span(node)))

    def _diff(self, items: list[Node], indices: Indices) -> sp.Expr:
        if len(items) < 2 or items[-1].data == "loop":
            raise Error("`diff` takes an expression and one or more variables, as in `diff(x', y)`")
        expression = self.value(items[0], indices)
        for item in items[1:]:
            variable, *others = self.symbols([item], indices, "state", "input")
            if others:
                raise self.error("name one member of the family", item)
            expression = self.partial(expression, variable)
        return expression


def _least_steps(node: Node) -> int:
    """That working out an expression takes. An inner loop may have no passes."""
    parts = [part for part in node.children if not isinstance(part, Token)]
    if node.data == "call":
        name, items = node.children[0], parts[0].children
        return 1 + FUNCTION_STEPS + sum(map(_least_steps, items[:1])) if name in FUNCTIONS else 1
    return 1 + sum(map(_least_steps, parts))


def is_infinite(value: sp.Expr) -> bool:
    return value is sp.S.Infinity or value is sp.S.NegativeInfinity
