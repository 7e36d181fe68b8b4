"""Chooses each equation's prior: all terms up to a degree with falling variances, or a few terms alone.

Equations take turns, with the others integrated out. A choice pays for any inequality that it strains.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.learn.prior import UNSHRUNK, Prior, Tuned, tune, with_prior
from sosdsl.learn.space import Group, Space
from sosdsl.learn.squares import constrained, linked, stacked, triangle
from sosdsl.learn.subsets import best_subsets
from sosdsl.solve.program import Affine

Family = Literal["full", "smooth", "sparse", "either"]

# Priors on the logarithm of a term's variance. At 0 the term is as large as the rate.
_SCALE_SPREAD = 3.0
_DECAY, _DECAY_SPREAD = -1.7, 1.5  # for each degree, in the smooth family
_TERM_SCALE, _SHARED_SPREAD, _TERM_SPREAD = 1.0, 2.0, 1.5  # in the sparse family
# How many terms of degree 0, 1, 2, ... an equation is expected to have, in the sparse family.
_EXPECTED_TERMS = np.array([0.4, 1.2, 0.7, 0.35, 0.06, 0.04, 0.02])
_SMOOTH_COST = 7.0  # it fits anything, so a few terms that fit nearly as well are believed first
_DEGREE_COST = 1.0
_FINALISTS = 30
_SEARCH_VARIANCES = (10.0, 1e4)  # the second finds large terms that nearly cancel
_MARGIN = 2.0  # how much tuning the variances may be hoped to gain on the search's cost


@dataclass(frozen=True)
class _Choice:
    kept: Indices  # within the group
    tuned: Tuned
    price: float
    strain: float

    @property
    def cost(self) -> float:
        return self.tuned.evidence + self.price + self.strain


def first_prior(space: Space, degree: int) -> Prior:
    variances = np.where(space.degrees > degree, 0.0, np.exp(_DECAY * space.orders))
    return Prior(np.where(space.orders < 0, UNSHRUNK, variances), np.zeros(len(space.groups)))


def select(
    space: Space, parts: tuple[Affine, ...], centre: Floats, prior: Prior, family: Family, degree: int
) -> Prior:
    """`parts` are the residuals as functions of u − centre. `degree` is the most that `degree auto` may be."""
    variances, costs = prior.variances.copy(), prior.costs.copy()
    allowed = (space.degrees <= degree) | (space.orders < 0)
    for together in linked(
        len(centre), [part.columns for part in parts] + [g.directions for g in space.groups]
    ):
        columns = together[allowed[together]]
        problem = triangle(stacked(parts, columns))
        indices = [index for index, group in enumerate(space.groups) if group.directions[0] in together]
        for index in indices * (1 if family == "full" or len(indices) == 1 else 2):
            group = space.groups[index]
            if not (allowed & (space.orders >= 0))[group.directions].any():
                continue
            own = np.isin(columns, group.directions)
            others = np.flatnonzero(~own & (variances[columns] > 0))
            joint = with_prior(problem[:, [*others, *np.flatnonzero(own), -1]], variances[columns[others]])
            chooser = _Chooser(space, group, allowed, joint[len(others) :, len(others) :], centre)
            if choice := chooser.best(family):
                variances[group.directions] = 0
                variances[group.directions[chooser.offered[choice.kept]]] = choice.tuned.variances
                costs[index] = choice.tuned.cost + choice.price
    return Prior(variances, costs)


class _Chooser:
    def __init__(
        self, space: Space, group: Group, allowed: np.ndarray, problem: Floats, centre: Floats
    ) -> None:
        self.group, self.problem, self.centre = group, problem, centre
        self.offered = np.flatnonzero(allowed[group.directions])
        self.orders = space.orders[group.directions[self.offered]]
        self.params, self.terms = np.flatnonzero(self.orders < 0), np.flatnonzero(self.orders >= 0)

    def best(self, family: Family) -> _Choice | None:
        choices = self._smooth(family != "full") if family != "sparse" else []
        if family in ("sparse", "either"):
            bound = min((choice.cost for choice in choices), default=np.inf)
            choices += self._sparse(bound)
        best = min(choices, key=lambda choice: choice.cost, default=None)
        return best if best and np.isfinite(best.cost) else None

    def _smooth(self, every_degree: bool) -> list[_Choice]:
        choices: list[_Choice] = []
        orders = np.unique(self.orders[self.terms])
        for order in orders[orders >= min(1, orders[-1])] if every_degree else orders[-1:]:
            kept = np.flatnonzero(self.orders <= order)
            above = self.orders[kept] - 1.0
            features = np.column_stack([np.full(len(kept), _SCALE_SPREAD), _DECAY_SPREAD * above])
            price = _SMOOTH_COST + _DEGREE_COST * len(choices)
            choices.append(self._choice(kept, _DECAY * above, features, price))
            if len(choices) > 2 and choices[-3].cost < min(choices[-2].cost, choices[-1].cost):
                break
        return choices

    def _sparse(self, bound: float) -> list[_Choice]:
        orders = self.orders[self.terms]
        expected = len(self.group.equations) * _EXPECTED_TERMS[np.minimum(orders, len(_EXPECTED_TERMS) - 1)]
        chances = np.minimum(expected / np.bincount(orders)[orders], 0.5)
        prices, base = -2 * np.log(chances / (1 - chances)), -2 * np.log1p(-chances).sum()
        count = len(self.params)
        reduced = with_prior(self.problem[:, [*self.params, *self.terms, -1]], np.full(count, UNSHRUNK))
        choices: dict[bytes, _Choice] = {}
        for variance in _SEARCH_VARIANCES:
            gap = -np.inf  # the least by which a tuned cost has exceeded the search's
            for rough, subset in best_subsets(reduced[count:, count:], variance, prices, _FINALISTS):
                if rough + gap - _MARGIN > bound:
                    break
                if (choice := choices.get(subset.tobytes())) is None:
                    choice = choices[subset.tobytes()] = self._of_terms(subset, base + prices[subset].sum())
                excess = choice.tuned.evidence + choice.price - rough
                gap, bound = excess if np.isinf(gap) else min(gap, excess), min(bound, choice.cost)
        return list(choices.values())

    def _of_terms(self, subset: Indices, price: float) -> _Choice:
        kept = np.sort(np.concatenate([self.params, self.terms[subset]]))
        features = np.column_stack([np.full(len(kept), _SHARED_SPREAD), _TERM_SPREAD * np.eye(len(kept))])
        return self._choice(kept, np.full(len(kept), _TERM_SCALE), features, price)

    def _choice(self, kept: Indices, usual: Floats, features: Floats, price: float) -> _Choice:
        terms = self.orders[kept] >= 0
        problem = triangle(self.problem[:, [*kept, -1]])
        tuned = tune(problem, np.where(terms, usual, np.log(UNSHRUNK)), features * terms[:, None])
        limit = self.group.limit(self.offered[kept], self.centre)
        obedient = constrained(tuned.posterior.mean, tuned.posterior.root, [limit])
        return _Choice(kept, tuned, price, np.inf if obedient is None else obedient[1])
