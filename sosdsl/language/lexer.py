"""Syntax highlighting for .dyn files, with the words and signs of the grammar itself."""

from typing import Any, ClassVar

from pygments.lexer import RegexLexer, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

from sosdsl.language.scope import CALLS
from sosdsl.language.syntax import AFTER_NAME, keywords, parser

_PATTERNS = {terminal.name: terminal.pattern.to_regexp() for terminal in parser().terminals}


class DynLexer(RegexLexer):
    name = "sosdsl"
    aliases: ClassVar[list[str]] = ["dyn", "sosdsl"]
    filenames: ClassVar[list[str]] = ["*.dyn"]

    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"\s+", Whitespace),
            (_PATTERNS["COMMENT"], Comment.Single),
            (_PATTERNS["STRING"], String),
            (r"\.\.", Operator),
            (_PATTERNS["NUMBER"], Number),
            (words(("in", "within"), suffix=r"\b"), Keyword),  # a bracket or a sign may follow these
            (words(tuple(keywords().values()), suffix=rf"\b(?![),]|{AFTER_NAME})"), Keyword),
            (words(CALLS, suffix=r"(?=\s*\()"), Name.Builtin),
            (_PATTERNS["NAME"], Name),
            (r"[][(){},:]", Punctuation),
            (r".", Operator),
        ]
    }
