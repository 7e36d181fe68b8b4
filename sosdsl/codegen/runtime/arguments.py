"""Checking what the caller passes."""

import math
from typing import Any

import numpy as np

from sosdsl.codegen.runtime.system import System

_FLOAT = np.dtype(np.float64)
_NO_INPUTS = np.empty(0)
_LEAST_RTOL = 1e-15


class InputError(ValueError):
    """An argument has the wrong shape or value."""


def as_floats(value: Any, name: str) -> np.ndarray:
    if type(value) is np.ndarray and value.dtype is _FLOAT:
        return value
    try:
        array = (
            np.ma.filled(value.astype(float), math.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
        )
        if array.dtype.kind in "biufO":
            return array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be real numbers, in rows of equal length") from error
    raise InputError(f"{name} must be real numbers, not {array.dtype.name}")


def as_points(value: Any, name: str, system: System) -> np.ndarray:
    points, n = as_floats(value, name), len(system.states)
    if points.ndim == 0 and n == 1:
        return points.reshape(1)
    if points.ndim not in (1, 2) or points.shape[-1] != n:
        raise InputError(
            f"{name} must have shape ({n},) or (k, {n}), for {_listed(system.states)}; it has shape {points.shape}"
        )
    return points


def as_times(value: Any) -> np.ndarray:
    times = as_floats(value, "t")
    if times.ndim != 1 or not times.size:
        raise InputError(
            f"t must be a list of times that begins with the start's; it has shape {times.shape}"
        )
    return times


def as_inputs(value: Any, system: System, shapes: list[tuple[int, ...]]) -> np.ndarray:
    """Inputs with one of the leading `shapes`. One row stands for the first, and a lone input needs no axis."""
    count = len(system.inputs)
    if value is None and not count:
        return _NO_INPUTS
    if value is None:
        raise InputError(f"this model needs u, the values of {_listed(system.inputs)}")
    inputs = as_floats(value, "u")
    if not count:
        if inputs.size:
            raise InputError("this model has no inputs, so it takes no u")
        return _NO_INPUTS
    for shape in [*shapes, ()]:
        if inputs.shape == (*shape, count) or (count == 1 and inputs.shape == shape):
            return np.broadcast_to(inputs.reshape(*shape, count), (*(shape or shapes[0]), count))
    allowed = " or ".join(dict.fromkeys(str((*shape, count)) for shape in [*shapes, ()]))
    raise InputError(
        f"u must have shape {allowed}, for {_listed(system.inputs)}; it has shape {inputs.shape}"
    )


def as_tolerances(rtol: Any, atol: Any, system: System) -> np.ndarray:
    """As `integrate` takes them."""
    n, relative = len(system.states), as_floats(rtol, "rtol")
    if relative.ndim or not _LEAST_RTOL <= relative < 1:
        raise InputError(f"rtol must be a number from {_LEAST_RTOL:g} to below 1, not {rtol}")
    if atol is None:
        return np.array([relative, min(1e-10, float(relative) / 100), *[0.0] * n])
    absolute = as_floats(atol, "atol")
    if absolute.shape not in ((), (n,)) or not np.all((absolute >= 0) & (absolute < math.inf)):
        raise InputError(f"atol must be a number of at least 0, or one for each state, not {atol}")
    # A state that is exactly 0 needs some tolerance.
    return np.array([relative, 0.0, *np.maximum(absolute, np.full(n, 1e-290))])


def require_finite(array: np.ndarray, name: str) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        place = [int(k) for k in np.unravel_index(finite.argmin(), array.shape)]
        raise InputError(f"{name} must be finite, but {name}{place} is {array[tuple(place)]}")


def require_order(times: np.ndarray) -> None:
    require_finite(times, "t")
    with np.errstate(over="ignore"):
        gaps, span = np.diff(times), times[-1] - times[0]
    if gaps.min(initial=0) < 0 < gaps.max(initial=0):
        k = int(max(np.argmax(gaps < 0), np.argmax(gaps > 0)))
        raise InputError(
            f"t must rise or fall throughout, but it turns at t[{k}] = {times[k]}, t[{k + 1}] = {times[k + 1]}"
        )
    if math.isinf(span):
        raise InputError("t spans more time than a float can hold")


def require_steps(times: np.ndarray) -> None:
    require_order(times)
    if times[-1] < times[0]:
        raise InputError("t must rise: a model in discrete time cannot run backward")
    steps = times - times[0]
    if np.any(steps != np.round(steps)):
        k = int(np.argmax(steps != np.round(steps)))
        raise InputError(f"in discrete time t counts whole steps, but t[{k}] is {steps[k]} after t[0]")


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names if len(names) <= 8 else (*names[:3], "…", names[-1]))
