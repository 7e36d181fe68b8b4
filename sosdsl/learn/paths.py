"""The misfit to trajectories: for given unknowns, the paths that best join the field to the measurements.

A path may stray from the field by a random `drift` in each sampling step. With much drift the problem is
nearly a regression on smoothed slopes, and has no local minima to speak of; with none it is the fit of exact
solutions. The fit moves from one to the other. Paths are eliminated: the optimiser sees the unknowns alone.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.errors import Undecided
from sosdsl.learn.chain import Chain
from sosdsl.learn.defects import Defects, defects_of
from sosdsl.learn.field import Field
from sosdsl.learn.hermite import HermiteDefects
from sosdsl.learn.losses import Loss, Weights, weigh
from sosdsl.learn.marginal import path_volume, path_volume_slopes
from sosdsl.learn.mesh import Mesh
from sosdsl.learn.misfit import Linearised, standardised
from sosdsl.learn.noise import Noise
from sosdsl.learn.squares import compressed
from sosdsl.learn.starts import Starts
from sosdsl.learn.tracks import Tracks

# In noise levels: what counts as exact. Less would leave the normal equations too few digits.
EXACT = 3e-5
# In noise levels over a whole run: a drift that the data cannot see, yet that keeps the search smooth.
_UNSEEN_DRIFT = 0.1
_LEVER = 100.0  # (lever + term/(2·lever))² is a constant plus the term, while the term is small beside it
_LEAST_GAUGE = 1e-9  # of an unmeasured state
_MOST_HASTE = 100.0
_NEWTON_STEPS = 10
_MOST_NODES_FOR_A_ROW, _SPARE_NODES = 4, 3000


@dataclass(frozen=True)
class _Solved:
    """One Newton step on the paths. The rows are weighed, and are those predicted after the step."""

    defects: Defects
    chain: Chain
    on_params: Floats
    move: Floats
    measurements: Floats
    links: Floats
    starts: Floats

    @cached_property
    def cost(self) -> float:
        return float(sum((rows**2).sum() for rows in (self.measurements, self.links, self.starts)))

    @cached_property
    def volume(self) -> float:
        return path_volume(self.chain, self.defects)


@dataclass(frozen=True)
class PathMisfit:
    field: Field
    tracks: Tracks
    starts: Starts
    absent: np.ndarray  # (runs, states): measured as 0 throughout, and kept there by its equation
    spreads: Floats  # how widely each state ranges
    floors: Floats  # 0 for a state that only drift takes below 0, else −∞
    noise: Noise
    levels: Floats
    drift: Floats
    mesh: Mesh
    path: Floats
    unknowns: Floats
    tunes_drift: bool = True
    kicks: Floats | float = 0.0  # added to the weighed defects, in resampling
    skipped: Floats | float = 0.0  # of each link's rise, what lies past the horizon
    leeway: Floats | float = 0.0  # how uncertain that is
    first_volume: float | None = None  # set by `disturbed`
    weights: Weights | None = None
    solved: _Solved | None = None

    @cached_property
    def seen(self) -> np.ndarray:
        """The measurements that count: not those taken as exact."""
        seen = np.isfinite(self.tracks.states) & ~self.absent[self.tracks.runs]
        seen[self.tracks.firsts] &= ~self.starts.pinned
        return seen

    @cached_property
    def extents(self) -> Floats:
        """The spreads; or under relative noise the usual values, of states that range over decades."""
        if self.noise.shape is None:
            return self.spreads
        return np.where(self.seen.any(axis=0), np.minimum(self.spreads, self.noise.usual), self.spreads)

    @cached_property
    def precision(self) -> Floats:
        """How well each state is usually known, in its own units; an unmeasured one as well as the others."""
        measured = self.seen.any(axis=0)
        relative = np.minimum(self.levels * self.noise.usual / self.extents, 0.3)
        return self.extents * np.where(measured, relative, np.exp(np.log(relative[measured]).mean()))

    @cached_property
    def gauge(self) -> Floats:
        """The factor on each link's drift and tolerances."""
        return np.ones((1, self.field.states)) if self.mesh.gauge is None else self.mesh.gauge

    def _gauge_at(self, nodes: Indices) -> Floats:
        """That of the link from each node, or of the last link."""
        return self.gauge.take(nodes, axis=0, mode="clip")

    def gauged(self) -> PathMisfit:
        """Relative noise sees a small value as sharply as a large one, so paths must be as right there."""
        if self.noise.shape is None:
            return self
        sizes = np.maximum(abs(self.path[:-1]), abs(self.path[1:]))
        hidden = np.where(self.floors == 0, np.maximum(sizes / self.spreads, _LEAST_GAUGE), 1.0)
        measured = np.maximum(sizes, self.noise.shape.min(axis=0)) / self.noise.usual
        return replace(self, mesh=replace(self.mesh, gauge=np.where(self.seen.any(axis=0), measured, hidden)))

    @property
    def least_drift(self) -> Floats:
        return self.precision * _UNSEEN_DRIFT * np.sqrt(len(self.tracks.firsts) / len(self.tracks.times))

    @property
    def strays(self) -> bool:
        """Whether the drift is more than the data could fail to see."""
        return bool((self.drift > 2 * self.least_drift).any())

    @property
    def cost(self) -> float:
        return np.inf if self.solved is None else self.solved.cost + self._volume_row(self.solved) ** 2

    def disturbed(self) -> PathMisfit:
        """For drift that is real: the cost then counts all paths, and not only the best."""
        return self if self.solved is None else replace(self, first_volume=self.solved.volume)

    @property
    def is_disturbed(self) -> bool:
        return self.first_volume is not None

    def _volume_row(self, solved: _Solved) -> float:
        return (
            0.0 if self.first_volume is None else _LEVER + (solved.volume - self.first_volume) / (2 * _LEVER)
        )

    def residuals(self) -> Floats:
        return np.where(self.seen, self.path[self.mesh.rows] - self.tracks.states, np.nan)

    def fitted_starts(self) -> Floats:
        starts = np.where(self.absent, 0.0, self.path[self.mesh.rows[self.tracks.firsts]])
        return self.starts.exact(starts, self.unknowns, 0.01 * self.precision)[self.starts.real]

    def at(self, unknowns: Floats) -> PathMisfit:
        return replace(self, unknowns=unknowns).settled()

    def moved_to(self, field: Field, unknowns: Floats) -> PathMisfit:
        return replace(self, field=field).at(unknowns)

    def settled(self) -> PathMisfit:
        """With the best paths, by Newton's method from the present ones."""
        path, enough = self.path, 0.01 * np.sqrt(self.precision * self.extents)
        enough = enough * self._gauge_at(np.arange(len(path)))
        share, previous, unmeasured = 1.0, np.inf, ~self.seen.any(axis=0)
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEPS):
                solved = self._newton(path)
                sizes = abs(solved.move)
                if not np.isfinite(solved.cost):
                    return replace(self, solved=None)
                # An unmeasured state may lie far beyond its supposed spread.
                size = (sizes / np.maximum(self.spreads, unmeasured * abs(path).max(axis=0))).max()
                if self.mesh.stiff and size > 0.7 * previous:  # it circles a link that is only just sound
                    share /= 2
                path, previous = path + solved.move * share / max(1.0, size), size
                sound = solved.defects.sound or self.drift.any()
                if (sizes < enough).all() and sound and self._same_conditions(path, solved):
                    return replace(self, path=path, solved=solved)
        # Far from the data Newton's method circles the answer; near enough, that is still a fair cost.
        near = sound and (share * sizes < 30 * enough).all()
        return replace(self, path=path, solved=solved) if near else replace(self, solved=None)

    def _same_conditions(self, path: Floats, solved: _Solved) -> bool:
        return self._conditions(path).any(axis=2).sum() == solved.chain.by_first.any(axis=2).sum()

    def _conditions(self, path: Floats) -> Floats:
        """The weighed rows on the starts."""
        firsts = self.mesh.rows[self.tracks.firsts]
        units = self._gauge_at(firsts).min(axis=0) * self.precision
        return self.starts.rows(path[firsts], self.unknowns, units) / EXACT

    @cached_property
    def _measured(self) -> tuple[Floats, Floats]:
        """For each node and state: the root of the measurement's weight, and its value."""
        roots, values = self.seen / self.levels, np.where(self.seen, self.tracks.states, 0.0)
        if self.noise.shape is not None:
            roots = roots / self.noise.shape
        if self.weights is not None:
            values = values - self.weights.shifts / np.where(self.seen, roots, np.inf)
            roots = roots * self.weights.roots
        spread = np.zeros((2, *self.path.shape))
        spread[:, self.mesh.rows] = roots, values
        return spread[0], spread[1]

    @cached_property
    def link_roots(self) -> Floats:
        shares = self.mesh.shares[:, None]
        variances = (self.drift**2 * shares + (EXACT * self.precision) ** 2) * self.gauge**2 + self.leeway**2
        return ((shares > 0) & ~self.absent[self.mesh.runs[:-1]]) / np.sqrt(variances)

    def _defects(self, path: Floats) -> Defects:
        """Only drift excuses a state below its floor. With none, floors lead back one that ran away."""
        with_floors = partial(defects_of, self.field, self.mesh, path, self.unknowns)
        if self.drift.any():
            return with_floors(self.floors)
        if not (defects := with_floors(-np.inf)).sound:
            defects = with_floors(self.floors)
            defects.sound &= bool((path > self.floors - EXACT * self.precision).all())
        return defects

    def _newton(self, path: Floats) -> _Solved:
        count, firsts = self.field.states, self.mesh.rows[self.tracks.firsts]
        defects = self._defects(path)
        (roots, values), link_roots = self._measured, self.link_roots[:, :, None]
        conditions = self._conditions(path)
        held = self.absent[self.mesh.runs] / (EXACT * self.precision) ** 2
        singles = roots**2 + held
        singles[firsts] += (100 * self.spreads) ** -2.0  # a start that nothing determines stays where it is
        by_first = conditions[:, :, 1 : 1 + count]
        chain = Chain(singles, link_roots * defects.by_start, link_roots * defects.by_end, firsts, by_first)
        links, starts = (
            link_roots * (defects.values - self.skipped)[:, :, None] + self.kicks,
            conditions[:, :, :1],
        )
        forces = chain.forces(links, starts) + (roots**2 * (path - values) + held * path)[:, :, None]
        move = -chain.solve(forces)
        rows = (
            roots * (path + move[:, :, 0] - values),
            links + chain.on_links(move),
            starts + by_first @ move[firsts],
        )
        return _Solved(defects, chain, conditions[:, :, 1 + count :], move[:, :, 0], *rows)

    def linearised(self, directions: Floats) -> Linearised:
        if self.solved is None:
            raise Undecided("no paths through the data could be fitted; check the equations and the times")
        solved, chain, roots = self.solved, self.solved.chain, self._measured[0]
        links = solved.defects.slopes(directions) * self.link_roots[:, :, None]
        starts = solved.on_params @ directions[: solved.on_params.shape[2]]
        moves = chain.solve(chain.forces(links, starts))
        links -= chain.on_links(moves)
        starts -= chain.by_first @ moves[chain.firsts]
        columns, states = np.arange(directions.shape[1]), range(self.field.states)
        parts, counts = [], []
        for state in states:
            nodes = self.mesh.rows[self.seen[:, state]]
            slopes = -roots[nodes, state, None] * moves[nodes, state]
            parts.append(compressed(columns, np.column_stack([slopes, solved.measurements[nodes, state]])))
            counts.append(len(nodes) - chain.spent_by_singles(state, roots[:, state] ** 2))
        for state in states:
            parts.append(compressed(columns, np.hstack([links[:, state], solved.links[:, state]])))
            rows = np.count_nonzero(self.link_roots[:, state])
            counts.append(rows - chain.spent_by_links(state) if self.tunes_drift else 0.0)
        fixed = np.concatenate([starts, solved.starts], axis=2).reshape(-1, len(columns) + 1)
        if self.is_disturbed:
            slopes = path_volume_slopes(
                chain,
                solved.defects,
                self.link_roots,
                lambda move: self._defects(self.path + move).slopes(directions),
                1e-5 * self.extents,
            )
            fixed = np.vstack([fixed, np.append(slopes / (2 * _LEVER), self._volume_row(solved))])
        parts.append(compressed(columns, fixed))
        return Linearised(tuple(parts), np.array([*counts, 0.0]), self._volume(solved))

    def _volume(self, solved: _Solved) -> float:
        """Laplace's integral over the paths. The defects are normal, so the nodes' density has a Jacobian."""
        roots = self.link_roots
        scales = self.seen.sum(axis=0) @ np.log(self.levels) - np.log(roots[roots > 0]).sum()
        scales += np.log(EXACT * self.precision) @ self.absent[self.mesh.runs].sum(axis=0)
        scales -= self._volume_row(solved) ** 2 / 2  # or the cost would count the volume again
        # A condition on a start holds it to a sliver, which is no merit of the model.
        slivers = np.linalg.norm(solved.chain.by_first * self.spreads, axis=2)
        return float(solved.volume + 2 * (scales - np.log(slivers[slivers > 0]).sum()))

    def retuned(self, squares: Floats, spare: Floats) -> tuple[PathMisfit, float]:
        count = self.field.states
        inflation = 1.0 if self.weights is None else self.weights.inflation
        levels = self.noise.levels(squares[:count] * self.levels**2 / inflation, spare[:count])
        if self.is_disturbed and not self.noise.shared:
            levels = self._hastened(levels, squares[count : 2 * count], spare)
        # Far below the drift a noise level has no effect, and so no estimate.
        unseen = self.levels * np.minimum(self.drift / (30 * self.precision), 1)
        least = np.where(np.isnan(self.noise.given), np.maximum(self.levels / 10, unseen), 0)
        tuned = replace(
            self,
            levels=np.maximum(levels, least[self.seen.any(axis=0)].min() if self.noise.shared else least),
        )
        change = abs(np.log(tuned.levels / self.levels))[self.seen.any(axis=0)].max()
        if self.tunes_drift:
            expected = np.maximum(spare[count : 2 * count], 0)
            if not self.is_disturbed:  # it falls until it is two standard deviations too small
                expected = expected + 2 * np.sqrt(2 * expected)
            ratios = squares[count : 2 * count] / (expected + 0.3)
            drift = np.maximum(
                self.drift * np.minimum(ratios, np.sqrt(ratios)).clip(0.2, 2), tuned.least_drift
            )
            tuned, change = replace(tuned, drift=drift), max(change, abs(np.log(drift / self.drift)).max())
        tuned = tuned.refined(0.1)
        if self.is_disturbed:  # noise and drift trade places slowly
            tuned, change = tuned.disturbed(), 4 * change
        remeshed = tuned.mesh.lengths is not self.mesh.lengths or tuned.mesh.stiff != self.mesh.stiff
        return (tuned, change + remeshed) if tuned.solved else (self, 0.0)

    def _hastened(self, levels: Floats, on_links: Floats, spare: Floats) -> Floats:
        """Paths follow small noise, so its estimate creeps. Fisher scoring of its own error."""
        count = self.field.states
        # The error that the drift's level shares is left to the usual step.
        shared = np.sqrt((on_links + 1) / (np.maximum(spare[count : 2 * count], 0) + 1))
        haste = (self.seen.sum(axis=0) / np.maximum(spare[:count], 1)).clip(1, _MOST_HASTE)
        further = ((levels / self.levels / shared) ** (haste - 1)).clip(0.5, 2)
        return levels * np.where(np.isnan(self.noise.given), further, 1)

    def refined(self, tolerance: float) -> PathMisfit:
        """Settled, with links split wherever their error passes this fraction of the noise and the drift."""
        if self.tracks.discrete or self.solved is None:
            return self.gauged().settled()
        if isinstance(defects := self.solved.defects, HermiteDefects):
            suited = self.mesh.suited_to(defects.middle_jacobians)
            if (
                suited.stiff
                and not self.is_disturbed
                and (stiff := replace(self, mesh=suited).settled()).solved
            ):
                return stiff.refined(tolerance)
        allowed = self.gauge * np.maximum(tolerance * (self.precision + 5 * self.drift), 1e-7 * self.extents)
        errors = (self.solved.defects.errors() / allowed).max(axis=1) * (self.mesh.lengths > 0)
        pieces = np.ceil(errors**0.25).clip(1, 4).astype(np.intp)
        room = _MOST_NODES_FOR_A_ROW * len(self.tracks.times) + _SPARE_NODES - len(self.path)
        worst = np.argsort(-errors)
        pieces[worst[np.cumsum(pieces[worst] - 1) > room]] = 1
        if pieces.max() > 1:
            mesh, links, fractions = self.mesh.split(pieces)
            path = np.vstack([self.solved.defects.between(links, fractions), self.path[-1]])
            path[np.flatnonzero(fractions == 0)] = self.path[:-1]
            if (finer := replace(self, mesh=mesh, path=path).gauged().settled()).solved:
                return finer
        return self.gauged().settled()

    def with_noise(self, noise: Noise) -> PathMisfit:
        return replace(self, noise=noise).settled()

    def reweighed(self, loss: Loss) -> PathMisfit:
        if loss == "l2" and self.weights is None:
            return self
        units = self.noise.units(self.levels) / self.levels
        return replace(self, weights=weigh(loss, standardised(self), units, self.weights)).settled()
