"""The experiments of Ahmadi and El Khadir: least squares, then each clause added.

Errors are medians over seeded noise draws. `--picture FILE` draws the disease ladder instead.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sympy as sp

import sosdsl
from models import make_data

MODELS = Path(__file__).parent.parent / "models"
AS_IN_THE_PAPER = "prior none\nnoise equal"


@dataclass(frozen=True)
class Experiment:
    name: str
    sample: Callable
    truth: Callable
    horizons: tuple[float, float]
    learned: slice  # the equations that are not known
    degrees: tuple[int, ...]
    target: float

    def model(self, degree=None):
        text = (MODELS / f"{self.name}.dyn").read_text(encoding="utf-8")
        return sosdsl.parse(re.sub(r"(?<=degree )\d|(?<=poly\()\d", str(degree), text) if degree else text)

    def rungs(self):
        """The name of each rung, and its model."""
        model = self.model().extend(AS_IN_THE_PAPER)
        labels = [clause.label for clause in model.clauses]
        names = ["least squares", *(f"+ `{clause.text}`" for clause in model.clauses)]
        return {name: model.without(*labels[count:]) for count, name in enumerate(names)}

    def grid(self):
        sides = [np.linspace(float(state.low), float(state.high), 41) for state in self.model().states]
        return np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)

    def error(self, fit):
        """The RMS error of the field over the domain, relative to the RMS of the true field."""
        points = self.grid()
        true = self.truth(points)[:, self.learned]
        return np.linalg.norm(fit.f(points)[:, self.learned] - true) / np.linalg.norm(true)


DISEASE = Experiment(
    "disease", make_data.disease, make_data.disease_field, (20, 1), slice(2), (1, 2, 3, 4, 5), 1.2
)
PENDULUM = Experiment(
    "pendulum", make_data.pendulum, make_data.pendulum_field, (3, 1), slice(1, 2), (1, 3, 5, 7, 9), 0.035
)


def fits(experiment, model, horizon, draws):
    """None stands for a fit that was undecided."""
    for seed in range(draws):
        try:
            yield model.fit(experiment.sample(seed, horizon))
        except sosdsl.Undecided:
            yield None


def two_digits(value):
    return f"{value:.2g}" if value < 100 else f"{float(f'{value:.2g}'):,.0f}"


def median(measure, fitted):
    """An undecided fit counts as infinitely wrong."""
    values = [np.inf if fit is None else measure(fit) for fit in fitted]
    undecided = sum(fit is None for fit in fitted)
    return two_digits(np.median(values)) + f" ({undecided} undecided)" * bool(undecided)


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def ladder(experiment, draws):
    models = experiment.rungs() | {"all clauses, default prior and noise": experiment.model()}
    fitted = {
        name: [list(fits(experiment, model, horizon, draws)) for horizon in experiment.horizons]
        for name, model in models.items()
    }
    table(
        f"{experiment.name}: relative field error (target at the longer horizon: {experiment.target})",
        ["Model", *(f"Samples to t = {horizon}" for horizon in experiment.horizons)],
        [[name, *(median(experiment.error, each) for each in both)] for name, both in fitted.items()],
    )
    return fitted


def forecast(fitted):
    times = np.linspace(0, 12, 121)
    starts = [(np.pi / 4, 0), (0.9 * np.pi, 0), (np.pi / 2, 0)]

    def error_from(start):
        true = make_data.trajectory(make_data.pendulum_field, start, times)[times > 3, 0]

        def error(fit):
            states, stops = fit.run(start, times)
            return np.inf if stops else np.sqrt(np.mean((states[times > 3, 0] - true) ** 2))

        return error

    table(
        "pendulum: RMS error of θ from t = 3 to 12, fitted to t = 3 (inf: it blew up)",
        ["Model", "From π/4", "From 0.9π", "From π/2, not in the data"],
        [[name, *(median(error_from(start), both[0]) for start in starts)] for name, both in fitted.items()],
    )


def by_degree(experiment, draws):
    points, names = experiment.grid(), [state.name for state in experiment.model().states]
    clean = dict(zip(names, points.T, strict=True))
    clean |= {f"{name}'": rates for name, rates in zip(names, experiment.truth(points).T, strict=True)}
    rows = []
    for degree in experiment.degrees:
        default = experiment.model(degree)
        paper = default.extend(AS_IN_THE_PAPER)
        noisy = [list(fits(experiment, each, experiment.horizons[0], draws)) for each in (paper, default)]
        rows.append([degree, *(median(experiment.error, each) for each in (*noisy, [paper.fit(clean)]))])
    table(
        f"{experiment.name}: relative field error with all clauses, by degree",
        ["Degree", "As in the paper", "Default prior and noise", "Clean rates on a 41 × 41 grid"],
        rows,
    )


def picture(path, draws):
    """Of the draw whose default fit has the median error. The two monotonicity clauses share a rung."""
    from functools import partial

    from sosdsl.codegen.simulator import Simulator
    from sosdsl.report.panels import COLOURS, Panel, compose
    from sosdsl.report.portrait import draw_data, draw_field
    from sosdsl.report.section import Section

    errors = [DISEASE.error(fit) for fit in fits(DISEASE, DISEASE.model(), 20, draws)]
    rungs, data = list(DISEASE.rungs().values()), DISEASE.sample(np.argsort(errors)[draws // 2])
    titles = ("least squares", "+ equilibrium at 0", "+ invariant box", "+ monotone", "+ default prior")
    models = (*rungs[:3], rungs[-1], DISEASE.model())
    fitted = {title: model.fit(data) for title, model in zip(titles, models, strict=True)}
    fitted = {f"{title}\nfield error {two_digits(DISEASE.error(fit))}": fit for title, fit in fitted.items()}
    males, females = sp.symbols("males females")
    rates = [-0.05 * x + 0.1 * (1 - x) * y for x, y in ((males, females), (females, males))]
    text = "state males, females in [0, 1]\nmales' = first\nfemales' = second"
    fitted["the truth\n"] = sosdsl.parse(text, first=rates[0], second=rates[1]).fit()
    measured = next(iter(fitted.values())).result

    def draw(title, result, canvas):
        axes, section = canvas.subplots(), Section.of(result)
        draw_field(axes, section, Simulator(result.dynamics))
        draw_data(axes, section, measured, COLOURS[1])
        axes.set(xticks=[0, 1], yticks=[0, 1])
        axes.set_title(title, fontsize=12)
        axes.xaxis.labelpad = axes.yaxis.labelpad = -8

    panels = [Panel(title, partial(draw, title, fit.result)) for title, fit in fitted.items()]
    compose(panels, scale=0.8).savefig(path, dpi=110, facecolor="white")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--picture", type=Path)
    arguments = parser.parse_args()
    if arguments.picture:
        picture(arguments.picture, arguments.draws)
        return
    ladder(DISEASE, arguments.draws)
    forecast(ladder(PENDULUM, arguments.draws))
    for experiment in (DISEASE, PENDULUM):
        by_degree(experiment, arguments.draws)


if __name__ == "__main__":
    main()
