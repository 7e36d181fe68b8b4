"""Paths through whole runs under a field that is already known, with blind gaps crossed by simulation."""

from dataclasses import replace

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.learn.exact import follows, tightened
from sosdsl.learn.field import Field
from sosdsl.learn.mesh import Mesh
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.problem import PathProblem
from sosdsl.learn.radau import advanced
from sosdsl.learn.smoothing import loose_paths, through_the_decades

_MOST_NODES = 2000  # in all the gaps
_FARTHEST = 3.0  # ranges of the data, past which a simulation is held back


def carried_over(short: PathMisfit, whole: PathProblem) -> PathMisfit:
    """From the paths of an excerpt, with a drift below the noise unless they are disturbed."""
    loose = replace(loose_paths(whole, short.field, short.unknowns), levels=short.levels).settled()
    if short.is_disturbed:
        return tightened(loose, short.drift * np.sqrt(whole.tracks.step / short.tracks.step)).disturbed()
    # More drift than the least would stand in for slow terms.
    return tightened(loose, 2 * loose.least_drift if short.tracks.stiff else loose.precision / 2)


def recovered(
    problem: PathProblem, field: Field, unknowns: Floats, levels: Floats, guide: Floats | None, drift: Floats
) -> PathMisfit:
    """The paths of a finished fit, which has this drift."""
    loose = through_the_decades(loose_paths(problem.in_pieces(), field, unknowns, guide))
    loose = replace(loose, levels=levels).settled()
    if not problem.blind.any() or not loose.solved or drift.any():
        return tightened(loose, drift)
    pieces = tightened(loose, loose.precision / 2)
    whole = tightened(bridged(pieces, problem), drift)
    return whole if follows(whole, pieces, polys=False) else tightened(pieces, drift)


def bridged(pieces: PathMisfit, whole: PathProblem) -> PathMisfit:
    """From the paths of `whole.in_pieces()`."""
    tracks, blind = whole.tracks, whole.blind
    step = max(tracks.step, tracks.gaps[blind].sum() / _MOST_NODES)
    rows = pieces.path[pieces.mesh.rows]
    loose = loose_paths(whole, pieces.field, pieces.unknowns)
    mesh = loose.mesh.split(np.where(blind, np.ceil(tracks.gaps / step - 1e-9), 1).astype(np.intp))[0]
    # A row with a blind link on each side was a run of its own, and holds no more than its measurements.
    alone = np.append(False, blind) & np.append(blind, True)
    path = np.full((len(mesh.runs), rows.shape[1]), np.nan)
    path[mesh.rows] = np.where(alone[:, None], tracks.states, rows)
    _simulate_unknown(path, mesh, pieces, whole)
    mesh = replace(mesh, stiff=pieces.mesh.stiff)
    joined = replace(loose, mesh=mesh, path=path, levels=pieces.levels, drift=pieces.precision / 2)
    return joined.gauged().settled()


def _simulate_unknown(path: Floats, mesh: Mesh, known: PathMisfit, problem: PathProblem) -> None:
    """Fills the NaNs in `path`, each from the node before it."""
    field, unknowns = known.field, known.unknowns
    low, high = (ends[: field.states] for ends in problem.reach)
    margin = _FARTHEST * np.maximum(high - low, problem.spreads)
    while len(links := np.flatnonzero(np.diff(np.isnan(path).sum(axis=1).clip(0, 1)) > 0)):
        some = replace(mesh, lengths=mesh.lengths[links], inputs=mesh.inputs[links])
        with np.errstate(all="ignore"):
            if problem.model.discrete:
                ends = field.rates(some.points(path[links]), unknowns)
            else:
                ends = advanced(field, some, path[links], unknowns)
        ends = np.nan_to_num(ends).clip(low - margin, high + margin)
        path[links + 1] = np.where(np.isnan(path[links + 1]), ends, path[links + 1])
