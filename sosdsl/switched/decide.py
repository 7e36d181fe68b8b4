"""The three answers, for a given number of modes or for the fewest."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

import numpy as np

from sosdsl.deadline import Deadline
from sosdsl.errors import Undecided
from sosdsl.switched.claims import count_modes
from sosdsl.switched.exact import Refutation
from sosdsl.switched.jit import WorkLimit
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
    seconds = DEFAULT_SECONDS if math.isinf(deadline.seconds) else deadline.seconds
    deadline = WorkLimit(seconds, min(seconds, deadline.remaining))
    with np.errstate(all="ignore"):  # a guess that overflows fails its check, like any other bad guess
        if modes is None:
            return _fewest(problem, deadline, centre)
        search = Search(problem, modes, deadline, centre)
        answer = search.run()
    if isinstance(answer, Witness):
        return Found(answer)
    if answer is not None:
        return NoneExist(answer, _round_up(search.enough_tau()))
    raise Undecided(
        f"undecided: within the time limit of {deadline.seconds:g} s, {count_modes(modes)} could be neither "
        f"found nor refuted; raise the limit, `modes` or `tau` "
        f"(tau: {_round_up(search.enough_tau()):g} would fit)"
    )


def _fewest(problem: Problem, deadline: Deadline, centre: Centre | None) -> Found | NoneExist:
    """Goes up with little effort until some number fits, then spends the time that is left on one fewer."""
    undecided: list[Search] = []
    refutation, answer, modes = None, None, 0
    while not isinstance(answer, Witness):
        modes += 1
        if deadline.remaining <= 0 or modes * len(problem.x) > MOST_COLUMNS:
            refuted = f", and {count_modes(refutation.modes)} cannot fit" if refutation else ""
            raise Undecided(
                f"undecided: with a time limit of {deadline.seconds:g} s, no matrices were found for up to "
                f"{count_modes(modes - 1)}{refuted}; raise the limit or `tau`"
            )
        search = Search(problem, modes, deadline, centre)
        answer = search.run(_TURNS_GOING_UP)
        if answer is None:
            undecided.append(search)
        elif isinstance(answer, Refutation):
            if answer.modes is None:
                return NoneExist(answer, _round_up(search.enough_tau()))
            refutation, undecided = answer, []
    witness = answer
    for search in reversed(undecided):
        answer = search.run()
        if not isinstance(answer, Witness):
            return Found(witness, answer)
        witness = answer
    return Found(witness, refutation)


def _round_up(tau: float) -> float:
    """To two digits, with a little to spare, so that a new search need not find the very same matrices."""
    return float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(1.02 * tau))
