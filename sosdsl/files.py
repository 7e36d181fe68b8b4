"""Writing an output file so that a failure leaves the earlier one whole."""

import os
import uuid
from pathlib import Path

from sosdsl.errors import Error


def write_whole(path: str | os.PathLike[str], text: str) -> None:
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
            target.write_text(text, encoding="utf-8", errors="backslashreplace")
        else:
            _replace(target.resolve(), text)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from error
    except ValueError as error:  # a NUL in the path
        raise Error(f"cannot write {os.fspath(path)!r}: {error}") from error


def _replace(target: Path, text: str) -> None:
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
