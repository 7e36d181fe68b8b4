"""Checking what the caller passes."""

import math
from typing import Any, Protocol

import numpy as np

_FLOAT = np.dtype(np.float64)
NO_INPUTS = np.empty(0)
_LEAST_RTOL = 1e-15


class InputError(ValueError):
    """An argument has the wrong shape or value."""


class Named(Protocol):
    @property
    def states(self) -> tuple[str, ...]: ...

    @property
    def inputs(self) -> tuple[str, ...]: ...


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


def _by_name(value: Any, names: tuple[str, ...], name: str) -> Any:
    """A dict, or a pandas Series or DataFrame, that is labelled with `names`, in their order."""
    if not hasattr(value, "keys") or not any(each in value for each in names):
        return value
    for each in names:
        if each not in value:
            raise InputError(f"{name} has labels, but none for {each}")
    columns = as_floats([value[each] for each in names], name)
    return np.moveaxis(columns, 0, -1)


def as_points(value: Any, name: str, system: Named) -> np.ndarray:
    n = len(system.states)
    plain = type(value) is np.ndarray and value.dtype is _FLOAT
    points = value if plain else as_floats(_by_name(value, system.states, name), name)
    if 0 < points.ndim < 3 and points.shape[-1] == n:
        return points
    if points.ndim == 0 and n == 1:
        return points.reshape(1)
    wanted = f"({n},) or (k, {n}), for {_listed(system.states)}"
    raise InputError(f"{name} must have shape {wanted}; it has shape {points.shape}")


def as_times(value: Any) -> np.ndarray:
    times = as_floats(value, "t")
    if times.ndim != 1 or not times.size:
        raise InputError(
            f"t must be a list of times that begins with the start's; it has shape {times.shape}"
        )
    return times


def as_inputs(value: Any, system: Named, shapes: list[tuple[int, ...]]) -> np.ndarray:
    """Inputs with one of the leading `shapes`. One row is repeated, and a lone input needs no axis."""
    count = len(system.inputs)
    if value is None and not count:
        return NO_INPUTS
    if value is None:
        raise InputError(f"this model needs u, the values of {_listed(system.inputs)}")
    inputs = as_floats(_by_name(value, system.inputs, "u"), "u")
    if not count:
        if inputs.size:
            raise InputError("this model has no inputs, so it takes no u")
        return NO_INPUTS
    for shape in [*shapes, ()]:
        if inputs.shape == (*shape, count) or (count == 1 and inputs.shape == shape):
            return np.broadcast_to(inputs.reshape(*shape, count), (*(shape or shapes[0]), count))
    allowed = " or ".join(dict.fromkeys(str((*shape, count)) for shape in [*shapes, ()]))
    raise InputError(
        f"u must have shape {allowed}, for {_listed(system.inputs)}; it has shape {inputs.shape}"
    )


def as_tolerances(rtol: Any, atol: Any, states: int) -> tuple[float, np.ndarray | None]:
    relative = as_floats(rtol, "rtol")
    if relative.ndim or not _LEAST_RTOL <= relative < 1:
        raise InputError(f"rtol must be a number from {_LEAST_RTOL:g} to below 1, not {rtol}")
    if atol is None:
        return float(relative), None
    absolute = as_floats(atol, "atol")
    if absolute.shape not in ((), (states,)) or not np.all((absolute >= 0) & (absolute < math.inf)):
        raise InputError(f"atol must be a number of at least 0, or one for each state, not {atol}")
    return float(relative), np.broadcast_to(absolute, states)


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
            f"t must rise or fall throughout, but it turns back from t[{k}] = {times[k]} to {times[k + 1]}"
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
