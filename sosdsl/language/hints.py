"""Words for what went wrong, and what to write instead."""

import difflib
from collections.abc import Iterable

from lark import Token

from sosdsl.language.arithmetic import FUNCTIONS

MISSPELT = 0.75  # how like a keyword a word must be to pass for it

# Functions that the language lacks. The nearest name, as tanh is to tan, would be another function.
REWRITTEN = {
    "ln": "log(x)",
    "log2": "log(x)/log(2)",
    "log10": "log(x)/log(10)",
    "tan": "sin(x)/cos(x)",
    "cot": "cos(x)/sin(x)",
    "sinh": "(exp(x) - exp(-x))/2",
    "cosh": "(exp(x) + exp(-x))/2",
    "abs": "sqrt(x^2)",
    "max": "(a + b + sqrt((a - b)^2))/2",
    "min": "(a + b - sqrt((a - b)^2))/2",
    "pow": "a^b",
}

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
_SIGNS = ("PLUS", "MINUS")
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
    ".": "unexpected `.`; write `*` for `.*`, a range as `1..n`, and a file name in double quotes",
}


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A suggestion to end a message with, or nothing."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold()[:100], by_folded, n=1, cutoff=likeness)
    return f"; did you mean `{by_folded[close[0]]}`?" if close else ""


def one_of(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def stray(character: str) -> str:
    shown = f"`{character}`" if character.isprintable() else f"U+{ord(character):04X}"
    return _STRAY.get(character, f"unexpected character {shown}")


def unexpected(token: Token, line: list[Token], accepted: set[str], spellings: dict[str, str]) -> str:
    """`line` holds the statement's tokens before `token`; `spellings` gives the text of fixed terminals."""
    ended = token.type in ("_NEWLINE", "$END")
    if line and (habit := _habit(token, line, ended)):
        return habit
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


def _habit(token: Token, line: list[Token], ended: bool) -> str | None:
    """Advice on what is usual on paper or in other languages."""
    first, last = line[0], line[-1]
    if token == "," and first.type in ("STATE", "INPUT", "PARAM", "CONST", "LET") and _is_balanced(line):
        what = "value" if first in ("const", "let") else "range"
        return f"start a new `{first}` line here; each has one {what}"
    if ended and (first.type in _SIGNS or last.type in (*_SIGNS, "TIMES", "OVER")):
        return "the line ends here; to continue an expression over several lines, put it in brackets"
    if first == "data" and len(line) == 2 and last.type == "_PRIME":
        return 'a file name goes in double quotes: data "runs.csv"'
    if last.type == "_PRIME" and token.type == "LPAR" and len(line) == 2:
        return f"write `{first}'` with no `(t)`; a product needs its `*`"
    if last in FUNCTIONS and token.type in ("NAME", "NUMBER"):
        return f"the argument of a function goes in brackets: write `{last}({token})`"
    if (
        token.type == "LPAR"
        and any(name in FUNCTIONS for name in line[-3:-1])
        and line[-2] in ("^", *FUNCTIONS)
    ):
        return "the power of a function goes last, as in `sin(x)^2`"
    if token.type in ("AT_MOST", "AT_LEAST") and any(each.type == "ON" for each in line[-2:]):
        return "a set goes in braces, as in `on {x >= 0}`"
    return None


def _is_balanced(line: list[Token]) -> bool:
    return sum((token in ("(", "[", "{")) - (token in (")", "]", "}")) for token in line) == 0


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
