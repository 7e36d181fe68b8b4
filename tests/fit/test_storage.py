import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad

import sosdsl
from sosdsl import files
from sosdsl.api.fit import open_fit
from sosdsl.fit.exact_text import number_text, read_number

VERSION_1 = Path(__file__).with_name("version_1") / "pendulum.json"
MODEL = """state q in [-pi, pi]
state p
param k >= 0
let period = 2*pi/sqrt(k)
let drag = p*poly(2, p)
q' = p
p' = -k*sin(q) - drag
equilibrium (0, 0)
dissipates: p*drag >= 0
p' <= 0 on {q >= 0, p = 0}
"""


def swinging():
    q, p = np.random.default_rng(0).uniform(-2, 2, (2, 25))
    return {"q": q, "p": p, "p'": -4 * np.sin(q) - 0.3 * p + 0.001 * np.cos(37 * q * p)}


@pytest.fixture(scope="module")
def fit():
    return sosdsl.parse(MODEL).fit(swinging())


@pytest.mark.parametrize("carrier", ["file", "pickle"])
def test_a_fit_comes_back_whole(fit, tmp_path, carrier):
    fit.save(tmp_path / "fit.json")
    back = sosdsl.load_fit(tmp_path / "fit.json") if carrier == "file" else pickle.loads(pickle.dumps(fit))
    assert (back.equations, back.params, back.functions) == (fit.equations, fit.params, fit.functions)
    assert back.result.estimate == fit.result.estimate
    assert back.verify() == fit.verify()
    np.testing.assert_array_equal(back.result.data.runs[0].rates, fit.result.data.runs[0].rates)


def test_starts_keep_the_order_of_the_states_when_the_keys_are_sorted(tmp_path):
    t = np.linspace(0, 2, 20)
    model = sosdsl.parse("state y, x\nparam k\ny' = -k*y\nx' = -k*x")
    model.fit({"t": t, "y": 3 * np.exp(-t), "x": np.exp(-t)}).save(path := tmp_path / "fit.json")
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    (start,) = sosdsl.load_fit(path).result.estimate.initial
    assert list(start.values()) == pytest.approx([3, 1], rel=1e-3)


def test_a_file_of_version_1_opens_whole():
    fit = sosdsl.load_fit(VERSION_1)
    assert [clause.verdict for clause in fit.verify().clauses] == ["exact"] * 3
    assert fit.params == pytest.approx({"k": 4, "period": np.pi}, rel=1e-3)
    assert 0 < fit.stderr["k"] < 1e-3
    assert fit.f([1, 0.5]) == pytest.approx([0.5, -4 * np.sin(1) - 0.15], abs=2e-3)
    np.testing.assert_array_equal(fit.result.data.runs[0].states[:, 0], swinging()["q"])


@pytest.mark.parametrize(
    "name", ["box", "curved", "lifted", "tightened", "irrational", "shifted", "switched", "refutation"]
)
def test_the_proofs_of_version_1_still_hold(name):
    clauses = open_fit(VERSION_1.with_stem(name)).verify().clauses
    assert {clause.verdict for clause in clauses} == {"exact"}


def test_potentials_are_integrated_from_the_field():
    q, p = sp.symbols("q p")
    found = (
        sosdsl.parse("state q, p\nq' = p\np' = -2*sin(q) - q^3\nhamiltonian (q, p) as E").fit().functions["E"]
    )
    assert sp.nsimplify(found) == p**2 / 2 - 2 * sp.cos(q) + q**4 / 4


@pytest.mark.parametrize(
    "text",
    [
        "state x in [0, 5]; x' = 4*x^2.5/(1 + x^2.5) - x; gradient as V",
        "state x, y in [1, 2]; let r = sqrt(x^2 + y^2); x' = -x/r^3; y' = -y/r^3; gradient as V",
        "state x, y in [1, 2]; x' = x*sin(x) + y/x; y' = log(x) + tanh(y) + log(y); gradient as V",
        "state x, y in [1, 2]; x' = sin(x - y)*cos(x - y); y' = -sin(x - y)*cos(x - y) + 1; gradient as V",
        "state x, y in [1, 2]; x' = y*x*sin(x*y)*y; y' = x*x*y*sin(x*y); gradient as V",
        "state x, y in [1000, 1001]; x' = (x - 1000)^3*y; y' = (x - 1000)^4/4; gradient as V",
    ],
)
def test_a_potential_falls_by_the_work_of_the_field(text):
    fit = sosdsl.parse(text.replace("; ", "\n")).fit()
    start = np.array([float(state.low) + 0.2 for state in fit.model.states])
    step = np.array([0.7, 0.4])[: len(start)]
    work = quad(lambda s: fit.f(start + s * step) @ step, 0, 1)[0]
    first, last = (
        fit.functions["V"].subs(dict(zip("xy", p, strict=False))).evalf() for p in (start, start + step)
    )
    assert float(first - last) == pytest.approx(work, rel=1e-7)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(-(10**40), 10**40), st.integers(1, 10**9), st.integers(-400, 400))
def test_numbers_are_written_exactly(numerator, denominator, power):
    number = fmpq(numerator, denominator) * fmpq(10) ** power
    assert read_number(number_text(number)) == number


def places(node):
    """Every (container, key) in a JSON document."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


JUNK = [
    None,
    "",
    "nan",
    "1e999",
    "1e999999999",
    "1/0",
    "-1",
    "0",
    10**30,
    -1,
    [],
    {},
    [[]],
    "1 2 3",
    "999999999",
    "1;2 3",
]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.sampled_from(JUNK), st.booleans())
def test_a_damaged_file_opens_or_gives_an_error(tmp_path_factory, place, junk, removed):
    document = json.loads(VERSION_1.read_text())
    everywhere = list(places(document))
    container, key = everywhere[place * 7919 % len(everywhere)]
    if removed:
        del container[key]
    else:
        container[key] = junk
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(document))
    try:
        fit = sosdsl.load_fit(path)
        assert set(fit.equations) == {"q", "p"}
        assert len(fit.verify().clauses) >= 3
        assert "p'" in str(fit)
    except sosdsl.Error as error:
        assert str(error)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("state x", "not a whole fit file"),
        ("[1, 2]", "not a fit file"),
        ("[" * 100_000, "not a whole fit file"),
        ('{"format": "sosdsl fit", "version": 99}', "version 99"),
    ],
    ids=["model", "list", "nested", "newer"],
)
def test_other_files_are_named_for_what_they_are(tmp_path, content, message):
    (tmp_path / "other.json").write_text(content)
    with pytest.raises(sosdsl.Error, match=message):
        sosdsl.load_fit(tmp_path / "other.json")


def test_a_file_that_claims_a_huge_degree_is_refused(tmp_path):
    document = json.loads(VERSION_1.read_text())
    document["model"]["text"] = "state x, y"
    document["body"]["degree"] = 10**9
    (tmp_path / "huge.json").write_text(json.dumps(document))
    with pytest.raises(sosdsl.Error, match="limit"):
        sosdsl.load_fit(tmp_path / "huge.json")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file_whole(fit, tmp_path, monkeypatch, failure):
    path = tmp_path / "fit.json"
    path.write_text("earlier")

    def half(self, text, **options):
        self.write_bytes(text[:10].encode())
        raise failure

    monkeypatch.setattr(files.Path, "write_text", half)
    with pytest.raises((sosdsl.Error, KeyboardInterrupt)):
        fit.save(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("fit.json", "earlier")]
