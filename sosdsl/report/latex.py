"""Equations and matrices as LaTeX, for a paper or a notebook."""

import re
from collections.abc import Mapping

import sympy as sp

from sosdsl.arrays import Floats
from sosdsl.language.model import Model
from sosdsl.report.formula import DIGITS, Printer
from sosdsl.report.notation import LATEX

_TERMS_IN_A_LINE = 4


def equations_latex(
    model: Model, equations: Mapping[str, sp.Expr], functions: Mapping[str, sp.Expr], digits: int = DIGITS
) -> str:
    printer, lines = Printer(model, LATEX, digits), []
    sides = [(printer.rate(name), rate) for name, rate in equations.items()]
    for left, right in sides + [(LATEX.name(name), value) for name, value in functions.items()]:
        terms = _terms(printer.text(right))
        for first in range(0, len(terms), _TERMS_IN_A_LINE):
            lead = r"&\quad {}" if first else f"{left} &="
            lines.append(" ".join([lead, *terms[first : first + _TERMS_IN_A_LINE]]))
    return _environment("aligned", lines)


def matrices_latex(model: Model, matrices: Floats) -> str:
    printer, lines = Printer(model, LATEX, digits=4), []
    for mode, matrix in enumerate(matrices.tolist()):
        rows = [" & ".join(map(printer.number, row)) for row in matrix]
        lines.append(f"A_{{{mode}}} &= {_environment('bmatrix', rows)}")
    return _environment("aligned", lines)


def _terms(text: str) -> list[str]:
    """The pieces between which a line may break: before a sign, and outside all braces."""
    terms: list[str] = []
    depth = 0
    for piece in re.split(r"(?= [-+] )", text):
        terms.append(terms.pop() + piece if depth else piece.strip())
        depth += piece.count("{") - piece.count("}")
    return terms


def _environment(name: str, lines: list[str]) -> str:
    return f"\\begin{{{name}}}\n" + " \\\\\n".join(lines) + f"\n\\end{{{name}}}"
