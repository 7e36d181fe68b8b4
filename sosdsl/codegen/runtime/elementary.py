"""Elementary functions for the compiling machine, on whole registers and to a few units in the last place."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from sosdsl.codegen.runtime.system import Number
from sosdsl.codegen.runtime.values import DOUBLE, INT32, INT64, Value, emit, lift

# In parts, whose products with an integer below 2²³ are exact, all but the last.
_LN_2 = (0.6931471806019545, -4.2009150726810846e-11)
_HALF_PI = (1.5707963276654482, -8.705515692000731e-10, -3.50343439808993e-19)
_LARGEST_ANGLE = 1e7
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, which the sum's low bits then hold
_HIGH_WORD_OF_ONE = 0x3FF00000
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


def _long(function: Callable[[Any, Value], Value]) -> Callable[[Any, Value], Value]:
    """Makes a terse machine call `function`, rather than repeat its instructions at each use."""

    def routine(m: Any, cell: Any) -> None:
        cell[0] = function(m, cell[0])

    def use(m: Any, x: Value) -> Value:
        if not m.terse:
            return function(m, x)
        cell = m.vector(1)
        cell[0] = x
        m.call(routine, math.inf, cell)
        return cell[0]

    return use


class Elementary:
    builder: ir.IRBuilder
    record: Callable[..., Any]
    when: Callable[..., Iterator[None]]
    any: Callable[..., Value]

    def declare(self, name: str, result: ir.Type, arguments: Sequence[ir.Type]) -> ir.Function:
        return cgutils.get_or_insert_function(self.builder.module, ir.FunctionType(result, arguments), name)

    def intrinsic(self, name: str, x: Number) -> Value:
        def call(part: ir.Value) -> ir.Value:
            suffix = f"v{part.type.count}f64" if isinstance(part.type, ir.VectorType) else "f64"
            return self.builder.call(self.declare(f"llvm.{name}.{suffix}", part.type, [part.type]), [part])

        return emit(self, call, x)

    def where(self, condition: Value, chosen: Number, other: Number) -> Value:
        element = next((n.element for n in (chosen, other) if isinstance(n, Value)), None)
        return emit(self, self.builder.select, condition, *(lift(self, n, element) for n in (chosen, other)))

    def minimum(self, a: Number, b: Number) -> Value:
        """`b` if either is NaN, as in `maximum`."""
        return self.where(a < b, a, b)

    def maximum(self, a: Number, b: Number) -> Value:
        return self.where(a > b, a, b)

    def as_float(self, index: Number) -> Value:
        return self._cast("sitofp", lift(self, index), DOUBLE)

    def sqrt(self, x: Value) -> Value:
        return self.intrinsic("sqrt", x)

    def power(self, x: Value, exponent: float) -> Value:
        return self.exp(exponent * self.log(x))

    def rough_power(self, x: Value, exponent: float) -> Value:
        """Within a few percent, for a small exponent: the bits of a float are nearly its logarithm."""
        high = self._cast("trunc", self._bits_of(abs(x)) >> 32, INT32)
        scaled = self.as_float(high) * exponent + _HIGH_WORD_OF_ONE * (1 - exponent)
        return self._float_of(self._cast("zext", self._cast("fptosi", scaled, INT32), INT64) << 32)

    @_long
    def exp(self, x: Value) -> Value:
        k, rest = self._exponential(self.maximum(-750.0, self.minimum(750.0, x)))
        half = (k * 0.5 + _ROUNDER) - _ROUNDER  # 2ᵏ itself may be out of range
        return (rest + 1.0) * self._two_to(half) * self._two_to(k - half)

    @_long
    def tanh(self, x: Value) -> Value:
        k, rest = self._exponential(2.0 * self.minimum(20.0, abs(x)))
        scale = self._two_to(k)
        excess = scale * rest + (scale - 1.0)  # e²ˣ − 1, without cancellation
        value = excess / (excess + 2.0)
        return self.where(x < 0.0, -value, value)

    @_long
    def log(self, x: Value) -> Value:
        """With x = 2ᵏy and y near 1, log y = 2·artanh((y − 1)/(y + 1))."""
        tiny = x < 1e-300
        bits = self._bits_of(self.where(tiny, x * 2.0**60, x))
        biased = (bits + ((1023 << 52) - _BITS_OF_ROOT_HALF)) >> 52
        y = self._float_of(bits - ((biased - 1023) << 52))
        k = self._float_of(biased | (1075 << 52)) - self.where(tiny, 2.0**52 + 1083, 2.0**52 + 1023)
        s = (y - 1.0) / (y + 1.0)
        value = k * _LN_2[0] + (k * _LN_2[1] + s * _polynomial(s * s, [2 / j for j in range(1, 21, 2)]))
        special = self.where(x == 0.0, -math.inf, self.where(x > 0.0, x, math.nan))
        return self.where((x > 0.0) & (x < math.inf), value, special)

    @_long
    def sin(self, x: Value) -> Value:
        return self._wave("sin", x, 0)

    @_long
    def cos(self, x: Value) -> Value:
        return self._wave("cos", x, 1)

    def _wave(self, name: str, x: Value, quarters: int) -> Value:
        """sin(x + quarters·π/2), from the sine and the cosine of what x exceeds a multiple of π/2 by."""
        rounded = x * (2 / math.pi) + _ROUNDER
        r = _reduce(x, rounded - _ROUNDER, _HALF_PI)
        square = r * r
        series = [(-1) ** (j // 2) / math.factorial(j) for j in range(17)]
        sine = r + r * square * _polynomial(square, series[3::2])
        cosine = 1.0 + square * _polynomial(square, series[2::2])
        quadrant = self._bits_of(rounded) + quarters
        unsigned = self.where((quadrant << 63) < 0, cosine, sine)
        result = self.record(value=0.0)
        result.value = self._float_of(self._bits_of(unsigned) ^ ((quadrant & 2) << 62))
        large = abs(x) > _LARGEST_ANGLE
        for _ in self.when(self.any(large)):
            result.value = self.where(large, self.intrinsic(name, x), result.value)
        return result.value

    def _exponential(self, x: Value) -> tuple[Value, Value]:
        """The whole k and the small q with eˣ = 2ᵏ(1 + q)."""
        k = (x * (1 / math.log(2)) + _ROUNDER) - _ROUNDER
        r = _reduce(x, k, _LN_2)
        return k, r + r * r * _polynomial(r, [1 / math.factorial(j) for j in range(2, 14)])

    def _two_to(self, k: Value) -> Value:
        return self._float_of(self._bits_of(k + (_ROUNDER + 1023)) << 52)

    def _bits_of(self, x: Value) -> Value:
        return self._cast("bitcast", x, INT64)

    def _float_of(self, bits: Value) -> Value:
        return self._cast("bitcast", bits, DOUBLE)

    def _cast(self, instruction: str, x: Value, element: ir.Type) -> Value:
        target = ir.VectorType(element, x.parts[0].type.count) if x.is_vector else element
        return Value(self, [getattr(self.builder, instruction)(part, target) for part in x.parts])


def _reduce(x: Value, multiple: Value, period: Sequence[float]) -> Value:
    for part in period:
        x = x - multiple * part
    return x


def _polynomial(x: Value, coefficients: Sequence[Number]) -> Number:
    """By Estrin's scheme, whose chains of dependent operations are short."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = [a + b * x for a, b in zip(coefficients[::2], [*coefficients[1::2], 0.0], strict=False)]
    return _polynomial(x * x, pairs)
