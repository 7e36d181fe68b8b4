"""The most that a model may ask for. Each limit is far above real use; past it, reading stops at once."""

from sosdsl.errors import Error, Span

CHARACTERS = 2_000_000
TOKENS = 200_000
NESTING = 100  # of brackets, operations and lets: SymPy recurses on each level
VARIABLES = 1_000  # states, inputs and params together
STATEMENTS = 10_000  # with loops unrolled
PASSES = 50_000  # of all `for` loops and sums together
STEPS = 200_000  # operations to work out all expressions
POLY_DEGREE = 40
CERTIFICATE_DEGREE = 80
COEFFICIENTS = 10_000  # of all polys together: a fit holds dense matrices of this order
DEGREE = 200  # of any expression
SIZE = 200_000  # operations in one expression, with its lets written out
TERMS = 1_000_000  # of one expression, multiplied out
DIGITS = 2_000  # of a numerator or a denominator
ROOT_DIGITS = 40  # of a number under a root, which is factorised, and of an exponent's denominator
MAGNITUDE = 300  # a number's power of ten, either way, so that it fits a float
MODES = 100


def require(amount: float, limit: int, what: str, span: Span | None = None) -> None:
    if amount > limit:
        raise exceeded(limit, what, span)


def exceeded(limit: int, what: str, span: Span | None = None) -> Error:
    return Error(f"{what}: the limit is {limit:,}", span)
