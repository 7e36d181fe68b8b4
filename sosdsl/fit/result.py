"""A fitted model: exact coefficients, their proof, and what the data said."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from sosdsl.algebra.layout import Layout
from sosdsl.certify.proof import Proof
from sosdsl.clauses.lower import lower
from sosdsl.codegen.dynamics import Dynamics
from sosdsl.data.runs import Data
from sosdsl.fit.estimate import Estimate
from sosdsl.fit.expressions import Expressions
from sosdsl.language.model import Gradient, Hamiltonian, Model
from sosdsl.language.unknown import Unknown


@dataclass(frozen=True, eq=False)
class Result:
    layout: Layout
    proof: Proof
    data: Data
    estimate: Estimate

    @property
    def model(self) -> Model:
        return self.layout.model

    @cached_property
    def _expressions(self) -> Expressions:
        return Expressions(self.layout, self.proof.coefficients)

    @cached_property
    def equations(self) -> dict[str, sp.Expr]:
        pairs = zip(self.model.states, self.model.equations, strict=True)
        return {state.name: self._expressions.as_written(rate) for state, rate in pairs}

    @cached_property
    def params(self) -> dict[str, float]:
        """The params, then each `let` that is made of params alone; NaN where that is undefined."""
        symbols = self.layout.params
        values = {symbol.name: float(self.proof.values[index]) for symbol, index in symbols.items()}
        for name, let in self.model.lets.items():
            if let.free_symbols and let.free_symbols <= set(symbols) and not let.has(Unknown):
                value = self._expressions.as_written(let)
                values[name] = float(value) if value.is_real else float("nan")
        return values

    @cached_property
    def functions(self) -> dict[str, sp.Expr]:
        """Each `let` that holds a poly, and each potential."""
        found = {
            name: self._expressions.as_written(let)
            for name, let in self.model.lets.items()
            if let.has(Unknown)
        }
        for clause in self.model.clauses:
            if isinstance(statement := clause.statement, Gradient | Hamiltonian):
                given = statement.potential
                found[statement.name] = (
                    self._expressions.potential(statement)
                    if given is None
                    else self._expressions.as_written(given)
                )
        return found

    @cached_property
    def dynamics(self) -> Dynamics:
        model, scaling = self.model, self.layout.scaling
        return Dynamics(
            model.state_symbols,
            tuple(signal.symbol for signal in model.inputs),
            tuple(map(self._expressions.for_floats, model.states, model.equations, strict=True)),
            model.discrete,
            tuple(scaling.scales[: len(model.states)].tolist()),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What was chosen, and what the user should know about the clauses and their certificates."""
        about_clauses = [f"{c.label}: {c.meaning.note}" for c in lower(self.layout).claims if c.meaning.note]
        return (*self.data.notes, *self.estimate.notes, *self.proof.notes, *about_clauses)
