"""The first paths of a fit to trajectories, which do little more than smooth the data."""

from dataclasses import replace

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.learn.field import Field
from sosdsl.learn.noise import Noise
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.problem import PathProblem
from sosdsl.learn.starts import Starts
from sosdsl.learn.tracks import Tracks

_FOLDS, _MOST_PIECES = 3.0, 100  # e-folds in a link at first, and links between two rows


def loose_paths(
    problem: PathProblem, field: Field, unknowns: Floats, guide: Floats | None = None
) -> PathMisfit:
    """Not yet settled, and with a drift as large as the rates. `guide` fills the unmeasured states."""
    tracks, model, spreads = problem.tracks, problem.model, problem.spreads
    low, high = (ends[: field.states] for ends in problem.reach)
    rows = tracks.filled((low + high) / 2)
    if tracks.relative:
        missing = np.isnan(tracks.states) & tracks.positive
        rows[missing] = np.exp(tracks.logarithms.filled(np.log(abs(high) + 1e-300))[missing])
    if guide is not None:
        rows = np.where(problem.unmeasured, guide, rows)
    if field.terms.atoms:  # a root or a logarithm may be undefined past a bound
        least, most = np.array([(float(state.low), float(state.high)) for state in model.states]).T
        margins = np.where(tracks.relative & (rows > least), 0.0, 1e-3 * spreads)
        rows = rows.clip(least + margins, most - 1e-3 * spreads)
    mesh, path = tracks.mesh(), np.where(problem.absent[tracks.runs], 0.0, rows)

    noise = Noise.of(model, tracks.states, spreads)
    typical = 1.0 if noise.shape is None else np.sqrt((noise.shape**2).mean(axis=0))
    counts = np.isfinite(tracks.states).sum(axis=0)
    # Coarse samples look rough; stiff data must not be trusted too far, as their first fit holds the noise.
    most = 0.3 if tracks.stiff else 0.1
    levels = noise.levels(counts * (np.minimum(problem.roughness, most * spreads) / typical) ** 2, counts)
    if tracks.relative:
        levels[:] = np.clip(_relative_roughness(tracks, levels[0]), 1e-4, most)
    drift = problem.rate_scales * np.sqrt(tracks.step * np.fmax(problem.paces[1], tracks.step))
    if unknowns.any() and not model.discrete:
        mesh = mesh.suited_to(field.rates_and_jacobians(mesh.points(path[1:]), unknowns)[1])
    starts = Starts(model, tracks)
    paths = PathMisfit(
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
    if not tracks.relative:
        return paths
    # More would let the paths sink to 0, where a drift in proportion to them costs nothing.
    return replace(paths, drift=paths.drift * paths.extents / spreads / 3).gauged()


def _relative_roughness(tracks: Tracks, otherwise: float) -> float:
    series = [tracks.logarithms.series[state] for state in np.flatnonzero(tracks.positive)]
    return float(np.median([each.roughness for each in series])) if series else otherwise


def through_the_decades(loose: PathMisfit) -> PathMisfit:
    """Under relative noise, with nodes between rows that are many e-folds apart, on a geometric path."""
    tracks, path = loose.tracks, loose.path
    if not tracks.relative or tracks.discrete:
        return loose
    with np.errstate(all="ignore"):
        folds = np.log(path[1:] / path[:-1])
    geometric = np.isfinite(folds) & (loose.floors == 0) & (tracks.gaps > 0)[:, None]
    folds = np.where(geometric, folds, 0.0)
    pieces = np.ceil(abs(folds).max(axis=1) / _FOLDS).clip(1, _MOST_PIECES)
    mesh, links, fractions = loose.mesh.split(pieces.astype(np.intp))
    straight = path[links] + fractions[:, None] * np.diff(path, axis=0)[links]
    nodes = np.where(geometric[links], path[links] * np.exp(fractions[:, None] * folds[links]), straight)
    return replace(loose, mesh=mesh, path=np.vstack([nodes, path[-1]])).gauged()
