"""Mehrotra's predictor-corrector method, from an infeasible start, on all parts of a batch at once.

Each part has its own step lengths and its own end. A ridge that fades with the gap gives the central path
a limit even where the optimal set is unbounded.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve.dense import diagonals, norms, times, transposed_times
from sosdsl.solve.newton import Newton, Step
from sosdsl.solve.program import Status
from sosdsl.solve.scaling import Scaling
from sosdsl.solve.standard import Batch

_MOST_ITERATIONS = 120
_PATIENCE = 12  # iterations without a better iterate
_EXACT = 3e-14  # a residual that exact rounding can absorb, relative to the values
_NEARLY_EXACT = 1e-9  # the residual accepted where there is no strict interior
_SMALLEST_EIGENVALUE = 1e-9  # the gap is not closed further than leaves the Gram matrices about this
_LOOSE_GAP = 1e-4  # the relative gap accepted where the tolerance cannot be reached
_ZERO_GAP, _LOOSE_ZERO_GAP = 1e-10, 1e-7  # where the optimum is zero: residuals, relative to the data
_FARKAS_RADIUS = 1e7  # "infeasible" means that multipliers rule out every point smaller than this
_ALWAYS_CAREFUL = 3e5  # operations below which QR costs no more than Cholesky


@dataclass
class Outcome:
    status: Status
    unknowns: Floats  # whitened
    factors: Floats  # laid out like x


def solve_batch(batch: Batch, tolerance: float, check: Callable[[], None]) -> list[Outcome]:
    """`check` is called at each iteration, and raises to stop the work."""
    with np.errstate(all="ignore"):
        path = _Path(batch, tolerance)
        for _ in range(_MOST_ITERATIONS):
            check()
            path.assess()
            if not path.running.any() or not path.advance():
                break
        outcomes = path.outcomes()
    if len(outcomes) == 1:
        return outcomes
    # One part's breakdown stops them all, so each that was cut short goes again alone.
    return [
        solve_batch(batch.only(index), tolerance, check)[0] if path.running[index] else outcome
        for index, outcome in enumerate(outcomes)
    ]


class _Path:
    def __init__(self, batch: Batch, tolerance: float) -> None:
        self.batch, self.layout, self.tolerance = batch, batch.layout, tolerance
        layout = batch.layout
        parts, height, width = batch.matrix.shape
        self.hessian = 2 * (batch.squares.mT @ batch.squares)
        self.careful = height * width**2 + layout.length * min(layout.points, 48) ** 2 < _ALWAYS_CAREFUL

        # Start from a lightly damped least-squares fit, with x large enough to cover its rows.
        damped = self.hessian.copy()
        diagonals(damped)[...] += 1e-2 * batch.metric
        gradient = 2 * transposed_times(batch.squares, batch.misses)
        self.unknowns: Floats = -np.linalg.solve(damped, gradient[..., None])[..., 0]
        self.multipliers = np.zeros((parts, height))
        rows = times(batch.matrix, self.unknowns) + batch.offset
        primal = np.maximum(abs(rows).max(axis=1), 1e-2)
        data = np.vecdot(batch.misses, batch.misses)
        linear = bool(layout.absolutes or batch.linear.any())
        self.start_dual = np.ones(parts) if linear else np.maximum(data, 1e-4) / (primal * layout.degree)
        root, centre = (primal / self.start_dual) ** 0.25, np.sqrt(primal * self.start_dual)
        self.scaling = Scaling(layout, root[:, None] * layout.unit, centre[:, None] * layout.unit)

        power = 1 if linear else 2
        size = (
            np.maximum(np.sqrt(data) + linear, 1e-4)
            if linear or batch.squares.any()
            else np.full(parts, np.inf)
        )
        size = np.where(batch.squares.any(axis=(1, 2)) | linear, size, np.inf)
        self.zero_gap, self.loose_zero_gap = (_ZERO_GAP * size) ** power, (_LOOSE_ZERO_GAP * size) ** power
        self.running = np.ones(parts, dtype=bool)
        self.infeasible = np.zeros(parts, dtype=bool)
        self.unmoved = np.ones(parts)  # the share of the starting residuals that is left
        self.best_merit = np.full(parts, np.inf)
        self.best_unknowns, self.best_factors = self.unknowns, self.scaling.factors
        self.waited = np.zeros(parts)

    def assess(self) -> None:
        """Measures the iterate, keeps it if it is the best so far, and ends the parts that are decided."""
        batch, layout, scaling = self.batch, self.layout, self.scaling
        unknowns, centre = self.unknowns, scaling.centre
        x = scaling.unscale_primal(centre)
        rows = times(batch.matrix, unknowns) + batch.offset
        misses = times(batch.squares, unknowns) + batch.misses
        pull = transposed_times(batch.matrix, self.multipliers)
        slack = layout.adjoint(self.multipliers)
        self.primal_residual = rows - layout.apply(x)
        self.dual_residual = 2 * transposed_times(batch.squares, misses) + batch.linear - pull
        self.cone_residual = scaling.scale_dual(slack + layout.cost) - centre

        self.gap = np.vecdot(centre, centre)
        value = np.vecdot(misses, misses) + np.vecdot(batch.linear, unknowns) + x @ layout.cost
        self.radius = np.sqrt(1 + np.vecdot(unknowns * batch.metric, unknowns))
        self.row_size = np.maximum(abs(rows).max(axis=1), 0.1)
        self.residual = abs(self.primal_residual).max(axis=1) / self.row_size
        loose = max(_LOOSE_GAP, self.tolerance) * abs(value) + self.loose_zero_gap
        roomy = _SMALLEST_EIGENVALUE * layout.degree * abs(slack[:, layout.slacks :]).max(axis=1, initial=0)
        self.goal = np.minimum(np.maximum(self.tolerance * abs(value) + self.zero_gap, roomy), loose)

        # The dual residuals are worth this much of the objective, and on the path a few gaps.
        doubt = (norms(self.dual_residual / np.sqrt(batch.metric)) - 1e-14 * self.radius) * self.radius
        error = np.maximum(self.gap, (doubt + abs(np.vecdot(self.cone_residual, centre))) / 10)
        strict = np.maximum(error / self.goal, self.residual / _EXACT)
        rough = np.maximum(error / loose, self.residual / _NEARLY_EXACT)
        # Every acceptable iterate has a merit under 1, and beats every other.
        merit = np.where(rough <= 1, 1 - 1 / (1 + np.log1p(strict)), rough)
        better = self.running & (merit < self.best_merit)
        self.waited = np.where(better | (self.residual > 1e-6), 0, self.waited + 1)
        self.best_merit = np.where(better, merit, self.best_merit)
        self.best_unknowns = np.where(better[:, None], unknowns, self.best_unknowns)
        self.best_factors = np.where(better[:, None], scaling.factors, self.best_factors)

        excluded = -np.vecdot(batch.offset, self.multipliers)
        leak = norms(pull) + self.unmoved * self.start_dual + bool(layout.absolutes)
        self.infeasible |= self.running & (excluded > _FARKAS_RADIUS * leak) & (self.best_merit > 1)
        patience = np.where(self.best_merit < 1, 3, _PATIENCE)
        self.running &= ~self.infeasible & (strict > 1) & (self.waited < patience)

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

    def _step(self) -> None:
        scaling, centre = self.scaling, self.scaling.centre
        # The ridge outweighs the barrier's push towards infinity, and is worth at most two gaps.
        ridge = (2 * self.gap / self.radius**2)[:, None] * self.batch.metric
        newton = Newton(self.batch, self.hessian, ridge, scaling, self.careful)

        predicted = newton.solve(
            self.primal_residual, self.dual_residual, -centre - self.cone_residual
        ).primal
        predicted_dual = -centre - predicted
        least, greatest = scaling.extremes(predicted)
        reach = 1 / np.maximum(1, np.maximum(-least, 1 + greatest))
        left = 1 - reach + reach**2 * np.vecdot(predicted, predicted_dual) / self.gap
        centring = np.minimum(np.maximum(left**3, 0.5 * self.goal / self.gap), 1)

        wanted = scaling.corrector(
            centring * self.gap / self.layout.degree,
            predicted * np.where(centring < 1, 1, 0)[:, None],
            predicted_dual,
        )
        dual_residual = self.dual_residual + centring[:, None] * ridge * self.unknowns
        step = newton.solve(self.primal_residual, dual_residual, wanted - self.cone_residual)
        step = self._refined(newton, step, dual_residual)
        dual = wanted - step.primal
        least = scaling.extremes(np.array([step.primal, dual]))[0].min(axis=0)
        fraction = 0.9 + 0.09 * np.minimum(1, -1 / np.minimum(least, -1))
        length = np.where(self.running, fraction / np.maximum(fraction, -least), 0)
        if not np.isfinite(length).all():
            raise np.linalg.LinAlgError("the step is not finite")
        lengths = length[:, None]
        scaling.move(lengths * step.primal, lengths * dual)
        self.unknowns = self.unknowns + lengths * step.unknowns
        self.multipliers = self.multipliers + lengths * step.multipliers
        self.unmoved *= 1 - length

    def _refined(self, newton: Newton, step: Step, dual_residual: Floats) -> Step:
        """Iterative refinement, until the step's errors are too small to matter at this gap."""
        allowed = self.row_size * np.maximum(
            0.1 * _EXACT * np.clip(self.gap / self.goal, 1, 1e4), 1e-3 * self.residual
        )
        allowed_dual = 0.1 * self.gap / self.radius + 1e-15
        previous = np.inf
        for _ in range(5):
            primal, dual = newton.leftovers(step, self.primal_residual, dual_residual)
            excess = np.maximum(abs(primal).max(axis=1) / allowed, norms(dual) / allowed_dual)
            worst = excess[self.running].max()
            if not 1 < worst < previous / 3:
                break
            previous = worst
            step = Step(*map(np.add, step, newton.solve(primal, dual)))
        if not (self.careful or worst < 10):
            raise np.linalg.LinAlgError("Cholesky has run out of digits")
        return step

    def outcomes(self) -> list[Outcome]:
        return [
            Outcome("infeasible" if infeasible else "optimal" if merit <= 1 else "stalled", unknowns, factors)
            for infeasible, merit, unknowns, factors in zip(
                self.infeasible, self.best_merit, self.best_unknowns, self.best_factors, strict=True
            )
        ]
