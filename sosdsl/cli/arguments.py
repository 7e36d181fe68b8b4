"""The commands' arguments and help. Nothing heavy is imported here."""

import argparse
import math
import re
from collections.abc import Sequence
from typing import Any

import sosdsl

_ENDING = """examples:
  sosdsl fit disease.dyn -o fit.json
  sosdsl simulate fit.json --from 0.7,0.3 --until 20
  sosdsl report fit.json -o report.html
  sosdsl fit --help

exit status:
  0  done
  1  it is proven that no model satisfies the clauses, or a certificate fails
  2  bad input
  3  undecided: no certificate was found, time ran out, or a simulation blew up"""
_SIGNED_OPTIONS = ("--from", "--until", "--start", "--step", "--time-limit")
_EITHER = "a fit file, or a .dyn file to fit first"


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    words: list[str] = []
    for word in argv:
        # argparse would take -1,2 for an option.
        if words and words[-1] in _SIGNED_OPTIONS and re.match(r"-[\d.]", word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    parser = build_parser()
    if not words:
        parser.exit(2, parser.format_help())
    return parser.parse_args(words)


def build_parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    parser = argparse.ArgumentParser("sosdsl", description=sosdsl.__doc__, epilog=_ENDING, **style)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, file: str, *examples: str) -> argparse.ArgumentParser:
        ending = "\n".join(["examples:", *(f"  sosdsl {name} {example}" for example in examples)])
        sub = commands.add_parser(
            name, help=purpose, description=f"{purpose}.".capitalize(), epilog=ending, **style
        )
        sub.add_argument("file", metavar="FILE", help=file)
        sub.add_argument(
            "--data",
            action="append",
            metavar="TABLE",
            help="a table in place of the model's `data`; repeat for more",
        )
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        sub.set_defaults(output=None, input=None, solver=None, time_limit=None)
        if name not in ("check", "verify"):
            sub.add_argument("--solver", metavar="NAME", help="a PICOS solver, such as cvxopt or mosek")
            sub.add_argument(
                "--time-limit", type=_number, metavar="S", help="give up fitting after S seconds"
            )
        return sub

    fit = command(
        "fit",
        "learn the equations, and prove each clause",
        "a .dyn file",
        "disease.dyn",
        "disease.dyn --data run1.csv --data run2.csv -o fit.json",
    )
    fit.add_argument("-o", "--output", metavar="FIT.json", help="save the fit")
    command("check", "check a model and its data without solving", "a .dyn file", "disease.dyn")
    command("verify", "check a saved fit's certificates exactly, with no solver", "a fit file", "fit.json")
    module = command(
        "compile", "write a module that simulates a fit", _EITHER, "fit.json -o disease_model.py"
    )
    module.add_argument("-o", "--output", metavar="MODULE.py", required=True, help="the module to write")
    _add_simulation(
        command(
            "simulate",
            "integrate a fit, and write the states as a table",
            _EITHER,
            "fit.json --from 0.7,0.3 --until 20",
            "fit.json --from x=-1,v=0 --input force.csv -o forecast.csv",
        )
    )
    report = command(
        "report", "write one page of equations and plots", _EITHER, "fit.json -o report.html --bootstrap 100"
    )
    report.add_argument("-o", "--output", metavar="PAGE.html", required=True, help="the page to write")
    report.add_argument("--bootstrap", type=int, metavar="N", help="draw 90%% bands from N refits")
    report.add_argument("--seed", type=int, default=0, help="of the refits (default: 0)")
    report.add_argument(
        "--no-ladder", dest="ladder", action="store_false", help="do not refit as each clause is added"
    )
    return parser


def _add_simulation(simulate: argparse.ArgumentParser) -> None:
    add = simulate.add_argument
    add(
        "--from", dest="starts", action="append", required=True, metavar="X0", help="a start; repeat for more"
    )
    add("--until", type=_number, metavar="T", help="the last time (default: that of --input)")
    add("--start", type=_number, metavar="T", help="the first time (default: 0, or that of --input)")
    add("--step", type=_number, metavar="DT", help="the time between rows")
    add("--input", metavar="TABLE", help="the inputs, each held from one row to the next")
    add("--seed", type=int, default=0, help="of the modes, where a Markov chain picks them (default: 0)")
    add("-o", "--output", metavar="OUT.csv", help="write the table here instead of printing it")


class _Version(argparse.Action):
    """Looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"sosdsl {sosdsl.__version__}")
        parser.exit()


def _number(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a finite number")
