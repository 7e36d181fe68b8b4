"""The rates and their Jacobian at many points, a register of points at a time. The arrays are flat."""

from collections.abc import Iterator

from sosdsl.codegen.runtime.series import jacobian_column
from sosdsl.codegen.runtime.system import Machine, Memory, Number, System


def rates_at(m: Machine, system: System, points: Memory, inputs: Memory, out: Memory) -> Number:
    n = len(system.states)
    for rows, x, u in _windows(m, system, points, inputs):
        for i, rate in enumerate(system.rates(m, x, u)):
            out[rows * n + i] = rate
    return 0


def jacobians_at(m: Machine, system: System, points: Memory, inputs: Memory, out: Memory) -> Number:
    n = len(system.states)
    for rows, x, u in _windows(m, system, points, inputs):
        for j in m.range(0, n):
            for i, slope in enumerate(jacobian_column(m, system, x, u, j)):
                out[(rows * n + i) * n + j] = slope
    return 0


def _windows(
    m: Machine, system: System, points: Memory, inputs: Memory
) -> Iterator[tuple[Number, list[Number], list[Number]]]:
    n, count = len(system.states), len(system.inputs)
    total = points.size // n
    for first in m.range(0, total, m.batch):
        rows = m.window(first, total - 1, m.batch)
        yield rows, [points[rows * n + i] for i in range(n)], [inputs[rows * count + k] for k in range(count)]
