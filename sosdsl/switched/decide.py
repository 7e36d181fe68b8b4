"""The three answers, for a given number of modes or for the fewest."""

import math
from dataclasses import dataclass

import numpy as np

from sosdsl.certify.verdict import bound_text
from sosdsl.deadline import Deadline
from sosdsl.errors import Undecided
from sosdsl.switched.claims import count_modes, refuted
from sosdsl.switched.exact import Refutation
from sosdsl.switched.problem import Problem
from sosdsl.switched.search import Search, Witness
from sosdsl.switched.steps import MOST_COLUMNS
from sosdsl.switched.tree import Centre

DEFAULT_SECONDS = 30.0  # the question is NP-hard, so there is always a limit

_TURNS_GOING_UP = 3


@dataclass(frozen=True)
class Found:
    witness: Witness
    fewer: Refutation | None = None  # of one mode fewer, where the fewest were sought


@dataclass(frozen=True)
class NoneExist:
    refutation: Refutation
    enough_tau: float


def decide(
    problem: Problem, modes: int | None, deadline: Deadline, centre: Centre | None
) -> Found | NoneExist:
    if math.isinf(deadline.seconds):
        deadline = Deadline(DEFAULT_SECONDS)
    with np.errstate(all="ignore"):  # a guess that overflows fails its check, like any other bad guess
        if modes is None:
            return _fewest(problem, deadline, centre)
        search = Search(problem, modes, deadline, centre)
        answer = search.run()
        answer = answer if isinstance(answer, Witness) else search.refit_closest() or answer
    if isinstance(answer, Witness):
        return Found(answer)
    if answer is not None:
        return NoneExist(answer, _enough_tau(search))
    raise Undecided(
        f"undecided: within the time limit of {deadline.seconds:g} s, {count_modes(modes)} could be neither "
        f"found nor refuted; raise the limit, `modes` or `tau` (tau: {_enough_tau(search):g} would fit)"
    )


def _fewest(problem: Problem, deadline: Deadline, centre: Centre | None) -> Found | NoneExist:
    """Goes up with little effort until some number fits, then spends the time that is left on one fewer."""
    undecided: list[Search] = []
    refutation, answer, modes = None, None, 0
    while not isinstance(answer, Witness):
        modes += 1
        if deadline.remaining <= 0 or modes * len(problem.x) > MOST_COLUMNS:
            proven = f", and {refuted(refutation)}" if refutation else ""
            raise Undecided(
                f"undecided: with a time limit of {deadline.seconds:g} s, no matrices were found for up to "
                f"{count_modes(modes - 1)}{proven}; raise the limit or `tau`"
            )
        search = Search(problem, modes, deadline, centre)
        answer = search.run(_TURNS_GOING_UP)
        if isinstance(answer, Refutation) and answer.modes is None:
            if (found := search.refit_closest()) is None:
                return NoneExist(answer, _enough_tau(search))
            answer = found
        if answer is None:
            undecided.append(search)
        elif isinstance(answer, Refutation):
            refutation, undecided = answer, []
    witness = answer
    for search in reversed(undecided):
        answer = search.run()
        if not isinstance(answer, Witness):
            return Found(witness, answer)
        witness = answer
    return Found(witness, refutation)


def _enough_tau(search: Search) -> float:
    """With a little to spare, so that a new search need not find the very same matrices."""
    return float(bound_text(1.02 * search.closest_tau))
