"""What is known of the start of each run: the `initial` lines, and that it lies in the domain."""

import numpy as np
import sympy as sp

from sosdsl.algebra.numeric import evaluate
from sosdsl.arrays import Floats
from sosdsl.data.runs import Run
from sosdsl.errors import Error
from sosdsl.language.model import Model
from sosdsl.learn.tracks import Tracks

_PLAINLY_OUTSIDE = 4.0  # noise levels; a run that is measured to start this far out of the domain does


def require_plain_starts(model: Model, runs: tuple[Run, ...]) -> None:
    """`initial` holds at the first row. Most runs may show that it was meant for a time 0 that has no row."""
    for index, state in enumerate(model.state_symbols):
        stated = model.learning.initial.get(state)
        if stated is None or not stated.is_number:
            continue
        late = [run for run in runs if _begins_late(run.times, run.states[:, index], float(stated))]
        if 2 * len(late) > len(runs):
            raise Error(
                f"{late[0].name}: `initial` puts {state} at {float(stated):g} in the first row, where it "
                f"measures {late[0].states[0, index]:.3g}; if it starts there at time 0, add a row for that "
                "time with empty cells, or else empty this cell"
            )


def _begins_late(times: Floats | None, values: Floats, start: float) -> bool:
    """Whether the first value is far from `start`, and the first two point back to it at time 0."""
    if times is None or len(times) < 2 or np.isnan(values[:2]).any():
        return False
    steps = times[0] / (times[1] - times[0])
    at_zero, reach = values[0] - steps * (values[1] - values[0]), np.nanmax(values) - np.nanmin(values)
    return bool(0 < steps <= 2 and abs(values[0] - start) > max(0.1 * reach, 2 * abs(at_zero - start)))


class Starts:
    """Conditions on the starts, as rows that are zero when they hold. The params are the first unknowns."""

    def __init__(self, model: Model, tracks: Tracks) -> None:
        self._model, measured = model, tracks.states[tracks.firsts]
        self._measured, self._inputs = measured, tracks.inputs[tracks.firsts]
        self.real = ~np.broadcast_to(tracks.resumed, len(measured))
        states, initial = model.state_symbols, model.learning.initial
        stated = [state - value for state, value in initial.items()]
        bounds = [v.symbol - v.low for v in model.states if v.low.is_finite]
        bounds += [v.high - v.symbol for v in model.states if v.high.is_finite]
        equalities = [*stated, *model.domain.zero]
        self._rows = [*equalities, *bounds, *model.domain.nonnegative]
        self._stated = np.arange(len(self._rows)) < len(stated)
        self._equal = np.arange(len(self._rows)) < len(equalities)
        self._symbols = [*states, *(param.symbol for param in model.params)]
        self._constant = np.zeros((len(self._rows), 1 + len(self._symbols)))
        self._varying: list[tuple[int, int, sp.Expr]] = []
        self._affine = np.zeros(len(self._rows), dtype=bool)
        for index, row in enumerate(self._rows):
            self._tabulate(index, row)
        free = np.array([state not in initial for state in states])
        self.pinned = np.isfinite(measured) & free & self.real[:, None] & model.learning.initial_from_data

    def _tabulate(self, index: int, row: sp.Expr) -> None:
        """An affine row is kept as numbers; any other has its value and slopes evaluated."""
        entries = {1 + k: row.diff(symbol) for k, symbol in enumerate(self._symbols) if row.has(symbol)}
        at_zero = row.xreplace(dict.fromkeys(self._symbols, sp.S.Zero))
        self._affine[index] = all(entry.is_number for entry in (at_zero, *entries.values()))
        entries[0] = at_zero if self._affine[index] else row
        for column, entry in entries.items():
            if entry.is_number:
                self._constant[index, column] = float(entry)
            else:
                self._varying.append((index, column, entry))

    def rows(self, starts: Floats, unknowns: Floats, units: Floats) -> Floats:
        """(runs, rows, 1 + states + params): each value and its slopes, as a distance in `units`."""
        count, known = starts.shape[1], np.isfinite(self._measured)
        rows = self._evaluated(starts, unknowns)
        if not (self._equal.any() or self.pinned.any() or (rows[:, :, 0] < 0).any()):
            return rows[:, :0]
        lengths = np.linalg.norm(rows[:, :, 1 : 1 + count] * units, axis=2) + 1e-300
        measured = self._evaluated(np.where(known, self._measured, starts), unknowns)[:, :, 0] / lengths
        fully_measured = ~((rows[:, :, 1 : 1 + count] != 0) & ~known[:, None]).any(axis=2)
        outside = fully_measured & (np.where(self._equal, abs(measured), -measured) > _PLAINLY_OUTSIDE)
        active = np.where(self._stated, self.real[:, None], (self._equal | (rows[:, :, 0] < 0)) & ~outside)
        pins = np.zeros((len(starts), count, rows.shape[2]))
        pins[:, :, 0], pins[:, :, 1 : 1 + count] = np.nan_to_num(starts - self._measured), np.eye(count)
        pins *= (self.pinned / units)[:, :, None]
        rows *= (active & (lengths > 1e-200))[:, :, None] / lengths[:, :, None]
        rows = np.concatenate([rows, pins], axis=1)
        return rows[:, rows.any(axis=(0, 2))]

    def exact(self, starts: Floats, unknowns: Floats, slack: Floats) -> Floats:
        """The starts with what is known put in exactly; those within `slack` past a bound go onto it."""
        model = self._model
        inside = starts.clip([float(v.low) for v in model.states], [float(v.high) for v in model.states])
        starts = np.where(self.pinned, self._measured, np.where(abs(inside - starts) < slack, inside, starts))
        for state, value in sorted(model.learning.initial.items(), key=lambda item: not item[1].is_number):
            values = evaluate(value, self._values(starts, unknowns), len(starts))
            starts[:, self._symbols.index(state)] = values
        return starts

    def _evaluated(self, starts: Floats, unknowns: Floats) -> Floats:
        rows = np.tile(self._constant, (len(starts), 1, 1))
        count = starts.shape[1]
        by_state, by_param = self._constant[:, 1 : 1 + count], self._constant[:, 1 + count :]
        rows[:, :, 0] += self._affine * (starts @ by_state.T + by_param @ unknowns[: by_param.shape[1]])
        values = self._values(starts, unknowns) if self._varying else {}
        for index, column, entry in self._varying:
            rows[:, index, column] = np.nan_to_num(evaluate(entry, values, len(starts)), posinf=0, neginf=0)
        return rows

    def _values(self, starts: Floats, unknowns: Floats) -> dict[sp.Symbol, Floats]:
        values = dict(zip(self._symbols, [*starts.T, *unknowns], strict=False))
        return values | {
            v.symbol: column for v, column in zip(self._model.inputs, self._inputs.T, strict=True)
        }
