"""Simulating many fits of one model at once.

Fits whose equations differ only in their numbers become one system, with those numbers as further inputs.
So they are lowered, and compiled if that pays, only once.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from sosdsl.arrays import Floats
from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.graph import as_float
from sosdsl.codegen.runtime.arguments import as_inputs, as_points, as_times, require_finite
from sosdsl.codegen.simulator import Simulator, input_errors

_MOST_INPUTS = 2**22  # numbers, in one call
_HOLE = "#"


class _Form(NamedTuple):
    """An expression with holes. Forms that have one `key` differ only in the `numbers` that fill those."""

    key: str
    numbers: tuple[float, ...]
    expression: sp.Expr
    parts: tuple[_Form, ...] = ()


class _Group(NamedTuple):
    members: list[int]
    simulator: Simulator
    numbers: Floats  # (members, further inputs)


class Ensemble:
    def __init__(self, systems: Sequence[Dynamics]) -> None:
        self.states, self.inputs = tuple(map(str, systems[0].states)), tuple(map(str, systems[0].inputs))
        self._count = len(systems)
        alike: dict[tuple[str, ...], dict[int, list[_Form]]] = {}
        for index, system in enumerate(systems):
            forms = list(map(_form, system.rates))
            alike.setdefault(tuple(form.key for form in forms), {})[index] = forms
        self._groups = [_group(systems[min(members)], members) for members in alike.values()]

    def run(self, x0: Any, t: Any, u: Any, rtol: float, own_starts: bool = False) -> Floats:
        """As `Simulator.run`, with a first axis for the systems. With `own_starts`, x0 has a row for each."""
        with input_errors():
            points, times = as_points(x0, "x0", self), as_times(t)
            require_finite(points, "x0")
            each = () if own_starts else points.shape[:-1]
            inputs = as_inputs(u, self, [times.shape, (*each, len(times))])
            inputs = inputs if self.inputs else np.empty((len(times), 0))
            require_finite(inputs[..., :-1, :], "u")
        n, count = len(self.states), math.prod(each)
        starts = np.broadcast_to(points, (self._count, *each, n)).reshape(self._count, count, n)
        out = np.empty((self._count, count, len(times), n))
        for members, simulator, numbers in self._groups:
            width = len(simulator.dynamics.inputs)
            size = max(1, _MOST_INPUTS // max(1, count * len(times) * width))
            for first in range(0, len(members), size):
                chosen = members[first : first + size]
                held = np.empty((len(chosen), count, len(times), width))
                held[..., : len(self.inputs)] = inputs
                held[..., len(self.inputs) :] = numbers[first : first + size, None, None]
                flat = held.reshape(len(chosen) * count, len(times), width)
                states = simulator.run(starts[chosen].reshape(-1, n), times, flat, rtol)[0]
                out[chosen] = states.reshape(len(chosen), *out.shape[1:])
        return out.reshape(self._count, *each, len(times), n)


def _group(first: Dynamics, members: dict[int, list[_Form]]) -> _Group:
    rows = [[number for form in forms for number in form.numbers] for forms in members.values()]
    numbers = np.array(rows)
    varies = (numbers != numbers[0]).any(axis=0)
    fillings = [sp.Dummy() if is_free else None for is_free in varies]
    left = iter(fillings)
    rates = tuple(_filled(form, left) for form in members[min(members)])
    shared = replace(first, inputs=(*first.inputs, *itertools.compress(fillings, varies)), rates=rates)
    return _Group(list(members), Simulator(shared), numbers[:, varies])


def _form(expression: sp.Expr) -> _Form:
    if not (expression.is_Add or expression.is_Mul):
        return _factor_form(expression)
    numbers, parts = [], []
    for part in expression.args:
        if part.is_Number or ((form := _form(part)).key == _HOLE):
            numbers.append(part)
        else:
            parts.append(form)
    holes = [_hole(numbers[0] if len(numbers) == 1 else expression.func(*numbers))] if numbers else []
    return _joined(expression, holes + sorted(parts, key=lambda form: form.key)) if parts else holes[0]


@functools.lru_cache(4096)  # the same powers stand in term after term
def _factor_form(factor: sp.Expr) -> _Form:
    if factor.is_number:
        return _hole(factor)
    if factor.is_Pow and factor.exp.is_Integer:
        return _joined(factor, [_form(factor.base), _Form(str(factor.exp), (), factor.exp)])
    # The numbers under a root say where a state ends, so they must stay.
    if not factor.args or (factor.is_Pow and factor.exp.is_number):
        return _Form(sp.srepr(factor), (), factor)
    return _joined(factor, list(map(_form, factor.args)))


def _hole(number: sp.Expr) -> _Form:
    return _Form(_HOLE, (as_float(number),), number)


def _joined(expression: sp.Expr, parts: list[_Form]) -> _Form:
    keys, numbers, *_ = zip(*parts, strict=True)
    key = f"{expression.func.__name__}({','.join(keys)})"
    return _Form(key, tuple(itertools.chain(*numbers)), expression, tuple(parts))


def _filled(form: _Form, fillings: Iterator[sp.Symbol | None]) -> sp.Expr:
    """With the next symbols in its holes. None leaves a hole's own number."""
    if form.parts:
        return form.expression.func(*(_filled(part, fillings) for part in form.parts), evaluate=False)
    return (next(fillings) if form.numbers else None) or form.expression
