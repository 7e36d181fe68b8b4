"""Refusing an output path that would destroy an input."""

import os
from collections.abc import Iterable
from pathlib import Path

from sosdsl.errors import Error
from sosdsl.language.model import Model


def is_model(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".dyn"


def guard_output(path: str | os.PathLike[str], model: Model, others: Iterable[str] = ()) -> None:
    """It may not be a model, one of this model's tables, or one of the `others`."""
    output = Path(path)
    tables = [model.folder / table.path for table in model.tables]
    inputs = [Path(model.file), *tables, *map(Path, others)]
    try:
        if output.is_dir():
            raise Error(f"cannot write {output}: it is a folder")
        if not output.parent.is_dir():
            raise Error(f"cannot write {output}: there is no folder {output.parent}")
        if not output.is_file():
            return
        # A fit file may have been saved far from its model, so a table that is not found goes by its name.
        is_table = any(table.name == output.name and not os.path.exists(table) for table in tables)
        if is_table or is_model(output) or any(os.path.exists(p) and output.samefile(p) for p in inputs):
            raise Error(f"{output} is an input, and would be overwritten; choose another name")
    except OSError as error:
        raise Error(f"cannot write {output}: {error.strerror}") from None
