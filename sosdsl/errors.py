"""Every failure that a user can meet, and the one place where it becomes text."""

from dataclasses import dataclass

_LONGEST_QUOTE = 160


@dataclass(frozen=True)
class Span:
    """A place in a model's text. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    width: int
    line_text: str

    def quote(self) -> str:
        """The line, with carets under the place."""
        start = self.column - 1
        first = max(0, start - _LONGEST_QUOTE // 2) if len(self.line_text) > _LONGEST_QUOTE else 0
        shown = self.line_text[first : first + _LONGEST_QUOTE].replace("\t", " ")
        carets = "^" * max(1, min(self.width, len(shown) - (start - first)))
        return f"    {shown}\n    {' ' * (start - first)}{carets}"


class Error(Exception):
    """Bad input, and the base of every sosdsl error."""

    exit_status = 2

    def __init__(self, message: str, span: Span | None = None) -> None:
        super().__init__(message, span)
        self.message = message
        self.span = span

    def __str__(self) -> str:
        span = self.span
        if span is None:
            return self.message
        return f"{span.file}:{span.line}:{span.column}: {self.message}\n{span.quote()}"


class Infeasible(Error):
    """It is proven that no model satisfies the clauses."""

    exit_status = 1


class Undecided(Error):
    """Neither a model nor a proof that there is none was found."""

    exit_status = 3
