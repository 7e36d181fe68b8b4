"""Writing a system as a Python module that stands alone."""

import hashlib
import os
import sys
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from sosdsl.files import write_whole


def write_module(path: str | os.PathLike[str], source: str) -> ModuleType:
    """Writes `source` to `path`, and returns it imported."""
    write_whole(path, source)
    file = Path(path).absolute()
    # Python trusts bytecode while the source keeps its size and its time in whole seconds.
    if file.suffix == ".py":
        Path(cache_from_source(str(file))).unlink(missing_ok=True)
    # The file's own name could shadow another module, or an earlier model that is still in use.
    digest = hashlib.sha256(os.fsencode(file) + source.encode()).hexdigest()[:16]
    module = ModuleType(f"sosdsl_model_{digest}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec"), module.__dict__)
    return module
