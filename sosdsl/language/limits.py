"""The most that a model may ask for. Each limit is far above real use; past it, reading stops at once."""

from sosdsl.errors import Error, Span

CHARACTERS = 2_000_000
TOKENS = 200_000
NESTING = 100  # of brackets, operations and lets: SymPy recurses on each level
VARIABLES = 1_000  # states, inputs and params together
CLAUSES = 10_000
PASSES = 100_000  # of all `for` loops and sums together
STEPS = 500_000  # operations to work out all expressions
POLY_DEGREE = 40
CERTIFICATE_DEGREE = 80
COEFFICIENTS = 100_000  # of all polys together
DEGREE = 200  # of any expression
SIZE = 200_000  # operations in one expression, with its lets written out
TERMS = 1_000_000  # of one expression, multiplied out
DIGITS = 300  # of a numerator or a denominator, so that each fits a float
MODES = 100


def require(amount: float, limit: int, what: str, span: Span | None = None) -> None:
    if amount > limit:
        raise Error(f"{what}: the limit is {limit:,}", span)
