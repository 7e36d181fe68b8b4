"""Learn dynamical systems that provably obey what you know about them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sosdsl.errors import Error, Infeasible, Undecided

__all__ = [
    "Bootstrap",
    "Error",
    "FieldFit",
    "Fit",
    "Infeasible",
    "Model",
    "SwitchedFit",
    "Undecided",
    "load",
    "load_fit",
    "parse",
]
__version__: str

_HOMES = {
    "Bootstrap": "bootstrap",
    "FieldFit": "field",
    "Fit": "fit",
    "load_fit": "fit",
    "Model": "model",
    "load": "model",
    "parse": "model",
    "SwitchedFit": "switched",
}

if TYPE_CHECKING:
    from sosdsl.api.bootstrap import Bootstrap
    from sosdsl.api.field import FieldFit
    from sosdsl.api.fit import Fit, load_fit
    from sosdsl.api.model import Model, load, parse
    from sosdsl.api.switched import SwitchedFit
else:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name: str) -> Any:
        """SymPy is imported on first use, so that `sosdsl --help` does not wait for it."""
        if name == "__version__":
            return import_module("importlib.metadata").version("sosdsl")
        if name not in _HOMES:
            raise AttributeError(f"module 'sosdsl' has no attribute {name!r}")
        return getattr(import_module(f"sosdsl.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
