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

Family = Literal["smooth", "sparse", "either"]

# Priors on the logarithm of a term's variance. At 0 the term is as large as the rate.
_SCALE_SPREAD = 3.0
_DECAY, _DECAY_SPREAD = -1.0, 1.5  # for each degree, in the smooth family
_TERM_SCALE, _TERM_SPREAD = 1.0, 2.0  # in the sparse family
# How many terms of degree 0, 1, 2, ... an equation is expected to have, in the sparse family.
_EXPECTED_TERMS = np.array([0.4, 1.2, 0.7, 0.35, 0.06, 0.04, 0.02])
_SMOOTH_COST = 2.0
_DEGREE_COST = 1.0
_FINALISTS = 30
_MARGIN = 6.0  # how much tuning the variances may be hoped to gain on the search's cost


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
    space: Space, parts: tuple[Affine, ...], centre: Floats, prior: Prior, family: Family, degrees: range
) -> Prior:
    """`parts` are the residuals as functions of u − centre. `degrees` are those open to `degree auto`."""
    variances, costs = prior.variances.copy(), prior.costs.copy()
    allowed = (space.degrees < degrees.stop) | (space.orders < 0)
    for together in linked(
        len(centre), [part.columns for part in parts] + [g.directions for g in space.groups]
    ):
        columns = together[allowed[together]]
        problem = triangle(stacked(parts, columns))
        indices = [index for index, group in enumerate(space.groups) if group.directions[0] in together]
        for index in indices * (1 if family == "smooth" or len(indices) == 1 else 2):
            group = space.groups[index]
            if (space.orders[group.directions] < 0).all():
                continue
            own = np.isin(columns, group.directions)
            others = np.flatnonzero(~own & (variances[columns] > 0))
            joint = with_prior(problem[:, [*others, *np.flatnonzero(own), -1]], variances[columns[others]])
            chooser = _Chooser(space, group, allowed, joint[len(others) :, len(others) :], centre)
            if choice := chooser.best(family, degrees, variances[group.directions]):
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
        self.degrees = space.degrees[group.directions[self.offered]]
        self.params, self.terms = np.flatnonzero(self.orders < 0), np.flatnonzero(self.orders >= 0)

    def best(self, family: Family, degrees: range, present: Floats) -> _Choice | None:
        choices = self._smooth(degrees) if family != "sparse" else []
        if family != "smooth":
            bound = min((choice.cost for choice in choices), default=np.inf)
            choices += self._sparse(present[self.offered][self.terms].max(initial=0), bound)
        best = min(choices, key=lambda choice: choice.cost, default=None)
        return best if best and np.isfinite(best.cost) else None

    def _smooth(self, degrees: range) -> list[_Choice]:
        choices: list[_Choice] = []
        for degree in degrees:
            kept = np.flatnonzero((self.degrees <= degree) | (self.orders < 0))
            if choices and len(kept) == len(choices[-1].kept):
                continue
            above = self.orders[kept] - 1.0
            features = np.column_stack([np.full(len(kept), _SCALE_SPREAD), _DECAY_SPREAD * above])
            price = _SMOOTH_COST + _DEGREE_COST * len(choices)
            choices.append(self._choice(kept, _DECAY * above, features, price))
            if len(choices) > 2 and choices[-3].cost < min(choices[-2].cost, choices[-1].cost):
                break
        return choices

    def _sparse(self, largest: float, bound: float) -> list[_Choice]:
        orders = self.orders[self.terms]
        expected = len(self.group.equations) * _EXPECTED_TERMS[np.minimum(orders, len(_EXPECTED_TERMS) - 1)]
        chances = np.minimum(expected / np.bincount(orders)[orders], 0.5)
        prices, base = -2 * np.log(chances / (1 - chances)), -2 * np.log1p(-chances).sum()
        count = len(self.params)
        reduced = with_prior(self.problem[:, [*self.params, *self.terms, -1]], np.full(count, UNSHRUNK))
        variance = max(np.exp(_TERM_SCALE + 1), largest)
        choices: list[_Choice] = []
        gap = np.inf  # the least by which a tuned cost has exceeded the search's
        for rough, subset in best_subsets(reduced[count:, count:], variance, prices, _FINALISTS):
            if choices and rough + gap - _MARGIN / 3 > bound:
                break
            kept = np.sort(np.concatenate([self.params, self.terms[subset]]))
            features = np.column_stack([np.full(len(kept), _TERM_SPREAD), _TERM_SPREAD * np.eye(len(kept))])
            usual = np.full(len(kept), _TERM_SCALE - 1)
            choices.append(choice := self._choice(kept, usual, features, base + prices[subset].sum()))
            gap, bound = min(gap, choice.cost - choice.strain - rough), min(bound, choice.cost)
        return choices

    def _choice(self, kept: Indices, usual: Floats, features: Floats, price: float) -> _Choice:
        terms = self.orders[kept] >= 0
        problem = triangle(self.problem[:, [*kept, -1]])
        tuned = tune(problem, np.where(terms, usual, np.log(UNSHRUNK)), features * terms[:, None])
        limit = self.group.limit(self.offered[kept], self.centre)
        obedient = constrained(tuned.posterior.mean, tuned.posterior.root, [limit])
        return _Choice(kept, tuned, price, np.inf if obedient is None else obedient[1])
