"""Guards, Markov chains and likelihoods, in the API and in the generated module."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import norm

import sosdsl
from sosdsl.switched.score import expected_paths

MATRICES = np.array([[[0.6, 0.7], [-0.7, 0.6]], [[0.9, -0.3], [0.5, -0.4]]])
CHAIN = np.array([[0.9, 0.1], [0.3, 0.7]])
MODEL = "state a, b\nswitched linear {modes: 2, tau: 0.02, eps: 0.01}"


def runs_with(choose, count=100, length=15):
    rng, rows = np.random.default_rng(0), []
    for run in range(count):
        x, mode = rng.uniform(-3, 3, 2), int(rng.random() < 0.25)
        for _ in range(length):
            rows.append([run, *x])
            mode = choose(x, mode, rng)
            x = MATRICES[mode] @ x + rng.uniform(-0.01, 0.01, 2)
    return dict(zip(["run", "a", "b"], np.transpose(rows), strict=True))


def heater(level, u):
    return 0.9 * level + 0.5 * u + 3 if level < 20 else 0.8 * level - 0.2 * u + 1


@pytest.fixture(scope="module")
def markov():
    return sosdsl.parse(MODEL).fit(runs_with(lambda x, mode, rng: int(rng.random() < CHAIN[mode, 1])))


@pytest.fixture(scope="module")
def guarded():
    rng, level = np.random.default_rng(0), [10.0]
    u = rng.uniform(-1, 1, 400)
    for signal in u[:-1]:
        level.append(heater(level[-1], signal))
    text = "state level\ninput u\nswitched affine {modes: auto, tau: 0.01, eps: 0.001}"
    return sosdsl.parse(text).fit({"level": level, "u": u})


@pytest.fixture(scope="module")
def module(guarded, tmp_path_factory):
    return guarded.compile(tmp_path_factory.mktemp("module") / "heater.py")


def test_a_chain_is_learned_where_chance_picks_the_mode(markov):
    assert markov.switching == "markov"
    assert markov.matrices == pytest.approx(MATRICES, abs=0.005)
    assert markov.transition == pytest.approx(CHAIN, abs=0.05)
    assert markov.errors.best_mode < 0.01 < markov.errors.prediction < markov.errors.no_change


def test_independent_modes_get_no_guard():
    assert (
        sosdsl.parse(MODEL).fit(runs_with(lambda x, mode, rng: int(rng.random() < 0.1))).switching == "markov"
    )


def test_a_guard_on_cones_is_quadratic():
    fit = sosdsl.parse(MODEL).fit(runs_with(lambda x, mode, rng: int(x[0] * x[1] > 0)))
    points = np.array([[1, 2], [-2, -1], [1, -2], [-2, 1]])
    assert fit.f(points) == pytest.approx(np.einsum("kij,kj->ki", MATRICES[[1, 1, 0, 0]], points), abs=0.01)
    assert "*a*b" in str(fit)


def test_affine_modes_with_an_input(guarded):
    assert guarded.matrices == pytest.approx(np.array([[[0.9, 0.5, 3]], [[0.8, -0.2, 1]]]), abs=1e-6)
    assert guarded.switching == "guard"
    assert guarded.mode([[19.5], [20.5]], [0, 0]).tolist() == [0, 1]
    assert guarded.jacobian([25], [0]) == pytest.approx(np.array([[0.8]]))
    score = np.array(guarded.summary()["guard"])[1]
    assert -score[2, 2] / score[0, 2] == pytest.approx(20, abs=0.2)


def test_the_api_and_the_module_follow_the_guard_and_hold_inputs(guarded, module):
    times, u = [3, 4, 7, 11], [1.0, -1.0, 0.5, np.nan]
    levels = [15.0]
    for signal in np.repeat(u[:-1], np.diff(times)):
        levels.append(heater(levels[-1], signal))
    for system in (guarded, module):
        assert system.simulate([15], times, u)[:, 0] == pytest.approx(np.take(levels, [0, 1, 4, 8]))
        batch = system.simulate([[15], [30]], [0, 1], [[[1], [0]], [[-1], [0]]])
        assert batch[:, 1, 0] == pytest.approx([heater(15, 1), heater(30, -1)])
        assert system.f([15], [1], mode=1) == pytest.approx([12.8])


def test_given_modes_are_followed(markov):
    a, b = markov.matrices
    assert markov.simulate([1, 2], [0, 3], modes=[1, 0, 0])[1] == pytest.approx(a @ a @ b @ [1, 2])
    both = markov.simulate([[1, 2], [1, 2]], [0, 2], modes=[[0, 1], [1, 1]])[:, 1]
    assert both == pytest.approx(np.array([b @ a @ [1, 2], b @ b @ [1, 2]]))


def sequences(fit, length):
    """Every sequence of modes, with its chance."""
    for modes in itertools.product(range(2), repeat=length):
        yield modes, fit.system.switching.start[modes[0]] * fit.transition[modes[:-1], modes[1:]].prod()


def test_draws_and_the_mean_path_match_a_sum_over_all_sequences(markov):
    mean = sum(
        chance * markov.simulate([1, 2], range(4), modes=modes) for modes, chance in sequences(markov, 3)
    )
    assert expected_paths(markov.system, np.tile([1.0, 2.0], (1, 3, 1)))[0] == pytest.approx(mean[1:])
    drawn = markov.simulate(np.tile([1, 2], (4000, 1)), range(4), seed=1)
    assert drawn.mean(axis=0) == pytest.approx(mean, abs=0.06)


def test_the_likelihood_matches_a_sum_over_all_sequences(markov):
    run = np.array([[0.01, 0.02], [0.02, 0.0], [0.01, -0.01], [0.0, 0.005]])
    system = markov.system
    deviations = system.levels * np.hypot(1, system.growth * np.linalg.norm(run[:-1], axis=1))[:, None]
    total = sum(
        chance * norm.pdf(run[1:], markov.f(run[:-1], mode=modes), deviations).prod()
        for modes, chance in sequences(markov, 3)
    )
    assert markov.log_likelihood({"a": run[:, 0], "b": run[:, 1]}) == pytest.approx(np.log(total))
    assert system.log_likelihood(run) == pytest.approx(np.log(total))
    assert system.levels == pytest.approx(0.01 / np.sqrt(3), rel=0.15)


def test_a_blow_up_is_nan_from_then_on_and_spares_the_others():
    doubling = sosdsl.parse("state x\nswitched linear {modes: 1, tau: 0, eps: 0.01}").fit({"x": [1, 2, 4, 8]})
    with pytest.warns(RuntimeWarning, match=r"x0\[0\] blew up.* t = 28"):
        states = doubling.simulate([[1e300], [1]], [0, 10, 40])
    assert np.isnan(states[0, :, 0]).tolist() == [False, False, True]
    assert states[1, 2] == pytest.approx([2**40])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modes": [0, 2]}, "from 0 to 1"),
        ({"modes": [0, 1, 0]}, "or 2 of them"),
        ({"t": [0, 0.5]}, "whole steps"),
        ({"t": [0, 1e12]}, "simulate in parts"),
        ({"x0": [1, np.nan]}, "finite"),
        ({"u": [1, 2, 3]}, "no inputs"),
        ({"seed": "one"}, "seed"),
    ],
)
def test_bad_arguments_are_named(markov, options, message):
    with pytest.raises(sosdsl.Error, match=message):
        markov.simulate(**{"x0": [1, 2], "t": [0, 1, 2], **options})


def test_the_module_runs_without_sosdsl(markov, tmp_path):
    (tmp_path / "chain.py").write_text(markov.source(), encoding="utf-8")
    script = (
        "import sys; sys.modules['sosdsl'] = None; import chain; print(*chain.simulate([1, 2], [0, 9])[1])"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stderr == ""
    assert list(map(float, printed.stdout.split())) == pytest.approx(markov.simulate([1, 2], [0, 9])[1])
