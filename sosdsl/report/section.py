"""The line or plane of the state space that a portrait shows, and the field on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from sosdsl.algebra.numeric import evaluate
from sosdsl.algebra.sets import simplify_set
from sosdsl.arrays import Floats
from sosdsl.codegen.simulator import Simulator
from sosdsl.fit.result import Result
from sosdsl.language.model import Model, Region
from sosdsl.report.panels import drawable

_MARGIN = 0.15  # of the working range, on a side that has no bound
_NEWTON_STARTS, _NEWTON_STEPS = 144, 25
_SAME_POINT = 5e-3  # of the picture's size


@dataclass(frozen=True)
class Section:
    """The states `shown` vary between `low` and `high`; `held` and `solved` give the other variables."""

    model: Model
    shown: tuple[int, ...]
    low: Floats
    high: Floats
    held: dict[sp.Symbol, float]
    solved: dict[sp.Symbol, sp.Expr]

    @classmethod
    def of(cls, result: Result) -> Section:
        """Along the first states that the domain leaves free, with the rest at the data's median.

        It shows no state if their range is too wide to draw.
        """
        model, scaling = result.model, result.layout.scaling
        domain = simplify_set(tuple((x.symbol, (x.low, x.high)) for x in model.variables), model.domain)
        assert domain is not None
        free = [k for k, symbol in enumerate(model.state_symbols) if symbol not in domain.solved]
        shown = free[:2]
        starts = [np.array([*start.values()])[shown] for start in result.estimate.initial]
        low, high = (
            np.min([scaling.low[shown], *starts], axis=0),
            np.max([scaling.high[shown], *starts], axis=0),
        )
        bounds = np.array(
            [[float(end) for end in domain.box[model.states[k].symbol]] for k in shown]
        ).reshape(-1, 2)
        margin = _MARGIN * (high - low)
        low, high = np.where(np.isfinite(bounds), bounds, np.column_stack([low - margin, high + margin])).T
        if np.isnan(drawable(np.array([low, high]))).any():
            return cls(model, (), low[:0], high[:0], {}, domain.solved)
        columns = [np.hstack([run.states, run.inputs]) for run in result.data.runs]
        table = np.vstack([*columns, np.full(len(model.variables), np.nan)])
        held = {}
        for k, variable in enumerate(model.variables):
            if k not in shown and variable.symbol not in domain.solved:
                seen = table[np.isfinite(table[:, k]), k]
                usual = np.median(seen) if len(seen) else (scaling.low[k] + scaling.high[k]) / 2
                value = float(usual if scaling.centres[k] else f"{usual:.2g}")
                held[variable.symbol] = min(max(value, float(variable.low)), float(variable.high))
        return cls(model, tuple(shown), low, high, held, domain.solved)

    @property
    def names(self) -> list[str]:
        return [self.model.states[index].name for index in self.shown]

    @property
    def is_whole(self) -> bool:
        """Whether no state is held, so that trajectories stay in the section."""
        return self.held.keys().isdisjoint(self.model.state_symbols)

    @property
    def held_text(self) -> str:
        values = [f"{symbol} = {value:.6g}" for symbol, value in self.held.items()]
        return ", ".join(values[:3] + ["…"] * (len(values) > 3))

    def grid(self, count: int) -> Floats:
        """Rows of points, the first coordinate varying fastest."""
        axes = np.linspace(self.low, self.high, count).T
        return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(self.shown))

    def lift(self, points: Floats) -> dict[sp.Symbol, Floats]:
        values = {symbol: np.full(len(points), value) for symbol, value in self.held.items()}
        values |= {
            self.model.states[k].symbol: column for k, column in zip(self.shown, points.T, strict=True)
        }
        return values | {
            symbol: evaluate(value, values, len(points)) for symbol, value in self.solved.items()
        }

    @cached_property
    def domain(self) -> Region:
        """What the frame does not already say of the domain."""
        bounded = [variable for variable in self.model.variables if variable.symbol in self.solved]
        sides = [
            side for x in bounded for side in (x.symbol - x.low, x.high - x.symbol) if not side.has(sp.oo)
        ]
        curved = (h for h in self.model.domain.zero if sp.expand(h.xreplace(self.solved)) != 0)
        return Region((*self.model.domain.nonnegative, *sides), tuple(curved))

    def depth(self, region: Region, points: Floats) -> Floats:
        """Positive inside the region's inequalities, and negative outside."""
        values = self.lift(points)
        sides = [np.nan_to_num(evaluate(g, values, len(points)), nan=-1.0) for g in region.nonnegative]
        return np.min(
            [np.ones(len(points)), *(side / (abs(side).max(initial=0) or 1) for side in sides)], axis=0
        )

    def motion(self, simulator: Simulator, points: Floats) -> Floats:
        """The rates of the shown states; in discrete time, their change in one step."""
        values, count = self.lift(points), len(self.model.states)
        table = np.column_stack([values[variable.symbol] for variable in self.model.variables])
        rates = simulator.f(table[:, :count], table[:, count:] if self.model.inputs else None)
        return rates[:, self.shown] - points * self.model.discrete

    def equilibria(self, simulator: Simulator) -> tuple[Floats, np.ndarray]:
        """Those that Newton's method finds from a grid, and whether each one attracts."""
        width, dimension = self.high - self.low, len(self.shown)
        points = self.grid(round(_NEWTON_STARTS ** (1 / dimension)))
        sizes = np.nan_to_num(abs(self.motion(simulator, points)), posinf=0).max(axis=0) + 1e-300

        def linearised(at: Floats) -> tuple[Floats, Floats]:
            steps = 1e-6 * np.vstack([np.zeros(dimension), np.diag(width), -np.diag(width)])
            values = self.motion(simulator, (steps[:, None] + at).reshape(-1, dimension)).reshape(
                -1, *at.shape
            )
            slopes = (values[1 : 1 + dimension] - values[1 + dimension :]).transpose(1, 2, 0) / 2e-6
            return values[0], np.nan_to_num(slopes, posinf=0, neginf=0)

        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEPS):
                values, slopes = linearised(points)
                moves = (
                    np.linalg.pinv(slopes / sizes[:, None], 1e-9) @ np.nan_to_num(values / sizes)[..., None]
                )
                points = (points - width * np.nan_to_num(moves[..., 0]).clip(-0.2, 0.2)).clip(
                    self.low, self.high
                )
            values, slopes = linearised(points)
        found = (abs(values) <= 1e-10 * sizes).all(axis=1) & (self.depth(self.domain, points) >= -1e-9)
        distinct: list[int] = []
        for index in np.flatnonzero(found):
            if (abs((points[distinct] - points[index]) / width).max(axis=1) > _SAME_POINT).all():
                distinct.append(int(index))
        roots = np.linalg.eigvals(slopes[distinct] / width)
        growth = abs(roots + 1) - 1 if self.model.discrete else roots.real
        return points[distinct], growth.max(axis=1) < -1e-6 * abs(roots).max(axis=1)
