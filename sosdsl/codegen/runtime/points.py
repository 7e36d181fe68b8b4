"""The rates and their Jacobian at points.

The arrays are flat, and hold at least a batch of points. `out` is in Fortran's order, as the lanes are,
and so are the points if they come `by_columns`.
"""

from collections.abc import Iterator

from sosdsl.codegen.runtime.series import jacobian_column
from sosdsl.codegen.runtime.system import Machine, Memory, Number, System


def rates_at(
    system: System, by_columns: bool, m: Machine, points: Memory, inputs: Memory, out: Memory
) -> Number:
    total = points.size // len(system.states)
    for first, x, u in _batches(system, by_columns, m, points, inputs):
        for i, rate in enumerate(system.rates(m, x, u)):
            m.write_column(out, i * total + first, rate)
    return 0


def jacobians_at(
    system: System, by_columns: bool, m: Machine, points: Memory, inputs: Memory, out: Memory
) -> Number:
    n, total = len(system.states), points.size // len(system.states)
    for first, x, u in _batches(system, by_columns, m, points, inputs):
        for j in m.range(0, n):
            for i, slope in enumerate(jacobian_column(m, system, x, u, j)):
                m.write_column(out, (j * n + i) * total + first, slope)
    return 0


def _batches(
    system: System, by_columns: bool, m: Machine, points: Memory, inputs: Memory
) -> Iterator[tuple[Number, list[Number], list[Number]]]:
    n, count = len(system.states), len(system.inputs)
    total = points.size // n
    for place in m.range(0, total, m.batch):
        first = m.minimum(place, total - m.batch)  # the last batch overlaps the one before
        if by_columns:
            x = [m.read_column(points, i * total + first) for i in range(n)]
        else:
            x = m.read_rows(points, first, n)
        yield first, x, m.read_rows(inputs, first, count) if count else []
