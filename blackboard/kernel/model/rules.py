"""The types from which every feature's model is built.

A *rule* reads `State` and gives a `Proposal`, or refuses; only writers run rules. A `Payload` is
what an event stores, and its `evolve` gives the `Change`s that follow; every reader runs that, and
it never refuses, since the event has happened.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from pydantic import ConfigDict

from blackboard.common.errors import Invalid, NotFound

from .frozen import BuiltOnUse
from .records import Record

R = TypeVar("R", bound=Record)
_ID_CHARS = 20
DEFINED_TYPES: dict[tuple[str, str], type["Payload"]] = {}
"""Every event class, by type and module. `catalog.TYPES` has those that a manifest declares."""
TRIGGER = "activation.trigger"
"""The link from the start of a handler's activation to each event that it was given."""


class State(Protocol):
    """The board at one position."""

    @property
    def position(self) -> int:
        """That position."""

    @property
    def now(self) -> datetime:
        """The time there, by the log's clock."""

    def resolve(self, ref: str) -> str:
        """The id with this prefix or old id; `NotFound` if there is none, `Invalid` if several."""

    def record(self, kind: type[R], id: str) -> R | None:
        """The record of this kind that has this whole id, if there is one."""

    def filed(self, kind: type[R], slot: str, limit: int | None = None) -> list[R]:
        """The records in a slot: lowest rank first, then oldest."""

    def occupant(self, kind: type[R], slot: str) -> R | None:
        """The record in a slot that never holds more than one."""

    def is_used(self, kind: type[Record], prefix: str) -> bool:
        """Whether a slot that begins so may hold records. False is sure, and True is not."""

    def naming(self, kind: type[R], fact: str, name: str, latest: int = -1) -> list[R]:
        """The records whose event has this name in one of its `LINKS`, oldest first."""


def chain_stream(root: str) -> str:
    """The stream that every reaction in a chain rests on. Only cancelling the chain advances it."""
    return f"chain:{root}"


def require(state: State, kind: type[R], ref: str) -> R:
    """Give the record with this id or prefix. Raise `NotFound`, or `Invalid` for another kind."""
    whole = state.record(kind, ref) if len(ref) == _ID_CHARS else None
    if record := whole or state.record(kind, state.resolve(ref)):
        return record
    raise Invalid(f"{ref} is no {kind._KIND}.", f"Give the id of one of the board's {kind._KIND}s.")


class PerhapsTrimmed(NotFound):
    """An id is not in the index of a board that has been trimmed."""


def could_be_id(ref: str) -> bool:
    """Whether the text could be the start of an event's id."""
    return 0 < len(ref) <= _ID_CHARS and not ref.strip("0123456789abcdef")


def perhaps_trimmed(ref: str) -> NotFound:
    return PerhapsTrimmed(
        f"No record in force has an id that starts with {ref!r}. It may have been trimmed.",
        "`get` still reads a trimmed record, but it cannot be changed or cited.",
    )


def unknown(ref: str) -> NotFound:
    return NotFound(f"No record has an id that starts with {ref!r}.", "`events` lists the ids.")


class Stamp(NamedTuple):
    """What the log knows of an event besides its payload."""

    id: str
    """Its id."""
    position: int
    """Its place in the log."""
    recorded_at: datetime
    """When the log took it."""
    agent: str
    """Who wrote it."""
    key: str
    run: str | None
    """The run that wrote it."""
    topic: str
    """The topic that it is on."""


class Change(NamedTuple):
    """A new record, or a new version of one."""

    kind: type[Record]
    origin: int
    """The position at which the record began."""
    fields: dict[str, Any]
    slot: str | None = None
    rank: float = 0

    @staticmethod
    def new(
        kind: type[Record], event: Stamp, slot: str | None = None, rank: float = 0, /, **fields: Any
    ) -> "Change":
        """Make a record of the event's fields and these. An event makes at most one of a kind.

        Args:
            slot: A name under which `State.filed` finds the record.
            rank: Its place in that slot. The lowest comes first.
        """
        return Change(kind, event.position, fields, slot, rank)

    @staticmethod
    def to(record: Record, /, **fields: Any) -> "Change":
        """Set some of a record's fields."""
        slot, rank = record.model_copy(update=fields)._filing()
        return Change(type(record), record.position, fields, slot, rank)

    def moved(self, slot: str | None, rank: float = 0) -> "Change":
        """Also move the record to another slot, or with `None` out of its slot."""
        return self._replace(slot=slot, rank=rank)


class Payload(BuiltOnUse):
    """An event's stored fields: a published format.

    Fields named in `CONTENT` can be erased, so they need defaults, and nothing that `evolve` does
    may depend on them except to copy them. The rest are facts, which are signed and stay: scalars,
    or lists or maps of scalars. A field at its default is not stored, so defaults never change.
    """

    # Defaults are validated so that an omitted 0 folds to the same bytes as its writer's 0.0.
    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)

    TYPE: ClassVar[str]
    VERSION: ClassVar[int] = 1
    """Raise it when the fields change, and define `upcast`."""
    CONTENT: ClassVar[frozenset[str]] = frozenset()
    """The fields that can be erased."""
    BULK: ClassVar[tuple[str, ...]] = ()
    """Content that is left out of listings and tables of events, for its size."""
    TEXT: ClassVar[str] = "text"
    """The field that shows as the event's `text`."""
    RECORD: ClassVar[type[Record] | None] = None
    """The kind of record that goes by this event's id."""
    SUBJECT: ClassVar[str | None] = None
    """The fact that names the record which this event adds to, and is erased with."""
    LINKS: ClassVar[tuple[str, ...]] = ()
    """The facts, each a name or a list of them, by which the event can be looked up."""
    BOOKKEEPING: ClassVar[bool] = False
    """Whether the event matches no pattern unless it is asked for by type."""

    def __init_subclass__(cls, type: str = "", **options: Any) -> None:
        super().__init_subclass__(**options)
        if type:
            cls.TYPE = type
            DEFINED_TYPES[type, cls.__module__] = cls

    @classmethod
    def upcast(cls, version: int, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields of another version of this event, in today's shape."""
        raise ValueError(f"version {version} of {cls.TYPE} is unknown")

    def home(self) -> str | None:
        """The topic that the event must be on to have any effect, given its facts.

        By default that is its type. None allows any topic, and then `evolve` must change only
        records that are on the event's topic.
        """
        # A stock event may also ask `may_touch`, or have no topic and so be open to every writer.
        return None if self.BOOKKEEPING else self.TYPE

    def links(self) -> Iterator[tuple[str, str]]:
        """Each name in its `LINKS`, after the fact that holds it."""
        for fact in self.LINKS:
            named = getattr(self, fact) or []
            for name in [named] if isinstance(named, str) else named:
                yield fact, name

    def _old_id(self) -> str | None:
        """The id that its record had in another system. It may be content, and is erased too."""
        return None

    def evolve(self, event: Stamp, state: State) -> Iterable[Change]:
        """Give the changes that follow from this event, on the board as it was just before."""
        return ()


class Draft(NamedTuple):
    """An event to be written."""

    payload: Payload
    """What it stores."""
    topic: str = ""
    """The topic to write it on."""
    id: str | None = None
    """The writer gives it one if it has none."""


@dataclass(frozen=True)
class Proposal:
    """Events to commit together, provided that none of these streams has moved meanwhile."""

    drafts: Sequence[Draft] = ()
    """The events, in order. With none, nothing is written."""
    advances: Sequence[str] = field(default=(), kw_only=True)
    """Streams that the commit moves on. Put the most contended first."""
    rests_on: Sequence[str] = field(default=(), kw_only=True)
    """Streams that it only depends on."""

    @staticmethod
    def joined(proposals: Sequence["Proposal"]) -> "Proposal":
        return Proposal(
            [draft for each in proposals for draft in each.drafts],
            advances=list(dict.fromkeys(name for each in proposals for name in each.advances)),
            rests_on=list(dict.fromkeys(name for each in proposals for name in each.rests_on)),
        )
