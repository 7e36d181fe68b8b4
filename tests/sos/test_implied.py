import pytest

from sosdsl.algebra.ring import context
from sosdsl.clauses.space import Space
from sosdsl.sos.implied import implied_bounds

x, y = context(2).gens()
SQUARE, CORNER = (1 + x, 1 - x, 1 + y, 1 - y), (x, 1 - x, y, 1 - y)
DISC = 1 - x**2 - y**2


@pytest.mark.parametrize(
    ("nonnegative", "zero", "implied"),
    [
        (SQUARE, (), set()),
        ((*SQUARE, DISC), (), {0, 1, 2, 3}),
        (SQUARE, (-DISC,), {0, 1, 2, 3}),
        ((*SQUARE, 1 + DISC), (), set()),
        ((*SQUARE, -DISC), (), set()),
        ((*SQUARE, 1 - x**2), (), set()),
        ((*CORNER, DISC), (), set()),  # x(1 - x) needs its pair
        ((*CORNER, 1 - x - y), (), {1, 3}),
        ((*CORNER, 2 - 2 * x - y), (), {1}),
        ((*CORNER, x - y), (), {0, 3}),
        ((x, 1 - x, 1 - x - y), (), set()),
    ],
)
def test_implied_bounds(nonnegative, zero, implied):
    assert implied_bounds(Space(2, 0, ((-1, 1), (-1, 1)), nonnegative, zero)) == implied
