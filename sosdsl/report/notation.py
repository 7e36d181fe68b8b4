"""How the parts of a formula are spelt: as .dyn text, in HTML and in LaTeX."""

import html
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

_NAMES = {
    letter: unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_COMMANDS = {letter: name.lower() if letter.islower() else name.title() for letter, name in _NAMES.items()}
_GREEK = {name: letter for letter, name in _COMMANDS.items()}
_LATEX_ESCAPES = str.maketrans({sign: f"\\{sign}" for sign in "_#$%&{}"})
_INDEXED = re.compile(r"(.+?)(?:\[(.*)\]|(\d+))?")


@dataclass(frozen=True)
class Notation:
    """Strings with braces are templates for `str.format`. The defaults are those of .dyn text."""

    name: Callable[[str], str] = str
    minus: str = "-"
    infinity: str = "inf"
    times: str = "*"
    times_words: str = "*"  # where names are words, which would run together
    power: str = "{}^{}"
    root: str = "sqrt({})"
    scientific: str = "{}e{}"
    quotient: str = "{}/{}"
    call: str = "{}({})"
    prime: str = "{}'"
    raises: bool = False  # exponents need no brackets
    stacks: bool = False  # divisors need no brackets


def _split(name: str) -> tuple[str, str]:
    """The stem, and the index or the closing digits."""
    match = _INDEXED.fullmatch(name)
    return (match[1], match[2] or match[3] or "") if match else (name, "")


def is_word(name: str) -> bool:
    stem, _ = _split(name)
    return len(stem) > 1 and stem not in _GREEK


def _html_name(name: str) -> str:
    stem, index = map(html.escape, _split(name))
    return f"<var>{_GREEK.get(stem, stem)}</var>" + (f"<sub>{index}</sub>" if index else "")


def _latex_name(name: str) -> str:
    stem, index = _split(name)
    stem = _COMMANDS.get(stem, stem)
    if stem in _GREEK:
        stem = f"{{\\{stem}}}"
    elif len(stem) > 1:
        stem = f"\\mathit{{{stem.translate(_LATEX_ESCAPES)}}}"
    else:
        stem = stem.translate(_LATEX_ESCAPES)
    return stem + (f"_{{{index}}}" if index else "")


PLAIN = Notation()
HTML = Notation(
    _html_name,
    minus="−",
    infinity="∞",
    times="\u202f",
    times_words="·",
    power="{}<sup>{}</sup>",
    root="√({})",
    scientific="{}×10<sup>{}</sup>",
    prime="{}′",
    raises=True,
)
LATEX = Notation(
    _latex_name,
    infinity=r"\infty",
    times=r"\,",
    times_words=r"\cdot ",
    power="{{{}}}^{{{}}}",
    root=r"\sqrt{{{}}}",
    scientific=r"{}\times 10^{{{}}}",
    quotient=r"\frac{{{}}}{{{}}}",
    call=r"\operatorname{{{}}}({})",
    prime="{{{}}}'",
    raises=True,
    stacks=True,
)
