"""The constraints that tightening adds must hold wherever the atoms have their true values."""

import numpy as np
import pytest

from sosdsl.algebra.layout import Layout
from sosdsl.algebra.ring import float_values, terms_of
from sosdsl.algebra.sampling import sample_set
from sosdsl.algebra.scaling import choose_scaling
from sosdsl.clauses.lower import lower
from sosdsl.clauses.tightening import tightened
from sosdsl.language.read import parse_model
from sosdsl.sos.samples import coordinates_at


def condition_of(states, term):
    model = parse_model(f"{states}; x' = x*y*{term}; y' = 0; x' <= 1".replace("; ", "\n"))
    layout = Layout(model, choose_scaling(model), 0)
    return layout, lower(layout).conditions[0]


@pytest.mark.parametrize(
    ("states", "term"),
    [
        ("state x, y in [0, 3]", "exp(-x)"),
        ("state x, y in [0, 3]", "100*exp(2*y - x/3 - 1)"),
        ("state x in [1000, 1002]; state y in [-1, 0]", "sin(pi*x - pi*y)"),
        ("state x, y; domain {x^2 + y^2 <= 2}", "cos(x + y)"),
        ("state x, y in [0, 2]", "x^0.8"),
        ("state x, y in [1, 2]", "(x + y)^(-1.3)"),
        ("state x, y in [1, 2]", "log(1 + x^2)"),
    ],
)
def test_the_added_bounds_hold_and_are_close(states, term):
    layout, condition = condition_of(states, term)
    own, tight = condition.space.nonnegative, tightened(condition).space.nonnegative
    assert tight[: len(own)] == own
    points = coordinates_at(condition, sample_set(condition.where, layout.scaling, 5000), np.empty(0))
    slack = float_values([terms_of(g) for g in tight[len(own) :]], points)
    assert slack.shape[1] == 2 and slack.min() > 0 and slack.max() < 0.05


@pytest.mark.parametrize("term", ["exp(x*y)", "exp(sqrt((x - 0.3)^2 + 0*y))", "sin(x + pi*y)"])
def test_a_term_with_a_kink_or_with_two_variables_gets_none(term):
    assert tightened(condition_of("state x, y in [0, 1]", term)[1]) is None
