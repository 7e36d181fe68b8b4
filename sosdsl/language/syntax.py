"""Text to a parse tree, and from any node back to its place in the text."""

import functools
import itertools
import re
import sys
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree
from lark.exceptions import UnexpectedCharacters, UnexpectedToken

from sosdsl.errors import Error, Span
from sosdsl.language import hints, limits

GRAMMAR = Path(__file__).with_name("dyn.lark")

type Node = Tree[Any]

_OPENING = {"LPAR", "LSQB", "LBRACE"}
_CLOSING = {"RPAR", "RSQB", "RBRACE"}
# What can follow a name at the start of a statement, but never a keyword.
AFTER_NAME = r"[^\S\n]*(?:['′’*·⋅×∗/÷^<>=≤≥⩽⩾:\[∈⁰¹²³⁴-⁹]|in\s*[\[(]|[-−–+][^{#\n]*[<>=≤≥⩽⩾])"
_AFTER_NAME = re.compile(AFTER_NAME)


@functools.cache
def parser() -> Lark:
    # The tables are kept beside the package's own bytecode, which is trusted just as much.
    cache = GRAMMAR.parent / "__pycache__" / f"dyn.{sys.implementation.cache_tag}.tables"
    grammar = GRAMMAR.read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", propagate_positions=True, cache=str(cache))


@functools.cache
def spellings() -> dict[str, str]:
    """The text of each keyword and each fixed sign, by the name of its terminal."""
    return {each.name: each.pattern.value for each in parser().terminals if each.pattern.type == "str"}


@functools.cache
def keywords() -> dict[str, str]:
    return {kind: word for kind, word in spellings().items() if word.isalpha()}


def extent(node: Node | Token) -> tuple[int, int]:
    place: Any = node if isinstance(node, Token) else node.meta
    return place.start_pos, place.end_pos


class Source:
    """A model's text and its statements."""

    def __init__(self, text: str, file: str) -> None:
        limits.require(len(text), limits.CHARACTERS, f"{file} has too many characters for a model")
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.file = file
        self._lines = self.text.split("\n")
        self.statements: list[Node] = self._parse().children

    def span(self, node: Node | Token) -> Span:
        place: Any = node if isinstance(node, Token) else node.meta
        return self._span_at(place.line, place.column, place.end_pos - place.start_pos)

    def error(self, message: str, node: Node | Token) -> Error:
        return Error(message, self.span(node))

    def typed(self, node: Node) -> str:
        """An expression or a clause as it was typed, on one line."""
        return one_line(self.text[slice(*extent(node))])

    def _span_at(self, line: int, column: int, width: int) -> Span:
        return Span(self.file, line, column, width, self._lines[line - 1])

    def _parse(self) -> Node:
        feeder = parser().parse_interactive(self.text)
        words = keywords()
        brackets: list[Token] = []
        line: list[Token] = []
        try:
            for count, token in enumerate(feeder.lexer_thread.lex(feeder.parser_state)):
                kind = token.type
                if kind in words:
                    if self._is_name(token, feeder.choices()):
                        token.type = "NAME"
                elif kind in _OPENING:
                    brackets.append(token)
                elif kind in _CLOSING:
                    del brackets[-1:]
                if count >= limits.TOKENS or len(brackets) > limits.NESTING:
                    span = self.span(token)
                    limits.require(len(brackets), limits.NESTING, "brackets are nested too deeply", span)
                    limits.require(count + 1, limits.TOKENS, "the model has too many words and signs", span)
                if kind != "_NEWLINE":
                    feeder.feed_token(token)
                    line.append(token)
                elif not brackets:
                    feeder.feed_token(token)
                    line = []
            return feeder.feed_eof(line[-1] if line else None)
        except UnexpectedCharacters as error:
            raise Error(hints.stray(error.char), self._span_at(error.line, error.column, 1)) from None
        except UnexpectedToken as error:
            raise self._unexpected(error.token, line, feeder.accepts()) from None

    def _is_name(self, word: Token, choices: dict[str, Any]) -> bool:
        if word.type not in choices:
            return True
        place: Any = word
        return "NAME" in choices and bool(
            _AFTER_NAME.match(self._lines[place.line - 1], place.end_column - 1)
        )

    def _unexpected(self, token: Token, line: list[Token], accepted: set[str]) -> Error:
        still_open: list[Token] = []
        for earlier in line:
            if earlier.type in _OPENING:
                still_open.append(earlier)
            elif earlier.type in _CLOSING:
                still_open.pop()
        rest = self.text[extent(token)[0] :] if still_open and token.type != "$END" else ""
        if still_open and not _closes(rest, len(still_open)):
            return self.error(f"this `{still_open[0]}` is never closed", still_open[0])
        if line and line[0].type == "NAME" and not _AFTER_NAME.match(self.text, extent(line[0])[1]):
            starters = parser().parse_interactive("").choices().keys() & keywords().keys()
            if hint := hints.nearest(line[0], (keywords()[kind] for kind in starters), hints.MISSPELT):
                return self.error(f"`{line[0]}` does not start a statement{hint}", line[0])
        message = hints.unexpected(token, line, accepted, spellings())
        if token.type in ("_NEWLINE", "$END"):
            last = self.span(line[-1])
            return Error(message, self._span_at(last.line, last.column + last.width, 1))
        return self.error(message, token)


def one_line(text: str) -> str:
    """Without comments and line breaks; for text that holds no strings."""
    return " ".join(re.sub("#.*", "", text).split())


def _closes(text: str, depth: int) -> bool:
    steps = (1 if bracket in "([{" else -1 for bracket in re.findall(r"[][(){}]", one_line(text)))
    return -depth in itertools.accumulate(steps)
