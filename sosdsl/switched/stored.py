"""Systems and refutations as the body of a fit file. Each array is a list of lines of decimal numbers.

Shapes and tolerances come from the model, so a file cannot claim more by changing them.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.language.model import Model
from sosdsl.switched.exact import Refutation
from sosdsl.switched.problem import Problem
from sosdsl.switched.runtime import SwitchedSystem, Switching
from sosdsl.switched.steps import column_names, statement, tolerance_of
from sosdsl.switched.system import Errors, build_system

type Body = Mapping[str, Any]

_NUMBERS_PER_LINE = 1000  # of an array whose rows mean little to a reader


def encode_system(system: SwitchedSystem, modes: Indices, errors: Errors) -> dict[str, Any]:
    return {
        "matrices": _lines(system.matrices),
        "modes": _packed(modes),
        "switching": {name: _lines(array) for name, array in asdict(system.switching).items()},
        "noise": {"levels": _lines(system.levels), "growth": repr(system.growth)},
        "errors": {name: repr(value) for name, value in asdict(errors).items()},
    }


def decode_system(model: Model, body: Body) -> tuple[SwitchedSystem, Indices, Errors]:
    states, variables = len(model.states), len(model.variables)
    matrices = _floats(body["matrices"], -1, states, len(column_names(model)))
    count, stored = len(matrices), body["switching"]
    switching = Switching(
        start=_floats(stored["start"], count),
        transition=_floats(stored["transition"], count, count),
        centre=_floats(stored["centre"], variables),
        spread=_floats(stored["spread"], variables),
        guard=_floats(stored["guard"], count if stored["guard"] else 0, variables + 1, variables + 1),
    )
    levels, growth = _floats(body["noise"]["levels"], states), _floats([body["noise"]["growth"]]).item()
    modes = _integers(body["modes"], -1)
    if (
        not count
        or statement(model).modes not in (None, count)
        or not 0 <= modes.min() <= modes.max() < count
    ):
        raise ValueError("the modes do not match the model")
    if min(array.min() for array in (switching.start, switching.transition, switching.spread, levels)) <= 0:
        raise ValueError("chances, spreads and noise levels must be positive")
    errors = Errors(**{name: _floats([value]).item() for name, value in body["errors"].items()})
    return build_system(model, matrices, switching, levels, growth), modes, errors


def encode_refutation(refutation: Refutation) -> dict[str, Any]:
    return {
        "places": _packed(refutation.places),
        "x": _lines(refutation.problem.x.T),
        "next": _lines(refutation.problem.y.T),
        "nodes": _packed(refutation.nodes),
        "terms": _packed(refutation.terms),
        "weights": _packed(refutation.weights),
    }


def decode_refutation(model: Model, body: Body, modes: int | None) -> Refutation:
    places, tolerance, states = _integers(body["places"], -1), tolerance_of(model), len(model.states)
    x, y = (
        _floats(body["x"], len(places), len(column_names(model))),
        _floats(body["next"], len(places), states),
    )
    if statement(model).affine and (x[:, -1] != 1).any():
        raise ValueError("a step of affine modes must end in 1")
    return Refutation(
        problem=Problem(x.T, y.T, tolerance),
        places=places,
        modes=modes if len(places) > 1 else None,
        nodes=_integers(body["nodes"], -1, 3),
        terms=_integers(body["terms"], -1),
        weights=_floats(body["weights"], -1, 1 if tolerance.norm == "linf" else states),
    )


def _lines(array: Floats) -> list[str]:
    return [" ".join(map(repr, row)) for row in array.reshape(-1, array.shape[-1]).tolist()]


def _packed(array: Floats | Indices) -> list[str]:
    words = list(map(repr, array.ravel().tolist()))
    return [" ".join(words[at : at + _NUMBERS_PER_LINE]) for at in range(0, len(words), _NUMBERS_PER_LINE)]


def _floats(lines: list[str], *shape: int) -> Floats:
    values = np.array([float(word) for word in " ".join(lines).split()]).reshape(shape)
    if not np.isfinite(values).all():
        raise ValueError("a number is not finite")
    return values


def _integers(lines: list[str], *shape: int) -> Indices:
    return np.array([int(word) for word in " ".join(lines).split()], np.int32).astype(np.intp).reshape(shape)
