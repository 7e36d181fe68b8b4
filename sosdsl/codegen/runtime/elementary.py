"""Elementary functions on the compiling machine."""

from collections.abc import Sequence

from llvmlite import ir
from numba.core import cgutils

from sosdsl.codegen.runtime.system import Number
from sosdsl.codegen.runtime.values import DOUBLE, INT32, INT64, Value, emit, lift, pack, unpack

_HIGH_WORD_OF_ONE = 0x3FF00000


class Elementary:
    builder: ir.IRBuilder
    width: int

    def declare(self, name: str, result: ir.Type, arguments: Sequence[ir.Type]) -> ir.Function:
        return cgutils.get_or_insert_function(self.builder.module, ir.FunctionType(result, arguments), name)

    def intrinsic(self, name: str, *operands: Number) -> Value:
        def call(*registers: ir.Value) -> ir.Value:
            kind = registers[0].type
            suffix = f"v{kind.count}f64" if isinstance(kind, ir.VectorType) else "f64"
            return self.builder.call(
                self.declare(f"llvm.{name}.{suffix}", kind, [kind] * len(registers)), registers
            )

        return emit(self, call, *operands)

    def where(self, condition: Value, chosen: Number, other: Number) -> Value:
        element = next((n.element for n in (chosen, other) if isinstance(n, Value)), None)
        return emit(
            self, self.builder.select, condition, lift(self, chosen, element), lift(self, other, element)
        )

    def minimum(self, a: Number, b: Number) -> Value:
        """`b` if either is NaN, as in `maximum`."""
        return self.where(a < b, a, b)

    def maximum(self, a: Number, b: Number) -> Value:
        return self.where(a > b, a, b)

    def rough_power(self, x: Value, exponent: float) -> Value:
        """Within a few percent, for x ≥ 0 and a small exponent: a float's bits are nearly its logarithm."""
        builder = self.builder
        high = self._cast(builder.trunc, self._cast(builder.bitcast, x, INT64) >> 32, INT32)
        scaled = self._cast(builder.sitofp, high, DOUBLE) * exponent + _HIGH_WORD_OF_ONE * (1 - exponent)
        word = self._cast(builder.zext, self._cast(builder.fptosi, scaled, INT32), INT64)
        return self._cast(builder.bitcast, word << 32, DOUBLE)

    def radicand(self, x: Number, slack: float) -> Value:
        """What a root is taken of: 0 where an integrator's error makes it just negative."""
        x = lift(self, x)
        return self.where((x < 0.0) & (x >= -slack), 0.0, x)

    def sqrt(self, x: Number) -> Value:
        return self.intrinsic("sqrt", x)

    def exp(self, x: Number) -> Value:
        return self.intrinsic("exp", x)

    def log(self, x: Number) -> Value:
        return self.intrinsic("log", x)

    def sin(self, x: Number) -> Value:
        return self.intrinsic("sin", x)

    def cos(self, x: Number) -> Value:
        return self.intrinsic("cos", x)

    def power(self, x: Number, exponent: float) -> Value:
        return self.intrinsic("pow", x, exponent)

    def tanh(self, x: Number) -> Value:
        function = self.declare("tanh", DOUBLE, [DOUBLE])
        scalars = [self.builder.call(function, [part]) for part in unpack(x)]
        return pack(self, scalars, self.width) if x.is_vector else Value(self, scalars)

    def _cast(self, instruction: Number, x: Value, element: ir.Type) -> Value:
        target = ir.VectorType(element, x.parts[0].type.count) if x.is_vector else element
        return Value(self, [instruction(part, target) for part in x.parts])

    def root(self, x: Number, exponent: float, slack: float) -> Value:
        x = self.radicand(x, slack)
        return self.sqrt(x) if exponent == 0.5 else self.power(x, exponent)
