"""Everything that the command writes to the terminal."""

import io
import json
import math
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from sosdsl.errors import Error

_TICK = 0.5
# Text from someone else's file must not steer the terminal. Where there is colour, our own codes pass.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CONTROL_BUT_COLOUR = re.compile(r"(?!\x1b\[(?:[012]|(?:1;)?3[1-6])m)" + _CONTROL.pattern)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def has_colour() -> bool:
    return is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")


def width() -> int:
    return max(40, min(shutil.get_terminal_size().columns, 120)) if sys.stdout.isatty() else 100


def show(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print((_CONTROL_BUT_COLOUR if has_colour() else _CONTROL).sub("?", text), flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write the output: {error.strerror}") from None


def show_json(document: dict[str, Any]) -> None:
    show(json.dumps(_finite(document), indent=1))


def complain(text: str) -> None:
    print(_CONTROL.sub("?", text), file=sys.stderr, flush=True)


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress(first: str) -> Iterator[Callable[[str], None]]:
    """On a terminal, keeps the latest message and the time taken on one line, and wipes it at the end."""
    message, began, done = first, time.monotonic(), threading.Event()

    def tell(latest: str) -> None:
        nonlocal message
        message = latest

    def tick() -> None:
        while not done.wait(_TICK):
            line = f"{message} ({time.monotonic() - began:.0f} s)"[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    if not is_terminal(sys.stderr):
        yield tell
        return
    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield tell
    finally:
        done.set()
        ticker.join()
