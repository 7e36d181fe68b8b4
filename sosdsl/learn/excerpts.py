"""The part of long data on which terms are explored. The fit is then finished on all of it."""

from dataclasses import replace

import numpy as np

from sosdsl.learn.problem import PathProblem
from sosdsl.learn.tracks import Tracks

_ROWS, _STIFF_ROWS = 2000, 400
_ROWS_IN_A_DECADE = 30


def excerpt_of(problem: PathProblem) -> PathProblem:
    """The problem itself if it is short. Stiff data are thinned, as stretches would miss some time scales."""
    tracks = problem.tracks
    if len(tracks.times) > 2 * _STIFF_ROWS and (stride := _stride(problem, _STIFF_ROWS)) > 1:
        thinned = _thinned(tracks, stride)
        if thinned.stiff:
            return replace(problem, tracks=thinned)
    if tracks.stiff or len(tracks.times) <= 2 * _ROWS:
        return problem
    return replace(problem, tracks=_stretches(tracks, _stride(problem, _ROWS)))


def _stride(problem: PathProblem, size: int) -> int:
    """Towards `size` rows, while a state at its usual pace still takes several to cross its spread."""
    tracks = problem.tracks
    steady = not (np.diff(tracks.inputs, axis=0)[tracks.gaps > 0] != 0).any()
    if not steady or tracks.discrete or np.isnan(tracks.states[:, ~problem.unmeasured]).any():
        return 1
    crossing = np.nanmin(problem.spreads / (problem.paces[0] + 1e-300), initial=np.inf) / tracks.step
    return max(1, int(min(crossing / 6, len(tracks.times) / size, np.bincount(tracks.runs).max() / 20)))


def _stretches(tracks: Tracks, stride: int) -> Tracks:
    """Every `stride`th row, in about ten stretches spread evenly over the data."""
    within = np.arange(len(tracks.times)) - tracks.firsts[tracks.runs]
    rows = np.flatnonzero(within % stride == 0)
    within = within[rows] // stride
    stretches = np.cumsum(within % (_ROWS // 10) == 0) - 1
    wanted = max(1, round((stretches[-1] + 1) * min(1.0, _ROWS / len(rows))))
    chosen = np.isin(stretches, np.linspace(0, stretches[-1], wanted).round())
    rows, stretches, within = rows[chosen], stretches[chosen], within[chosen]
    return tracks.regrouped(rows, (np.diff(stretches, prepend=0) > 1) | (within == 0))


def _thinned(tracks: Tracks, stride: int) -> Tracks:
    """Every `stride`th row; but more just after a start, and enough with each decade of gaps."""
    gaps, within = np.append(0, tracks.gaps), np.arange(len(tracks.times)) - tracks.firsts[tracks.runs]
    decades = np.log10(np.where(gaps > 0, gaps, tracks.step)).round()
    _, groups, counts = np.unique(decades, return_inverse=True, return_counts=True)
    early = 2 ** np.log2(np.maximum(within / 8, 1)).astype(np.intp)
    strides = np.minimum((counts // _ROWS_IN_A_DECADE).clip(1, stride)[groups], early)
    rows = np.flatnonzero(within % strides == 0)
    return tracks.regrouped(rows, within[rows] == 0)
