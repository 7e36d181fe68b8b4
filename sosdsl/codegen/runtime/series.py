"""Power series in one variable, whose arithmetic gives Taylor coefficients and exact Jacobians."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sosdsl.codegen.runtime.system import Machine, Number, System


class Series:
    """`terms[k]` is the coefficient of tᵏ, and `rule(k)` computes it from those known so far."""

    __array_ufunc__ = None  # makes NumPy's numbers leave mixed arithmetic to this class

    def __init__(self, tape: Tape, first: Number, rule: Callable[[int], Number] | None = None) -> None:
        self.tape = tape
        self.terms = [first]
        self.derived: dict[str, Series] = {}
        if rule:
            tape.rules.append((self, rule))

    def __add__(self, other: Number) -> Series:
        a = self.terms
        if isinstance(other, Series):
            return self._termwise(lambda k: a[k] + other.terms[k])
        return Series(self.tape, a[0] + other, lambda k: a[k])

    def __mul__(self, other: Number) -> Series:
        a = self.terms
        if other is self:
            return self._termwise(lambda k: _square(a, k))
        if isinstance(other, Series):
            return self._termwise(lambda k: _product(a, other.terms, k, range(k + 1)))
        return self._termwise(lambda k: a[k] * other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Series:
        return self._termwise(lambda k: -self.terms[k])

    def __sub__(self, other: Number) -> Series:
        return self + -other

    def __rsub__(self, other: Number) -> Series:
        return -self + other

    def __truediv__(self, other: Number) -> Series:
        if isinstance(other, Series):
            return other._into(lambda k: self.terms[k])
        return self._termwise(lambda k: self.terms[k] / other)

    def __rtruediv__(self, other: Number) -> Series:
        return self._into(lambda k: 0.0 if k else other)

    def __abs__(self) -> Series:
        m, a = self.tape.m, self.terms
        return self._termwise(lambda k: m.where(a[0] < 0.0, -a[k], a[k]))

    def _termwise(self, rule: Callable[[int], Number]) -> Series:
        return Series(self.tape, rule(0), rule)

    def _into(self, numerator: Callable[[int], Number]) -> Series:
        """The quotient q, from q·b = a."""
        b, inverse = self.terms, 1.0 / self.terms[0]

        def rule(k: int) -> Number:
            return (numerator(k) - _product(quotient.terms, b, k, range(k))) * inverse

        quotient = Series(self.tape, numerator(0) / b[0], rule)
        return quotient


def _product(a: list[Number], b: list[Number], k: int, indices: range) -> Number:
    """Σ aⱼ·bₖ₋ⱼ, with the newest terms last, so that the others need not wait for them."""
    return sum(a[j] * b[k - j] for j in sorted(indices, key=lambda j: abs(2 * j - k)))


def _square(a: list[Number], k: int) -> Number:
    half = _product(a, a, k, range((k + 1) // 2))
    return 2.0 * half + (0.0 if k % 2 else a[k // 2] * a[k // 2])


def _constants_pass(function: Callable[..., Series]) -> Callable[..., Number]:
    def on_either(tape: Tape, x: Number, *settings: float) -> Number:
        if isinstance(x, Series):
            return function(tape, x, *settings)
        return getattr(tape.m, function.__name__)(x, *settings)

    return on_either


class Tape:
    """Stands in for the machine while `rates` runs on series, and then extends them all term by term."""

    def __init__(self, m: Machine) -> None:
        self.m = m
        self.rules: list[tuple[Series, Callable[[int], Number]]] = []

    def extend(self, k: int) -> None:
        for series, rule in self.rules:
            series.terms.append(rule(k))

    def each(self, form: Any, table: Sequence[Sequence[float]], *at: Number) -> list[Number]:
        """Only to first order. The machine's own `each` keeps the code as short as one row."""
        if not any(isinstance(factor, Series) for factor in at):
            return self.m.each(form, table, *at)
        values = [term_of(factor, 0) for factor in at]

        def slope(row: Sequence[Number]) -> Number:
            changes = [term_of(factor, 1) for factor in at]
            return slopes_along(self.m, lambda tape, factors: [form(row, *factors)], values, changes)[0]

        slopes = functools.cache(lambda: self.m.each(slope, table))
        results = self.m.each(form, table, *values)
        return [
            Series(self, first, functools.partial(lambda i, k: slopes()[i], i))
            for i, first in enumerate(results)
        ]

    @_constants_pass
    def exp(self, x: Series) -> Series:
        """Once it overflows it is constant, so that the series of 1/(1 + exp(800)) is 0 and not NaN."""
        first = self.m.exp(x.terms[0])
        slope = self.m.where(first == float("inf"), 0.0, first)
        return self._chain(x, first, lambda y: Series(self, slope, lambda k: y.terms[k]))

    @_constants_pass
    def log(self, x: Series) -> Series:
        return self._chain(x, self.m.log(x.terms[0]), lambda y: 1.0 / x)

    @_constants_pass
    def tanh(self, x: Series) -> Series:
        return self._chain(x, self.m.tanh(x.terms[0]), lambda y: 1.0 - y * y)

    @_constants_pass
    def sin(self, x: Series) -> Series:
        return x.derived.get("sin") or self._chain(x, self.m.sin(x.terms[0]), lambda y: self.cos(x), "sin")

    @_constants_pass
    def cos(self, x: Series) -> Series:
        return x.derived.get("cos") or self._chain(x, self.m.cos(x.terms[0]), lambda y: -self.sin(x), "cos")

    @_constants_pass
    def sqrt(self, x: Series) -> Series:
        return self._chain(x, self.m.sqrt(x.terms[0]), lambda y: 0.5 / y)

    @_constants_pass
    def power(self, x: Series, exponent: float) -> Series:
        return self._chain(x, self.m.power(x.terms[0], exponent), lambda y: exponent * (y / x))

    @_constants_pass
    def root(self, x: Series, exponent: float, slack: float) -> Series:
        """Only to first order, as the series does not exist at 0."""
        m, a = self.m, x.terms
        slope = exponent * m.power(m.radicand(a[0], slack), exponent - 1)
        return Series(self, m.root(a[0], exponent, slack), lambda k: _steep(m, slope, a[k]))

    def _chain(self, x: Series, first: Number, slope: Callable[[Series], Series], name: str = "") -> Series:
        """y with y′ = g·x′, where g = slope(y): k·yₖ = Σ j·xⱼ·gₖ₋ⱼ."""
        scaled: list[Number] = [0.0]

        def rule(k: int) -> Number:
            scaled.append(k * x.terms[k])
            return _product(scaled, g.terms, k, range(1, k + 1)) * (1 / k)

        y = x.derived[name] = Series(self, first, rule)
        g = slope(y)
        return y


def _steep(m: Machine, slope: Number, change: Number) -> Number:
    """slope·change, where even an infinite slope gives nothing for no change."""
    return 0.0 if isinstance(change, float) and not change else m.where(change == 0.0, 0.0, slope * change)


def term_of(number: Number, k: int) -> Number:
    return number.terms[k] if isinstance(number, Series) else 0.0 if k else number


def jacobian_column(m: Machine, system: System, x: list[Number], u: list[Number], j: Number) -> list[Number]:
    """The derivatives of the rates by state j."""
    changes = [m.where(j == i, 1.0, 0.0) for i in range(len(x))]
    return slopes_along(m, lambda tape, states: system.rates(tape, states, u), x, changes)


def slopes_along(m: Machine, function: Any, at: list[Number], changes: list[Number]) -> list[Number]:
    """Of the results of `function(tape, arguments)`, in the direction `changes`."""
    tape = Tape(m)
    arguments = [Series(tape, value) for value in at]
    results = function(tape, arguments)
    for argument, change in zip(arguments, changes, strict=True):
        argument.terms.append(change)
    tape.extend(1)
    return [term_of(result, 1) for result in results]
