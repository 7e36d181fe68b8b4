"""`sosdsl simulate`: from its options to starts, times and inputs, and from the states to a table."""

import math
import re
from argparse import Namespace
from decimal import Decimal

import numpy as np

from sosdsl.api.fit import Fit
from sosdsl.arrays import Floats
from sosdsl.cli import console, opening
from sosdsl.data.domain import count_outside
from sosdsl.data.read import read_inputs
from sosdsl.data.runs import Data
from sosdsl.data.write import csv_text
from sosdsl.errors import Error, Undecided
from sosdsl.files import write_whole

_USUAL_STEPS = 200
_MOST_VALUES = 20_000_000
_COMMA = re.compile(r",(?![^\[]*\])")  # not that of a[1,2]


def simulate(arguments: Namespace) -> int:
    fit = opening.proven_fit(arguments)
    starts = np.array([_start(text, fit.states) for text in arguments.starts])
    changes, held = _inputs(fit, arguments.input)
    shown = _times(fit, arguments, changes, starts.size)
    times, inputs = shown, None
    if len(changes):
        times = np.union1d(shown, changes[(shown[0] < changes) & (changes < shown[-1])])
        inputs = held[np.searchsorted(changes, times, side="right") - 1]
    if count_outside(fit.model, starts, np.tile(held[:1], (len(starts), 1))):
        console.complain("WARNING: a start lies outside the model's domain, where nothing is proven")
    with console.progress("simulating"):
        states, stops = fit.run(
            starts, times, inputs, **({"seed": arguments.seed} if fit.model.switched else {})
        )
    states = states[:, np.isin(times, shown)]
    failures = [f"the trajectory from {arguments.starts[stop.start]} {stop}" for stop in stops]
    if arguments.output:
        write_whole(arguments.output, _table(fit, shown, states))
    if arguments.json:
        runs = [dict(zip(fit.states, run.T.tolist(), strict=True)) for run in states]
        result = {"output": arguments.output} if arguments.output else {"t": shown.tolist(), "runs": runs}
        console.show_json({"ok": not stops, "stops": failures, **result})
    elif arguments.output:
        console.complain(f"wrote {arguments.output}")
    else:
        console.show(_table(fit, shown, states).removesuffix("\n"))
    for failure in failures:
        console.complain(f"sosdsl: {failure}; its later cells are empty")
    return Undecided.exit_status if stops else 0


def _start(text: str, states: tuple[str, ...]) -> list[float]:
    """`0.7,0.3` or `males=0.7,females=0.3`."""
    inside = re.sub(r"^\s*[(\[](.*)[)\]]\s*$", r"\1", text).replace("−", "-")
    items = [item.rpartition("=") for item in _COMMA.split(inside)]
    names, values = [name.replace(" ", "") for name, _, _ in items], [value for _, _, value in items]
    wanted = f"--from takes a number for each state ({', '.join(states)})"
    if len(items) != len(states):
        raise Error(f"{wanted}, and {text!r} has {len(items)}")
    if any(names):
        if set(names) != set(states):
            raise Error(f"{wanted}; name each once, or none, unlike {text!r}")
        values = [values[names.index(state)] for state in states]
    try:
        if all(map(math.isfinite, numbers := [float(value) for value in values])):
            return numbers
    except ValueError:
        pass
    raise Error(f"{wanted}, and not all of {text!r} are finite numbers")


def _inputs(fit: Fit, path: str | None) -> tuple[Floats, Floats]:
    """The times at which the inputs change, and their values from then on."""
    if path is None and fit.inputs:
        raise Error(f"this model needs --input, a table with the time and {', '.join(fit.inputs)}")
    if path is None:
        return np.empty(0), np.empty((1, 0))
    times, inputs = read_inputs(fit.model, path)
    return _as_steps(times, fit.data) if fit.model.discrete else times, inputs


def _as_steps(times: Floats, data: Data) -> Floats:
    """A step is the usual time between the rows that were fitted. With none, whole times count steps."""
    gaps = np.diff(times)
    if (gaps == 1).all():
        return times
    fitted = [np.diff(run.times) for run in data.runs if run.times is not None and run.rates is None]
    if len(usual := np.concatenate([[], *fitted])):
        period = np.median(usual)
    else:
        period = gaps.min() if (times % 1).any() else 1
    counts = np.rint(gaps / period)
    if (abs(gaps / period - counts) > 0.2).any() or not counts.all():
        raise Error(f"the rows of --input are not whole steps apart; a step of this model takes {period:g}")
    return np.cumsum([times[0] * (period == 1), *counts])


def _times(fit: Fit, arguments: Namespace, changes: Floats, width: int) -> Floats:
    first, last, step = arguments.start, arguments.until, arguments.step
    if last is None and not len(changes):
        raise Error("say how far to simulate, as in --until 20")
    first = (float(changes[0]) if len(changes) else 0.0) if first is None else first
    last = float(changes[-1]) if last is None else last
    if last < first and (len(changes) or fit.model.discrete):
        raise Error(f"--until is before the start, at {first:g}, and this model cannot run backward")
    if len(changes) and first < changes[0]:
        raise Error(f"the inputs begin at {changes[0]:g}, after --start")
    if len(changes) and last > changes[-1]:
        console.complain(f"the inputs end at {changes[-1]:g}; their last values are held until {last:g}")
    if step is None and len(changes) and last <= changes[-1]:
        return np.union1d([first, last], changes[(first < changes) & (changes < last)])
    if step is not None and step <= 0:
        raise Error("--step must be positive")
    if fit.model.discrete and ((step or 1) % 1 or (last - first) % 1):
        raise Error("in discrete time, --until and --step count whole steps")
    return _grid(first, last, 1.0 if step is None and fit.model.discrete else step, width)


def _grid(first: float, last: float, step: float | None, width: int) -> Floats:
    """In decimals, so that the third step of 0.1 is at 0.3."""
    start, span = Decimal(repr(first)), Decimal(repr(last)) - Decimal(repr(first))
    gap = span / _USUAL_STEPS if step is None else Decimal(repr(step)).copy_sign(span)
    count = math.ceil(span / gap) if span else 0
    if count * width > _MOST_VALUES:
        raise Error(f"that table would pass the limit of {_MOST_VALUES:,} values; raise --step")
    return np.array([*(float(start + k * gap) for k in range(count)), last])


def _table(fit: Fit, times: Floats, states: Floats) -> str:
    """With the names under which sosdsl reads data. After a blow-up the cells are empty."""
    header = ["time" if "t" in fit.states else "t", *fit.states]
    columns = [np.tile(times, len(states)), *np.concatenate(states).T]
    if len(states) == 1:
        return csv_text(header, columns)
    return csv_text(["run", *header], [1 + np.arange(len(states)).repeat(len(times)), *columns])
