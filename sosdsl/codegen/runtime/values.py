"""Numbers whose arithmetic emits LLVM instructions."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from sosdsl.codegen.runtime.system import Machine, Number

DOUBLE, INT32, INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
# The only liberty taken with floats. Assuming that they are finite would hide blow-ups.
_FUSED = ("contract",)


class Value:
    """One or more registers. Where two values differ in number, the shorter one repeats."""

    def __init__(self, m: Machine, parts: Sequence[ir.Value]) -> None:
        self.m = m
        self.parts = tuple(parts)

    @property
    def element(self) -> ir.Type:
        return getattr(self.parts[0].type, "element", self.parts[0].type)

    @property
    def is_vector(self) -> bool:
        return isinstance(self.parts[0].type, ir.VectorType)

    def __add__(self, other: Number) -> Number:
        return self if is_constant(other, 0) else self._arithmetic("add", self, other)

    def __sub__(self, other: Number) -> Number:
        return self if is_constant(other, 0) else self._arithmetic("sub", self, other)

    def __rsub__(self, other: Number) -> Number:
        return self._arithmetic("sub", other, self)

    def __mul__(self, other: Number) -> Number:
        if is_constant(other, 0):
            return other
        return self if is_constant(other, 1) else self._arithmetic("mul", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Number:
        return self._arithmetic("sub", -0.0, self)

    def __truediv__(self, other: Number) -> Number:
        return emit(self.m, self.m.builder.fdiv, self, other)

    def __rtruediv__(self, other: Number) -> Number:
        return emit(self.m, self.m.builder.fdiv, other, self)

    def __floordiv__(self, other: Number) -> Number:
        return emit(self.m, self.m.builder.sdiv, self, other)

    def __abs__(self) -> Number:
        return self.m.intrinsic("fabs", self)

    def __and__(self, other: Number) -> Number:
        return emit(self.m, self.m.builder.and_, self, other)

    def __or__(self, other: Number) -> Number:
        return emit(self.m, self.m.builder.or_, self, other)

    def __xor__(self, other: Number) -> Number:
        return emit(self.m, self.m.builder.xor, self, other)

    def __lshift__(self, other: Number) -> Number:
        return emit(self.m, self.m.builder.shl, self, other)

    def __rshift__(self, other: Number) -> Number:
        return emit(self.m, self.m.builder.lshr, self, other)

    def __lt__(self, other: Number) -> Number:
        return self._compare("<", other)

    def __le__(self, other: Number) -> Number:
        return self._compare("<=", other)

    def __gt__(self, other: Number) -> Number:
        return self._compare(">", other)

    def __ge__(self, other: Number) -> Number:
        return self._compare(">=", other)

    def __eq__(self, other: Number) -> Number:
        return self._compare("==", other)

    def __bool__(self) -> bool:
        raise TypeError("this value is not known until the code runs: use m.when or m.where")

    def _arithmetic(self, name: str, left: Number, right: Number) -> Number:
        if not isinstance(left, Value | int | float) or not isinstance(right, Value | int | float):
            return NotImplemented
        builder = self.m.builder
        if self.element != DOUBLE:
            return emit(self.m, getattr(builder, name), left, right)
        return emit(self.m, lambda a, b: getattr(builder, f"f{name}")(a, b, flags=_FUSED), left, right)

    def _compare(self, relation: str, other: Number) -> Number:
        builder = self.m.builder
        compare = builder.fcmp_ordered if self.element == DOUBLE else builder.icmp_signed
        return emit(self.m, lambda a, b: compare(relation, a, b), self, other)


def is_constant(number: Number, constant: float) -> bool:
    return isinstance(number, int | float) and number == constant


def lift(m: Machine, number: Number, element: ir.Type | None = None) -> Value:
    if isinstance(number, Value):
        return number
    element = element or (INT64 if isinstance(number, int) else DOUBLE)
    return Value(m, [element(float(number) if element == DOUBLE else number)])


def widen(m: Machine, register: ir.Value, width: int) -> ir.Value:
    """A scalar, repeated to fill a vector."""
    if isinstance(register.type, ir.VectorType):
        return register
    vector = ir.VectorType(register.type, width)
    if isinstance(register, ir.Constant):
        return vector([register] * width)
    first = m.builder.insert_element(vector(ir.Undefined), register, INT32(0))
    return m.builder.shuffle_vector(first, first, ir.VectorType(INT32, width)(None))


def emit(m: Machine, instruction: Callable[..., Any], *operands: Number) -> Value:
    """Applies an instruction register by register. Constants take the type of the last computed operand."""
    element = next((v.element for v in reversed(operands) if isinstance(v, Value)), None)
    values = [lift(m, operand, element) for operand in operands]
    columns = [value.parts for value in values]
    width = next((value.parts[0].type.count for value in values if value.is_vector), 0)
    if width:
        columns = [tuple(widen(m, part, width) for part in column) for column in columns]
    count = max(map(len, columns))
    return Value(m, [instruction(*(column[k % len(column)] for column in columns)) for k in range(count)])


def pack(m: Machine, scalars: Sequence[ir.Value], width: int) -> Value:
    """Scalars in vectors of `width`, padded with zeros."""
    parts = []
    for first in range(0, len(scalars), width):
        chunk = scalars[first : first + width]
        known = [scalar if isinstance(scalar, ir.Constant) else DOUBLE(0.0) for scalar in chunk]
        part = ir.VectorType(DOUBLE, width)(known + [DOUBLE(0.0)] * (width - len(chunk)))
        for place, scalar in enumerate(chunk):
            if not isinstance(scalar, ir.Constant):
                part = m.builder.insert_element(part, scalar, INT32(place))
        parts.append(part)
    return Value(m, parts)


def unpack(value: Value) -> list[ir.Value]:
    if not value.is_vector:
        return list(value.parts)
    extract = value.m.builder.extract_element
    return [extract(part, INT32(place)) for part in value.parts for place in range(part.type.count)]
