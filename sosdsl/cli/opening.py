"""Opening a command's file, once it is clear that the output can be written and would destroy no input."""

from argparse import Namespace
from pathlib import Path

from sosdsl.api.fit import Fit, Unproven, load_fit
from sosdsl.api.model import Model, load
from sosdsl.api.outputs import guard_output, is_model
from sosdsl.certify.verdict import Verification
from sosdsl.cli import console
from sosdsl.errors import Error


def open_model(arguments: Namespace) -> Model:
    if Path(arguments.file).suffix.lower() in (".json", ".csv", ".tsv", ".xlsx"):
        raise Error(
            f"`sosdsl {arguments.command}` takes a model, a .dyn file, and {arguments.file} is not one"
        )
    model = load(arguments.file)
    _guard_output(arguments, model)
    return model


def fit_model(arguments: Namespace) -> Fit:
    with console.progress("fitting") as tell:
        model = open_model(arguments)
        return model.fit(
            arguments.data, solver=arguments.solver, time_limit=arguments.time_limit, progress=tell
        )


def proven_fit(arguments: Namespace) -> Fit:
    """The saved fit, or a new one of the model. Its doubts are told here, since it will not be printed."""
    if is_model(arguments.file):
        fit = fit_model(arguments)
    else:
        fit = load_fit(arguments.file)
        _guard_output(arguments, fit.model)
        if arguments.data and not (verification := verification_of(fit, arguments)).ok:
            raise Unproven(f"{arguments.file} does not explain these data:\n  {verification}")
    fit.require_proof()
    for doubt in () if fit.model.switched else fit.doubts:
        console.complain(f"WARNING: {doubt}")
    return fit


def verification_of(opened: object, arguments: Namespace) -> Verification:
    """`--data` beside a fit file serves only a switched fit, whose claim is about the data."""
    if isinstance(opened, Fit) and not opened.model.switched:
        if arguments.data:
            raise Error(f"{arguments.file} is fitted already; to fit other data, give the .dyn file")
        return opened.verification
    from sosdsl.api.switched import Refuted, SwitchedFit

    assert isinstance(opened, SwitchedFit | Refuted)
    return opened.verify(arguments.data)


def _guard_output(arguments: Namespace, model: Model) -> None:
    if arguments.output is not None:
        inputs = (arguments.file, arguments.input, *(arguments.data or ()))
        guard_output(arguments.output, model, filter(None, inputs))
