"""Puts parts into the standard form of `Batch`, and reads their unknowns back out of it."""

from collections.abc import Callable

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.solve import lapack
from sosdsl.solve.batch import Batch
from sosdsl.solve.dense import Root, compress, diagonals, norms, times, triangle, upper_mask
from sosdsl.solve.layout import Layout
from sosdsl.solve.parts import Part, height
from sosdsl.solve.program import Affine

_RANK_CUT = 1e-13  # directions this much weaker than the strongest are rounding, and stay zero
_CHOLESKY_CONDITION = 1e5  # up to here, a Gram matrix has enough digits to whiten with
_DAMPING = 5e-3  # of the first fit
_SOME_ROOM, _AMPLE_ROOM = 30.0, 1e3  # where the objective determines all that it mentions, and all
_MODERATE = 30  # the size of coefficient that is as unremarkable as a value of order one


def layout_of(part: Part) -> Layout:
    return Layout(part.families, height(part.nonnegative) + 2 * height(part.largest), height(part.absolute))


def standardise(parts: list[Part], layout: Layout, check: Callable[[], None]) -> Batch:
    owners, arrays = zip(*(_standardise(part, check) for part in parts), strict=True)
    return Batch(layout, owners[0], *map(np.array, zip(*arrays, strict=True)))


def recover(part: Part, unwhiten: Floats, whitened: Floats) -> Floats:
    """The values of the part's own columns."""
    return times(unwhiten, whitened.reshape(unwhiten.shape[:2])).ravel()[_Places(part).in_all[part.columns]]


def least_squares(part: Part, check: Callable[[], None]) -> Floats:
    """The solution of least norm, for a part with no constraints."""
    rows = _compressed(part.squares, _Places(part).in_all, len(part.columns), check)
    return np.asarray(np.linalg.lstsq(rows[:, :-1], -rows[:, -1], rcond=_RANK_CUT)[0], float)


class _Places:
    """Where each column of the program stands among the part's groups, once they are padded to one width."""

    def __init__(self, part: Part) -> None:
        self.groups = part.groups or [part.columns]
        self.width = max(map(len, self.groups)) + bool(part.largest)
        self.group, self.in_group = np.zeros((2, part.columns.max(initial=0) + 1), np.intp)
        for index, columns in enumerate(self.groups):
            self.group[columns], self.in_group[columns] = index, np.arange(len(columns))
        self.in_all = self.group * self.width + self.in_group

    def owner(self, piece: Affine) -> int:
        return int(self.group[piece.columns[0]]) if len(piece.columns) else 0


def _gather(pieces: list[Affine], places: Indices, width: int) -> Floats:
    """The pieces' rows as [matrix, offset], with each column of the program at its place."""
    rows = np.zeros((height(pieces), width + 1))
    start = 0
    for piece in pieces:
        chosen = rows[start : start + len(piece.offset)]
        columns = places[piece.columns]
        whole = len(columns) == width and (columns[1:] > columns[:-1]).all()
        chosen[:, slice(-1) if whole else columns], chosen[:, -1] = piece.matrix, piece.offset
        start += len(chosen)
    return rows


def _compressed(squares: list[Affine], places: Indices, width: int, check: Callable[[], None]) -> Floats:
    """A square [matrix, offset] with the same sum of squares."""
    short = [compress(piece.matrix, piece.offset, check) for piece in squares]
    pieces = [
        Affine(piece.columns, rows[:, :-1], rows[:, -1]) for piece, rows in zip(squares, short, strict=True)
    ]
    rows = _gather(pieces, places, width)
    if len(rows) > width + 1:
        return triangle(rows)
    return np.vstack([rows, np.zeros((width + 1 - len(rows), width + 1))])


def _normalise(rows: Floats, identities: list[Affine]) -> Floats:
    """Divides each identity, and each row after them, by the size of its rows. Returns those sizes."""
    scales = norms(rows)
    start = 0
    for values in identities:
        points = scales[start : start + len(values.offset)]
        points[:] = np.sqrt(points @ points / len(points))
        start += len(points)
    if not scales.all():
        rows[start:, -1][scales[start:] == 0] = 1  # 0 ≥ 0 holds, but would leave no interior
        scales[scales == 0] = 1
    rows /= scales[:, None]
    return scales


def _standardise(part: Part, check: Callable[[], None]) -> tuple[Indices, tuple[Floats, ...]]:
    places = _Places(part)
    count, width = len(places.groups), places.width
    values = [identity.values for _, identity in part.identities]
    fixed_pieces = values[part.links :] + part.nonnegative
    pieces = fixed_pieces + part.largest + part.largest + part.absolute
    owners = np.repeat([places.owner(piece) for piece in pieces], [len(piece.offset) for piece in pieces])
    links = _gather(values[: part.links], places.in_all, count * width)
    local = _gather(pieces, places.in_group, width)
    fixed, bounded = height(fixed_pieces), height(part.largest)
    row_scales = np.concatenate(
        [_normalise(links, values[: part.links]), _normalise(local[:fixed], values[part.links :])]
    )
    owned = [[piece for piece in part.squares if places.owner(piece) == group] for group in range(count)]
    squares = np.array([_compressed(group, places.in_group, width, check) for group in owned])

    # Dividing the objective by this leaves it of order one where the unknowns are.
    sizes = norms(local[fixed:])
    scale = np.vdot(squares, squares) + sizes[:bounded].max(initial=0) + sizes[2 * bounded :].sum() or 1.0
    squares /= np.sqrt(scale)
    local[fixed:] /= scale
    local[fixed : fixed + bounded] *= -1

    unwhiten, first_fit, rooms = np.zeros((count, width, width)), np.zeros((count, width)), []
    matrix, linked = np.empty((len(local), width)), np.empty((count, width, len(links)))
    for group, columns in enumerate(places.groups):
        check()
        used = len(columns)
        own = local if count == 1 else local[owners == group]
        link = links[:, group * width : group * width + used]
        constrained = np.count_nonzero(owners[:fixed] == group)
        kinds = [own[:constrained, :used], own[constrained:, :used], link, squares[group, :, :used]]
        change = unwhiten[group, :used]
        change[:, :used] = _whitening(kinds)
        matrix[slice(None) if count == 1 else owners == group] = own[:, :used] @ change
        linked[group] = (link @ change).T
        fitted = [own[constrained:], squares[group]]
        first_fit[group, :used], room = _first_fit(fitted, change[:, :used])
        rooms.append(room)
    linear = np.zeros(count * width)
    if bounded:  # one more unknown bounds each |row|, and is minimised
        rows = slice(fixed, fixed + 2 * bounded)
        matrix[rows, -1] = linear[-1] = 1
        first_fit[0, -1] = abs(matrix[rows] @ first_fit[0] + local[rows, -1]).max() + 1e-4
    offset = np.concatenate([links[:, -1], local[:, -1]])
    constraints = linked.reshape(count * width, len(links)), matrix, offset
    objective = squares[..., :-1] @ unwhiten, squares[..., -1], linear
    start = (
        _metric(unwhiten).ravel(),
        np.array(min(rooms) if squares.any() or len(sizes) else 1.0),
        first_fit.ravel(),
    )
    return owners, (*constraints, *objective, *start, unwhiten, row_scales)


def _metric(unwhiten: Floats) -> Floats:
    return 1 + (unwhiten**2).sum(axis=-2) / _MODERATE**2


def _first_fit(kinds: list[Floats], change: Floats) -> tuple[Floats, float]:
    """A lightly damped least-squares u for the objective's [matrix, offset] rows, and the room for u.

    A ridge only slows the solver where the rows determine u, so there the room is large.
    """
    width = len(change)
    kinds = [rows / np.linalg.norm(rows) for rows in kinds if rows[:, :width].any()]
    if not kinds:
        return np.zeros(width), _SOME_ROOM
    rows = np.vstack(kinds)
    whitened, unseen = rows[:, :width] @ change, change[~rows[:, :width].any(axis=0)]
    normal = whitened.T @ whitened
    root = Root((normal + np.diag(_DAMPING / width * _metric(change)))[None], factored=False)
    fit = root.divide(root.divide(-(rows[:, -1] @ whitened)[None], transposed=True), transposed=False)[0]
    diagonals(normal)[...] -= 1e-13
    try:
        lapack.cholesky(normal + unseen.T @ unseen / (np.vdot(unseen, unseen) or 1))
    except np.linalg.LinAlgError:
        return fit, 1.0
    return fit, _SOME_ROOM if len(unseen) else _AMPLE_ROOM


def _whitening(kinds: list[Floats]) -> Floats:
    """A change of variables that makes the columns orthonormal, or zero where they are dependent.

    Each kind of row counts equally.
    """
    width = kinds[0].shape[1]
    grams = [(rows, rows.T @ rows) for rows in kinds if rows.size]
    weighed = [(rows, gram, size) for rows, gram in grams if (size := gram.trace())]
    if not weighed:
        return np.zeros((width, width))
    change = np.asarray(sum(gram / size for _, gram, size in weighed))
    try:
        lapack.cholesky(change)
        lapack.invert(change)
        change *= upper_mask(width)
        if abs(change).max() < _CHOLESKY_CONDITION:
            return change
    except np.linalg.LinAlgError:
        pass
    stacked = np.vstack([*(rows / np.sqrt(size) for rows, _, size in weighed), np.zeros((width, width))])
    _, strengths, directions = np.linalg.svd(triangle(stacked))
    kept = strengths > _RANK_CUT * strengths[0]
    return directions.T * np.divide(1, strengths, out=np.zeros(width), where=kept)
