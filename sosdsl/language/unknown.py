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
    def of(cls, index: int, variables: tuple[sp.Symbol, ...]) -> Unknown:
        return cls(sp.Integer(index), sp.Tuple(*[sp.S.Zero] * len(variables)), *variables)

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
            if inner is not sp.S.Zero:
                orders = list(self.args[1])
                orders[position] += 1
                outer = Unknown(self.args[0], sp.Tuple(*orders, sympify=False), *self.arguments)
                terms.append(outer if inner is sp.S.One else inner * outer)
        return sp.Add(*terms)


def derivative(expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """A first derivative, without the tidying that makes `sympy.diff` several times slower."""
    parts = expression.args
    if not parts:
        return sp.S.One if expression == variable else sp.S.Zero
    if expression.is_Add:
        return sp.Add(*[derivative(term, variable) for term in parts])
    if expression.is_Mul:
        inner = [(k, derivative(factor, variable)) for k, factor in enumerate(parts)]
        return sp.Add(*[sp.Mul(*parts[:k], d, *parts[k + 1 :]) for k, d in inner if d is not sp.S.Zero])
    if expression.is_Pow and parts[1].is_Number:
        base, exponent = parts
        slope = derivative(base, variable)
        return slope if slope is sp.S.Zero else sp.Mul(exponent, sp.Pow(base, exponent - 1), slope)
    if expression.is_Function and len(parts) == 1:
        slope = derivative(parts[0], variable)
        return slope if slope is sp.S.Zero else expression.fdiff() * slope
    return expression._eval_derivative(variable)
