"""A machine that runs the runtime's algorithms at once, in one lane, with NumPy.

`runtime.machine.Compiler` says what each operation means.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.codegen.runtime.system import Number, Roots

_ONCE = (0,)
_WHOLE = (slice(None),)


class _Record:
    """Holds NumPy floats, which unlike Python's divide by zero without raising."""

    def __init__(self, initial: dict[str, Any]) -> None:
        for name, number in initial.items():
            setattr(self, name, number)

    def __setattr__(self, name: str, number: Any) -> None:
        self.__dict__[name] = np.float64(number) if type(number) is float else number

    def __getitem__(self, lane: None) -> _Record:
        return self


class Interpreter(Roots):
    lane_count = 1
    width = 64  # output times at once

    sqrt, exp, log, sin, cos, tanh, power = np.sqrt, np.exp, np.log, np.sin, np.cos, np.tanh, np.power
    rough_power = np.power
    range = range
    indices = range
    as_float = np.float64

    def __init__(self, states: int, spend: Callable[[], None], batch: int = 1) -> None:
        """`spend` is called at each evaluation of the rates, and may raise. `batch` counts points."""
        self.batch = batch
        self._states = states
        self._spend = spend

    def vector(self, length: int | None = None, initial: float = 0.0) -> Floats:
        return np.full(self._states if length is None else length, initial)

    def vectors(self, count: int) -> Floats:
        return np.zeros((count, self._states))

    def record(self, *, shared: bool = False, **initial: float) -> Any:
        return _Record(initial)

    def items(self, vector: Floats) -> list[Number]:
        return list(vector)

    def fill(self, vector: Floats, numbers: Sequence[Number]) -> None:
        vector[:] = numbers

    def when(self, condition: bool) -> Iterable[int]:
        return _ONCE if condition else ()

    def repeat(self, condition: Callable[[], bool]) -> Iterator[None]:
        while condition():
            yield

    def blocks(self) -> Iterable[slice]:
        return _WHOLE

    def lanes(self, chosen: bool) -> Iterable[Any]:
        return (...,) if chosen else ()  # so that v[i, lane] is v[i]

    def call(self, routine: Callable[..., None], cost: int, *vectors: Floats) -> None:
        self._spend()
        routine(self, *vectors)

    def interrupted(self) -> bool:
        return False

    def any(self, chosen: bool) -> bool:
        return chosen

    def count(self, chosen: np.ndarray) -> int:
        return int(np.count_nonzero(chosen))

    def window(self, first: int, last: int, size: int) -> np.ndarray:
        return np.arange(first, min(first + size, last + 1))

    def read_rows(self, array: Floats, first: int, columns: int) -> list[Number]:
        rows = array.reshape(-1, columns)[first : first + self.batch]
        return list(rows[0] if self.batch == 1 else rows.T.copy())

    def read_column(self, array: Floats, first: int) -> Floats:
        return array[first : first + self.batch]

    def write_column(self, array: Floats, first: int, number: Number) -> None:
        array[first : first + self.batch] = number

    def same(self, array: Floats, first: int, second: int, count: int) -> bool:
        return array[first : first + count].tobytes() == array[second : second + count].tobytes()

    def mix(self, weights: Sequence[float], vectors: Floats, block: slice) -> Floats:
        return np.dot(weights, vectors[: len(weights)])

    def total(self, term: Callable[[slice], Floats]) -> Number:
        return np.add.reduce(term(slice(None)))

    def each(
        self, form: Callable[..., Number], table: Sequence[Sequence[float]], *at: Number
    ) -> list[Number]:
        return [form(row, *at) for row in table]

    def sound(self, starts: Floats, times: Floats, sign: float) -> bool:
        in_order = np.all(np.diff(times) * sign >= 0) and np.isfinite(times[-1] - times[0])
        return bool(in_order and np.isfinite(starts).all())

    def where(self, condition: Any, chosen: Number, other: Number) -> Number:
        if isinstance(condition, np.ndarray):
            return np.where(condition, chosen, other)
        number = chosen if condition else other
        return np.float64(number) if type(number) is float else number

    def minimum(self, a: Number, b: Number) -> Number:
        return self.where(a < b, a, b)

    def maximum(self, a: Number, b: Number) -> Number:
        return self.where(a > b, a, b)
