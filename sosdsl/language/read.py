"""Reading a model from text or from a file."""

import os
from collections.abc import Mapping
from pathlib import Path

from sosdsl.errors import Error
from sosdsl.language import limits
from sosdsl.language.build import build_model
from sosdsl.language.keywords import with_keywords
from sosdsl.language.model import Model
from sosdsl.language.syntax import Source


def parse_model(
    text: str,
    file: str = "<text>",
    folder: str | os.PathLike[str] | None = None,
    keywords: Mapping[str, object] | None = None,
) -> Model:
    """`file` names the text in messages. `data` paths start from `folder`, by default the current one."""
    if not isinstance(text, str):
        raise Error(f"a model's text is a str, not {type(text).__name__}; use `load` for a file")
    source = Source(text, file)
    if keywords:
        source = Source(with_keywords(source, keywords), file)
    return build_model(source, Path(folder or "").absolute())


def load_model(path: str | os.PathLike[str], keywords: Mapping[str, object] | None = None) -> Model:
    try:
        with open(path, encoding="utf-8-sig") as stream:
            text = stream.read(limits.CHARACTERS + 1)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise Error(f"cannot read {path}: it is not UTF-8 text; save it as UTF-8") from None
    return parse_model(text, str(path), Path(path).parent, keywords)
