"""Every feature with every other, through every command: it works, or `check` refuses it with the reason."""

import csv
import importlib.util
from itertools import combinations

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import sosdsl
from sosdsl.cli import main

LOSSES = {"l1": "l1", "linf": "linf", "huber": "huber", "quartic": "r^4 + r^2"}
FEATURES = ["inputs", "hidden", "discrete", "families", "nonpolynomial", "sparse", *LOSSES, "switched"]
STRUCTURE = {"inputs", "hidden", "families", "nonpolynomial", "sparse"}

WORKING = [
    *(STRUCTURE | {loss} for loss in LOSSES),
    *({"discrete", loss} for loss in list(LOSSES)[1:]),
    STRUCTURE | {"discrete", "l1"},
    {"switched", "discrete", "inputs", "families"},
]
REFUSED = [{"switched", other} for other in ("hidden", "nonpolynomial", "sparse", *LOSSES)]
REFUSED += [set(pair) for pair in combinations(LOSSES, 2)]
STEP, START = 0.25, [0.9, -0.4]


def rates(x, u, features):
    bend = np.sin(x[0]) if "nonpolynomial" in features else x[0]
    return np.array([x[1], -2 * bend - 0.4 * x[1] + ("inputs" in features) * u])


def truth(start, signal, features):
    states = [np.array(start)]
    for u in signal[:-1]:
        if features & {"discrete", "switched"}:
            states.append(states[-1] + STEP / 2 * rates(states[-1], u, features))
        else:
            flow = solve_ivp(lambda _, x, u=u: rates(x, u, features), (0, STEP), states[-1], rtol=1e-9)
            states.append(flow.y[:, -1])
    return np.array(states)


def write_case(folder, features):
    x, v = ("z[1]", "z[2]") if "families" in features else ("x", "v")
    discrete = bool(features & {"discrete", "switched"})
    lines = ["state z[1..2]" if "families" in features else "state x, v", 'data "runs.csv"']
    lines += ["input u"] * ("inputs" in features) + [f"hidden {v}"] * ("hidden" in features)
    lines += ["time discrete"] * discrete + ["sparse"] * ("sparse" in features)
    lines += [f"loss {LOSSES[loss]}" for loss in LOSSES if loss in features]
    force = "poly(1)" + f" - k*sin({x})" * ("nonpolynomial" in features)
    lines += ["param k"] * ("nonpolynomial" in features)
    if "switched" in features:
        lines += ["switched linear {modes: 1, tau: 0.02, eps: 0.02}"]
        lines += [f"{v}' = {force}"] * ("nonpolynomial" in features)
    else:
        lines += [f"{x}' = {x} + {STEP / 2}*{v}" if discrete else f"{x}' = {v}", f"{v}' = {force}"]
        lines += [
            f"diff({v}', {v}) <= {int(discrete)}",
            "equilibrium (0, 0)" + " on {u = 0}" * ("inputs" in features),
        ]
    (folder / "model.dyn").write_text("\n".join(lines))

    rng = np.random.default_rng(0)
    times = np.arange(30) * (1 if discrete else STEP)
    signal = np.sign(np.sin(np.arange(30) / 3 + 0.1))
    rows = [
        [run, t, *(state + 0.002 * rng.normal(size=2)), u]
        for run, start in enumerate([(2, 0), (-1, 1.5)])
        for t, state, u in zip(times, truth(start, signal, features), signal, strict=True)
    ]
    with open(folder / "runs.csv", "w", newline="") as file:
        csv.writer(file).writerows([["run", "t", x, "unmeasured" if "hidden" in features else v, "u"], *rows])
    with open(folder / "input.csv", "w", newline="") as file:
        csv.writer(file).writerows([["t", "u"], *zip(times, signal, strict=True)])
    return times, signal


def name(features):
    return "+".join(feature for feature in FEATURES if feature in features)


def test_the_cases_hold_every_pair():
    assert [
        pair for pair in combinations(FEATURES, 2) if not any(set(pair) <= case for case in WORKING + REFUSED)
    ] == []


@pytest.mark.parametrize("features", REFUSED, ids=name)
def test_check_refuses_with_the_line(features, tmp_path, capsys):
    write_case(tmp_path, features)
    assert main(["check", str(tmp_path / "model.dyn")]) == 2
    message = capsys.readouterr().err
    assert "model.dyn:" in message
    assert ("switched" if "switched" in features else "already set") in message.splitlines()[0].split(
        "model.dyn:"
    )[1]


@pytest.mark.parametrize("features", WORKING, ids=name)
def test_every_command_works(features, tmp_path, monkeypatch):
    times, signal = write_case(tmp_path, features)
    monkeypatch.chdir(tmp_path)
    forcing = " --input input.csv" * ("inputs" in features)
    for command in (
        "check model.dyn",
        "fit model.dyn -o fit.json",
        "verify fit.json",
        "compile fit.json -o compiled.py",
        f"simulate fit.json --from {START[0]},{START[1]} --until {times[-1]:g}{forcing} -o out.csv",
        "report fit.json -o report.html --no-ladder",
    ):
        assert main(command.split()) == 0, command
    assert (
        "<svg" in (tmp_path / "report.html").read_text() or "<img" in (tmp_path / "report.html").read_text()
    )

    expected = truth(START, signal, features)
    inputs = {"u": signal[:, None]} if "inputs" in features else {}
    simulated = sosdsl.load_fit("fit.json").simulate(START, times, **inputs)
    assert simulated == pytest.approx(expected, abs=0.05)
    assert np.loadtxt("out.csv", delimiter=",", skiprows=1)[-1, 1:3] == pytest.approx(simulated[-1], abs=1e-5)
    specification = importlib.util.spec_from_file_location("compiled", tmp_path / "compiled.py")
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    assert module.simulate(START, times, **inputs) == pytest.approx(simulated, abs=1e-5)
