"""Simulating many fits of one model at once.

Fits whose equations differ only in their numbers become one system, with those numbers as further inputs.
So they are lowered, and compiled if that pays, only once.
"""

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


class _Form(NamedTuple):
    """An expression with holes. Forms that have one `key` differ only in the `numbers` that fill those."""

    key: str
    numbers: tuple[float, ...]
    expression: sp.Expr
    parts: tuple["_Form", ...] = ()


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
    if expression.is_number:
        return _Form("#", (as_float(expression),), expression)
    is_root = expression.is_Pow and expression.exp.is_number and not expression.exp.is_Integer
    if is_root or not expression.args:  # the numbers under a root say where a state ends, so they must stay
        return _Form(sp.srepr(expression) if is_root else repr(expression.name), (), expression)
    if expression.is_Add or expression.is_Mul:
        numbers = [part for part in expression.args if part.is_number]
        parts = [_form(expression.func(*numbers))] * bool(numbers)
        parts += sorted((_form(part) for part in expression.args if not part.is_number), key=lambda f: f.key)
    elif expression.is_Pow and expression.exp.is_number:
        parts = [_form(expression.base), _Form(str(expression.exp.p), (), expression.exp)]
    else:
        parts = list(map(_form, expression.args))
    key = f"{expression.func.__name__}({','.join(part.key for part in parts)})"
    return _Form(key, tuple(number for part in parts for number in part.numbers), expression, tuple(parts))


def _filled(form: _Form, fillings: Iterator[sp.Symbol | None]) -> sp.Expr:
    """With the next symbols in its holes. None leaves a hole's own number."""
    if form.parts:
        return form.expression.func(*(_filled(part, fillings) for part in form.parts), evaluate=False)
    return (next(fillings) if form.numbers else None) or form.expression
