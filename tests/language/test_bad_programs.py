"""Each file in bad/ ends with the place and part of the message that it must get."""

import re
from pathlib import Path

import pytest

from sosdsl.errors import Error
from sosdsl.language.read import load_model, parse_model


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("bad").glob("*.dyn")), ids=lambda p: p.stem)
def test_bad_program(path):
    line, column, words = re.search(r"# (\d+):(\d+) (.*)\n$", path.read_text(encoding="utf-8")).groups()
    with pytest.raises(Error) as caught:
        load_model(path)
    assert words in caught.value.message
    assert str(caught.value).startswith(f"{path}:{line}:{column}: ")


def test_a_message_shows_the_line_with_carets():
    with pytest.raises(Error) as caught:
        parse_model("state males\nmales' = 2*mails\n", "m.dyn")
    assert str(caught.value).splitlines() == [
        "m.dyn:2:12: unknown name `mails`; did you mean `males`?",
        "    males' = 2*mails",
        "               ^^^^^",
    ]


@pytest.mark.parametrize(
    ("content", "words"), [(None, "No such file"), (b"state \xff", "UTF-8"), (b"# nothing\n", "no state")]
)
def test_unreadable_files(tmp_path, content, words):
    if content:
        (tmp_path / "m.dyn").write_bytes(content)
    with pytest.raises(Error, match=words):
        load_model(tmp_path / "m.dyn")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x' = tan(x)", "`sin(x)/cos(x)`"),
        ("x' = log10(x)", "`log(x)/log(10)`"),
        ("x' = sin x", "`sin(x)`"),
        ("x' = sin^2(x)", "`sin(x)^2`"),
        ("x' = sin²(x)", "`sin(x)^2`"),
        ("x' = x\n  - x^2", "put it in brackets"),
        ("x'(t) = 1", "with no `(t)`"),
        ("x(0) = 1", "`initial x = 1`"),
        ("x' >= 0 on x >= 0", "`on {x >= 0}`"),
        ("param a >= 0, b >= 0", "a new `param` line"),
        ("const a = 1, b = 2", "a new `const` line"),
        ("data 'a.csv'", "double quotes"),
        ("degree = 3", "takes no `=`"),
    ],
)
def test_habits_from_elsewhere_get_advice(line, words):
    with pytest.raises(Error) as caught:
        parse_model(f"state x\n{line}")
    assert words in caught.value.message


def test_a_sum_past_the_limit_is_refused_before_its_first_term():
    with pytest.raises(Error, match="too many operations"):
        parse_model("state x\nx' = sum(sin(x/(i - 1)) for i in 1..20000)")
