"""A fit that has equations."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from sosdsl.algebra.layout import Layout
from sosdsl.api.fit import Fit
from sosdsl.api.model import public
from sosdsl.api.outputs import guard_output
from sosdsl.arrays import Floats
from sosdsl.certify import checker
from sosdsl.certify.verdict import Verification
from sosdsl.errors import Error
from sosdsl.fit.result import Result
from sosdsl.language.read import parse_model
from sosdsl.report import outline
from sosdsl.report.terminal import Page, describe_fit

if TYPE_CHECKING:
    import sympy as sp

    from sosdsl.codegen.runtime.stops import Stop
    from sosdsl.codegen.simulator import Simulator


class FieldFit(Fit):
    """Equations that obey their model's clauses, with the proof."""

    def __init__(self, result: Result) -> None:
        estimate = result.estimate
        self.result, self.model, self.data = result, public(result.model), result.data
        self.verification = result.proof.verification
        self.stderr, self.flags = dict(estimate.stderr), dict(estimate.flags)
        self.misfit, self.noise = dict(estimate.misfit), dict(estimate.noise)
        self.initial = [dict(start) for start in estimate.initial]
        self.doubts = tuple(doubt.message for doubt in estimate.doubts)

    def __reduce__(self) -> tuple[Any, ...]:
        return FieldFit, (self.result,)

    @property
    def equations(self) -> dict[str, "sp.Expr"]:
        """The right side for each state, in the user's units."""
        return dict(self.result.equations)

    @property
    def functions(self) -> dict[str, "sp.Expr"]:
        """Each potential, and each `let` that holds a `poly`."""
        return dict(self.result.functions)

    @property
    def params(self) -> dict[str, float]:
        """Each param, and each `let` made of params alone."""
        return dict(self.result.params)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.result.notes

    @cached_property
    def _simulator(self) -> "Simulator":
        from sosdsl.codegen.simulator import Simulator

        self.require_proof()
        return Simulator(self.result.dynamics)

    def f(self, x: ArrayLike, u: ArrayLike | None = None) -> Floats:
        return self._simulator.f(x, u)

    def jacobian(self, x: ArrayLike, u: ArrayLike | None = None) -> Floats:
        return self._simulator.jacobian(x, u)

    def simulate(
        self,
        x0: ArrayLike,
        t: ArrayLike,
        u: ArrayLike | None = None,
        rtol: float = 1e-8,
        atol: ArrayLike | None = None,
    ) -> Floats:
        return self._simulator.simulate(x0, t, u, rtol, atol)

    def run(
        self,
        x0: ArrayLike,
        t: ArrayLike,
        u: ArrayLike | None = None,
        rtol: float = 1e-8,
        atol: ArrayLike | None = None,
    ) -> tuple[Floats, list["Stop"]]:
        return self._simulator.run(x0, t, u, rtol, atol)

    def score(self, data: object = None) -> float:
        from sosdsl.data.read import read_data
        from sosdsl.learn.score import score

        self.require_proof()
        if data is None and not self.data.runs:
            raise Error("this fit holds no data; pass some to `score`")
        return score(self.result, self.data if data is None else read_data(self.model, data))

    def verify(self) -> Verification:
        layout, proof = self.result.layout, self.result.proof
        if not proof.verification.ok:
            return proof.verification
        model = parse_model(layout.model.text, layout.model.file)
        return checker.verify(
            Layout(model, layout.scaling, layout.degree), proof.coefficients, proof.certificates
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        from sosdsl.fit.storage import save_result

        self.require_proof()
        guard_output(path, self.model)
        save_result(path, self.result)

    def source(self) -> str:
        from sosdsl.codegen.module import module_source

        self.require_proof()
        return module_source(
            self.result.dynamics, describe_fit(self.result, Page(width=110, every_digit=True))
        )

    def summary(self) -> dict[str, Any]:
        return outline.summary(self.result)

    def __str__(self) -> str:
        return describe_fit(self.result, Page())

    def __repr__(self) -> str:
        return f"<sosdsl.Fit of {self.model.file}: {outline.origin(self.result)}>"
