"""Splits a program and an objective into parts that share no unknown."""

from dataclasses import dataclass, field

import numpy as np

from sosdsl.arrays import Indices
from sosdsl.solve.program import Affine, Blocks, Objective, Program
from sosdsl.solve.sizes import operations


@dataclass
class Part:
    columns: Indices
    identities: list[int] = field(default_factory=list)  # places in the program; equal cones are adjacent
    values: list[Affine] = field(default_factory=list)
    cones: list[tuple[Blocks, ...]] = field(default_factory=list)
    nonnegative: list[Affine] = field(default_factory=list)
    squares: list[Affine] = field(default_factory=list)
    absolute: list[Affine] = field(default_factory=list)
    largest: list[Affine] = field(default_factory=list)

    @property
    def only_squares(self) -> bool:
        return not (self.identities or self.nonnegative or self.absolute or self.largest)

    @property
    def shape(self) -> tuple[object, ...]:
        """Parts of one shape can be solved side by side, in the same array operations."""
        heights = [height(rows) for rows in (self.nonnegative, self.absolute, self.largest)]
        return (len(self.columns), *heights, *map(id, self.cones))

    @property
    def operations(self) -> float:
        sizes = [
            (len(cone[0].basis), [(len(blocks.weights), blocks.basis.shape[1]) for blocks in cone])
            for cone in self.cones
        ]
        # The squares are read once, which is about a twentieth for each iteration.
        rows = height(self.nonnegative + self.absolute + self.largest) + height(self.squares) // 20
        return operations(len(self.columns), sizes, rows)


def height(pieces: list[Affine]) -> int:
    return sum(len(piece.offset) for piece in pieces)


def split(program: Program, objective: Objective) -> list[Part]:
    """Unknowns that nothing mentions are in no part. Constant pieces of the objective are left out."""
    largest = [piece for piece in objective.largest if len(piece.offset)]
    coupled = np.concatenate([piece.columns for piece in largest] or [np.empty(0, np.intp)])
    squares, absolute = (
        [piece for piece in pieces if piece.matrix.size] for pieces in (objective.squares, objective.absolute)
    )
    nonnegative = [rows for rows in program.nonnegative if len(rows.offset)]
    pieces = [*(identity.values for identity in program.identities), *nonnegative, *squares, *absolute]
    labels = _components(program.size, [coupled, *(piece.columns for piece in pieces)])
    parts: dict[int, Part] = {}

    def part_of(columns: Indices) -> Part:
        # A constraint with no unknowns is a part of its own.
        label = int(labels[columns[0]]) if len(columns) else -1 - len(parts)
        if label not in parts:
            parts[label] = Part(np.flatnonzero(labels == label))
        return parts[label]

    first_use: dict[int, int] = {}
    ranks = [first_use.setdefault(id(identity.cone), len(first_use)) for identity in program.identities]
    for place in sorted(range(len(ranks)), key=ranks.__getitem__):
        identity = program.identities[place]
        part = part_of(identity.values.columns)
        part.identities.append(place)
        part.values.append(identity.values)
        part.cones.append(identity.cone)
    for piece in nonnegative:
        part_of(piece.columns).nonnegative.append(piece)
    for piece in squares:
        part_of(piece.columns).squares.append(piece)
    for piece in absolute:
        part_of(piece.columns).absolute.append(piece)
    if len(coupled):
        part_of(coupled).largest.extend(largest)
    return list(parts.values())


def _components(size: int, groups: list[Indices]) -> Indices:
    """One label for each unknown, equal where a chain of groups connects two."""
    labels = np.arange(size)
    for columns in groups:
        met = labels[columns]
        if len(met) and (met != met[0]).any():
            renamed = np.arange(size)
            renamed[met] = met[0]
            labels = renamed[labels]
    return labels
