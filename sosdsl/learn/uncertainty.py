"""Standard errors of the params and of their lets, from the curvature of the fit and its residuals."""

import numpy as np
import sympy as sp

from sosdsl.algebra.numeric import evaluate
from sosdsl.arrays import Floats
from sosdsl.language.model import Model
from sosdsl.language.unknown import Unknown
from sosdsl.learn.misfit import Misfit, persistences, relative_variances, standardised
from sosdsl.learn.squares import stacked

_FLAT = 1e-6  # a singular value of the scaled problem that is no more than its rounding
_VAGUE = 100  # a standard error this many times the param's value and its natural size says nothing
_AT_BOUND = 1e-3  # standard errors


def standard_errors(
    misfit: Misfit, directions: Floats, variances: Floats, sizes: Floats
) -> tuple[dict[str, float], dict[str, str]]:
    """Errors and flags by name. `variances` are the prior's along each direction, infinite for none."""
    model = misfit.field.layout.model
    if not model.params:
        return {}, {}
    count, values = len(model.params), misfit.unknowns
    columns = np.arange(directions.shape[1])
    rows = np.vstack(
        [stacked(misfit.linearised(directions).parts, columns)[:, :-1], np.diag(variances**-0.5)]
    )
    lengths = np.linalg.norm(rows, axis=0)
    lengths = np.where(lengths > 0, lengths, 1.0)
    _, singular, axes = np.linalg.svd(rows / lengths, full_matrices=False)
    effects, flat = directions[:count] / lengths @ axes.T, singular < _FLAT
    # The curvature takes errors to be independent and alike. The residuals may show that they are not.
    errors, flags, shown = {}, {}, relative_variances(misfit) * persistences(misfit)
    for name, gradient in _gradients(model, values).items():
        along = gradient @ effects
        error = float(np.linalg.norm(along[~flat] / singular[~flat]))
        parts = np.linalg.norm(gradient[:, None] * effects)
        natural = abs(gradient) @ np.maximum(abs(values), sizes)[:count]
        if np.linalg.norm(along[flat]) > 1e-3 * parts or not error <= _VAGUE * natural:
            error, flags[name] = np.inf, "not identifiable"
        elif error > 0:
            shift = axes[~flat].T @ (along / np.maximum(singular, _FLAT) ** 2)[~flat] / error
            error *= _widening(misfit, shown, directions @ (shift / lengths))
        errors[name] = error
    for param, value, size in zip(model.params, values, sizes, strict=False):
        gap, error = min(value - float(param.low), float(param.high) - value), errors[param.name]
        if param.name not in flags and gap <= max(_AT_BOUND * error, 1e-9 * size):
            flags[param.name] = "at its bound"
    return errors, flags


def _widening(misfit: Misfit, variances: Floats, shift: Floats) -> float:
    """The sandwich formula's factor, for an estimate that `shift` moves by one standard error."""
    if (variances == 1).all():
        return 1.0
    ahead, behind = (standardised(misfit.at(misfit.unknowns + step * shift)) for step in (0.1, -0.1))
    influence = np.nan_to_num(ahead - behind, posinf=0, neginf=0) ** 2
    return float(np.sqrt(max(np.average(variances, weights=influence), 1.0))) if influence.any() else 1.0


def _gradients(model: Model, unknowns: Floats) -> dict[str, Floats]:
    symbols = [param.symbol for param in model.params]
    values = {symbol: np.array([value]) for symbol, value in zip(symbols, unknowns, strict=False)}
    named: dict[str, sp.Expr] = {symbol.name: symbol for symbol in symbols}
    for name, let in model.lets.items():
        if let.free_symbols and let.free_symbols <= set(symbols) and not let.has(Unknown):
            named[name] = let
    return {
        name: np.array(
            [evaluate(let.diff(symbol), values, 1)[0] if let.has(symbol) else 0.0 for symbol in symbols]
        )
        for name, let in named.items()
    }
