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
    lines = [part.removesuffix("\n") for part in (model.text, text)]
    return parse_model("\n".join(lines) + "\n", model.file, model.folder)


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
        clauses = by_line.get(wrapped.node.meta.line)
        if clauses is None:
            continue
        spellings = (source.typed(statement), source.typed(wrapped.node), *filter(None, [wrapped.label]))
        whole = wanted.keys() & map(_squeezed, spellings)
        passes = [clause for clause in clauses if _squeezed(clause.text) in wanted]
        found |= whole | {_squeezed(clause.text) for clause in passes}
        if whole or len(passes) == len(clauses):
            start, end = extent(statement)
            text = text[:start] + "\n" * text.count("\n", start, end) + text[end:]
        elif passes:
            end = extent(wrapped.loops[-1])[1]
            text = text[:end] + _skipping(wrapped.loops[-1], passes) + text[end:]
    for squeezed, name in wanted.items():
        if squeezed not in found:
            known = [each for clause in model.clauses for each in (clause.name, clause.text)]
            raise Error(f"the model has no clause `{name}`{nearest(str(name), known)}")
    return parse_model(text, model.file, model.folder)


def _skipping(loop: Node, passes: list[Clause]) -> str:
    """More conditions for a loop, which only these passes fail."""
    distances = (" + ".join(f"({name} - {value})^2" for name, value in each.indices) for each in passes)
    opening = " if " if loop.children[-1].data == "index" else " and "
    return opening + " and ".join(f"{distance} > 0" for distance in distances)


def _squeezed(text: str) -> str:
    return one_line(str(text)).replace(" ", "")
