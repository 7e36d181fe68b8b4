"""Words for what went wrong, and what to write instead."""

import difflib
from collections.abc import Iterable

from lark import Token

MISSPELT = 0.75  # how like a keyword a word must be to pass for it

_MEANINGS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a file name in double quotes",
    "_NEWLINE": "the end of the line",
    "$END": "the end of the line",
    "_EQUALS": "`=`",
    "_ARROW": "`->`",
    "AT_MOST": "`<=`",
    "AT_LEAST": "`>=`",
}
_ENDS_VALUE = {"NAME", "NUMBER", "RPAR", "RSQB", "_PRIME", "SUPERSCRIPT"}
_STRAY = {
    '"': "this text has no closing quote",
    "“": "this text has no closing quote",
    ";": "write one statement on each line, with no `;`",
    "|": "absolute values are not supported; write `-a <= e <= a`",
    "%": "comments start with `#`; a remainder is `mod(i, n)`",
    "&": 'a comma means "and" in a set',
    "\\": "lines continue inside brackets, with no `\\`",
    "√": "write `sqrt(...)`",
    "∂": "write a partial derivative as `diff(e, x)`",
    "″": "write a second derivative with two primes",
    ".": 'unexpected `.`; a range is `1..n`, and a file name goes in double quotes: "runs.csv"',
}


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A suggestion to end a message with, or nothing."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold()[:100], by_folded, n=1, cutoff=likeness)
    return f"; did you mean `{by_folded[close[0]]}`?" if close else ""


def one_of(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def stray(character: str) -> str:
    shown = f"`{character}`" if character.isprintable() else f"U+{ord(character):04X}"
    return _STRAY.get(character, f"unexpected character {shown}")


def unexpected(token: Token, line: list[Token], accepted: set[str], spellings: dict[str, str]) -> str:
    """`line` holds the statement's tokens before `token`; `spellings` gives the text of fixed terminals."""
    ended = token.type in ("_NEWLINE", "$END")
    if token.type == "NAME" and line and line[-1].type in _ENDS_VALUE:
        apart = token.start_pos != line[-1].end_pos
        if apart and (hint := nearest(token, (spellings.get(kind, "") for kind in accepted), MISSPELT)):
            return f"unexpected `{token}`{hint}"
        if "TIMES" in accepted:
            return f"a product needs its `*`: write `{line[-1]}*{token}`"
    if token.type == "LPAR" and "TIMES" in accepted:
        return f"a product needs its `*`: write `{line[-1]}*(`"
    if ended and "AT_MOST" in accepted and "$END" not in accepted:
        return "this says nothing yet; a clause needs `=`, `<=` or `>=`"
    found = "the line ends here" if ended else f"unexpected `{token[:40]}`"
    return f"{found}; expected {_expected(accepted, spellings)}"


def _expected(accepted: set[str], spellings: dict[str, str]) -> str:
    if "STATE" in accepted:
        return "a statement"
    if "NUMBER" in accepted:
        return "a number, a name or `(`"
    words = {_MEANINGS[kind] for kind in accepted if kind in _MEANINGS}
    words |= {f"`{spellings[kind]}`" for kind in accepted if spellings.get(kind, "∈") not in "∈<>+"}
    if "TIMES" in accepted:
        words = (words | {"an operator"}) - {"`(`", "`[`"}
    return one_of(sorted(words))
