"""Models and fits as HTML: a page that stands alone, and fragments for a notebook."""

import base64
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import sympy as sp
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter

from sosdsl.arrays import Floats
from sosdsl.certify.verdict import Verification
from sosdsl.fit.result import Result
from sosdsl.language.hints import counted
from sosdsl.language.lexer import DynLexer
from sosdsl.language.model import Model
from sosdsl.report import outline
from sosdsl.report.formula import Printer
from sosdsl.report.notation import HTML

if TYPE_CHECKING:
    from sosdsl.report.panels import Gallery

_Formula = tuple[Markup, Markup]


@dataclass(frozen=True)
class Content:
    """What the templates show. A `Markup` is our own HTML; every other string is escaped."""

    model: Model
    origin: str
    equations: Sequence[_Formula] = ()
    functions: Sequence[_Formula] = ()
    bounds: Sequence[Markup] = ()
    matrices: Sequence[tuple[str, Sequence[Sequence[Markup]]]] = ()
    params: Sequence[tuple[str, str, str, str]] = ()
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    misfits: Sequence[tuple[str, str, str]] = ()
    statements: Sequence[str] = ()
    clauses: Sequence[outline.ClauseRow] = ()
    details: str = ""
    doubts: Sequence[str] = ()
    notes: Sequence[str] = ()


def model_content(model: Model) -> Content:
    printer = Printer(model, HTML)
    equations = dict(zip((state.name for state in model.states), model.equations, strict=False))
    bounds = [
        Markup(f"{HTML.name(x.name)} ∈ [{printer.text(x.low)}, {printer.text(x.high)}]")
        for x in (*model.variables, *model.params)
        if not (x.low.is_infinite and x.high.is_infinite)
    ]
    statements = [text for family in outline.families(model) for text, _ in outline.folded(model, family)]
    statements += [model.switched.span.line_text] if model.switched else []
    return Content(
        model, "not fitted", _formulas(printer, equations, True), bounds=bounds, statements=statements
    )


def field_content(
    result: Result, intervals: Mapping[str, tuple[float, float]], notes: Sequence[str]
) -> Content:
    printer = Printer(result.model, HTML, outline.digits_needed(result))
    return Content(
        result.model,
        outline.origin(result),
        equations=_formulas(printer, result.equations, True),
        functions=_formulas(printer, result.functions, False),
        params=outline.param_rows(result),
        intervals=intervals,
        misfits=outline.misfit_rows(result),
        clauses=outline.result_rows(result),
        doubts=[doubt.message for doubt in result.estimate.doubts],
        notes=(*result.notes, *notes),
    )


def switched_content(
    model: Model,
    matrices: Floats,
    uses: Sequence[int],
    verification: Verification,
    details: str,
    notes: Sequence[str],
) -> Content:
    printer = Printer(model, HTML, digits=4)
    header = ["", *(HTML.name(variable.name) for variable in model.variables), "1"][: 1 + matrices.shape[2]]
    tables = []
    for mode, (matrix, used) in enumerate(zip(matrices.tolist(), uses, strict=True)):
        rows = [
            [printer.rate(x.name), *map(printer.number, row)]
            for x, row in zip(model.states, matrix, strict=True)
        ]
        cells = [[Markup(cell) for cell in row] for row in (header, *rows)]
        tables.append((f"mode {mode}: best for {counted(used, 'step')}", cells))
    origin = f"{counted(len(matrices), 'mode')}, fitted to {counted(sum(uses), 'step')}"
    clauses = outline.clause_rows(model, verification)
    return Content(model, origin, matrices=tables, clauses=clauses, details=details, notes=notes)


def fragment(content: Content) -> str:
    return _templates().get_template("fragment.html").render(vars(content))


def page(content: Content, galleries: Sequence[Gallery]) -> str:
    from sosdsl.report.panels import as_svg

    def address(svg: bytes) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()

    drawn = [
        (gallery, [(panel.description, address(as_svg(panel))) for panel in gallery.panels])
        for gallery in galleries
        if gallery.panels
    ]
    return _templates().get_template("page.html").render(vars(content), galleries=drawn)


def _formulas(printer: Printer, expressions: Mapping[str, sp.Expr], are_rates: bool) -> list[_Formula]:
    """A line may break before a sign, and not after it."""
    return [
        (
            Markup(printer.rate(name) if are_rates else HTML.name(name)),
            Markup(re.sub(r"(?<= [+−]) ", "\u00a0", printer.text(expression))),
        )
        for name, expression in expressions.items()
    ]


def _highlighted(text: str) -> Markup:
    return Markup(highlight(text, DynLexer(stripnl=False), HtmlFormatter(nowrap=True)).removesuffix("\n"))


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sosdsl.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"dyn": _highlighted, "file_name": lambda path: Path(path).name}
    return environment
