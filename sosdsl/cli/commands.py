"""One function for each command. Each returns the exit status."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from sosdsl.api.field import FieldFit
from sosdsl.api.fit import open_fit
from sosdsl.api.outputs import is_model
from sosdsl.cli import console, opening
from sosdsl.cli.simulate import simulate
from sosdsl.deadline import Deadline
from sosdsl.errors import Error, Infeasible
from sosdsl.language.hints import counted
from sosdsl.report import outline
from sosdsl.report.terminal import Page, clause_lines, describe_fit


def fit(arguments: Namespace) -> int:
    try:
        fitted = opening.fit_model(arguments)
    except Infeasible as proof:
        if arguments.output and hasattr(proof, "save"):
            path = Path(arguments.output)
            path = path.with_suffix(".refutation.json") if path.is_file() else path  # it may hold a good fit
            proof.save(path)
            console.complain(f"wrote the refutation to {path}")
        raise
    if arguments.output:
        fitted.save(arguments.output)
    if arguments.json:
        console.show_json({"ok": True, **fitted.summary()})
        return 0
    console.show(describe_fit(fitted.result, _page()) if isinstance(fitted, FieldFit) else str(fitted))
    if arguments.output:
        console.show(f"\nwrote {arguments.output}")
    return 0


def check(arguments: Namespace) -> int:
    from sosdsl.data.read import read_data

    with console.progress("checking"):
        model = opening.open_model(arguments)
        data = read_data(model, arguments.data)
        if model.switched:
            from sosdsl.api.switched import describe_switched

            text = describe_switched(model, data)
            summary = {"kind": "switched", "description": text}
        else:
            from sosdsl.report.check import check, describe_check

            checked = check(model, data)
            text, summary = (
                describe_check(model, data, checked, _page()),
                {"kind": "field", **asdict(checked)},
            )
    if arguments.json:
        console.show_json({"ok": True, **summary})
    else:
        console.show(text)
    return 0


def verify(arguments: Namespace) -> int:
    if is_model(arguments.file):
        raise Error(f"`sosdsl verify` takes a fit file; `sosdsl fit {arguments.file} -o fit.json` writes one")
    with console.progress("verifying"):
        opened = open_fit(arguments.file)
        verification = opening.verification_of(opened, arguments)
    if arguments.json:
        console.show_json(outline.verification_summary(verification))
    else:
        page, failed = _page(), sum(clause.verdict == "unproven" for clause in verification.clauses)
        outcome = "every certificate holds" if verification.clauses else "the model has no clauses to check"
        outcome = (
            page.paint(f"FAILED: {counted(failed, 'clause')} unproven", "unproven") if failed else outcome
        )
        lines = clause_lines(outline.clause_rows(opened.model, verification), page)
        console.show("\n".join([*lines, f"{arguments.file}: {outcome}"]))
    return 0 if verification.ok else 1


def compile_module(arguments: Namespace) -> int:
    from sosdsl.codegen.module import save_module

    save_module(arguments.output, opening.proven_fit(arguments).source())
    return _wrote(arguments)


def report(arguments: Namespace) -> int:
    deadline = Deadline(arguments.time_limit)

    def seconds_left() -> float | None:
        return arguments.time_limit and max(deadline.remaining, 1e-9)

    fitted, refits = opening.proven_fit(arguments), None
    with console.progress("drawing") as tell:
        if arguments.bootstrap is not None:
            refits = fitted.bootstrap(
                arguments.bootstrap,
                seed=arguments.seed,
                solver=arguments.solver,
                time_limit=seconds_left(),
                progress=tell,
            )
        fitted.report(
            arguments.output,
            bootstrap=refits,
            ladder=arguments.ladder,
            solver=arguments.solver,
            time_limit=seconds_left(),
            progress=tell,
        )
    return _wrote(arguments)


def _wrote(arguments: Namespace) -> int:
    if arguments.json:
        console.show_json({"ok": True, "output": arguments.output})
    else:
        console.complain(f"wrote {arguments.output}")
    return 0


def _page() -> Page:
    return Page(console.width(), console.has_colour())


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "fit": fit,
    "check": check,
    "verify": verify,
    "compile": compile_module,
    "simulate": simulate,
    "report": report,
}
