"""Loads and stores on the compiling machine."""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from sosdsl.codegen.runtime.system import Machine, Number
from sosdsl.codegen.runtime.values import DOUBLE, Value, lift, pack, unpack, widen


@dataclass(frozen=True)
class Block:
    """The items of a vector, from `first` on, that fill one register when there is only one lane."""

    first: Number


class Array:
    """Consecutive numbers. An index of several parts gathers them into vectors, or scatters them."""

    def __init__(self, m: Machine, pointer: ir.Value, size: Number = None) -> None:
        self.m = m
        self.pointer = pointer
        self.size = size

    def __getitem__(self, index: Number) -> Value:
        scalars = [self.m.builder.load(place) for place in self.places(index)]
        return pack(self.m, scalars, self.m.width) if len(scalars) > 1 else Value(self.m, scalars)

    def __setitem__(self, index: Number, number: Number) -> None:
        scalars = unpack(lift(self.m, number, self.pointer.type.pointee))
        for k, place in enumerate(self.places(index)):
            self.m.builder.store(scalars[k % len(scalars)], place)

    def places(self, index: Number) -> list[ir.Value]:
        return [self.m.builder.gep(self.pointer, [part], inbounds=True) for part in lift(self.m, index).parts]

    def load(self, first: Number, count: int) -> Value:
        return Value(self.m, [self.m.builder.load(place, align=8) for place in self._registers(first, count)])

    def store(self, first: Number, count: int, number: Number) -> None:
        parts = lift(self.m, number, self.pointer.type.pointee).parts
        for k, place in enumerate(self._registers(first, count)):
            part = parts[k % len(parts)]
            self.m.builder.store(part if count == 1 else widen(self.m, part, self.m.width), place, align=8)

    def _registers(self, first: Number, count: int) -> list[ir.Value]:
        if count == 1:
            return self.places(first)
        register = ir.VectorType(self.pointer.type.pointee, self.m.width).as_pointer()
        return [
            self.m.builder.bitcast(self.places(first + offset)[0], register)
            for offset in range(0, count, self.m.width)
        ]


class Vector:
    """`length` numbers for each lane: `v[i]` is item i of all lanes, and `v[i, lane]` that of one."""

    def __init__(self, m: Machine, pointer: ir.Value, length: int) -> None:
        self.m = m
        self.array = Array(m, pointer)
        self.length = length

    def __getitem__(self, index: Any) -> Value:
        return self.array.load(*self._span(index))

    def __setitem__(self, index: Any, number: Number) -> None:
        self.array.store(*self._span(index), number)

    def _span(self, index: Any) -> tuple[Number, int]:
        lanes = self.m.lane_count
        if isinstance(index, Block):
            return index.first, self.m.width
        if isinstance(index, tuple):
            return index[0] * lanes + index[1], 1
        return index * lanes, lanes


class Record:
    """Named variables. Each is `count` numbers of its array, from `first` on."""

    def __init__(self, arrays: dict[str, Array], first: Number, count: int) -> None:
        self.__dict__.update(_arrays=arrays, _span=(first, count))

    def __getattr__(self, name: str) -> Any:
        return self._arrays[name].load(*self._span)

    def __setattr__(self, name: str, number: Number) -> None:
        self._arrays[name].store(*self._span, number)

    def __getitem__(self, lane: Number) -> Record:
        return Record(self._arrays, lane, 1)


def constant_array(m: Machine, numbers: list[float]) -> Array:
    module = m.builder.module
    table = ir.GlobalVariable(module, ir.ArrayType(DOUBLE, len(numbers)), module.get_unique_name("table"))
    table.linkage, table.global_constant = "private", True
    table.initializer = table.value_type([float(number) for number in numbers])
    return Array(m, m.builder.bitcast(table, DOUBLE.as_pointer()))
