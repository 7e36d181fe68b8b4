"""Chooses each equation's prior: all terms up to a degree with falling variances, or a few terms alone.

Equations take turns, with the others integrated out. A choice pays for any inequality that it strains.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.deadline import Deadline
from sosdsl.learn.prior import UNSHRUNK, Prior, Tuned, tune, with_prior
from sosdsl.learn.space import Group, Space
from sosdsl.learn.squares import among, constrained, stacked, triangle
from sosdsl.learn.subsets import best_subsets
from sosdsl.solve.components import linked
from sosdsl.solve.program import Affine

type Family = Literal["full", "smooth", "sparse", "either"]

# Priors on the logarithm of a term's variance. At 0 the term is as large as the rate.
_SCALE_SPREAD = 3.0
_DECAY, _DECAY_SPREAD = -1.7, 1.5  # for each degree, in the smooth family
_TERM_SCALE, _SHARED_SPREAD, _TERM_SPREAD = 1.0, 2.0, 1.5  # in the sparse family
# How many terms of degree 0, 1, 2, ... an equation is expected to have, in the sparse family.
_EXPECTED_TERMS = np.array([0.4, 1.2, 0.7, 0.35, 0.06, 0.04, 0.02])
_SMOOTH_COST = 7.0  # it fits anything, so a few terms that fit nearly as well are believed first
_DEGREE_COST = 1.0
_BREADTH = 1.2  # added to a spread, for each e-fold between the fastest and the slowest motion
_OWN_STATE = 3.0  # how much likelier a term is with its equation's state as a factor, as a decay has
_FINALISTS = 30
_SEARCH_VARIANCES = (10.0, 1e4)  # the second finds large terms that nearly cancel
_MARGIN = 2.0  # how much tuning the variances may be hoped to gain on the search's cost


@dataclass(frozen=True)
class _Choice:
    kept: Indices  # within the group
    tuned: Tuned
    price: float


def first_prior(space: Space, degree: int) -> Prior:
    variances = np.where(space.degrees > degree, 0.0, np.exp(_DECAY * space.orders))
    return Prior(np.where(space.orders < 0, UNSHRUNK, variances), np.zeros(len(space.groups)))


def select(
    space: Space,
    parts: tuple[Affine, ...],
    centre: Floats,
    prior: Prior,
    family: Family,
    degree: int,
    deadline: Deadline,
) -> Prior:
    """`parts` are the residuals as functions of u − centre. `degree` is the most for `degree auto`."""
    variances, costs = prior.variances.copy(), prior.costs.copy()
    allowed = (space.degrees <= degree) | (space.orders < 0)
    links = [part.columns for part in parts] + [group.directions for group in space.groups]
    for together in linked(len(centre), links):
        columns = together[allowed[together]]
        problem = triangle(stacked(parts, columns))
        terms = columns[space.orders[columns] >= 0]
        indices = [k for k, group in enumerate(space.groups) if among(group.directions, terms).any()]
        unchanged = 0
        for index in indices * (1 if family == "full" else 2):
            if unchanged == len(indices):
                break
            group = space.groups[index]
            own = among(columns, group.directions)
            others = np.flatnonzero(~own & (variances[columns] > 0))
            joint = with_prior(problem[:, [*others, *np.flatnonzero(own), -1]], variances[columns[others]])
            chooser = _Chooser(space, group, allowed, joint[len(others) :, len(others) :], centre, deadline)
            before = variances > 0
            if choice := chooser.choose(family):
                variances[group.directions] = 0
                variances[group.directions[chooser.offered[choice.kept]]] = choice.tuned.variances
                costs[index] = choice.tuned.cost + choice.price
            unchanged = unchanged + 1 if (before == (variances > 0)).all() else 1
    return Prior(variances, costs)


class _Chooser:
    """The choices for one group. `problem` has a column for each direction on offer."""

    def __init__(
        self,
        space: Space,
        group: Group,
        allowed: np.ndarray,
        problem: Floats,
        centre: Floats,
        deadline: Deadline,
    ) -> None:
        self.offered = np.flatnonzero(allowed[group.directions])
        self._group, self._problem, self._centre, self._deadline = group, problem, centre, deadline
        self._orders = space.orders[group.directions[self.offered]]
        self._own, self._breadth = space.own[group.directions[self.offered]], space.breadth
        self._params, self._terms = np.flatnonzero(self._orders < 0), np.flatnonzero(self._orders >= 0)
        self._best: _Choice | None = None
        self._least = np.inf  # the best one's cost

    def choose(self, family: Family) -> _Choice | None:
        """None if nothing on offer can obey the inequalities."""
        if family in ("sparse", "either"):
            self._try_sparse()
        if family != "sparse":
            self._try_smooth(every_degree=family != "full")
        return self._best

    def _widened(self, spread: float) -> float:
        return float(np.hypot(spread, _BREADTH * self._breadth))

    def _try_smooth(self, every_degree: bool) -> None:
        orders, costs = np.unique(self._orders[self._terms]), [np.inf, np.inf]
        for step, order in enumerate(orders[orders >= min(1, orders[-1])] if every_degree else orders[-1:]):
            kept = np.flatnonzero(self._orders <= order)
            above = self._orders[kept] - 1.0
            features = np.column_stack(
                [np.full(len(kept), self._widened(_SCALE_SPREAD)), _DECAY_SPREAD * above]
            )
            costs.append(self._try(kept, _DECAY * above, features, _SMOOTH_COST + _DEGREE_COST * step))
            if self._best and costs[-3] < min(costs[-2:]):
                break

    def _try_sparse(self) -> None:
        orders, count = self._orders[self._terms], len(self._params)
        expected = len(self._group.equations) * _EXPECTED_TERMS[np.minimum(orders, len(_EXPECTED_TERMS) - 1)]
        weights = np.where(self._own[self._terms], _OWN_STATE, 1.0)
        chances = np.minimum(expected * weights / np.bincount(orders, weights)[orders], 0.5)
        prices, base = -2 * np.log(chances / (1 - chances)), -2 * np.log1p(-chances).sum()
        reduced = with_prior(self._problem[:, [*self._params, *self._terms, -1]], np.full(count, UNSHRUNK))
        costs: dict[bytes, float] = {}
        for variance in _SEARCH_VARIANCES:
            gaps: list[float] = []  # by how much tuned costs have exceeded the search's
            for rough, subset in best_subsets(
                reduced[count:, count:], variance, prices, _FINALISTS, self._breadth
            ):
                if gaps and rough + min(gaps) - _MARGIN > self._least:
                    break
                kept = np.sort(np.concatenate([self._params, self._terms[subset]]))
                if kept.tobytes() not in costs:
                    features = np.column_stack(
                        [np.full(len(kept), _SHARED_SPREAD), self._widened(_TERM_SPREAD) * np.eye(len(kept))]
                    )
                    usual, price = np.full(len(kept), _TERM_SCALE), base + prices[subset].sum()
                    costs[kept.tobytes()] = self._try(kept, usual, features, price)
                gaps.append(costs[kept.tobytes()] - rough)

    def _try(self, kept: Indices, usual: Floats, features: Floats, price: float) -> float:
        """Keeps the choice if it is the best so far. Returns its cost without regard to the inequalities."""
        terms = self._orders[kept] >= 0
        problem = triangle(self._problem[:, np.append(kept, -1)])
        tuned = tune(
            problem, np.where(terms, usual, np.log(UNSHRUNK)), features * terms[:, None], self._deadline
        )
        cost = tuned.evidence + price
        if cost < self._least:
            limit = self._group.limit(self.offered[kept], self._centre)
            obedient = constrained(tuned.posterior.mean, tuned.posterior.root, [limit])
            if obedient and cost + obedient[1] < self._least:
                self._best, self._least = _Choice(kept, tuned, price), cost + obedient[1]
        return cost
