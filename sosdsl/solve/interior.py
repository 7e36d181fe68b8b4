"""Mehrotra's predictor-corrector method, from an infeasible start, on all parts of a batch at once.

Each part has its own step lengths and its own end. A ridge, gap·‖u‖²/room², gives the central path a limit
even where the optimal set is unbounded. The room grows whenever the objective pulls u out of it.
"""

import math
from collections.abc import Callable

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve.batch import Batch
from sosdsl.solve.dense import norms
from sosdsl.solve.gram import GramMap
from sosdsl.solve.newton import Newton, Step
from sosdsl.solve.progress import EXACT, Outcome, Progress, Reading
from sosdsl.solve.scaling import Scaling

_MOST_ITERATIONS = 120
_MOST_REFINEMENTS = 4
_ALWAYS_CAREFUL = 1e5  # operations below which QR costs no more than Cholesky
_START_SIZE, _START_GAP = 3, 30  # the first x beside that fit's rows, and the first gap beside its misfit
_LASTING_RIDGE = 1e-12  # times the objective's value and ‖u‖²: ends the chase of gains at absurd coefficients


def solve_batch(batch: Batch, tolerance: float, check: Callable[[], None]) -> list[Outcome]:
    """`check` is called at each iteration, and raises to stop the work."""
    with np.errstate(all="ignore"):
        path = _Path(batch, tolerance)
        for _ in range(_MOST_ITERATIONS):
            check()
            if not (path.assess() and path.advance()):
                break
    # One part's breakdown stops them all, so each that was cut short goes again alone.
    return [
        solve_batch(batch.only(index), tolerance, check)[0]
        if part.running and len(path.parts) > 1
        else part.outcome(index)
        for index, part in enumerate(path.parts)
    ]


def _start(batch: Batch) -> tuple[Floats, Floats]:
    """The diagonals of a first x, of the size of the first fit's rows, and the product XS to go with it."""
    layout = batch.layout
    rows = batch.times(batch.first_fit) + batch.offset
    fixed, misses = np.split(rows, [layout.height - layout.absolutes], axis=1)
    x = _START_SIZE * np.maximum(norms(fixed) / math.sqrt(fixed.shape[1] or 1), 1e-2)[:, None] * layout.spread
    value = batch.objective(batch.first_fit)[0] + 1e-6 * batch.objective(0 * batch.first_fit)[0] + 1e-10
    gap = _START_GAP * value + batch.linear.any()  # a bound's multipliers add up to one
    if layout.absolutes:
        margin = 2 * abs(misses).mean(axis=1, keepdims=True) + 1e-4 / layout.absolutes
        x[:, layout.inequalities : layout.slacks] = np.maximum(np.hstack([misses, -misses]), 0) + margin
        gap += 2 * layout.degree * margin[:, 0]
    return x, gap[:, None] / layout.degree


class _Path:
    def __init__(self, batch: Batch, tolerance: float) -> None:
        self.batch, self.layout = batch, batch.layout
        tiny = bool(self.layout.merged) or not self.layout.points
        self.careful = tiny and batch.local[0].size * batch.local.shape[2] < _ALWAYS_CAREFUL
        linear = bool(self.layout.absolutes or batch.linear.any())
        self.unknowns, (x, product) = batch.first_fit, _start(batch)
        centre, unit = np.sqrt(product), self.layout.unit
        self.scaling = Scaling(self.layout, np.sqrt(x / centre) * unit, centre * unit)
        self.multipliers = np.zeros(batch.offset.shape)
        self.unexplained = (product / x).max(axis=1)  # the part of S that is not yet 𝒜ᵀy + cost
        self.room, self.least_gap = batch.room, np.full(len(x), math.inf)
        self.parts = [
            Progress(tolerance, 1.0, 1)
            if linear
            else Progress(tolerance, _data_size(squares, misses), 2, float(free))
            for squares, misses, free in zip(
                batch.squares, batch.misses, batch.objective(self.unknowns)[0], strict=True
            )
        ]

    def assess(self) -> bool:
        """Measures the iterate. False once every part is decided."""
        batch, layout, unknowns, centre = self.batch, self.layout, self.unknowns, self.scaling.centre
        self.gram = GramMap(self.scaling)
        rows = batch.times(unknowns) + batch.offset
        value, gradient = batch.objective(unknowns)
        pull = batch.transposed_times(self.multipliers)
        self.cone_residual = self.gram.adjoint(self.multipliers) - centre
        if layout.absolutes:
            priced = slice(layout.inequalities, layout.slacks)
            self.cone_residual[:, priced] += self.scaling.ratios[:, priced]
            value += np.vecdot(self.scaling.ratios[:, priced], centre[:, priced])
        self.lasting_ridge = _LASTING_RIDGE * abs(value)[:, None] * batch.metric
        self.primal_residual = rows - self.gram.apply(centre)
        self.dual_residual = gradient + self.lasting_ridge * unknowns - pull

        self.gap = np.vecdot(centre, centre)
        self.radius = 1 + np.sqrt(np.vecdot(unknowns * batch.metric, unknowns))
        self.row_size = abs(rows).max(axis=1, initial=0.1)
        self.residual = abs(self.primal_residual).max(axis=1) / self.row_size
        tilt = np.sqrt(np.vecdot(self.dual_residual / batch.metric, self.dual_residual))
        doubt = (tilt - 1e-14 * self.radius) * self.radius + abs(np.vecdot(self.cone_residual, centre))
        pressure = layout.degree * norms(self.multipliers[:, : layout.points])
        leak = norms(pull) + self.unexplained + (1 if layout.absolutes else 1e-100)
        excluded = -np.vecdot(batch.offset, self.multipliers) / leak
        readings = np.array([value, self.gap, doubt, self.residual, pressure, excluded]).T.tolist()
        for part, reading in zip(self.parts, readings, strict=True):
            if part.running:
                part.record(Reading(*reading), unknowns, self.scaling)
        return any(part.running for part in self.parts)

    def advance(self) -> bool:
        """Takes one step, if need be with the careful factorisation. False on a breakdown."""
        while True:
            try:
                self._step()
                return True
            except np.linalg.LinAlgError:
                if self.careful:
                    return False
                self.careful = True

    def _fading_ridge(self) -> Floats:
        """The barrier alone cannot push u out of its room against this ridge."""
        size = self.radius - 1
        self.room = np.where((size > self.room) & (self.residual < 1e-6), 10 * size, self.room)
        # With no feasible point the gap grows. The ridge must lag, for the multipliers to become a proof.
        self.least_gap = np.minimum(self.least_gap, self.gap)
        return (2 * self.gap**0.75 * self.least_gap**0.25 / self.room**2)[:, None] * self.batch.metric

    def _step(self) -> None:
        scaling, centre = self.scaling, self.scaling.centre
        goals, running = np.array([(part.goal, part.running) for part in self.parts]).T
        ridge = self._fading_ridge()
        newton = Newton(self.batch, self.gram, ridge + self.lasting_ridge, self.careful)

        primal = newton.solve(self.primal_residual, self.dual_residual, -centre - self.cone_residual).primal
        dual = -centre - primal
        reach = scaling.predicted_reach(primal)
        left = 1 - reach + reach**2 * np.vecdot(primal, dual) / self.gap
        # Aiming at half the goal, never below, keeps the last iterate well inside the cone.
        centring = np.minimum(np.maximum(left**2, 0.5 * goals / self.gap), 1)[:, None]

        target = centring * self.gap[:, None] / self.layout.degree
        wanted = scaling.corrector(target, primal * (centring < 1), dual)
        dual_residual = self.dual_residual + centring * ridge * self.unknowns
        step = newton.solve(self.primal_residual, dual_residual, wanted - self.cone_residual)
        step = self._refined(newton, step, dual_residual, self.gap / goals, running)

        steps = np.array([step.primal, wanted - step.primal])
        shrinkage = scaling.shrinkage(steps)
        fraction = 0.8 + 0.19 / shrinkage.max(axis=0, initial=1)  # short steps keep further from the boundary
        lengths = (running * fraction / np.maximum(fraction, shrinkage))[..., None]
        if not math.isfinite(lengths.sum()):
            raise np.linalg.LinAlgError("the step is not finite")
        self.scaling = scaling.moved(*(lengths * steps))
        self.unknowns = self.unknowns + lengths[0] * step.unknowns
        self.multipliers = self.multipliers + lengths[1] * step.multipliers
        self.unexplained *= 1 - lengths[1, :, 0]

    def _refined(
        self, newton: Newton, step: Step, dual_residual: Floats, distance: Floats, running: Floats
    ) -> Step:
        """Iterative refinement, until the step's errors do not matter at this `distance` from the goal."""
        if distance.min() > 300 and (self.careful or self.residual.min() > 1e-4):
            return step
        leeway = 0.1 * EXACT * np.minimum(np.maximum(distance, 1), 1e4)
        allowed = self.row_size * np.maximum(leeway, 1e-3 * self.residual)
        allowed_dual = 0.1 * self.gap / self.radius + 1e-15
        previous = math.inf
        for _ in range(_MOST_REFINEMENTS + 1):
            primal, dual = newton.leftovers(step, self.primal_residual, dual_residual)
            excess = (
                running * np.maximum(abs(primal).max(axis=1) / allowed, norms(dual) / allowed_dual)
            ).max()
            if not 1 < excess < previous / 3:
                break
            previous = excess
            step = Step(*map(np.add, step, newton.solve(primal, dual), strict=True))
        if not (self.careful or excess < 10):
            raise np.linalg.LinAlgError("Cholesky has run out of digits")
        return step


def _data_size(squares: Floats, misses: Floats) -> float:
    return max(math.sqrt(np.vdot(misses, misses)), 1e-4) if squares.any() else math.inf
