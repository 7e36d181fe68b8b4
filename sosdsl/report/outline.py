"""What is said of a fit, whatever it is then written in."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any

from sosdsl.certify.verdict import ClauseVerdict, Verdict, Verification, bound_text
from sosdsl.data.runs import Data
from sosdsl.fit.result import Result
from sosdsl.language.hints import counted
from sosdsl.language.model import Clause, Model
from sosdsl.learn.tracks import Tracks
from sosdsl.report.formula import DIGITS, Printer

_LONGEST_UNFOLDED = 4


@dataclass(frozen=True)
class ClauseRow:
    """One clause, or all those of a `for` line that share a verdict."""

    text: str
    verdict: Verdict
    words: str
    detail: str
    doubted: bool = False


def data_size(data: Data) -> str:
    rows = counted(sum(len(run.states) for run in data.runs), "row")
    return rows if len(data.runs) == 1 else f"{rows} in {counted(len(data.runs), 'run')}"


def origin(result: Result) -> str:
    if result.estimate.fitted_to == "nothing":
        return "nothing was learned from data"
    source = f" of {data_size(result.data)}" if result.data.runs else ""
    return f"fitted to the {'rates' if result.estimate.fitted_to == 'rates' else 'states'}{source}"


def clause_text(clause: Clause) -> str:
    return f"{clause.label}: {clause.text}" if clause.label else clause.text


def families(model: Model) -> list[list[int]]:
    """The clauses of each line."""
    indices = range(len(model.clauses))
    return [list(family) for _, family in groupby(indices, lambda index: model.clauses[index].span.line)]


def folded(model: Model, family: Sequence[int]) -> Iterator[tuple[str, Sequence[int]]]:
    """A text for each clause, or one for them all if they are many."""
    if len(family) <= _LONGEST_UNFOLDED:
        yield from ((clause_text(model.clauses[index]), [index]) for index in family)
    else:
        yield f"{clause_text(model.clauses[family[0]])}, and {len(family) - 1:,} more like it", family


def clause_rows(model: Model, verification: Verification, doubted: Sequence[int] = ()) -> list[ClauseRow]:
    verdicts, rows, suspects = verification.clauses, [], set(doubted)
    for family in families(model):
        for verdict in ("exact", "within", "unproven"):
            for text, indices in folded(model, [i for i in family if verdicts[i].verdict == verdict]):
                worst = max((verdicts[index] for index in indices), key=lambda each: each.delta)
                details = dict.fromkeys(filter(None, (verdicts[index].detail for index in indices)))
                rows.append(
                    _row(text, replace(worst, detail="; ".join(details)), not suspects.isdisjoint(indices))
                )
    return rows + [_row(verdict.label, verdict, False) for verdict in verdicts[len(model.clauses) :]]


def result_rows(result: Result) -> list[ClauseRow]:
    doubted = [index for doubt in result.estimate.doubts for index in doubt.clauses]
    return clause_rows(result.model, result.proof.verification, doubted)


def _row(text: str, verdict: ClauseVerdict, doubted: bool) -> ClauseRow:
    words = f"within {bound_text(verdict.delta)}" if verdict.verdict == "within" else verdict.verdict
    return ClauseRow(text, verdict.verdict, words, verdict.detail, doubted)


def digits_needed(result: Result) -> int:
    """More than usual for stiff data: fast terms then nearly cancel in the slow motion."""
    if result.estimate.fitted_to != "trajectories" or not result.data.runs:
        return DIGITS
    tracks = Tracks.of(tuple(run for run in result.data.runs if len(run.states)), result.model.discrete)
    decades = math.log10(tracks.long_gap / tracks.quickest) if tracks.stiff else 0
    return min(max(round(decades) + 3, DIGITS), 15)


def param_rows(result: Result) -> list[tuple[str, str, str, str]]:
    """Name, value, standard error and flag. The value goes as far as the error's two digits."""
    rows = []
    for name, value in result.params.items():
        error, digits = result.estimate.stderr.get(name, math.nan), 5
        if 0 < error < math.inf and 0 < abs(value) < math.inf:
            digits = min(max(math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2, 3), 8)
        shown = "" if math.isnan(error) else f"{float(f'{error:.2g}'):g}"
        rows.append((name, f"{float(f'{value:.{digits}g}'):.8g}", shown, result.estimate.flags.get(name, "")))
    return rows


def misfit_rows(result: Result) -> list[tuple[str, str, str]]:
    """What was measured, its misfit and its noise level."""
    estimate, rows = result.estimate, []
    for name, misfit in estimate.misfit.items():
        level = estimate.noise.get(name, math.nan)
        noise = f"{100 * level:.3g}%" if result.model.learning.noise == "relative" else f"{level:.3g}"
        rows.append((name + "'" * (estimate.fitted_to == "rates"), f"{misfit:.3g}", noise))
    return rows


def verification_summary(verification: Verification) -> dict[str, Any]:
    return {"ok": verification.ok, "clauses": [asdict(clause) for clause in verification.clauses]}


def summary(result: Result) -> dict[str, Any]:
    model, estimate, printer = result.model, result.estimate, Printer(result.model, digits=None)
    return {
        "kind": "field",
        "states": [state.name for state in model.states],
        "inputs": [signal.name for signal in model.inputs],
        "discrete": model.discrete,
        "equations": {name: printer.text(rate) for name, rate in result.equations.items()},
        "functions": {name: printer.text(function) for name, function in result.functions.items()},
        "params": dict(result.params),
        "stderr": dict(estimate.stderr),
        "flags": dict(estimate.flags),
        "fitted_to": estimate.fitted_to,
        "misfit": dict(estimate.misfit),
        "noise": dict(estimate.noise),
        "initial": [dict(start) for start in estimate.initial],
        **verification_summary(result.proof.verification),
        "doubts": [doubt.message for doubt in estimate.doubts],
        "notes": list(result.notes),
    }
