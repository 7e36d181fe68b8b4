"""Switched models through the public API."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import sosdsl
from models.switched.make_data import FOLDER, as_columns
from models.switched.planted import plant
from models.switched.strokes import LETTERS, at_equal_arc_length, letter_runs
from sosdsl.api.fit import open_fit
from sosdsl.api.switched import describe_switched
from sosdsl.data.read import read_data
from sosdsl.deadline import Deadline
from sosdsl.fit import file
from sosdsl.switched import mixture

NAMES = ["x1", "x2", "x3", "x4"]


def model(settings="modes: 3", states="x[1..4]", form="linear", tau=0.05):
    return sosdsl.parse(f"state {states}\nswitched {form} {{{settings}, tau: {tau}, eps: 0.05}}")


@pytest.fixture(scope="module")
def planted():
    return plant(4, 3, 300, seed=0)


@pytest.fixture(scope="module")
def table(planted):
    return as_columns(planted.runs, NAMES)


@pytest.fixture(scope="module")
def fit(table):
    return model("modes: auto").fit(table)


def refuted(model, data):
    with pytest.raises(sosdsl.Infeasible) as caught:
        model.fit(data)
    return caught.value


def edited(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
    return path


def test_auto_finds_the_planted_modes_and_refutes_one_fewer(planted, fit):
    assert fit.matrices.shape == (3, 4, 4)
    truth = np.abs(fit.matrices[:, None] - planted.matrices).max(axis=(2, 3)).argmin(axis=1)
    assert fit.matrices == pytest.approx(planted.matrices[truth], abs=0.05)
    assert np.mean(truth[fit.modes] == planted.modes) > 0.95
    assert fit.fewest
    assert "one mode fewer is refuted" in str(fit)
    assert [clause.verdict for clause in fit.verify().clauses] == ["exact", "exact"]
    assert json.loads(json.dumps(fit.summary()))["matrices"] == fit.matrices.tolist()


def test_auto_says_when_one_fewer_was_only_not_found(monkeypatch):
    monkeypatch.setattr("sosdsl.switched.tree.MOST_MULTIPLIERS", 1)
    fit = model("modes: auto", "x").fit({"x": [1, 2, 3, 4], "x'": [1, 2, -3, -4]}, time_limit=1)
    assert not fit.fewest
    assert "not refuted" in str(fit)


def test_a_hard_case_ends_undecided_at_the_limit():
    table = as_columns(plant(8, 5, 100, seed=0, rotating=True).runs, [f"x{k}" for k in range(1, 9)])
    with pytest.raises(sosdsl.Undecided, match=r"0\.2 s, 4 modes.*would fit"):
        model("modes: 4", "x[1..8]").fit(table, time_limit=0.2)


def test_polishing_ends_with_the_time_limit_and_the_fit_says_so(table, monkeypatch):
    sweep, sweeps = mixture._sweep, []

    def slow_sweep(*arguments):
        sweeps.append(1)
        monkeypatch.setattr(Deadline, "remaining", 0.0)
        return sweep(*arguments)

    assert not model(tau=0.2).fit(table).notes
    monkeypatch.setattr(mixture, "_sweep", slow_sweep)
    fit = model(tau=0.2).fit(table)
    assert len(sweeps) <= 2
    assert "cut the polishing short" in str(fit)
    assert fit.verify().ok


def test_a_fit_survives_its_file_and_pickling(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    for copy in (sosdsl.load_fit(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.summary() == fit.summary()
        assert str(copy) == str(fit)
        assert copy.verify() == fit.verify()
        assert np.array_equal(copy.simulate(np.ones(4), range(9)), fit.simulate(np.ones(4), range(9)))


def test_changed_matrices_fail_the_check_and_cannot_be_used(fit, tmp_path):
    fit.save(path := tmp_path / "fit.json")
    changed = sosdsl.load_fit(edited(path, lambda document: document["body"]["matrices"].reverse()))
    assert "no mode explains" in str(changed.verify())
    assert "unproven" in str(changed)
    assert not changed.fewest
    assert not changed.summary()["ok"]
    assert not changed.verify().ok
    for use in (lambda: changed.f(np.ones(4)), changed.source, lambda: changed.save(path)):
        with pytest.raises(sosdsl.Error, match="do not hold"):
            use()


def test_settings_past_their_limits_are_refused_in_a_file_too(fit, tmp_path):
    def huge_tau(document):
        document["model"]["text"] = document["model"]["text"].replace("tau: 0.05", "tau: 1e300")

    fit.save(path := tmp_path / "fit.json")
    with pytest.raises(sosdsl.Error, match="`tau` must be from"):
        sosdsl.load_fit(edited(path, huge_tau))


@pytest.mark.parametrize("key", ["matrices", "modes", "switching", "noise", "errors", "fewer", "answer"])
@pytest.mark.parametrize("junk", [[], ["nan"], ["1e400 -3"], {}, None, 7])
def test_a_damaged_file_gets_an_error(fit, tmp_path, key, junk):
    fit.save(path := tmp_path / "fit.json")
    with pytest.raises(sosdsl.Error, match="not a whole fit file"):
        sosdsl.load_fit(edited(path, lambda document: document["body"].update({key: junk})))


def test_a_file_without_its_data_is_of_use_only_once_it_is_checked(fit, table, tmp_path, monkeypatch):
    monkeypatch.setattr(file, "MOST_STORED_NUMBERS", 10)
    fit.save(tmp_path / "fit.json")
    loaded = sosdsl.load_fit(tmp_path / "fit.json")
    assert not loaded.verify().ok
    assert not loaded.verify({**table, "x1": 3 * table["x1"]}).ok
    with pytest.raises(sosdsl.Error, match="does not hold the data"):
        loaded.f(np.ones(4))
    assert loaded.verify(table).ok
    assert np.array_equal(loaded.modes, fit.modes)
    assert np.array_equal(loaded.f(np.ones(4)), fit.f(np.ones(4)))


@pytest.mark.parametrize("norm", ["linf", "l1", "l2"])
def test_a_refutation_is_saved_and_checked_with_no_solver(table, tmp_path, norm):
    error = refuted(model(f"modes: 2, norm: {norm}"), table)
    assert f"tau: {error.tau:g} would fit" in str(error)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    error.save(tmp_path / "proof.json")
    with pytest.raises(sosdsl.Infeasible, match="2 modes cannot"):
        sosdsl.load_fit(tmp_path / "proof.json")


def test_a_refutation_holds_only_for_its_own_model_and_data(table, tmp_path):
    def more_modes(document):
        document["model"]["text"] = document["model"]["text"].replace("modes: 2", "modes: 3")

    def other_data(document):
        document["data"]["runs"].reverse()

    error, path = refuted(model("modes: 2"), table), tmp_path / "proof.json"
    for change, reason in ((more_modes, "leaves out a mode"), (other_data, "not those of the data")):
        error.save(path)
        assert open_fit(path).verify().ok
        assert reason in str(open_fit(edited(path, change)).verify())


@pytest.mark.parametrize("modes", ["2", "auto"])
@pytest.mark.parametrize("tau", [0, 0.05])
def test_a_step_away_from_the_origin_refutes_any_number_of_linear_modes(modes, tau):
    x = np.append(0.0, 0.9 ** np.arange(300))
    error = refuted(model(f"modes: {modes}", "x", tau=tau), {"x": x})
    assert "any number of modes" in str(error)
    assert "step 0" in str(error)


def test_exact_data_give_exact_matrices():
    x = np.random.default_rng(0).normal(size=(60, 2))
    y = np.where(x[:, :1] > 0, x @ [[0.5, 1], [0, -0.25]], x @ [[-1, 0], [2, 0.125]])
    fit = model("modes: 2", "a, b", tau=0).fit({"a": x[:, 0], "b": x[:, 1], "a'": y[:, 0], "b'": y[:, 1]})
    assert fit.f([[3, 1], [-3, 1]]) == pytest.approx(np.array([[1.5, 2.75], [5, 0.125]]), abs=1e-9)
    assert fit.errors.best_mode < 1e-12


def test_data_that_never_move_are_fitted():
    for value in (0.0, 3.0):
        fit = model("modes: 2", "x", tau=0).fit({"x": np.full(20, value)})
        assert fit.f([value]) == pytest.approx([value], abs=0.01)
        assert "mode 0" in str(fit)


def test_missing_values_cost_only_their_own_steps(table):
    holed = {**table, "x2": table["x2"].copy()}
    holed["x2"][5] = np.nan
    fit = model().fit(holed)
    assert len(fit.modes) == 298
    assert "2 steps left out" in str(fit)
    assert "298 steps in 30 runs" in describe_switched(model(), read_data(model(), holed))


def test_a_blank_next_value_is_not_taken_from_an_unrelated_row():
    fit = model("modes: 1", "x").fit({"x": [1, 2, -7, 4], "x'": [0.5, np.nan, -3.5, 2]})
    assert fit.matrices.item() == pytest.approx(0.5)
    assert fit.notes[-1].startswith("1 step left out")


def test_a_state_without_a_next_column_follows_only_rows_that_continue():
    a, b = [8, 4, 2, 30, 15], [1, -1, 1, 5, -5]
    fit = model("modes: 1", "a, b").fit({"a": a, "b": b, "a'": np.divide(a, 2)})
    assert len(fit.modes) == 3
    assert fit.matrices[0] == pytest.approx(np.diag([0.5, -1]), abs=1e-4)


def test_a_fit_does_not_wait_past_its_limit_for_the_compiler(tmp_path):
    script = (
        "import numpy as np, sosdsl, sosdsl.switched.jit as jit\n"
        "x, y = np.random.default_rng(0).normal(size=(2, 5, 60))\n"
        "table = {f'x{k + 1}' + prime: v[k] for k in range(5) for prime, v in (('', x), (chr(39), y))}\n"
        "text = 'state x[1..5]\\nswitched linear {modes: 2, tau: 0.01, eps: 0.01, norm: l2}'\n"
        "try: sosdsl.parse(text).fit(table, time_limit=0.5)\n"
        "except sosdsl.Undecided: print(jit._compiler().poll(), jit._dispatchers()['advance'].signatures)\n"
        "finally: jit._compiler().kill()"
    )
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert (done.stdout, done.stderr) == ("None []\n", "")


def test_bad_input_is_named(table):
    with pytest.raises(sosdsl.Error, match="needs data"):
        model().fit()
    with pytest.raises(sosdsl.Error, match="no step"):
        model().fit({**table, "run": np.arange(330)})
    with pytest.raises(sosdsl.Error, match="`bound` must be from"):
        model("modes: 3, bound: 1e200").fit(table)
    with pytest.raises(sosdsl.Error, match="the limit is 500"):
        model("modes: 60", "x[1..9]").fit({f"x{k}": [0, 1] for k in range(1, 10)})


def test_a_small_fit_and_its_check_load_neither_numba_nor_a_solver(tmp_path):
    script = (
        "import sys, sosdsl, sosdsl.switched.jit as jit; jit._LOADING = 60\n"
        "sosdsl.load(sys.argv[1]).fit().save(sys.argv[2])\n"
        "fit = sosdsl.load_fit(sys.argv[2]); fit.simulate([1, 0, 0, 0], range(5))\n"
        "print(fit.fewest, fit.verify().ok, {'numba', 'picos', 'cvxopt'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, FOLDER / "random.dyn", tmp_path / "fit.json"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "True True set()\n"


def test_centre_mve_refutes_through_the_api():
    table = {"x": [1, 1, 1], "x'": [0.5, -0.5, 1.5]}
    assert refuted(model("modes: 2, centre: mve", "x"), table).verify().ok


def test_the_cartpole_s_modes_are_its_walls():
    fit = sosdsl.load(FOLDER / "cartpole.dyn").fit()
    assert fit.switching == "guard"
    left, free, right = fit.mode([[-0.3, 0, 0, 0], [0, 0, 0, 0], [0.3, 0, 0, 0]])
    assert free == 0
    assert {left, right} == {1, 2}
    assert fit.errors.prediction < fit.errors.no_change / 50
    assert fit.score() > 0.99


def test_points_are_spaced_by_arc_length():
    corner = np.array([[0, 0], [0.5, 0], [3, 0], [3, 1]])
    assert at_equal_arc_length(corner, 5).tolist() == [[0, 0], [1, 0], [2, 0], [3, 0], [3, 1]]


def test_letters_are_recognised_by_likelihood():
    letters = sosdsl.load(FOLDER / "letters.dyn")
    fits = {letter: letters.fit(FOLDER / f"letter_{letter}.csv") for letter in LETTERS}
    for letter in LETTERS:
        strokes = as_columns(letter_runs(letter, 3, seed=7), "xy")
        assert max(fits, key=lambda name: fits[name].log_likelihood(strokes)) == letter


@pytest.mark.parametrize(("steps", "seed"), [(1000, 20), (1000, 381), (10_000, 106)])
def test_modes_that_are_closer_than_the_noise_get_a_matrix_each(steps, seed):
    planted = plant(2, 4, steps, seed, rotating=True)
    fit = model("modes: 4, bound: 10", "x[1..2]").fit(as_columns(planted.runs, NAMES[:2]))
    distances = np.abs(fit.matrices[:, None] - planted.matrices).max(axis=(2, 3))
    assert distances[linear_sum_assignment(distances)].max() < 0.02


def test_saved_modes_and_errors_are_not_believed(fit, tmp_path):
    def flatter(document):
        document["body"]["modes"] = [" ".join("0" * len(fit.modes))]
        document["body"]["errors"]["prediction"] = "0.0"

    fit.save(tmp_path / "fit.json")
    opened = sosdsl.load_fit(edited(tmp_path / "fit.json", flatter))
    assert (opened.modes == fit.modes).all() and opened.errors == fit.errors
