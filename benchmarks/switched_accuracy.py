"""Accuracy of switched fits: planted matrices, the cartpole and the acrobot, and letters."""

import argparse
import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment

import sosdsl
from benchmarks.switched import SHAPES, STEPS, fitter
from models.switched.machines import acrobot_runs, cartpole_runs
from models.switched.make_data import FOLDER, as_columns
from models.switched.planted import Planted, plant
from models.switched.strokes import LETTERS, letter_runs

SEEDS = 10
MACHINES = {"cartpole": (cartpole_runs, 0.05, 0.016), "acrobot": (acrobot_runs, 0.03, 0.005)}  # step, paper's


def error_ratio(planted: Planted, matrices: np.ndarray) -> float:
    """The Frobenius error of all matrices, over that of least squares on the true modes."""
    squared = np.square(planted.matrices[:, None] - matrices).sum(axis=(2, 3))
    known = [
        np.linalg.lstsq(planted.x[planted.modes == mode], planted.y[planted.modes == mode])[0].T
        for mode in range(len(matrices))
    ]
    return np.sqrt(squared[linear_sum_assignment(squared)].sum() / np.square(known - planted.matrices).sum())


def print_matrices() -> None:
    print(f"Error over that of least squares on the true modes: median / worst of {SEEDS} systems.\n")
    print(
        f"| Modes | States, modes | {' | '.join(f'{steps:,} steps' for steps in STEPS[1:])} |\n|{'---|' * 5}"
    )
    for rotating, (states, modes) in itertools.product((False, True), SHAPES):
        cells = []
        for steps in STEPS[1:]:
            systems = (plant(states, modes, steps, seed, rotating) for seed in range(SEEDS))
            ratios = [error_ratio(planted, fitter(planted, modes)()) for planted in systems]
            cells.append(f"{np.median(ratios):.2f} / {max(ratios):.2f}")
        kind = "Rotating" if rotating else "Real eigenvalues"
        print(f"| {kind} | {states}, {modes} | {' | '.join(cells)} |", flush=True)


def print_machines(figure_path: str | None) -> None:
    print("\nMean L∞ error on 30 new runs, except in the first two columns.\n")
    print(
        "| System | Paper's measure, in the paper | Here, on the fitted runs | On new runs "
        f"| One step, predicted | No change | Whole run, simulated | R² |\n|{'---|' * 8}"
    )
    panels = []
    for name, (simulate, step, paper) in MACHINES.items():
        fit = sosdsl.load(FOLDER / f"{name}.dyn").fit()
        runs, names = simulate(30, seed=1), fit.system.states
        table = as_columns(runs, names)
        new, paths = fit.errors_on(table), fit.simulate(runs[:, 0], np.arange(runs.shape[1]))
        whole = np.abs(paths - runs).max(axis=2).mean()
        errors = (paper, fit.errors.best_mode, new.best_mode, new.prediction, new.no_change, whole)
        print(
            f"| {name.title()} | {' | '.join(f'{error:.2g}' for error in errors)} | {fit.score(table):.4f} |"
        )
        widest = np.argsort(-np.ptp(runs, axis=1).sum(axis=1))[:3]
        panels.append((name, names, step * np.arange(runs.shape[1]), runs[widest], paths[widest]))
    if figure_path:
        draw(panels, figure_path)


def draw(panels: list[tuple], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5), layout="constrained")
    for axes, (name, states, times, runs, paths) in zip(figure.subplots(len(panels), 4), panels, strict=True):
        for k, (axis, state) in enumerate(zip(axes, states, strict=True)):
            for run, predicted, colour in zip(runs, paths, ("C0", "C1", "C2"), strict=True):
                axis.plot(times, predicted[:, k], color=colour, linewidth=1.2)
                axis.plot(times[::3], run[::3, k], "s", color=colour, markersize=3, fillstyle="none")
            axis.set(title=f"{name}: {state}", xlabel="seconds")
    figure.legend(
        axes[0].lines[:2], ["simulated from the first point", "true"], loc="outside upper center", ncols=2
    )
    figure.savefig(path, dpi=80)


def print_letters() -> None:
    model = sosdsl.load(FOLDER / "letters.dyn")
    files = [FOLDER / f"letter_{letter}.csv" for letter in LETTERS]
    fits, shared = [model.fit(file) for file in files], model.fit(files)
    chains = []
    for modes in shared.modes.reshape(len(LETTERS), 10, -1):
        counts = np.full((3, 3), 0.5)
        np.add.at(counts, (modes[:, :-1], modes[:, 1:]), 1)
        chains.append(np.log(counts / counts.sum(axis=1, keepdims=True)))

    def by_chain(stroke: np.ndarray) -> int:
        errors = [np.abs(stroke[1:] - shared.f(stroke[:-1], mode=mode)).max(axis=1) for mode in range(3)]
        modes = np.argmin(errors, axis=0)
        return np.argmax([chain[modes[:-1], modes[1:]].sum() for chain in chains])

    def by_likelihood(stroke: np.ndarray) -> int:
        return np.argmax([fit.log_likelihood(as_columns(stroke[None], "xy")) for fit in fits])

    print(f"\nNew synthetic strokes recognised, of 50 for each letter.\n\n| Method | {' | '.join(LETTERS)} |")
    print(f"|{'---|' * (1 + len(LETTERS))}")
    methods = {
        "Shared modes, a Markov chain for each letter": by_chain,
        "A fit for each letter": by_likelihood,
    }
    for name, classify in methods.items():
        hits = [
            sum(classify(run) == k for run in letter_runs(letter, 50, seed=1))
            for k, letter in enumerate(LETTERS)
        ]
        print(f"| {name} | {' | '.join(map(str, hits))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", help="where to draw the predicted and true trajectories")
    options = parser.parse_args()
    print_matrices()
    print_machines(options.figure)
    print_letters()


if __name__ == "__main__":
    main()
