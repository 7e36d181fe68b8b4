import pickle
from pathlib import Path

import pytest
import sympy as sp
from lark.parsers.lalr_analysis import LALR_Analyzer
from pygments.token import Keyword, Name

from sosdsl.language import model as kinds
from sosdsl.language.lexer import DynLexer
from sosdsl.language.model import Region
from sosdsl.language.read import load_model, parse_model
from sosdsl.language.syntax import GRAMMAR, parser
from sosdsl.language.unknown import Unknown

ROOT = Path(__file__).parents[2]
x, y, u, k = sp.symbols("x y u k")
f, g = sp.Symbol("y"), -(sp.Symbol("x") ** 3)
R = sp.Rational


def clause(text):
    (only,) = parse_model(f"state x, y\nx' = y\ny' = -x^3\nset Disk = {{x^2 + y^2 <= 1}}\n{text}").clauses
    return only


def test_the_grammar_has_no_conflicts_and_one_copy():
    LALR_Analyzer(parser().parser.parser_conf, strict=True).compute_lalr()
    assert (ROOT / "grammar" / "dyn.lark").read_bytes() == GRAMMAR.read_bytes()


def test_declarations_in_any_order():
    model = parse_model(
        "state b[0..n] in [-c, 2*c]\nconst c = n/4\nstate a >= 0\nconst n = 1\nstate z in (0, inf)\nstate w\n"
        "input u <= pi\nparam k[1..2, 1..1] in [-∞, 0]\na' = k[1, 1] + k[2, 1]"
    )
    assert [(v.name, v.low, v.high) for v in model.variables + model.params] == [
        ("b[0]", -R(1, 4), R(1, 2)),
        ("b[1]", -R(1, 4), R(1, 2)),
        ("a", 0, sp.oo),
        ("z", 0, sp.oo),
        ("w", -sp.oo, sp.oo),
        ("u", -sp.oo, sp.pi),
        ("k[1,1]", -sp.oo, 0),
        ("k[2,1]", -sp.oo, 0),
    ]


@pytest.mark.parametrize(("line", "degree"), [("", None), ("degree auto", None), ("degree 3", 3)])
def test_a_state_without_an_equation_gets_a_poly(line, degree):
    model = parse_model(f"state x, y\ninput u\nx' = y\n{line}")
    assert model.equations == (y, Unknown.of(0, (x, y, u)))
    assert [(poly.lowest, poly.highest) for poly in model.polys] == [(0, degree)]


@pytest.mark.parametrize(
    ("text", "statement"),
    [
        ("x' >= x", kinds.Relation(Region((f - x,)))),
        ("-1 ≤ x' ≤ 1", kinds.Relation(Region((f + 1, 1 - f)))),
        ("y' ∈ [0, inf)", kinds.Relation(Region((g,)))),
        ("x' == y'  = 0", kinds.Relation(Region((), (f - g, g)))),
        ("label: x' = 1", kinds.Relation(Region((), (f - 1,)))),
        ("x' = 1 at (0, 1), (2, 1/2)", kinds.Relation(Region((), (f - 1,)), ((0, 1), (2, R(1, 2))))),
        ("equilibrium (0, 0), (i for i in 1..2)", kinds.Equilibrium(((0, 0), (1, 2)))),
        ("symmetry (y, x) → (1 - x, 2*y)", kinds.Symmetry((2 * y, 1 - x))),
        ("symmetry (y) -> (-y)", kinds.Symmetry((x, -y))),
        ("symmetry (y, x) -> (-y, x) gives (y', -x')", kinds.Symmetry((x, -y), (-f, g))),
        ("invariant domain", kinds.Invariant(None)),
        ("invariant Disk", kinds.Invariant(Region((1 - x**2 - y**2,)))),
        ("invariant {x in [0, 1], x = y}", kinds.Invariant(Region((x, 1 - x), (x - y,)))),
        ("gradient", kinds.Gradient("V")),
        ("gradient\nconst V = 1", kinds.Gradient("V_")),
        ("gradient as U\nlet U = x^2", kinds.Gradient("U", x**2)),
        ("hamiltonian (y, x)", kinds.Hamiltonian(((y, x),), "H")),
        ("conserved -x + y", kinds.Conserved(y - x)),
        ("contracting 0.1", kinds.Contracting(R(1, 10))),
        ("lipschitz 5", kinds.Lipschitz(5)),
    ],
)
def test_clauses(text, statement):
    assert clause(text).statement == statement


def test_qualifiers_label_and_text():
    read = clause("near:  x' = 0   within 1e-3 on {x > 0,  # right half\n   y = 1}  # why")
    assert (read.label, read.within, read.on) == ("near", R(1, 1000), Region((x,), (y - 1,)))
    assert read.text == "x' = 0 within 1e-3 on {x > 0, y = 1}"
    assert (read.span.line, read.span.column) == (5, 8)


def test_loops_repeat_equations_definitions_and_clauses():
    model = parse_model(
        "const n = 3\nstate x[1..n]\nfor i in 1..n: let next[i] = x[mod(i, n) + 1]\n"
        "for i in 1..n: x[i]' = next[i] - i*x[i]\n"
        "ring: for i in 1..n, j in 1..n if i = j + 1: diff(x[i]', x[i - 1]) >= -j\n"
        "for i in -1..-1: sum(x[j + 1] for j in 1..2) >= i^2"
    )
    a, b, c = model.state_symbols
    assert model.equations == (b - a, c - 2 * b, a - 3 * c)
    assert [(each.label, each.text) for each in model.clauses] == [
        ("ring", "diff(x[2]', x[1]) >= -1"),
        ("ring", "diff(x[3]', x[2]) >= -2"),
        (None, "sum(x[j + 1] for j in 1..2) >= (-1)^2"),
    ]


def test_data_and_fitting_statements(tmp_path):
    (tmp_path / "m.dyn").write_bytes(
        "\ufeffconst N = 10\r\nstate x, y, z\r\nparam k\r\nhidden z\r\ninitial z = N - y, y = k*x\r\n"
        "initial from data\r\nnoise {x: 0.5, y: 2}\r\nloss r^4 + r^2\r\nprior none\r\nsparse\r\n"
        'certificate degree 6\r\ndomain {x <= y}\r\ndomain {z = 1}\r\ndata "a.csv", “C:\\b #1.csv” '
        '{t: Year, x: "Hare (1000s)", run: data, x\': vx}'.encode()
    )
    model = load_model(tmp_path / "m.dyn")
    z, r = sp.symbols("z r")
    starts = {y: k * x, z: 10 - k * x}
    assert model.learning == kinds.Learning((z,), starts, True, {x: 0.5, y: 2.0}, r**4 + r**2, False, True)
    assert (model.certificate_degree, model.domain, model.folder) == (6, Region((y - x,), (z - 1,)), tmp_path)
    assert [table.path for table in model.tables] == ["a.csv", "C:\\b #1.csv"]
    assert model.tables[1].columns == {"time": "Year", "x": "Hare (1000s)", "run": "data", "x'": "vx"}


@pytest.mark.parametrize("loss", ["r^4", "(r - 1)^4 + r", "r^6/30 - r^4/6 + r^2/2"])
def test_a_loss_whose_curvature_touches_zero_is_convex(loss):
    assert parse_model(f"state x\nloss {loss}").learning.loss.free_symbols == {sp.Symbol("r")}


def test_switched_settings_and_defaults():
    model = parse_model("state x\nswitched affine {tau: 0, eps: 0.02}")
    full = parse_model(
        "state x\ntime discrete\n"
        "switched linear {modes: 3, tau: 0.05, eps: 0.02, gap: 0.02, bound: 10, norm: l2, centre: mve}"
    )
    assert (model.discrete, model.equations, model.polys) == (True, (), ())
    assert list(vars(model.switched).values())[:-1] == [
        True,
        None,
        0,
        R(1, 50),
        R(1, 100),
        100,
        "linf",
        False,
    ]
    assert list(vars(full.switched).values())[:-1] == [False, 3, R(1, 20), R(1, 50), R(1, 50), 10, "l2", True]


@pytest.mark.parametrize("path", sorted((ROOT / "models").glob("*.dyn")), ids=lambda path: path.stem)
def test_a_model_is_rebuilt_from_its_text_and_survives_pickling(path):
    model = load_model(path)
    assert parse_model(model.text, model.file, model.folder) == model == pickle.loads(pickle.dumps(model))


def test_highlighting_tells_keywords_from_names():
    text = "state loss in [0, 1]\nloss' = sin(loss)\nloss l1\n"
    tokens = list(DynLexer().get_tokens(text))
    assert "".join(word for _, word in tokens) == text
    assert [word for kind, word in tokens if kind is Keyword] == ["state", "in", "loss"]
    assert (Name.Builtin, "sin") in tokens
