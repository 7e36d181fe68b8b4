"""The steps of a switched fit, coloured by their modes."""

from functools import partial

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.data.runs import Data
from sosdsl.language.model import Model
from sosdsl.report.panels import GREY, MOST_STATES, Canvas, Gallery, Panel, colour, dots, legend_below
from sosdsl.switched.steps import problem_of

_MOST_STEPS = 400


def mode_galleries(model: Model, data: Data, matrices: Floats, modes: Indices) -> list[Gallery]:
    if not data.runs:
        return []
    problem, names = problem_of(model, data), [state.name for state in model.states]
    steps, first = np.arange(problem.count, dtype=float), slice(_MOST_STEPS)
    shares = problem.errors(matrices).min(axis=0) / problem.allowed

    def panel(x: Floats, y: Floats, across: str, up: str, rows: slice = slice(None)) -> Panel:
        return Panel(
            f"{up} against {across}, by mode", partial(_draw, x[rows], y[rows], modes[rows], across, up)
        )

    shown = range(min(len(names), MOST_STATES))
    series = [panel(steps, problem.x[k], "step", names[k], first) for k in shown]
    space = [panel(problem.x[k], problem.x[k + 1], names[k], names[k + 1]) for k in shown[:-1:2]]
    space = space or [panel(problem.x[0], problem.y[0], names[0], f"{names[0]}'")]
    errors = panel(steps, shares, "step", "share of the allowed error")
    cut = f" The first {_MOST_STEPS} steps are drawn." * (problem.count > _MOST_STEPS)
    return [
        Gallery("Modes", f"Each step has the colour of its best mode. Runs follow one another.{cut}", series),
        Gallery(
            "State space and errors",
            "Where each mode is used, and how much of its allowed error each step takes; 1 is the limit.",
            [*space, errors],
        ),
    ]


def _draw(x: Floats, y: Floats, modes: Indices, across: str, up: str, canvas: Canvas) -> None:
    axes = canvas.subplots()
    if across == "step" and len(x) <= _MOST_STEPS:
        axes.plot(x, y, color=GREY, linewidth=0.4)
    for mode in np.unique(modes).tolist():
        dots(axes, x[modes == mode], y[modes == mode], colour(mode), len(x), label=f"mode {mode}")
    axes.set(xlabel=across, ylabel=up)
    legend_below(canvas, axes)
