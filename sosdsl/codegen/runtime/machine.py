"""The compiling machine.

With many lanes, a register holds one state of several trajectories. With one lane, it holds several states.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from sosdsl.codegen.runtime.elementary import Elementary
from sosdsl.codegen.runtime.memory import Array, Block, Record, Vector, constant_array
from sosdsl.codegen.runtime.system import Number, Roots
from sosdsl.codegen.runtime.values import DOUBLE, INT32, INT64, Value, emit, lift, pack, unpack

_MOST_UNROLLED = 12  # registers of a vector; longer ones are looped over, to keep compilation short
_MOST_INLINED = 120  # instructions
_MOST_ON_STACK = 2048  # numbers in one vector
_BIT = ir.IntType(1)


class Compiler(Elementary, Roots):
    def __init__(self, builder: ir.IRBuilder, states: int, width: int, lanes: int, terse: bool) -> None:
        self.terse = terse
        self.builder = builder
        self.states = states
        self.width = width  # numbers in a register
        self.lane_count = self.batch = lanes
        self._heap: list[ir.Value] = []
        self._routines: dict[Callable[..., None], ir.Function] = {}

    # Memory

    def vector(self, length: int | None = None, initial: float = 0.0) -> Vector:
        """Numbers for each lane, by default one for each state."""
        length = self.states if length is None else length
        count = -(-length * self.lane_count // self.width) * self.width
        vector = Vector(self, self._allocate(DOUBLE, count), length)
        for block in self.indices(count // self.width):
            vector.array.store(block * self.width, self.width, initial)
        return vector

    def vectors(self, count: int) -> list[Vector]:
        return [self.vector() for _ in range(count)]

    def record(self, *, shared: bool = False, **initial: float) -> Record:
        """Variables of each lane, or `shared` by all. `record[lane]` views those of one lane."""
        count = 1 if shared else self.lane_count
        arrays = {
            name: Array(self, self._allocate(lift(self, n).element, count)) for name, n in initial.items()
        }
        for name, number in initial.items():
            arrays[name].store(0, count, number)
        return Record(arrays, 0, count)

    def items(self, vector: Vector) -> list[Value]:
        return [vector[i] for i in range(vector.length)]

    def fill(self, vector: Vector, numbers: Sequence[Number]) -> None:
        if self.lane_count == 1:  # a vector load stalls after scalar stores
            packed = pack(self, [lift(self, number, DOUBLE).parts[0] for number in numbers], self.width)
            vector.array.store(0, len(packed.parts) * self.width, packed)
        else:
            for i, number in enumerate(numbers):
                vector[i] = number

    def release(self) -> None:
        for pointer in self._heap:
            self.builder.call(self.declare("free", ir.VoidType(), [pointer.type]), [pointer])

    def _allocate(self, element: ir.Type, count: int) -> ir.Value:
        if count > _MOST_ON_STACK and self.builder.function not in self._routines.values():
            malloc = self.declare("malloc", cgutils.voidptr_t, [INT64])
            with self.builder.goto_entry_block():
                space = self.builder.call(malloc, [INT64(8 * count)])
            self._heap.append(space)
        else:
            space = cgutils.alloca_once(self.builder, ir.ArrayType(element, count))
            space.align = 8 * self.width
        return self.builder.bitcast(space, element.as_pointer())

    # Control

    def when(self, condition: Value) -> Iterator[None]:
        with self.builder.if_then(condition.parts[0]):
            yield

    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().parts[0], body, after)
        self.builder.position_at_end(body)
        yield
        # Unrolling costs more in compilation than it gains. Loop metadata must name itself first.
        module = self.builder.module
        hint = ir.values.MDValue(module, [], name=str(len(module.metadata)))
        hint.operands = (hint, module.add_metadata(["llvm.loop.unroll.disable"]))
        self.builder.branch(test).set_metadata("llvm.loop", hint)
        self.builder.position_at_end(after)

    def range(self, first: Number, stop: Number, step: int = 1) -> Iterator[Value]:
        loop = self.record(shared=True, index=0)
        loop.index = first
        for _ in self.repeat(lambda: loop.index < stop):
            index = loop.index
            yield index
            loop.index = index + step

    def indices(self, count: int, registers: int = 1) -> Iterator[Number]:
        """0 … count − 1, unrolled if that is short."""
        return iter(range(count)) if count * registers <= _MOST_UNROLLED else self.range(0, count)

    def blocks(self) -> Iterator[Any]:
        """Indices that together cover a vector of states."""
        if self.lane_count == 1:
            return (Block(k * self.width) for k in self.indices(-(-self.states // self.width)))
        return self.indices(self.states, self.lane_count // self.width)

    def lanes(self, chosen: Value) -> Iterator[Number]:
        if self.lane_count == 1:
            yield from (0 for _ in self.when(chosen))
            return
        left = self.record(shared=True, bits=0)
        left.bits = self._bits(chosen)
        for _ in self.repeat(lambda: left.bits > 0):
            bits = left.bits
            left.bits = bits & (bits - 1)
            yield Value(self, [self.builder.cttz(bits.parts[0], _BIT(1))])

    def call(self, routine: Callable[..., None], cost: float, *vectors: Vector) -> None:
        """Runs `routine(m, *vectors)`, which is compiled only once if it is long."""
        if cost * max(1, self.lane_count // self.width) <= _MOST_INLINED:
            routine(self, *vectors)
            return
        pointers = [vector.array.pointer for vector in vectors]
        if routine not in self._routines:
            name = self.builder.module.get_unique_name("routine")
            function = self._routines[routine] = self.declare(name, ir.VoidType(), [p.type for p in pointers])
            function.linkage = "internal"
            function.attributes.add("noinline")
            for argument in function.args:
                argument.add_attribute("noalias")
            caller, self.builder = self.builder, ir.IRBuilder(function.append_basic_block())
            routine(self, *(Vector(self, a, v.length) for a, v in zip(function.args, vectors, strict=True)))
            self.builder.ret_void()
            self.builder = caller
        self.builder.call(self._routines[routine], pointers)

    def interrupted(self) -> Value:
        """Whether Ctrl-C is pending in this thread. Asking clears it, and needs Python's lock."""
        state = self.builder.call(self.declare("PyGILState_Ensure", INT32, []), [])
        pending = self.builder.call(self.declare("PyOS_InterruptOccurred", INT32, []), [])
        self.builder.call(self.declare("PyGILState_Release", ir.VoidType(), [INT32]), [state])
        return Value(self, [pending]) > 0

    # Operations across lanes, states or array entries

    def any(self, chosen: Value) -> Value:
        return self._bits(chosen) > 0

    def count(self, chosen: Value) -> Value:
        return emit(self, self.builder.ctpop, self._bits(chosen))

    def window(self, first: Number, last: Number, size: int) -> Value:
        """`size` consecutive indices from `first`, held back at `last`."""
        return Value(self, [self.minimum(first + k, last).parts[0] for k in range(size)])

    def read_rows(self, array: Array, first: Number, columns: int) -> list[Value]:
        """Each column of a table, with a row in each lane from `first` on."""
        if self.lane_count == 1:
            return [array[first * columns + i] for i in range(columns)]
        entries = unpack(array.load(first * columns, columns * self.lane_count))
        return [pack(self, entries[i::columns], self.width) for i in range(columns)]

    def read_column(self, array: Array, first: Number) -> Value:
        return array.load(first, self.lane_count)

    def write_column(self, array: Array, first: Number, number: Number) -> None:
        array.store(first, self.lane_count, number)

    def same(self, array: Array, first: Number, second: Number, count: int) -> Value:
        """Whether two stretches of an array are equal."""
        total = self.record(shared=True, gap=0.0)
        for k in self.indices(count):
            total.gap = total.gap + abs(array[first + k] - array[second + k])
        return total.gap == 0.0

    def mix(self, weights: Sequence[float], vectors: Sequence[Vector], block: Any) -> Number:
        return sum(weight * vectors[k][block] for k, weight in enumerate(weights) if weight)

    def total(self, term: Callable[[Any], Number]) -> Number:
        """The sum over the states of `term(block)`."""
        sums = Vector(self, self._allocate(DOUBLE, max(self.lane_count, self.width)), 1)
        every = Block(0) if self.lane_count == 1 else 0
        sums[every] = 0.0
        for block in self.blocks():
            sums[every] = sums[every] + term(block)
        if self.lane_count > 1:
            return sums[every]
        return sum(Value(self, [part]) for part in unpack(sums[every])[: self.states])

    def each(
        self, form: Callable[..., Number], table: Sequence[Sequence[float]], *at: Number
    ) -> list[Number]:
        """`form(row, *at)` for each row of constants."""
        if self.lane_count == 1:
            columns = [
                pack(self, [DOUBLE(c) for c in column], self.width) for column in zip(*table, strict=True)
            ]
            results = unpack(form(columns, *at))
            return [Value(self, [part]) for part in results[: len(table)]]
        size = len(table[0])
        if len(table) * size * self.lane_count // self.width <= 2 * _MOST_INLINED:
            return [form(row, *at) for row in table]
        constants = constant_array(self, [constant for row in table for constant in row])
        rows = Vector(self, self._allocate(DOUBLE, len(table) * self.lane_count), len(table))
        for row in self.range(0, len(table)):
            rows[row] = form([constants[row * size + k] for k in range(size)], *at)
        return self.items(rows)

    def _bits(self, chosen: Value) -> Value:
        count = chosen.parts[0].type.count if chosen.is_vector else 1
        words = [self.builder.zext(self.builder.bitcast(p, ir.IntType(count)), INT64) for p in chosen.parts]
        return functools.reduce(operator.or_, (Value(self, [w]) << k * count for k, w in enumerate(words)))

    def sound(self, starts: Array, times: Array, sign: Value) -> Value:
        """Whether all are finite, and the times never go against `sign`."""
        faults = self.record(shared=True, count=0)
        for k in self.range(0, starts.size):
            faults.count = faults.count + self.where(starts[k] - starts[k] == 0.0, 0, 1)
        for k in self.range(1, times.size):
            faults.count = faults.count + self.where((times[k] - times[k - 1]) * sign >= 0.0, 0, 1)
        return (faults.count == 0) & (abs(times[times.size - 1] - times[0]) < float("inf"))
