"""The fit file's envelope: its version, the model's text and the data. Numbers are decimal text."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cattrs.errors import CattrsError

from sosdsl.arrays import Floats
from sosdsl.data.runs import Data, Run
from sosdsl.errors import Error
from sosdsl.files import write_whole
from sosdsl.language.model import Model
from sosdsl.language.read import parse_model

FORMAT = "sosdsl fit"
VERSION = 1
MOST_STORED_NUMBERS = 1_000_000
MOST_BYTES = 200_000_000

_MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    CattrsError,
)


@dataclass(frozen=True)
class Stored:
    """`body` is whatever that `kind` of fit saved, and is not yet checked."""

    kind: str
    model: Model
    data: Data
    body: dict[str, Any]


@contextmanager
def decoding(path: str | os.PathLike[str]) -> Iterator[None]:
    """Whatever goes wrong in making sense of the file is the file's fault."""
    try:
        yield
    except _MALFORMED as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise Error(f"{path} is not a whole fit file: {cause}") from None


def write_fit_file(
    path: str | os.PathLike[str], kind: str, model: Model, data: Data, body: dict[str, Any]
) -> None:
    if sum(run.states.size + run.inputs.size for run in data.runs) > MOST_STORED_NUMBERS:
        data = Data((), (*data.notes, f"The fit file holds no data past {MOST_STORED_NUMBERS:,} values."))
    document = {
        "format": FORMAT,
        "version": VERSION,
        "kind": kind,
        "model": {"file": Path(model.file).name, "text": model.text},
        "data": {"notes": data.notes, "runs": [_encode_run(run) for run in data.runs]},
        "body": body,
    }
    text = json.dumps(document, indent=1, allow_nan=False) + "\n"
    if len(text) > MOST_BYTES:
        raise Error(f"this fit is too large to save: its file would pass {MOST_BYTES // 10**6} MB")
    write_whole(path, text)


def read_fit_file(path: str | os.PathLike[str]) -> Stored:
    try:
        with open(path, "rb") as stream:
            content = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MOST_BYTES:
        raise Error(f"{path} is past the limit of {MOST_BYTES // 10**6} MB for a fit file")
    with decoding(path):
        document = json.loads(content)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise Error(f"{path} is not a fit file; `sosdsl fit model.dyn -o fit.json` writes one")
        if document["version"] != VERSION:
            raise Error(
                f"{path} is of version {document['version']!r:.20}; this sosdsl reads up to {VERSION}"
            )
        model = parse_model(document["model"]["text"], str(document["model"]["file"]), Path(path).parent)
        runs = tuple(_decode_run(run, model) for run in document["data"]["runs"])
        data = Data(runs, tuple(map(str, document["data"]["notes"])))
        return Stored(str(document["kind"]), model, data, dict(document["body"]))


def _encode_run(run: Run) -> dict[str, Any]:
    def text(values: Floats | None) -> str | None:
        return None if values is None else " ".join(map(repr, values.ravel().tolist()))

    return {
        "name": run.name,
        **{key: text(getattr(run, key)) for key in ("times", "states", "inputs", "rates")},
    }


def _decode_run(run: dict[str, Any], model: Model) -> Run:
    def numbers(key: str, *shape: int) -> Floats:
        return np.array(run[key].split(), dtype=float).reshape(shape)

    states = numbers("states", -1, len(model.states))
    times = None if run["times"] is None else numbers("times", len(states))
    rates = None if run["rates"] is None else numbers("rates", *states.shape)
    return Run(str(run["name"]), times, states, numbers("inputs", len(states), len(model.inputs)), rates)
