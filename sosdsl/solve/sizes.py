"""What a solve will cost, from sizes alone."""

from collections.abc import Iterable, Sequence

from sosdsl.solve.workers import cores

# An identity's number of points, and (how many, size) for each of its groups of Gram blocks.
type IdentitySize = tuple[int, Sequence[tuple[int, int]]]


def memory_needed(unknowns: int, identities: Iterable[IdentitySize], rows: int = 0, parts: int = 1) -> int:
    """Peak bytes, roughly, to solve `parts` independent parts, none larger than the one described.

    `rows` counts its inequalities and its l1 or linf rows. The program's own arrays are not included.
    """
    floats = 10 * unknowns**2 + 6 * rows * (unknowns + 8)
    passing = 0
    shapes = set()
    for points, groups in identities:
        entries = sum(count * size**2 for count, size in groups)
        floats += 6 * points * unknowns + 3 * points**2 + 30 * entries
        passing = max(passing, 2 * points * entries + 3 * points**2)
        shapes.add((points, tuple(groups)))
    tables = sum(points * sum(size**2 for _, size in groups) for points, groups in shapes)
    return 8 * (min(parts, cores()) * (floats + passing) + tables)


def operations(unknowns: int, identities: Iterable[IdentitySize], rows: int) -> float:
    """Floating-point operations in one iteration on one part, counting small eigenproblems at their cost."""
    total = unknowns**2 * (unknowns + rows)
    for points, groups in identities:
        total += points * (points + unknowns) ** 2
        total += sum(
            count * (points**2 * min(size**2, 4 * size) + 8000 * (size**2 - 1)) for count, size in groups
        )
    return total
