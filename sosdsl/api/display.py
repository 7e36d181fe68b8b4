"""Which of the report's parts show each kind of fit."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from sosdsl.api.field import FieldFit
from sosdsl.api.fit import Fit
from sosdsl.errors import Error
from sosdsl.language.hints import counted
from sosdsl.report import latex, outline, page
from sosdsl.report.bands import FEWEST_DRAWS, LEVEL

if TYPE_CHECKING:
    from sosdsl.api.bootstrap import Bootstrap
    from sosdsl.report.panels import Gallery


def content_of(fit: Fit, bootstrap: "Bootstrap | None" = None) -> page.Content:
    if isinstance(fit, FieldFit):
        if bootstrap is None:
            return page.field_content(fit.result, {}, ())
        note = f"Intervals and bands come from {counted(len(bootstrap), 'certified refit')}"
        note += f"; {bootstrap.redrawn:,} more failed, and were drawn again" * bool(bootstrap.redrawn)
        note += f". That is too few for {LEVEL:.0%}, so they are too narrow" * (len(bootstrap) < FEWEST_DRAWS)
        return page.field_content(fit.result, bootstrap.intervals(), [note])
    from sosdsl.api.switched import SwitchedFit
    from sosdsl.switched import text

    assert isinstance(fit, SwitchedFit)
    details = "\n\n".join([*text.describe_switching(fit.system), text.describe_errors(fit.errors)])
    uses = np.bincount(fit.modes, minlength=len(fit.matrices)).tolist()
    return page.switched_content(fit.model, fit.matrices, uses, fit.verification, details, fit.notes)


def latex_of(fit: Fit) -> str:
    if isinstance(fit, FieldFit):
        return latex.equations_latex(
            fit.model, fit.equations, fit.functions, outline.digits_needed(fit.result)
        )
    return latex.matrices_latex(fit.model, fit.matrices)


def galleries_of(fit: Fit, bootstrap: "Bootstrap | None") -> list["Gallery"]:
    fit.require_proof()
    if bootstrap is not None and not _is_resampled_from(bootstrap, fit):
        raise Error("`bootstrap` takes what this fit's own `bootstrap(n)` returns")
    if isinstance(fit, FieldFit):
        from sosdsl.report.pictures import field_galleries

        return field_galleries(fit.result, [refit.result for refit in bootstrap or ()])
    from sosdsl.report.modes import mode_galleries

    return mode_galleries(fit.model, fit.data, fit.matrices, fit.modes)


def _is_resampled_from(bootstrap: "Bootstrap", fit: Fit) -> bool:
    if not hasattr(bootstrap, "intervals"):
        return False
    refit = bootstrap[0]
    return (refit.model.text, _measurements(refit)) == (fit.model.text, _measurements(fit))


def _measurements(fit: Fit) -> list[bytes]:
    tables = (table for run in fit.data.runs for table in (run.times, run.states, run.inputs, run.rates))
    return [np.nan_to_num(table).tobytes() for table in tables if table is not None]


def ladder_of(
    fit: Fit, progress: Callable[[str], None], solver: str | None = None, time_limit: float | None = None
) -> list["Gallery"]:
    if not isinstance(fit, FieldFit):
        return []
    from sosdsl.report.ladder import climb, ladder_gallery

    fit.require_proof()
    return [ladder_gallery(fit.result, climb(fit.result, progress, solver, time_limit))]
