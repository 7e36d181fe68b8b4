"""A fit as plain text: for the terminal, `str(fit)` and the top of a generated module."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sosdsl.fit.result import Result
from sosdsl.report import outline
from sosdsl.report.formula import Printer

_INDENT = "  "
_COLOURS = {
    "heading": "1",
    "exact": "32",
    "within": "36",
    "unproven": "1;31",
    "warning": "1;33",
    "aside": "2",
}
_MOST_STARTS = 4


@dataclass(frozen=True)
class Page:
    width: int = 100
    colour: bool = False
    every_digit: bool = False

    def paint(self, text: str, role: str) -> str:
        return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m" if self.colour and text else text

    def section(self, heading: str, lines: Iterable[str], aside: str = "") -> str:
        """Empty if there are no lines."""
        body = "\n".join(_INDENT + line.rstrip() for line in lines)
        aside = aside and " " + self.paint(f"({aside})", "aside")
        return body and f"{self.paint(heading, 'heading')}{aside}\n{body}"

    def formula(self, left: str, right: str) -> list[str]:
        terms = re.split(r" (?=[-+] )", right)
        lines, margin = [f"{left} = {terms[0]}"], " " * min(len(left) + 3, 20)
        for term in terms[1:]:
            if len(_INDENT) + len(lines[-1]) + len(term) < self.width:
                lines[-1] += f" {term}"
            else:
                lines.append(margin + term)
        return lines

    def wrapped(self, text: str, margin: str = _INDENT) -> list[str]:
        width = self.width - len(_INDENT)
        return textwrap.wrap(
            text, width, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False
        )

    def notes(self, notes: Iterable[str]) -> str:
        return self.section("Notes", (line for note in notes for line in self.wrapped(note)))


def joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)) for row in rows]


def describe_fit(result: Result, page: Page) -> str:
    digits = None if page.every_digit else outline.digits_needed(result)
    printer, discrete = Printer(result.model, digits=digits), result.model.discrete
    margin = max(map(len, result.equations)) + 1
    equations = [
        line
        for name, rate in result.equations.items()
        for line in page.formula(printer.rate(name).ljust(margin), printer.text(rate))
    ]
    functions = [
        line for name, value in result.functions.items() for line in page.formula(name, printer.text(value))
    ]
    warnings = [
        line for doubt in result.estimate.doubts for line in page.wrapped(f"WARNING: {doubt.message}")
    ]
    return joined(
        f"{result.model.file}: {outline.origin(result)}",
        page.section("Equations", equations, "a prime marks the next value" * discrete),
        page.section("Functions", functions),
        page.section("Params", _params(result, page), "± one standard error" * bool(result.estimate.stderr)),
        page.section("Fitted start", _starts(result)),
        page.section("Misfit", _misfits(result), "root mean square"),
        page.section("Clauses", clause_lines(outline.result_rows(result), page)),
        page.notes(result.notes),
        "\n".join(page.paint(line, "warning") for line in warnings),
    )


def clause_lines(rows: Sequence[outline.ClauseRow], page: Page) -> list[str]:
    lines, margin = [], max((len(row.words) for row in rows), default=0)
    for row in rows:
        doubt = page.paint("  <- the data contradict this", "warning") * row.doubted
        lines.append(f"{page.paint(row.words.ljust(margin), row.verdict)}  {row.text}{doubt}")
        under = " " * (margin + 4)
        lines += [page.paint(line, "aside") for line in page.wrapped(under + row.detail, under)]
    return lines


def _params(result: Result, page: Page) -> list[str]:
    rows = outline.param_rows(result)
    if page.every_digit:
        rows = [(name, repr(result.params[name]), error, flag) for name, _, error, flag in rows]
    return columns(
        [
            (name, value, error and f"± {error}", page.paint(flag, "warning"))
            for name, value, error, flag in rows
        ]
    )


def _misfits(result: Result) -> list[str]:
    return columns(
        [(name, misfit, f"noise level {noise}") for name, misfit, noise in outline.misfit_rows(result)]
    )


def _starts(result: Result) -> list[str]:
    """Only where a state is hidden: the other starts are much as they were measured."""
    starts = result.estimate.initial if result.model.learning.hidden else ()
    names = [run.name for run in result.data.runs] or [f"run {k + 1}" for k in range(len(starts))]
    lines = [
        f"{run}: " * (len(starts) > 1) + ", ".join(f"{name} = {value:.4g}" for name, value in start.items())
        for run, start in zip(names, starts[:_MOST_STARTS], strict=False)
    ]
    return lines + [f"and {len(starts) - _MOST_STARTS:,} more"] * (len(starts) > _MOST_STARTS)
