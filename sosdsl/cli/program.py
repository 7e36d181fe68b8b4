"""From the arguments to an exit status."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Sequence

from sosdsl.cli import console
from sosdsl.cli.arguments import parse_arguments
from sosdsl.errors import Error, Undecided

_INTERRUPTED, _CLOSED_PIPE = 130, 141  # as shells report these signals
_OBJECTS_BETWEEN_COLLECTIONS = 700_000


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command. Without `argv` it takes the process as its own."""
    if argv is None:
        # Imports make objects by the hundred thousand, and none of them is garbage.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        return _run(parse_arguments(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        console.complain("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit
        return _CLOSED_PIPE
    finally:
        if argv is None:
            gc.freeze()


def _run(arguments: Namespace) -> int:
    from sosdsl.cli.commands import COMMANDS

    try:
        return COMMANDS[arguments.command](arguments)
    except MemoryError:
        failure: Error = Undecided("the memory ran out; lower the degree, or use fewer rows")
    except Error as error:
        failure = error
    console.complain(str(failure) if failure.span else f"sosdsl: {failure}")
    if arguments.json:
        span = failure.span
        place = {"file": span.file, "line": span.line, "column": span.column} if span else {}
        console.show_json({"ok": False, "status": failure.exit_status, "error": failure.message, **place})
    return failure.exit_status
