"""Finding the terms of a field that lie flat for long and then change at once: pulses, walls and switches.

Where such a term is flat, no error estimate shows what lies ahead, so steps are paced by its inner parts.
"""

from collections.abc import Iterable
from typing import NamedTuple

import sympy as sp

_GENTLE_DECAY = 2  # an error estimate sees the tail of 1/x² from afar, but not that of 1/x⁴
_GENTLE_WAVES = 8  # a higher power of a cosine is a train of pulses
# Shares of the way to the nearest zero of g, real or complex. From afar, that takes degree·|g/g′|.
_TO_KINK, _TO_POLE = 0.9, 0.5


class Pace(NamedTuple):
    """In one step, a part g may change by `leeway` + `share`·|g|."""

    leeway: float
    share: float


_ARGUMENT = Pace(4.0, 0.5)  # exp(g) and tanh(g) are flat where |g| is large


class _Shape(NamedTuple):
    degree: float  # as a power of the states; a function counts as a state
    decay: float  # the degree of its divisors
    waves: float  # its degree in sines and cosines


def find_switches(rates: Iterable[sp.Expr], states: Iterable[sp.Symbol]) -> dict[sp.Expr, Pace]:
    """The arguments of exp and tanh; and the divisors, radicands and phases that can make a pulse."""
    finder = _Finder(states)
    for rate in rates:
        finder.visit(rate, sharp=False, waves=1)
    return finder.paces


class _Finder:
    def __init__(self, states: Iterable[sp.Symbol]) -> None:
        self.paces: dict[sp.Expr, Pace] = {}
        self._shapes = dict.fromkeys(states, _Shape(1, 0, 0))
        self._seen: set[tuple[sp.Expr, bool, float]] = set()

    def visit(self, part: sp.Expr, sharp: bool, waves: float) -> None:
        """A part is `sharp` if what holds it, with the degree `waves`, can make pulses of gentle bumps."""
        if not part.args or (part, sharp, waves) in self._seen or not (shape := self._shape(part)).degree:
            return
        self._seen.add((part, sharp, waves))
        if part.is_Pow and not part.exp.is_number:
            part = sp.exp(part.exp * sp.log(part.base), evaluate=False)
        inner, waves = part.args[0], max(waves, shape.waves)
        degree = self._shape(inner).degree
        sharp = sharp or shape.decay > _GENTLE_DECAY or waves > _GENTLE_WAVES
        if isinstance(part, sp.exp | sp.tanh):
            self._pace(inner, _ARGUMENT)
            sharp = True
        elif isinstance(part, sp.sin | sp.cos) and sharp:
            self._pace(inner, Pace(min(0.5, waves**-0.5), 0.0))
        elif isinstance(part, sp.Abs) or (degree > 1 and part.is_Pow and float(part.exp) % 1):
            self._pace(inner, Pace(0.0, _TO_KINK * degree))  # max, min and sign are made of these
            sharp = True
        elif sharp and degree > 1 and (isinstance(part, sp.log) or (part.is_Pow and part.exp < 0)):
            self._pace(inner, Pace(0.0, _TO_POLE * degree))
        for each in part.args:
            self.visit(each, sharp, waves)

    def _pace(self, part: sp.Expr, pace: Pace) -> None:
        self.paces[part] = min(pace, self.paces.get(part, pace))

    def _shape(self, part: sp.Expr) -> _Shape:
        if part not in self._shapes:
            self._shapes[part] = self._new_shape(part)
        return self._shapes[part]

    def _new_shape(self, part: sp.Expr) -> _Shape:
        inner = [shape for shape in map(self._shape, part.args) if shape.degree]
        if not inner:
            return _Shape(0, 0, 0)
        if part.is_Add or part.is_Mul or isinstance(part, sp.Abs):
            return _Shape(*(sum(each) if part.is_Mul else max(each) for each in zip(*inner, strict=True)))
        if part.is_Pow and part.exp.is_number:
            (degree, decay, waves), times = inner[0], abs(float(part.exp))
            return _Shape(degree * times, (degree if part.exp < 0 else decay) * times, waves * times)
        return _Shape(1, 0, isinstance(part, sp.sin | sp.cos))
