"""New models from old ones. Both edits work on the text, and keep its line numbers."""

from sosdsl.errors import Error
from sosdsl.language.hints import nearest
from sosdsl.language.lines import unwrap
from sosdsl.language.model import Clause, Model
from sosdsl.language.read import parse_model
from sosdsl.language.syntax import Node, Source, extent, one_line


def extended(model: Model, text: str) -> Model:
    """The model with more statements."""
    if not isinstance(text, str):
        raise Error(f"a model is extended by text, not by {type(text).__name__}")
    return parse_model(f"{model.text.removesuffix(chr(10))}\n{text}\n", model.file, model.folder)


def without(model: Model, *names: str) -> Model:
    """The model without the clauses that have these labels or texts. Blanks in a text do not matter."""
    source = Source(model.text, model.file)
    wanted = {_squeezed(name): name for name in names}
    found: set[str] = set()
    by_line: dict[int, list[Clause]] = {}
    for clause in model.clauses:
        by_line.setdefault(clause.span.line, []).append(clause)
    text = source.text
    for statement in reversed(source.statements):
        wrapped = unwrap(source, statement)
        clauses = by_line.get(wrapped.node.meta.line, []) if wrapped.node.data == "clause" else []
        whole = {
            _squeezed(each) for each in (wrapped.label or "#", *_spellings(source, statement, wrapped.node))
        }
        whole = whole & wanted.keys() if clauses else set()
        passes = {_squeezed(clause.text) for clause in clauses} & wanted.keys()
        if whole or passes:
            found |= whole | passes
            start, end = extent(statement)
            kept = [] if whole else [clause for clause in clauses if _squeezed(clause.text) not in passes]
            text = text[:start] + "\n" * text.count("\n", start, end) + text[end:]
            text = _with_passes(text, kept)
    for squeezed, name in wanted.items():
        if squeezed not in found:
            known = [each for clause in model.clauses for each in (clause.name, clause.text)]
            raise Error(f"the model has no clause `{name}`{nearest(str(name), known)}")
    return parse_model(text, model.file, model.folder)


def _spellings(source: Source, statement: Node, clause: Node) -> tuple[str, str]:
    return source.typed(statement), source.typed(clause)


def _with_passes(text: str, clauses: list[Clause]) -> str:
    """What is left of a loop goes at the end, one pass on each line. Labels get a number to stay distinct."""
    for number, clause in enumerate(clauses, start=1):
        text += "" if text.endswith("\n") else "\n"
        text += f"{clause.label}_{number}: {clause.text}\n" if clause.label else f"{clause.text}\n"
    return text


def _squeezed(text: str) -> str:
    return one_line(str(text)).replace(" ", "")
