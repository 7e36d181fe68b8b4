"""A switched system as text, for the terminal and the top of a generated module."""

from collections.abc import Sequence

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.switched.runtime import SwitchedSystem
from sosdsl.switched.system import Errors


def describe_system(system: SwitchedSystem, modes: Indices) -> str:
    variables = [*system.states, *system.inputs]
    columns = [*variables, "1"][: system.matrices.shape[2]]
    counts = np.bincount(modes, minlength=len(system.matrices))
    sections = [
        f"mode {mode}: best for {count:,} of {len(modes):,} steps\n"
        + _table([f"{state}'" for state in system.states], columns, matrix, ".5g")
        for mode, (matrix, count) in enumerate(zip(system.matrices, counts, strict=True))
    ]
    return "\n\n".join([*sections, *describe_switching(system)])


def describe_switching(system: SwitchedSystem) -> list[str]:
    """One paragraph, or none for a single mode."""
    variables, names = [*system.states, *system.inputs], [f"mode {k}" for k in range(len(system.matrices))]
    if len(system.switching.guard):
        scores = (
            f"    {name}: {_score(form, variables)}"
            for name, form in zip(names, guard_forms(system), strict=True)
        )
        return ["switching: by a guard; the highest score picks the mode\n" + "\n".join(scores)]
    if len(names) == 1:
        return []
    table = _table([f"from {name}" for name in names], names, system.switching.transition, ".3f")
    return [f"switching: by a Markov chain; no guard was found to decide the mode\n{table}"]


def describe_errors(errors: Errors) -> str:
    return (
        "mean error of a step\n"
        f"    {errors.best_mode:<10.3g} in its best mode, chosen after the fact\n"
        f"    {errors.prediction:<10.3g} when predicted\n"
        f"    {errors.no_change:<10.3g} if no change is predicted"
    )


def guard_forms(system: SwitchedSystem) -> Floats:
    """Upper triangular G in the user's units: mode j scores vᵀG[j]v, for v = (states, inputs, 1)."""
    switching = system.switching
    to_z = np.diag(np.append(1 / switching.spread, 1.0))
    to_z[:-1, -1] = -switching.centre / switching.spread
    forms = to_z.T @ switching.guard @ to_z
    return np.triu(forms) + np.triu(forms.transpose(0, 2, 1), 1)


def _score(form: Floats, variables: Sequence[str]) -> str:
    terms = []
    for row, column in zip(*np.nonzero(form), strict=True):
        factors = "".join(f"*{variables[k]}" for k in (row, column) if k < len(variables))
        terms.append(f"{'-' if form[row, column] < 0 else '+'} {abs(form[row, column]):.5g}{factors}")
    text = " ".join(terms) or "+ 0"
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def _table(rows: Sequence[str], columns: Sequence[str], values: Floats, style: str) -> str:
    cells = [["", *columns]]
    cells += [
        [name, *(format(value, style) for value in row)] for name, row in zip(rows, values, strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        f"    {line[0]:<{widths[0]}}"
        + "".join(f"  {cell:>{width}}" for cell, width in zip(line[1:], widths[1:], strict=True))
        for line in cells
    )
