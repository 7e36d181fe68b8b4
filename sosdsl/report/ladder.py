"""The field as each clause is added, with the misfit that each costs."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sosdsl.codegen.simulator import Simulator
from sosdsl.deadline import Deadline
from sosdsl.errors import Error
from sosdsl.fit.result import Result
from sosdsl.learn.driver import learn
from sosdsl.report.outline import families
from sosdsl.report.panels import COLOURS, GREY, Canvas, Gallery, Panel
from sosdsl.report.portrait import draw_data, draw_field
from sosdsl.report.section import Section
from sosdsl.solve.solver import check_solver_name

_MOST_RUNGS = 7  # besides the one with no clauses
_SECONDS = 60.0  # for all the refits together, unless a time limit is given


@dataclass(frozen=True)
class Rung:
    added: str
    result: Result | None
    failure: str = ""


def climb(
    result: Result,
    progress: Callable[[str], None],
    solver: str | None = None,
    time_limit: float | None = None,
) -> list[Rung]:
    """Refits with the clauses of the first few lines. Many lines are added several at a time."""
    model, lines = result.model, families(result.model)
    if not (lines and result.data.runs and result.estimate.misfit and result.layout.count):
        return []
    firsts = [0, *(lines[len(lines) * k // _MOST_RUNGS][0] for k in range(_MOST_RUNGS)), len(model.clauses)]
    counts, rungs = sorted(set(firsts)), []
    deadline = Deadline(_SECONDS if time_limit is None else time_limit)
    if solver is not None:
        check_solver_name(solver)
    for before, count in zip([0, *counts], counts, strict=False):
        progress(f"refitting with {count} of {len(model.clauses)} clauses")
        names = list(dict.fromkeys(clause.name for clause in model.clauses[before:count]))
        added = f"+ {textwrap.shorten(names[0], 34, placeholder='…')}" if names else "no clauses"
        added += f" and {len(names) - 1} more" * (len(names) > 1)
        try:
            lesser = replace(model, clauses=model.clauses[:count])
            is_last = count == len(model.clauses)
            refit = result if is_last else learn(lesser, result.data, solver=solver, deadline=deadline)
            rungs.append(Rung(added, refit))
        except Error as error:
            rungs.append(Rung(added, None, error.message if deadline.remaining > 0 else "time ran out"))
    return rungs


def ladder_gallery(result: Result, rungs: Sequence[Rung]) -> Gallery:
    section, panels, before = Section.of(result), [], math.nan
    for rung in rungs if section.shown else ():
        title = rung.added
        if rung.result:
            misfit = _misfit(rung.result, result)
            title += f"\nmisfit {misfit:.3g}" + _change(before, misfit)
            before = misfit
        panels.append(Panel(f"the field with {rung.added}", partial(_draw_rung, rung, section, title)))
    caption = (
        "The model is fitted again as the clauses are added in their order. The misfit is the root mean "
        "square of the residuals, in noise levels of the final fit. A clause that is true changes the field "
        "far from the data, and costs little."
    )
    return Gallery(
        "Clause by clause", caption + f" The flow is at {section.held_text}." * bool(section.held), panels
    )


def _misfit(rung: Result, final: Result) -> float:
    """Under `noise relative` a level is a fraction, so the final misfit is the unit instead."""
    is_relative = final.model.learning.noise == "relative"
    units = final.estimate.misfit if is_relative else final.estimate.noise
    shares = [value / units[name] for name, value in rung.estimate.misfit.items() if units.get(name)]
    return float(np.sqrt(np.mean(np.square(shares)))) if shares else 0.0


def _change(before: float, after: float) -> str:
    if not before > 0.01 * after:
        return ""
    return f" ({after / before - 1:+z.0%})" if after < 2 * before else f" (×{after / before:.2g})"


def _draw_rung(rung: Rung, section: Section, title: str, canvas: Canvas) -> None:
    axes = canvas.subplots()
    axes.set_title(title)
    if rung.result is None:
        reason = textwrap.fill(textwrap.shorten(f"No fit: {rung.failure}", 200, placeholder="…"), 40)
        axes.text(0.5, 0.5, reason, ha="center", va="center", color=GREY)
        axes.set_axis_off()
        return
    draw_field(axes, section, Simulator(rung.result.dynamics))
    draw_data(axes, section, rung.result, COLOURS[1])
