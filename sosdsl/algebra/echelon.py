"""Exact sparse Gaussian elimination, one row at a time."""

from collections.abc import Callable, Hashable, Mapping

from flint import fmpq


def add_multiple[Key: Hashable](target: dict[Key, fmpq], weight: fmpq, row: Mapping[Key, fmpq]) -> None:
    for key, value in row.items():
        total = target[key] + weight * value if key in target else weight * value
        if total:
            target[key] = total
        else:
            target.pop(key, None)


class Echelon[Key: Hashable]:
    """Rows read as equations Σ value·key = 0. `solved` gives each pivot key in terms of the other keys."""

    def __init__(self) -> None:
        self.solved: dict[Key, dict[Key, fmpq]] = {}
        self._users: dict[Key, set[Key]] = {}

    def __copy__(self) -> Echelon[Key]:
        twin: Echelon[Key] = Echelon()
        twin.solved = {key: dict(row) for key, row in self.solved.items()}
        twin._users = {key: set(users) for key, users in self._users.items()}
        return twin

    def reduce(self, row: Mapping[Key, fmpq]) -> dict[Key, fmpq]:
        """The row with every pivot substituted out."""
        reduced = {key: value for key, value in row.items() if value and key not in self.solved}
        for key, value in row.items():
            if key in self.solved:
                add_multiple(reduced, value, self.solved[key])
        return reduced

    def add(
        self, row: Mapping[Key, fmpq], choose: Callable[[dict[Key, fmpq]], Key | None]
    ) -> dict[Key, fmpq] | None:
        """Adds the row, solved for the key that `choose` picks. If it picks none, returns what is left."""
        reduced = self.reduce(row)
        pivot = choose(reduced)
        if pivot is None:
            return reduced
        factor = -1 / reduced.pop(pivot)
        solution = {key: factor * value for key, value in reduced.items()}
        changed = {pivot}
        for user in self._users.pop(pivot, ()):
            if weight := self.solved[user].pop(pivot, None):
                add_multiple(self.solved[user], weight, solution)
                changed.add(user)
        for key in solution:
            self._users.setdefault(key, set()).update(changed)
        self.solved[pivot] = solution
        return None
