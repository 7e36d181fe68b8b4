"""The SymPy node that stands for an unknown polynomial without spelling out its coefficients."""

import sympy as sp


class Unknown(sp.Expr):
    """`Unknown(k, orders, *arguments)`: a partial derivative of `Model.polys[k]`, at `arguments`.

    `orders` holds one order of differentiation for each argument. The node follows the chain rule and
    `xreplace`, so a clause is worked out symbolically whatever the polynomial's degree.
    """

    is_commutative = True
    is_number = False

    @classmethod
    def of(cls, index: int, variables: tuple[sp.Symbol, ...]) -> "Unknown":
        return cls(sp.Integer(index), sp.Tuple(*[0] * len(variables)), *variables)

    @property
    def index(self) -> int:
        return int(self.args[0])

    @property
    def orders(self) -> tuple[int, ...]:
        return tuple(int(order) for order in self.args[1])

    @property
    def arguments(self) -> tuple[sp.Expr, ...]:
        return self.args[2:]

    def _eval_derivative(self, variable: sp.Symbol) -> sp.Expr:
        terms = []
        for position, argument in enumerate(self.arguments):
            inner = derivative(argument, variable)
            if inner != 0:
                orders = list(self.args[1])
                orders[position] += 1
                terms.append(inner * Unknown(self.args[0], sp.Tuple(*orders), *self.arguments))
        return sp.Add(*terms)


def derivative(expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """A first derivative, without the tidying that makes `sympy.diff` several times slower."""
    return expression._eval_derivative(variable)
