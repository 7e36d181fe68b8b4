"""What a model asks for and how large that is, found without solving anything."""

from dataclasses import dataclass

import numpy as np

from sosdsl.algebra.field import expand_field
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.scaling import choose_scaling
from sosdsl.clauses.lower import lower
from sosdsl.data.runs import Data
from sosdsl.deadline import Deadline
from sosdsl.language.hints import counted
from sosdsl.language.model import Model, Variable
from sosdsl.learn.degrees import degrees_to_try
from sosdsl.learn.problem import RateProblem, pose
from sosdsl.report import outline
from sosdsl.report.formula import Printer
from sosdsl.report.terminal import Page, columns, joined
from sosdsl.sos.presolve import Presolver
from sosdsl.sos.subspace import Subspace


@dataclass(frozen=True)
class Checked:
    """Plain data, which `--json` prints as it is."""

    states: list[str]
    inputs: list[str]
    params: list[str]
    rows: int
    runs: int
    fitted_to: str | None
    unknowns: int
    auto_degree: int | None  # where `degree auto` begins, and the sizes were counted
    equalities: int
    inequalities: int
    certificate_degree: int
    clauses: list[dict[str, str]]
    notes: list[str]


def check(model: Model, data: Data) -> Checked:
    has_unknowns = bool(model.polys or model.params)
    problem = pose(model, data) if data.runs and has_unknowns else None
    scaling = problem.scaling if problem else choose_scaling(model)
    degree = degrees_to_try(model, scaling)[0]
    layout = Layout(model, scaling, degree)
    expand_field(layout)
    lowered = lower(layout)
    inequalities = {k: c for k, c in enumerate(lowered.conditions) if c.sign == "nonnegative"}
    degrees = Presolver(layout, inequalities, Deadline()).degrees(Subspace(np.ones(layout.count)), 0)
    notes = [*data.notes, *(problem.notes if problem else ())]
    notes += dict.fromkeys(f"{c.label}: {c.meaning.note}" for c in lowered.claims if c.meaning.note)
    fitted_to = "rates" if isinstance(problem, RateProblem) else "trajectories"
    return Checked(
        states=[state.name for state in model.states],
        inputs=[signal.name for signal in model.inputs],
        params=[param.name for param in model.params],
        rows=sum(len(run.states) for run in data.runs),
        runs=len(data.runs),
        fitted_to=fitted_to if problem else None,
        unknowns=layout.count,
        auto_degree=degree if any(poly.highest is None for poly in model.polys) else None,
        equalities=len(lowered.conditions) - len(inequalities),
        inequalities=len(inequalities),
        certificate_degree=max(degrees.values(), default=0),
        clauses=[
            {"label": clause.name, "text": clause.text, "meaning": claim.meaning.words}
            for clause, claim in zip(model.clauses, lowered.claims, strict=False)
        ],
        notes=notes,
    )


def describe_check(model: Model, data: Data, checked: Checked, page: Page) -> str:
    printer = Printer(model)
    declared = [
        (
            "hidden state" if variable.symbol in model.learning.hidden else kind,
            _declaration(variable, printer),
        )
        for kind, group in (("state", model.states), ("input", model.inputs), ("param", model.params))
        for variable in group
    ]
    equations = [
        line
        for state, rate in zip(model.states, model.equations, strict=True)
        for line in page.formula(printer.rate(state.name), printer.text(rate))
    ]
    clauses = [
        line
        for family in outline.families(model)
        for text, indices in outline.folded(model, family)
        for line in (text, page.paint(f"    {checked.clauses[indices[0]]['meaning']}", "aside"))
    ]
    return joined(
        f"{model.file}: no fault found",
        page.section("Names", columns(declared)),
        page.section("Equations", equations, "a prime marks the next value" * model.discrete),
        page.section("Clauses", clauses),
        page.section("Size", _sizes(data, checked)),
        page.notes(checked.notes),
    )


def _declaration(variable: Variable, printer: Printer) -> str:
    if variable.low.is_infinite and variable.high.is_infinite:
        return variable.name
    return f"{variable.name} in [{printer.text(variable.low)}, {printer.text(variable.high)}]"


def _sizes(data: Data, checked: Checked) -> list[str]:
    use = {
        None: "",
        "rates": ", to be fitted by their rates",
        "trajectories": ", to be fitted as trajectories",
    }
    auto = f" at degree {checked.auto_degree}, where `degree auto` begins" if checked.auto_degree else ""
    conditions = [
        counted(checked.equalities, "identity", "identities"),
        counted(checked.inequalities, "inequality", "inequalities"),
    ]
    degree = checked.certificate_degree
    return [
        outline.data_size(data) + use[checked.fitted_to] if data.runs else "no data",
        counted(checked.unknowns, "unknown") + auto,
        " and ".join(conditions) + f", with certificates of degree up to {degree} at first" * bool(degree),
    ]
