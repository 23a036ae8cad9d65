"""Which column feeds which of `observe`'s parameters. Every other column belongs in `data`."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from blackboard.common.errors import Invalid

from .problems import at_line, shown

PARAMETERS = (
    "topic",
    "text",
    "confidence",
    "about",
    "value",
    "tags",
    "data",
    "source",
    "thread",
    "observed_at",
    "valid_for",
    "entities",
    "relations",
    "supports",
    "contradicts",
    "supersedes",
)
_MAX_LISTED = 20
_OR_A_TOPIC = ", or give every row one with --topic TOPIC"
_FILLER = re.compile(r"[\s_\-\u200b\ufeff]+")


class ColumnRoles(NamedTuple):
    parameters: dict[str, str]  # parameter -> column
    others: list[str]


class Columns:
    """Matches names to parameters, whatever their case, spaces and hyphens.

    A parameter that is mapped to "" is read from no column.
    """

    def __init__(self, mapping: Mapping[str, str], defaulted: Collection[str]) -> None:
        self.chosen = {parameter_named(name): column for name, column in mapping.items()}
        self.mapping = {name: column for name, column in self.chosen.items() if column}
        self._wanted = {name: _plain(self.mapping.get(name, name)) for name in PARAMETERS}
        claimed = {_plain(column) for column in self.mapping.values()}
        for name in PARAMETERS:
            if name not in self.mapping and (name in self.chosen or self._wanted[name] in claimed):
                del self._wanted[name]
        self.needed = [name for name in ("text", "topic") if name not in defaulted]
        for name in self.needed:
            if self.chosen.get(name) == "":
                raise Invalid(
                    f"--column {name}= leaves the rows with no {name}.",
                    f"Name its column{_OR_A_TOPIC if name == 'topic' else ''}.",
                )
        self._cached_roles = lru_cache(maxsize=256)(self._roles)

    def recognised(self, names: Iterable[str]) -> int:
        """How many of these column names stand for a parameter."""
        return len(set(map(_plain, names)).intersection(self._wanted.values()))

    def suffice(self, names: Iterable[str]) -> bool:
        """Whether these names include every column that is needed."""
        present = set(map(_plain, names))
        return any(present) and all(self._wanted.get(name) in present for name in self.needed)

    def have_text(self, names: Iterable[str]) -> bool:
        return self._wanted.get("text") in set(map(_plain, names))

    def check(
        self, line: int, names: tuple[str, ...], *, every_mapping: bool = False
    ) -> ColumnRoles:
        """The roles of a record's columns, or an error if a needed column is missing."""
        try:
            roles = self._cached_roles(names)
        except Invalid as error:
            raise at_line(line, error.message, error.hint) from error
        for name in [*self.mapping, *self.needed] if every_mapping else self.needed:
            if name not in roles.parameters:
                raise self.missing(line, name, names)
        return roles

    def empty(self, line: int, parameter: str) -> Invalid:
        remedy = (
            "give such rows one with --topic TOPIC" if parameter == "topic" else "remove the row"
        )
        return at_line(line, f"the {parameter} is empty.", f"Fill it in, or {remedy}.")

    def missing(self, line: int, parameter: str, names: Collection[str]) -> Invalid:
        listed = ", ".join(map(shown, list(names)[:_MAX_LISTED])) or "nothing"
        more = ", ..." if len(names) > _MAX_LISTED else ""
        alternative = _OR_A_TOPIC if parameter == "topic" else ""
        return at_line(
            line,
            f"there is no column {shown(self.mapping.get(parameter, parameter))}; "
            f"found {listed}{more}.",
            f"Name the column to use with --column {parameter}=COLUMN{alternative}.",
        )

    def _roles(self, names: tuple[str, ...]) -> ColumnRoles:
        spellings: dict[str, list[str]] = {}
        for name in names:
            spellings.setdefault(_plain(name), []).append(name)
        parameters = {}
        for parameter, wanted in self._wanted.items():
            match spellings.get(wanted, []):
                case found if self.mapping.get(parameter) in found:
                    parameters[parameter] = self.mapping[parameter]
                case [only]:
                    parameters[parameter] = only
                case [first, second, *_]:
                    raise Invalid(
                        f"both {shown(first)} and {shown(second)} could be the {parameter}.",
                        f"Choose one with --column {parameter}=COLUMN.",
                    )
        used = set(parameters.values())
        return ColumnRoles(parameters, [name for name in names if name not in used])


def parameter_named(name: str) -> str:
    for parameter in PARAMETERS:
        if _plain(parameter) == _plain(name):
            return parameter
    raise Invalid(f"An observation has no {shown(name)}.", f"Use one of: {', '.join(PARAMETERS)}.")


def _plain(name: str) -> str:
    return _FILLER.sub("", name).casefold()
