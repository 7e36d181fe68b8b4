import inspect
import pickle

import numpy as np
import pytest

import sosdsl

X = np.linspace(-1, 1, 10)
TEXT = "state theta in [-1, 1]\ndegree 1\nrest: equilibrium (0)"
SWITCHED = "state theta\nswitched linear {modes: 1, tau: 0.01, eps: 0.01}"
DATA = {"theta": X, "theta'": -0.5 * X}


@pytest.mark.parametrize("text", [TEXT, SWITCHED])
def test_a_fit_survives_pickling_and_saving(text, tmp_path):
    model = sosdsl.parse(text)
    fit = model.fit(DATA)
    fit.simulate([1], [0, 1])
    fit.save(tmp_path / "fit.json")
    assert pickle.loads(pickle.dumps(model)) == model
    for copy in (pickle.loads(pickle.dumps(fit)), sosdsl.load_fit(tmp_path / "fit.json")):
        assert isinstance(copy, sosdsl.Fit)
        assert isinstance(copy.model, sosdsl.Model)
        assert copy.verify().ok
        assert copy.states == ("theta",)
        assert copy.f([1]) == pytest.approx(-0.5, rel=1e-4)


def test_notebook_displays():
    model = sosdsl.parse(TEXT)
    assert r"\operatorname{poly}" in model._repr_latex_()
    assert "<var>θ</var> ∈ [−1, 1]" in model._repr_html_()
    fit = model.fit(DATA)
    assert r"{{\theta}}' &= -0.5\,{\theta}" in fit._repr_latex_()
    assert ">exact<" in fit._repr_html_()


def test_a_saved_refutation_is_raised_again(tmp_path):
    with pytest.raises(sosdsl.Infeasible) as first:
        sosdsl.parse(SWITCHED).fit({"theta": X, "theta'": abs(X)})
    first.value.save(tmp_path / "proof.json")
    with pytest.raises(sosdsl.Infeasible, match="1 mode cannot"):
        sosdsl.load_fit(tmp_path / "proof.json")


@pytest.mark.parametrize("method", ["save", "compile", "report"])
@pytest.mark.parametrize("name", ["m.dyn", "rates.csv"])
@pytest.mark.parametrize("law", ["degree 1", "switched linear {modes: 1, tau: 0.1, eps: 0.1}"])
def test_the_model_and_its_tables_are_never_overwritten(tmp_path, law, name, method):
    (tmp_path / "m.dyn").write_text(f'state x\n{law}\ndata "rates.csv"')
    (tmp_path / "rates.csv").write_text("x,x'\n1,2\n2,4\n3,6\n")
    fit, before = sosdsl.load(tmp_path / "m.dyn").fit(), (tmp_path / name).read_bytes()
    with pytest.raises(sosdsl.Error, match="would be overwritten"):
        getattr(fit, method)(tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


def test_the_signatures_of_methods_can_be_inspected():
    model = sosdsl.parse(TEXT)
    fit = model.fit(DATA)
    for method in (model.fit, fit.bootstrap, fit.report):
        assert "time_limit" in inspect.signature(method).parameters
