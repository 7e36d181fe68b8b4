"""Which header holds which quantity."""

import functools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sosdsl.errors import Error
from sosdsl.language.hints import nearest
from sosdsl.language.model import Model

TIME, RUN = "<time>", "<run>"  # no state can have these names

_IGNORED = re.compile(r"[\s_\[\],\u200b\ufeff]")
_LISTED = 12


@dataclass(frozen=True)
class Role:
    """`key` is `TIME`, `RUN`, a state, an input or `x'`. A mapped header comes before the usual ones."""

    key: str
    mapped: str | None
    usual: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.key.strip("<>")

    @property
    def is_rate(self) -> bool:
        return self.key.endswith("'")


class Roles:
    """The columns that a model looks for. With `strict`, every header in the mapping must be there."""

    def __init__(self, model: Model, mapping: Mapping[str, str], strict: bool) -> None:
        names = [variable.name for variable in model.variables]
        free = [word for word in ("time", "t") if word not in names]
        hidden = {state.name for state in model.learning.hidden}
        states = [state.name for state in model.states if state.name not in hidden]
        keys = [*states, *(signal.name for signal in model.inputs), *(f"{state}'" for state in states)]
        self.strict = strict
        self.all = [Role(key, mapping.get(key), (key,)) for key in keys]
        self.needed = [role for role in self.all if not role.is_rate]
        self.all.append(Role(TIME, mapping.get(free[0]) if free else None, tuple(free)))
        if "run" not in names:
            self.all.append(Role(RUN, mapping.get("run"), ("run",)))
        self._keys = {
            loose(header): role.key
            for role in reversed(self.all)
            for header in (*role.usual, role.mapped)
            if header
        }

    def named_by(self, cells: Sequence[str]) -> dict[str, int]:
        """The roles that a row of text seems to name, with their positions."""
        return {key: k for k, cell in enumerate(cells) if (key := self._keys.get(loose(cell)))}

    def find(self, headers: Sequence[str], table: str) -> dict[str, int]:
        """The position of each role's column. One column can be both a state and another state's rate."""
        values = self._place([role for role in self.all if not role.is_rate], headers, table)
        return values | self._place([role for role in self.all if role.is_rate], headers, table)

    def _place(self, roles: list[Role], headers: Sequence[str], table: str) -> dict[str, int]:
        """Mapped headers are placed first, and exact spellings before loose ones."""
        found: dict[str, int] = {}
        for mapped, spelling in ((True, str.strip), (True, loose), (False, str.strip), (False, loose)):
            taken = set(found.values())
            left: dict[str, list[int]] = {}
            for k, header in enumerate(headers):
                if k not in taken:
                    left.setdefault(spelling(header), []).append(k)
            claims: dict[int, Role] = {}
            for role in roles:
                if role.key in found or (mapped and role.mapped is None):
                    continue
                if role.mapped is not None and not mapped and self.strict:
                    raise missing(role.name, role.mapped, headers, table)
                wanted = {spelling(header) for header in ([role.mapped or ""] if mapped else role.usual)}
                places = sorted(k for header in wanted for k in left.get(header, ()))
                if role.key == TIME and len(places) > 1:  # beside `Time`, `T` is a temperature
                    places = [k for k in places if headers[k].strip() != "T"] or places
                if len(places) > 1:
                    both = " and ".join(f"`{headers[k]}` (column {k + 1})" for k in places[:2])
                    advice = "rename one, or name the right one on the `data` line"
                    raise Error(f"{table}: both {both} could hold `{role.name}`; {advice}")
                if places:
                    rival = claims.setdefault(places[0], role)
                    if rival is not role:
                        header = headers[places[0]]
                        raise Error(f"{table}: column `{header}` could hold `{rival.name}` or `{role.name}`")
            found.update({role.key: place for place, role in claims.items()})
        return found


@functools.lru_cache(maxsize=4096)
def loose(header: str) -> str:
    """Without letter case, blanks and brackets, so that `X 1` finds `x[1]`."""
    plain = unicodedata.normalize("NFKC", header).replace("′", "'").replace("’", "'")
    return _IGNORED.sub("", plain).casefold()


def missing(name: str, header: str, headers: Sequence[str], table: str, advice: str = "") -> Error:
    names = [each.strip() for each in headers if each.strip()]
    starts = [each for each in names if re.match(rf"{re.escape(header)}[\s_(\[]", each, re.IGNORECASE)]
    guess = f"; did you mean `{starts[0]}`?" if starts else nearest(header, names)
    return Error(
        f"{table} has no column `{header}`{guess or '.'} Its columns are {listed(names)}. "
        f'Name the right one on the `data` line, as in {{{name}: "header"}}{advice}'
    )


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(f"`{name[:60]}`" for name in names[:_LISTED]) + more
