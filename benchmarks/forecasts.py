"""Forecasts of held-out measurements by default fits, beside tuned PySINDy.

--data names the folder that holds held_out/. Each test run is simulated from its first row, which is not
scored. The error is the root of the mean, over measured states, of squared error over training variance.
"""

import argparse
from pathlib import Path

import numpy as np

import sosdsl
from benchmarks.sindy import tuned_field
from benchmarks.textbook import integrate
from sosdsl.data.read import read_data
from sosdsl.language.read import load_model

# PySINDy's errors under a wider search of settings than that of sindy.py. It has no hidden states.
WIDER_SEARCH = {
    "lynx": 0.72,
    "gause": 0.37,
    "pinene": 1.73,
    "pendulum": 1.15,
    "oscillator": 0.077,
    "handwriting": 0.46,
}
WITH_HIDDEN_STATES = ("influenza", "tanks")


def error(forecast, training, test):
    missed = np.vstack([(forecast(run) - run.states)[1:] for run in test])
    measured = np.isfinite(test[0].states).any(axis=0)
    if np.isnan(missed[np.isfinite(np.vstack([run.states[1:] for run in test]))]).any():
        return np.inf
    variances = np.nanvar(np.vstack([run.states for run in training])[:, measured], axis=0)
    return np.sqrt(np.mean(np.nanmean(missed[:, measured] ** 2, axis=0) / variances))


def our_forecast(path, training):
    fit = sosdsl.load(path).fit()
    fitted = np.array([*fit.initial[0].values()]) if fit.initial else np.nan
    if path.stem == "influenza":  # its test run goes on where the training run ends
        fitted = fit.simulate(fitted, training[0].times)[-1]

    def forecast(run):
        start = np.where(np.isnan(run.states[0]), fitted, run.states[0])
        return fit.simulate(start, run.times, u=run.inputs if run.inputs.size else None)

    return forecast


def sindy_forecast(training):
    def bridged(run):
        seen = np.isfinite(run.states.T)
        return np.array(
            [np.interp(run.times, run.times[k], x[k]) for x, k in zip(run.states.T, seen, strict=True)]
        ).T

    rates = None if training[0].rates is None else [run.rates for run in training]
    field = tuned_field([run.times for run in training], [*map(bridged, training)], rates)

    def forecast(run):
        states = integrate(field, run.states[0], run.times)
        return np.nan if states is None else states

    return forecast


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data / "held_out"
    print("| Case | sosdsl | PySINDy, best of 24 | PySINDy, wider search |\n|---|---|---|---|")
    rows = []
    for name in (*WIDER_SEARCH, *WITH_HIDDEN_STATES):
        path = folder / f"{name}.dyn"
        model = load_model(path)
        training, test = read_data(model).runs, read_data(model, folder / f"{name}_test.csv").runs
        ours = error(our_forecast(path, training), training, test)
        if name in WIDER_SEARCH:
            rows.append((ours, error(sindy_forecast(training), training, test), WIDER_SEARCH[name]))
        peers = " | ".join(f"{value:.3g}" for value in rows[-1][1:]) if name in WIDER_SEARCH else " | "
        print(f"| {name} | {ours:.3g} | {peers} |", flush=True)
    ours, *peers = np.log(rows).T
    ratios = " | ".join(f"{np.exp((ours - peer)[np.isfinite(peer)].mean()):.2f}" for peer in peers)
    print(f"| sosdsl over it, geometric mean where it did not diverge | | {ratios} |")


if __name__ == "__main__":
    main()
