"""Decides a problem: guesses and the tree take turns, with growing effort, until one answer is checked."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.deadline import Deadline
from sosdsl.switched import anneal
from sosdsl.switched.exact import Refutation, flaw, unexplained, within_bound
from sosdsl.switched.mixture import converge, nearest_noise
from sosdsl.switched.polish import polish, sample
from sosdsl.switched.problem import Problem, largest
from sosdsl.switched.repair import repair
from sosdsl.switched.tree import Centre, explore

_FIRST_NODES, _GROWTH = 256, 1.5  # of the tree's budget, from turn to turn
_NODES_PER_GUESS = 1500  # which take about as long
_POOL = 64  # steps that a tree starts with
_LARGE = 2000  # pools come from this many of the largest steps
_ANCHORS = 24
_NEAR_MISS = 10.0  # matrices within this many times the usual allowed error are worth refitting
_WORTH_REPAIR = 2.0  # a guess is repaired if most steps are within this many times their allowed error


@dataclass(frozen=True)
class Witness:
    matrices: Floats  # (modes, states, columns), the most used first
    modes: Indices  # the best mode of each step
    is_rough: bool = False  # time ran out before the polishing was done


class Search:
    """The search for one number of modes. It is seeded, and only its end depends on the clock."""

    def __init__(
        self, problem: Problem, modes: int, deadline: Deadline, centre: Centre | None = None
    ) -> None:
        self.problem, self.modes, self.deadline, self.centre = problem, modes, deadline, centre
        self._closest = (np.inf, np.zeros((modes, len(problem.y), len(problem.x))))  # tau, and its matrices
        self._rng = np.random.default_rng(0)
        self._hard = np.empty(0, np.intp)  # the steps that the latest guess explained worst
        self._larger_half = largest(problem.squares, max(problem.count // 2, self._sample_size))
        self._answers = self._turns()

    def run(self, turns: int | None = None) -> Witness | Refutation | None:
        """Goes on for some turns, or until the deadline; None is no answer yet."""
        answer = next(filter(None, itertools.islice(self._answers, turns)), None)
        if isinstance(answer, Witness) and self.deadline.remaining <= 0:
            return replace(answer, is_rough=True)
        return answer

    @property
    def closest_tau(self) -> float:
        """The least tau at which some matrices that were tried explain every step."""
        return self._closest[0]

    def refit_closest(self) -> Witness | None:
        """A last try, which lowers `closest_tau` even where it fails."""
        tau, matrices = self._closest
        if tau < _NEAR_MISS * np.median(self.problem.allowed):
            part = sample(self.problem)
            matrices = converge(part, nearest_noise(part, matrices), 3, Deadline()).mixture.matrices
        elif np.isfinite(tau):
            return None
        matrices, strain = self._weigh(matrices)
        if strain.max() > 1 or (witness := self._finish(matrices)) is None:
            return None
        return replace(witness, is_rough=self.deadline.remaining <= 0)

    @property
    def _sample_size(self) -> int:
        return anneal.STEPS_PER_UNKNOWN * self.modes * len(self.problem.x)

    def _turns(self) -> Iterator[Witness | Refutation | None]:
        for turn in itertools.count():
            budget = int(_FIRST_NODES * _GROWTH**turn)
            answer: Witness | Refutation | None = None
            for _ in range(1 + budget // _NODES_PER_GUESS):
                if self.deadline.remaining <= 0:
                    return
                answer = answer or self._guess(turn)
            yield answer or self._grow_tree(turn, budget)

    def _guess(self, turn: int) -> Witness | None:
        size, problem = self._sample_size << min(turn % 4, turn // 4), self.problem
        size = min(size, max(self._sample_size, _LARGE))
        # Large steps tell the modes apart best, but a mode may rule only near the origin.
        source = np.arange(problem.count) if turn % 3 == 2 else self._larger_half
        drawn = self._rng.choice(source, min(size, len(source)), replace=False)
        part = problem.take(np.union1d(drawn, self._hard))
        starts = 1 if self.modes == 1 else 4 if turn == 0 else 8
        sweeps = 0 if self.modes == 1 else 6 + (self.modes * len(problem.x)) // 2 + 2 * min(turn, 8)
        matrices = anneal.guess(part, self.modes, starts, sweeps, self._rng, self.deadline)
        witness, strain = self._try(matrices, patient=turn > 0)
        self._hard = largest(strain, size // 8)
        return witness

    def _weigh(self, matrices: Floats) -> tuple[Floats, Floats]:
        """The matrices within the bound, and each step's strain under them."""
        problem, bound = self.problem, float(self.problem.tolerance.bound)
        clipped = np.clip(matrices, -bound, bound)
        errors = problem.errors(clipped).min(axis=0)
        tau = float((errors - problem.allowed).max()) + float(problem.tolerance.tau)
        if tau < self._closest[0]:
            self._closest = (tau, clipped)
        return clipped, errors / problem.allowed

    def _try(self, matrices: Floats, patient: bool) -> tuple[Witness | None, Floats]:
        clipped, strain = self._weigh(matrices)
        if np.mean(strain > _WORTH_REPAIR) > (0.05 if patient else 0.0):
            return None, strain
        if strain.max() <= 1:
            return self._finish(clipped), strain
        # Polishing usually mends a near miss too, and is needed in any case.
        witness = None if patient else checked(self.problem, polish(self.problem, clipped, self.deadline))
        if witness is None and (found := repair(self.problem, matrices, matrices, self.deadline)) is not None:
            witness = self._finish(found)
        return witness, strain

    def _finish(self, found: Floats) -> Witness | None:
        """The first of these to pass the exact check: polished, repaired in two ways, and as found."""
        polished = polish(self.problem, found, self.deadline)
        witness = checked(self.problem, polished)
        for start in (polished, found):
            repaired = None if witness else repair(self.problem, polished, start, self.deadline)
            if repaired is not None:
                witness = checked(self.problem, repaired)
        return witness or checked(self.problem, found)

    def _grow_tree(self, turn: int, budget: int) -> Witness | Refutation | None:
        steps = self._pool(turn)
        while budget > 0:
            outcome = explore(self.problem, steps, self.modes, budget, self.deadline, self.centre)
            if outcome.refutation is not None and flaw(outcome.refutation) is None:
                return outcome.refutation
            if outcome.matrices is None:
                break
            witness, strain = self._try(outcome.matrices, patient=False)
            if witness is not None:
                return witness
            strain[steps] = 0
            steps = np.union1d(steps, largest(strain, max(_POOL // 4, len(steps) // 4)))
            budget -= outcome.nodes
        return None

    def _pool(self, turn: int) -> Indices:
        """Large steps from nearly one direction: few of them fit one mode by chance, so trees are short."""
        problem = self.problem
        if turn % 4 == 3:
            return np.union1d(self._hard, largest(problem.squares, _POOL))
        large = largest(problem.squares, _LARGE << turn % 4)
        x = problem.x[:, large]
        lengths = np.maximum(np.sqrt(np.einsum("ik,ik->k", x, x)), 1e-150)
        directions = x / lengths
        anchors = self._rng.choice(len(large), min(_ANCHORS, len(large)), replace=False)
        sines = np.sqrt(np.maximum(0, 1 - np.square(directions[:, anchors].T @ directions)))
        distances = sines + float(problem.tolerance.tau / problem.tolerance.bound) / lengths
        close = min(_POOL // 2, len(large) // 5)
        crowded = np.partition(distances, close, axis=1)[:, : close + 1].sum(axis=1).argmin()
        return large[largest(-distances[crowded], _POOL)]


def checked(problem: Problem, matrices: Floats) -> Witness | None:
    if not np.isfinite(matrices).all() or not within_bound(matrices, problem.tolerance):
        return None
    errors = problem.errors(matrices)
    if len(unexplained(problem, matrices, errors)):
        return None
    modes, least = np.zeros(problem.count, np.intp), errors.min(axis=0)
    for mode in range(1, len(matrices)):  # far faster than argmin across rows
        modes = np.maximum(modes, mode * (errors[mode] == least))
    order = np.argsort(-np.bincount(modes, minlength=len(matrices)), kind="stable")
    return Witness(matrices[order], np.argsort(order)[modes])
