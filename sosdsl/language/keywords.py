"""Values given from Python, written into the model's text."""

import math
import numbers
import re
from collections.abc import Mapping
from decimal import Decimal

import sympy as sp
from sympy.printing.str import StrPrinter

from sosdsl.errors import Error
from sosdsl.language import limits
from sosdsl.language.arithmetic import FUNCTIONS
from sosdsl.language.hints import nearest, one_of
from sosdsl.language.names import potential_name
from sosdsl.language.scope import word
from sosdsl.language.syntax import Source, extent

_SYMBOL = re.compile(r"[^\W\d][\w\u0300-\u036f]*(\[-?\d+(, ?-?\d+)*\])?")


class _Printer(StrPrinter):
    def _print_Float(self, value: sp.Float) -> str:
        return repr(float(value))

    def _print_Exp1(self, _: sp.Expr) -> str:
        return "exp(1)"

    def _print_Infinity(self, _: sp.Expr) -> str:
        return "inf"

    def _print_NegativeInfinity(self, _: sp.Expr) -> str:
        return "-inf"


def with_keywords(source: Source, keywords: Mapping[str, object]) -> str:
    """A const or a let gets the new value in place, and any other name a new last line."""
    values = {name: _expression(name, value) for name, value in keywords.items()}
    used = _free_names(source)
    used |= {symbol.name for value in values.values() for symbol in value.atoms(sp.Symbol)}
    for name in values:
        if name not in used or not _SYMBOL.fullmatch(name):
            raise Error(f"the keyword `{name}` is not a name in {source.file}{nearest(name, used)}")
    text = source.text
    for statement in reversed(source.statements):
        if statement.data in ("state", "input", "param"):
            for node in statement.children[0].children:
                if node.children[0] in values:
                    message = (
                        f"`{node.children[0]}` is declared here; a keyword can only set a const or a let"
                    )
                    raise source.error(message, node)
        elif statement.data in ("const", "let") and (defined := word(statement.children[0])) in values:
            start, end = extent(statement.children[0])[1], extent(statement)[1]
            breaks = "\n" * text.count("\n", start, end)
            text = f"{text[:start]} = {_Printer().doprint(values.pop(defined))}{breaks}{text[end:]}"
    for name, value in values.items():
        text += "" if text.endswith("\n") else "\n"
        text += f"{'let' if value.free_symbols else 'const'} {name} = {_Printer().doprint(value)}\n"
    return text


def _free_names(source: Source) -> set[str]:
    """The names that a value could stand for: not loop indices, column names or the keys of settings."""
    nodes = [node for each in source.statements if each.data != "data" for node in each.iter_subtrees()]
    keys = {id(node.children[0]) for node in nodes if node.data == "entry"}
    names = {str(node.children[0]) for node in nodes if node.data == "name" and id(node) not in keys}
    names |= {
        name
        for node in nodes
        if node.data in ("gradient", "hamiltonian") and (name := potential_name(node)) in node.children
    }
    return names - {str(node.children[0]) for node in nodes if node.data == "index"}


def _expression(name: str, value: object) -> sp.Expr:
    if isinstance(value, sp.Poly):
        value = value.as_expr()
    if isinstance(value, sp.Expr):
        expression = value
    elif isinstance(value, numbers.Rational) and not isinstance(value, bool):
        expression = sp.Rational(int(value.numerator), int(value.denominator))
    elif isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool):
        expression = sp.Float(float(str(value)))  # by its text, so that a float32 0.1 stays 0.1
    else:
        raise Error(f"the keyword `{name}` takes a number or a SymPy expression, not {type(value).__name__}")
    for part in sp.preorder_traversal(expression):
        if isinstance(part, sp.Rational):
            digits = math.log10(max(abs(part.p), part.q))
            limits.require(digits, limits.DIGITS, f"the keyword `{name}` has too many digits")
        if not _is_writable(part):
            raise Error(f"the keyword `{name}` holds `{part}`; use real numbers, names, {one_of(FUNCTIONS)}")
    return expression


def _is_writable(part: sp.Basic) -> bool:
    if isinstance(part, sp.Symbol | sp.Indexed | sp.IndexedBase):
        return bool(_SYMBOL.fullmatch(str(part)))
    if isinstance(part, sp.Number):
        return part is not sp.nan
    return (
        isinstance(part, sp.Add | sp.Mul | sp.Pow)
        or part in (sp.pi, sp.E)
        or type(part).__name__ in FUNCTIONS
    )
