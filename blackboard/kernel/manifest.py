"""A feature's manifest. It holds only strings, so reading it loads none of the feature's code."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from operator import attrgetter
from typing import Any


@dataclass(frozen=True, eq=False)
class Feature:
    """What a package adds to a board.

    Code is named by a target, such as "verbs:BookmarkVerbs": a module of the package, a colon,
    and a name in that module. Events and records are defined in the package's module `model`.

    Attributes:
        package: The package's name; pass `__name__`.
        events: The types of its events.
        kinds: The kinds of its records.
        verbs: For each attribute that `Board` gains, a class of verbs or one method of such a
            class. Every verb is also a command and an HTTP route.
        commands: Click commands, by their words, to add or to use in place of a verb's own.
        tools: Its MCP tools.
        briefing: Functions that add to `orient`, by their place in it. The lowest comes first.
    """

    package: str
    _: KW_ONLY
    events: Sequence[str] = ()
    kinds: Sequence[str] = ()
    verbs: Mapping[str, str] = field(default_factory=dict)
    commands: Mapping[str, str] = field(default_factory=dict)
    routes: Mapping[str, str] = field(default_factory=dict)
    """Only for stock features: extra HTTP routes. It maps a name after /v1/ to a verb's name."""
    tools: Sequence[str] = ()
    briefing: Mapping[int, str] = field(default_factory=dict)
    exports: Sequence[str] = ()
    """Only for stock features: the targets that the package `blackboard` exports."""


@dataclass(frozen=True, eq=False, kw_only=True)
class StockFeature(Feature):
    """A manifest with hooks that are not promised to other packages."""

    readers: Mapping[str, str] = field(default_factory=dict)
    """For a kind of record, a function of a state and a record that gives it as `get` shows it."""
    sql_rows: Mapping[str, str] = field(default_factory=dict)
    """For a kind of record, a function of a view and a version's row, which gives the row for SQL.

    The row may include other records' text, because rows are made again after an erasure. If those
    records may have been trimmed, the function raises `Cut`, and is called again with the whole
    history.
    """
    followers: Mapping[str, str] = field(default_factory=dict)
    """For another feature's kind of record, a function that reacts when such a record changes.

    It takes the change, its event and the state before that event, and gives this feature's own
    changes.
    """
    shared_topics: Mapping[int, str] = field(default_factory=dict)
    """The topics that an agent needs to work with others, by their place in a grant."""
    erased_with: Sequence[str] = ()
    """Functions of a view and an event's id, which give the ids of more events to erase with it."""
    salvages: Sequence[str] = ()
    """Functions of a view, a folder of sidecars from before an erasure, and an empty folder. They
    copy to the empty folder whatever the erasure did not touch."""
    before_trim: Sequence[str] = ()
    """Functions of a session and the last position to be trimmed. They run before a trim, and write
    events that allow it to remove more."""
    finished: Sequence[str] = ()
    """Functions of a trim's `Plan`, which add the feature's finished work to that plan."""
    after_erasure: Sequence[str] = ()
    """Functions of a session, which delete what the feature keeps of erased records."""
    internal: Sequence[str] = ()
    """Functions that are marked `internal`, which a server runs for its thin clients."""


def load(feature: Feature, target: str) -> Any:
    """Import what a target, such as "verbs:BookmarkVerbs", names in the feature's package."""
    module, _, name = target.partition(":")
    return attrgetter(name)(import_module(f"{feature.package}.{module}"))
