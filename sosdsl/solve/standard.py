"""Puts parts into the standard form of `Batch`, and reads their unknowns back out of it."""

from collections.abc import Callable

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.errors import Undecided
from sosdsl.solve.batch import Batch
from sosdsl.solve.dense import compress, norms, times, triangle
from sosdsl.solve.layout import Layout
from sosdsl.solve.parts import Part, height
from sosdsl.solve.program import Affine
from sosdsl.solve.whitening import RANK_CUT, first_fit, metric, whitening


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
    return np.asarray(np.linalg.lstsq(rows[:, :-1], -rows[:, -1], rcond=RANK_CUT)[0], float)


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
    if not np.isfinite(np.vdot(rows, rows)):
        raise Undecided("the numbers in the problem overflow; rescale the data, or lower the degree")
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

    unwhiten, first, rooms = np.zeros((count, width, width)), np.zeros((count, width)), []
    matrix, linked = np.empty((len(local), width)), np.empty((count, width, len(links)))
    for group, columns in enumerate(places.groups):
        check()
        used = len(columns)
        own = local if count == 1 else local[owners == group]
        link = links[:, group * width : group * width + used]
        constrained = np.count_nonzero(owners[:fixed] == group)
        kinds = [own[:constrained, :used], own[constrained:, :used], link, squares[group, :, :used]]
        change = unwhiten[group, :used]
        change[:, :used] = whitening(kinds)
        matrix[slice(None) if count == 1 else owners == group] = own[:, :used] @ change
        linked[group] = (link @ change).T
        fitted = [own[constrained:], squares[group]]
        first[group, :used], room = first_fit(fitted, change[:, :used])
        rooms.append(room)
    linear = np.zeros(count * width)
    if bounded:  # one more unknown bounds each |row|, and is minimised
        rows = slice(fixed, fixed + 2 * bounded)
        matrix[rows, -1] = linear[-1] = 1
        first[0, -1] = abs(matrix[rows] @ first[0] + local[rows, -1]).max() + 1e-4
    offset = np.concatenate([links[:, -1], local[:, -1]])
    constraints = linked.reshape(count * width, len(links)), matrix, offset
    objective = squares[..., :-1] @ unwhiten, squares[..., -1], linear
    start = (
        metric(unwhiten).ravel(),
        np.array(min(rooms) if squares.any() or len(sizes) else 1.0),
        first.ravel(),
    )
    return owners, (*constraints, *objective, *start, unwhiten, row_scales)
