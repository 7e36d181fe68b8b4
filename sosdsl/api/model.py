"""A model, as users hold it."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from sosdsl.deadline import Deadline
from sosdsl.language import edit, read
from sosdsl.language import model as language

if TYPE_CHECKING:
    from sosdsl.api.fit import Fit


class Model(language.Model):
    """States, equations with unknowns, and what is known about them. Make one with `load` or `parse`."""

    def extend(self, text: str) -> "Model":
        """A new model with these statements added."""
        return public(edit.extended(self, text))

    def without(self, *clauses: str) -> "Model":
        """A new model without the clauses that have these labels or texts."""
        return public(edit.without(self, *clauses))

    def fit(
        self,
        data: object = None,
        *,
        solver: str | None = None,
        time_limit: float | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> "Fit":
        """Learns the unknowns, and proves every clause.

        `data` is a path, a DataFrame, a dict of columns or a list of these; by default, the model's `data`
        lines. `solver` names a PICOS solver, and `time_limit` is in seconds. Raises `Infeasible` if it is
        proven that nothing satisfies the clauses, and `Undecided` if neither a fit nor such a proof is found.
        """
        from sosdsl.data.read import read_data

        deadline = Deadline(time_limit)
        runs = read_data(self, data)
        if self.switched:
            from sosdsl.api.switched import fit_switched

            return fit_switched(self, runs, deadline, solver)
        from sosdsl.api.field import FieldFit
        from sosdsl.learn.driver import learn

        return FieldFit(learn(self, runs, solver=solver, deadline=deadline, progress=progress))

    def __repr__(self) -> str:
        states = ", ".join(state.name for state in self.states)
        return f"<sosdsl.Model {self.file}: states {states}; {len(self.clauses)} clauses>"

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        from sosdsl.report.page import fragment, model_content

        return fragment(model_content(self))

    def _repr_latex_(self) -> str | None:
        from sosdsl.report.latex import equations_latex

        equations = {state.name: rate for state, rate in zip(self.states, self.equations, strict=False)}
        return f"$${equations_latex(self, equations, {})}$$" if equations else None


def load(path: str | os.PathLike[str], /, **keywords: object) -> Model:
    """Reads a .dyn file. A keyword sets a `const`, or binds a name to a SymPy expression."""
    return public(read.load_model(path, keywords))


def parse(text: str, /, **keywords: object) -> Model:
    """Reads a model from its text, with keywords as in `load`."""
    return public(read.parse_model(text, keywords=keywords))


def public(model: language.Model) -> Model:
    return model if isinstance(model, Model) else Model(**vars(model))
