"""The first paths of a fit to trajectories, which do little more than smooth the data."""

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.learn.field import Field
from sosdsl.learn.noise import Noise
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.problem import PathProblem
from sosdsl.learn.starts import Starts


def loose_paths(
    problem: PathProblem, field: Field, unknowns: Floats, guide: Floats | None = None
) -> PathMisfit:
    """Not yet settled, and with a drift as large as the rates. `guide` fills the unmeasured states."""
    tracks, model, spreads = problem.tracks, problem.model, problem.spreads
    low, high = (ends[: field.states] for ends in problem.reach)
    rows = tracks.filled((low + high) / 2)
    if guide is not None:
        rows = np.where(problem.unmeasured, guide, rows)
    if field.terms.atoms:  # a root or a logarithm may be undefined past a bound
        least, most = np.array([(float(state.low), float(state.high)) for state in model.states]).T
        rows = rows.clip(least + 1e-3 * spreads, most - 1e-3 * spreads)
    mesh, path = tracks.mesh(), np.where(problem.absent[tracks.runs], 0.0, rows)

    noise = Noise.of(model, tracks.states, spreads)
    typical = 1.0 if noise.shape is None else np.sqrt((noise.shape**2).mean(axis=0))
    counts = np.isfinite(tracks.states).sum(axis=0)
    # Coarse samples look rough; stiff data must not be trusted too far, as their first fit holds the noise.
    most = (0.3 if tracks.stiff else 0.1) * spreads
    levels = noise.levels(counts * (np.minimum(problem.roughness, most) / typical) ** 2, counts)
    drift = problem.rate_scales * np.sqrt(tracks.step * np.fmax(problem.paces[1], tracks.step))
    if unknowns.any() and not model.discrete:
        mesh = mesh.suited_to(field.rates_and_jacobians(mesh.points(path[1:]), unknowns)[1])
    starts = Starts(model, tracks)
    return PathMisfit(
        field,
        tracks,
        starts,
        problem.absent,
        spreads,
        problem.floors,
        noise,
        levels,
        spreads if model.discrete else drift,
        mesh,
        path,
        unknowns,
    )
