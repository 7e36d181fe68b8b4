"""A fit, as users hold it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any

import sympy as sp
from numpy.typing import ArrayLike

from sosdsl.api.model import Model, public
from sosdsl.api.outputs import guard_output
from sosdsl.arrays import Floats, Indices
from sosdsl.certify.verdict import Verification
from sosdsl.data.runs import Data
from sosdsl.deadline import Deadline
from sosdsl.errors import Error
from sosdsl.files import write_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sosdsl.api.bootstrap import Bootstrap
    from sosdsl.api.switched import Refuted
    from sosdsl.codegen.runtime.stops import Stop


class Unproven(Error):
    """A saved fit's certificates do not hold."""

    exit_status = 1


class Fit(ABC):
    """What `Model.fit` returns: a `FieldFit`, or for a `switched` model a `SwitchedFit`.

    The main results of both are declared here, so that a type checker needs no `isinstance` to read them.
    """

    model: Model
    data: Data

    stderr: dict[str, float]
    flags: dict[str, str]
    misfit: dict[str, float]
    noise: dict[str, float]
    initial: list[dict[str, float]]
    doubts: tuple[str, ...]

    if TYPE_CHECKING:

        @property
        def equations(self) -> dict[str, sp.Expr]: ...
        @property
        def functions(self) -> dict[str, sp.Expr]: ...
        @property
        def params(self) -> dict[str, float]: ...

    matrices: Floats
    modes: Indices

    @property
    def states(self) -> tuple[str, ...]:
        return tuple(state.name for state in self.model.states)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(signal.name for signal in self.model.inputs)

    @property
    @abstractmethod
    def notes(self) -> tuple[str, ...]:
        """What was chosen, and what is worth knowing about the data and the clauses."""

    @abstractmethod
    def f(self, x: ArrayLike, u: ArrayLike | None = None) -> Floats:
        """The right sides at one point, (n,), or at many, (k, n)."""

    @abstractmethod
    def jacobian(self, x: ArrayLike, u: ArrayLike | None = None) -> Floats:
        """The derivatives of `f` by the states: (n, n), or (k, n, n)."""

    @abstractmethod
    def simulate(
        self, x0: ArrayLike, t: ArrayLike, u: ArrayLike | None = None, *args: Any, **options: Any
    ) -> Floats:
        """The states at the times `t`, from one start or many at `t[0]`. `u` has a row for each time."""

    @abstractmethod
    def run(
        self, x0: ArrayLike, t: ArrayLike, u: ArrayLike | None = None, *args: Any, **options: Any
    ) -> tuple[Floats, list["Stop"]]:
        """As `simulate`, but returns the trajectories that blew up instead of warning of them."""

    @abstractmethod
    def score(self, data: object = None) -> float:
        """The mean R² of the runs, each simulated from its first row; by default, of those fitted."""

    @abstractmethod
    def verify(self) -> Verification:
        """Rebuilds the conditions from the model's text, and checks the certificates exactly."""

    @abstractmethod
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fit file."""

    @abstractmethod
    def source(self) -> str:
        """The text of the Numba module."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The results as plain data."""

    @cached_property
    def verification(self) -> Verification:
        """The outcome of the first check."""
        return self.verify()

    def require_proof(self) -> None:
        if not self.verification.ok:
            failed = [str(clause) for clause in self.verification.clauses if clause.verdict == "unproven"]
            raise Unproven("\n  ".join(["this fit's certificates do not hold:", *failed]))

    def compile(self, path: str | os.PathLike[str]) -> ModuleType:
        """Writes the Numba module, and returns it imported."""
        from sosdsl.codegen.module import write_module

        guard_output(path, self.model)
        return write_module(path, self.source())

    def bootstrap(
        self,
        n: int = 200,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
        solver: str | None = None,
        time_limit: float | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> "Bootstrap":
        """`n` certified refits to resampled data. joblib runs them; the result depends on `seed` alone."""
        from sosdsl.api.bootstrap import resample
        from sosdsl.api.field import FieldFit

        if not isinstance(self, FieldFit):
            raise Error("a switched fit bounds its errors and has no model of noise, so it has no bootstrap")
        self.require_proof()
        return resample(self.result, n, seed, n_jobs, solver, Deadline(time_limit), progress or _silent)

    def plot(self, bootstrap: "Bootstrap | None" = None) -> "Figure":
        """The data beside the model, and the state space. `bootstrap` adds its bands."""
        from sosdsl.api.display import galleries_of
        from sosdsl.report.panels import compose

        if panels := [panel for gallery in galleries_of(self, bootstrap) for panel in gallery.panels]:
            return compose(panels)
        raise Error("this fit holds no data, so there is nothing to plot")

    def plot_ladder(self) -> "Figure":
        """The field as each clause is added, with the misfit that each costs. It refits for every picture."""
        from sosdsl.api.display import ladder_of
        from sosdsl.report.panels import compose

        if panels := [panel for gallery in ladder_of(self, _silent) for panel in gallery.panels]:
            return compose(panels, across=5, scale=0.8)
        raise Error("a ladder takes a fit that has clauses, unknowns and data")

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        bootstrap: "Bootstrap | None" = None,
        ladder: bool = True,
        solver: str | None = None,
        time_limit: float | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        """Writes one page of HTML that needs nothing else. `solver` and `time_limit` are the ladder's."""
        from sosdsl.api.display import content_of, galleries_of, ladder_of
        from sosdsl.report.page import page

        guard_output(path, self.model)
        tell = progress or _silent
        galleries = galleries_of(self, bootstrap) + (
            ladder_of(self, tell, solver, time_limit) if ladder else []
        )
        tell("drawing")
        write_whole(path, page(content_of(self, bootstrap), galleries))

    def latex(self) -> str:
        """The equations, or the matrices, as an `aligned` environment."""
        from sosdsl.api.display import latex_of

        return latex_of(self)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def _repr_html_(self) -> str:
        from sosdsl.api.display import content_of
        from sosdsl.report.page import fragment

        return fragment(content_of(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def _silent(message: str) -> None:
    pass


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Opens a saved fit. If its certificates fail, `verify` says which, and it refuses to be used.

    A file that holds the refutation of a switched model raises that `Infeasible` again.
    """
    opened = open_fit(path)
    if isinstance(opened, Fit):
        return opened
    verification = opened.verify()
    raise opened if verification.ok else Unproven(f"{path} holds a refutation that fails:\n  {verification}")


def open_fit(path: str | os.PathLike[str]) -> "Fit | Refuted":
    from sosdsl.fit.file import decoding, read_fit_file

    stored = read_fit_file(path)
    stored = replace(stored, model=public(stored.model))
    if stored.model.switched:
        from sosdsl.api.switched import load_switched

        with decoding(path):
            return load_switched(stored)
    from sosdsl.api.field import FieldFit
    from sosdsl.fit.storage import load_result

    return FieldFit(load_result(path, stored))
