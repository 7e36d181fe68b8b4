from fractions import Fraction

import numpy as np
import pytest
import sympy as sp

from sosdsl.errors import Error
from sosdsl.language.edit import extended, without
from sosdsl.language.read import parse_model

x, y = sp.symbols("x y")
NETWORK = """state x[1..2] in [0, 1]
rest: equilibrium (0,
                   0)
invariant domain  # shares
up: for i in 1..2: x[i]' <= i
x[1]' >= -1
"""


def texts(model):
    return [clause.text for clause in model.clauses]


def test_keywords_are_written_into_the_text_and_keep_line_numbers():
    text = "const n = (1 +\n 1)  # size\nstate x[1..n]\nV' <= rate"
    first = sp.IndexedBase("x")[1]
    model = parse_model(text, keywords={"n": np.int64(3), "V": first**2 + sp.Symbol("x[3]"), "rate": 0.1})
    assert len(model.states) == 3
    assert model.clauses[0].span.line == 4
    assert model.lets["V"] == sp.Symbol("x[1]") ** 2 + sp.Symbol("x[3]")
    assert parse_model(model.text) == model


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (0.1, sp.Rational(1, 10)),
        (-1e-7, sp.Rational(-1, 10**7)),
        (np.float32(0.1), sp.Rational(1, 10)),
        (Fraction(1, 3), sp.Rational(1, 3)),
        (0.25 * x - sp.E / sp.sqrt(y), x / 4 - sp.E / sp.sqrt(y)),
        (sp.Symbol("x", positive=True) ** sp.Rational(2, 3), x ** sp.Rational(2, 3)),
    ],
)
def test_keyword_values(given, expected):
    assert parse_model("state x, y\nlet c = 1\nx' = c", keywords={"c": given}).equations[0] == expected


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"sise": 2}, "did you mean `size`"),
        ({"state": 2}, "not a name"),
        ({"x": 2}, "only set a const"),
        ({"size": "2"}, "not str"),
        ({"size": float("nan")}, "holds `nan`"),
        ({"size": sp.I}, "holds `I`"),
        ({"size": sp.Abs(x)}, "holds `Abs"),
        ({"size": sp.Symbol("1\nstate z")}, "holds"),
        ({"size": 10**5000}, "too many digits"),
        ({"size": x}, "known number"),
    ],
)
def test_bad_keywords(keywords, words):
    with pytest.raises(Error, match=words):
        parse_model("const size = 1\nstate x in [0, size]", keywords=keywords)


@pytest.mark.parametrize("name", ["tau", "i", "Year"])
def test_a_keyword_that_would_change_nothing_is_refused(name):
    text = 'for i in 1..2: state x[i]\nswitched linear {tau: 1, eps: 1}\ndata "a.csv" {time: Year}'
    with pytest.raises(Error, match="not a name"):
        parse_model(text, keywords={name: 2})


def test_extending_leaves_the_original_alone():
    model = parse_model("state x  # no line break")
    assert texts(extended(extended(model, "x' <= 1"), "x' >= 0")) == ["x' <= 1", "x' >= 0"]
    assert texts(model) == []


def test_without_by_label_or_text_keeps_line_numbers():
    model = without(parse_model(NETWORK), "rest", "invariant  domain", "up")
    assert [(clause.text, clause.span.line) for clause in model.clauses] == [("x[1]' >= -1", 6)]


def test_without_one_pass_of_a_loop_or_all_of_them():
    model = parse_model(NETWORK)
    fewer = without(model, "x[1]'<=1")
    assert texts(fewer) == ["equilibrium (0, 0)", "invariant domain", "x[2]' <= 2", "x[1]' >= -1"]
    assert (fewer.clauses[2].label, fewer.clauses[2].span.line) == ("up", 5)
    assert texts(without(fewer, "x[2]' <= 2")) == texts(without(model, "x[i]' <= i"))
    assert texts(without(fewer, "up")) == ["equilibrium (0, 0)", "invariant domain", "x[1]' >= -1"]


def test_without_names_the_nearest_clause():
    with pytest.raises(Error, match="did you mean `rest`"):
        without(parse_model(NETWORK), "rset")
