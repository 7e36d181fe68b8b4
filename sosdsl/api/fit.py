"""A fit, as users hold it."""

import os
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING

import sympy as sp
from numpy.typing import ArrayLike

from sosdsl.algebra.layout import Layout
from sosdsl.arrays import Floats
from sosdsl.certify import checker
from sosdsl.certify.verdict import Verification
from sosdsl.errors import Error
from sosdsl.fit.result import Result
from sosdsl.language.read import parse_model

if TYPE_CHECKING:
    from sosdsl.api.switched import SwitchedFit
    from sosdsl.codegen.simulator import Simulator


class Fit:
    """Equations that obey their model's clauses, with the proof."""

    def __init__(self, result: Result) -> None:
        self.result = result

    @property
    def equations(self) -> dict[str, sp.Expr]:
        """The right side for each state, in the user's units."""
        return dict(self.result.equations)

    @property
    def functions(self) -> dict[str, sp.Expr]:
        """Each potential, and each `let` that holds a `poly`."""
        return dict(self.result.functions)

    @property
    def params(self) -> dict[str, float]:
        return dict(self.result.params)

    @property
    def stderr(self) -> dict[str, float]:
        """The standard error of each of `params`; infinite where the data do not identify it."""
        return dict(self.result.estimate.stderr)

    @property
    def initial(self) -> list[dict[str, float]]:
        """Each run's fitted start."""
        return [dict(start) for start in self.result.estimate.initial]

    @cached_property
    def _simulator(self) -> "Simulator":
        from sosdsl.codegen.simulator import Simulator

        return Simulator(self.result.dynamics)

    def f(self, x: ArrayLike, u: ArrayLike | None = None) -> Floats:
        """The right sides at one point, (n,), or at many, (k, n)."""
        return self._simulator.f(x, u)

    def jacobian(self, x: ArrayLike, u: ArrayLike | None = None) -> Floats:
        return self._simulator.jacobian(x, u)

    def simulate(
        self,
        x0: ArrayLike,
        t: ArrayLike,
        u: ArrayLike | None = None,
        rtol: float = 1e-8,
        atol: float | None = None,
    ) -> Floats:
        """The states at the times `t`, from one start or many at `t[0]`. `u` has a row for each time."""
        return self._simulator.simulate(x0, t, u, rtol, atol)

    def score(self, data: object = None) -> float:
        """The mean R² of the runs, each simulated from its first row; by default, of those fitted."""
        from sosdsl.data.read import read_data
        from sosdsl.learn.score import score

        return score(self.result, self.result.data if data is None else read_data(self.result.model, data))

    def verify(self) -> Verification:
        """Rebuilds the conditions from the model's text, and checks the certificates exactly."""
        layout, proof = self.result.layout, self.result.proof
        if not proof.verification.ok:
            return proof.verification
        model = parse_model(layout.model.text, layout.model.file)
        return checker.verify(
            Layout(model, layout.scaling, layout.degree), proof.coefficients, proof.certificates
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        from sosdsl.fit.storage import save_result

        save_result(path, self.result)

    def compile(self, path: str | os.PathLike[str]) -> ModuleType:
        """Writes the Numba module, and returns it imported."""
        from sosdsl.codegen.module import module_source, write_module

        verification = self.result.proof.verification
        if not verification.ok:
            raise Error(f"this fit's certificates do not hold:\n{verification}")
        heading = "\n".join(f"{name}' = {rate}" for name, rate in self.equations.items())
        return write_module(path, module_source(self.result.dynamics, f"{heading}\n\n{verification}"))


def load_fit(path: str | os.PathLike[str]) -> "Fit | SwitchedFit":
    """Opens a saved fit. Its certificates are checked on the way: see `verify` for the outcome."""
    from sosdsl.fit.file import decoding, read_fit_file
    from sosdsl.fit.storage import load_result

    stored = read_fit_file(path)
    if not stored.model.switched:
        return Fit(load_result(path, stored))
    from sosdsl.api.switched import load_switched

    with decoding(path):
        return load_switched(stored)
