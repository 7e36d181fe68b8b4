"""Splits a program and an objective into parts that share no unknown."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, groupby

import numpy as np

from sosdsl.arrays import Indices
from sosdsl.solve.components import merged
from sosdsl.solve.program import Affine, Identity, Objective, Program
from sosdsl.solve.sizes import operations

_FEWEST_TO_GROUP = 150  # unknowns; a smaller part costs little as one dense block


@dataclass
class Part:
    columns: Indices
    identities: list[tuple[int, Identity]] = field(default_factory=list)  # with their places in the program
    nonnegative: list[Affine] = field(default_factory=list)
    squares: list[Affine] = field(default_factory=list)
    absolute: list[Affine] = field(default_factory=list)
    largest: list[Affine] = field(default_factory=list)
    # Where a few identities are all that joins groups of columns: the groups, and how many such identities
    # come first. Equal cones are adjacent among those, and among the others.
    groups: list[Indices] = field(default_factory=list)
    links: int = 0

    @property
    def only_squares(self) -> bool:
        return not (self.identities or self.nonnegative or self.absolute or self.largest)

    @property
    def families(self) -> list[list[Identity]]:
        """Runs of identities with one cone."""
        identities = [identity for _, identity in self.identities]
        sections = identities[: self.links], identities[self.links :]
        return [list(run) for section in sections for _, run in groupby(section, lambda item: id(item.cone))]

    @cached_property
    def shape(self) -> tuple[object, ...]:
        """Parts of one shape can be solved side by side, in the same array operations."""
        heights = [height(rows) for rows in (self.nonnegative, self.absolute, self.largest)]
        cones = [id(identity.cone) for _, identity in self.identities]
        alone = self.links and int(self.columns[0]) + 1
        return (len(self.columns), alone, self.links, *heights, *cones)

    @cached_property
    def operations(self) -> float:
        sizes = [
            (
                len(identity.values.offset),
                [(len(group.weights), group.basis.shape[1]) for group in identity.cone],
            )
            for _, identity in self.identities
        ]
        # The squares are read once, which is about a tenth for each iteration.
        rows = height(self.nonnegative + self.absolute + self.largest) + height(self.squares) // 10
        return operations(len(self.columns), sizes, rows)


def height(pieces: list[Affine]) -> int:
    return sum(len(piece.offset) for piece in pieces)


def split(program: Program, objective: Objective, without: Collection[int] = ()) -> list[Part]:
    """Unknowns that nothing mentions are in no part. Constant pieces of the objective are left out.

    So are the identities whose places are in `without`.
    """
    identities = {place: item for place, item in enumerate(program.identities) if place not in without}
    largest = [piece for piece in objective.largest if len(piece.offset)]
    coupled = np.concatenate([piece.columns for piece in largest] or [np.empty(0, np.intp)])
    squares, absolute = (
        [piece for piece in pieces if piece.matrix.size] for pieces in (objective.squares, objective.absolute)
    )
    nonnegative = [rows for rows in program.nonnegative if len(rows.offset)]
    pieces = [*(identity.values for identity in identities.values()), *nonnegative, *squares, *absolute]
    labels = merged(np.arange(program.size), [coupled, *(piece.columns for piece in pieces)])
    parts: dict[int, Part] = {}

    def part_of(columns: Indices) -> Part:
        # A constraint with no unknowns is a part of its own.
        label = int(labels[columns[0]]) if len(columns) else -1 - len(parts)
        if label not in parts:
            parts[label] = Part(np.flatnonzero(labels == label))
        return parts[label]

    cones: dict[int, list[tuple[int, Identity]]] = {}
    for place, identity in identities.items():
        cones.setdefault(id(identity.cone), []).append((place, identity))
    for place, identity in chain.from_iterable(cones.values()):
        part_of(identity.values.columns).identities.append((place, identity))
    for piece in nonnegative:
        part_of(piece.columns).nonnegative.append(piece)
    for piece in squares:
        part_of(piece.columns).squares.append(piece)
    for piece in absolute:
        part_of(piece.columns).absolute.append(piece)
    if len(coupled):
        part_of(coupled).largest.extend(largest)
    return list(parts.values())


def find_groups(part: Part) -> None:
    """Marks the identities that join the objective's pieces, if the rest then falls apart into groups."""
    if len(part.columns) < _FEWEST_TO_GROUP or part.largest:
        return
    rows = [piece.columns for piece in part.squares + part.absolute + part.nonnegative]
    labels = merged(np.arange(part.columns[-1] + 1), rows)
    fitted = np.zeros(len(labels), dtype=bool)
    for columns in rows:
        fitted[columns] = True
    links: list[tuple[int, Identity]] = []
    others: list[tuple[int, Identity]] = []
    for place, identity in part.identities:
        columns = identity.values.columns
        (links if len(np.unique(labels[columns[fitted[columns]]])) > 1 else others).append((place, identity))
    if not 0 < height([identity.values for _, identity in links]) < len(part.columns):
        return
    for _, identity in others:
        fitted[identity.values.columns] = True
    only_linked = part.columns[~fitted[part.columns]]
    labels = merged(labels, [only_linked, *(identity.values.columns for _, identity in others)])
    groups = [part.columns[labels[part.columns] == label] for label in np.unique(labels[part.columns])]
    # Groups are padded to one width, so they must be of similar widths.
    padded = len(groups) * max(map(len, groups))
    if len(groups) > 1 and padded < 1.6 * len(part.columns):
        part.groups, part.links, part.identities = groups, len(links), links + others
