"""What reads give back: records, of which an event is one."""

from datetime import datetime
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, Field

from .frozen import BuiltOnUse, add_missing_defaults, name_publicly

DEFINED_KINDS: dict[tuple[str, str], type["Record"]] = {}
"""Every record class, by kind and module. `catalog.KINDS` has those that a manifest declares."""
SAME_SLOT = "\0"
"""As a change's slot, this leaves the record's slot and rank as they are."""


class Record(BuiltOnUse):
    """Something on the board. Its id, position, time and author are its first event's.

    A kind of record is that event's fields, with later events' changes laid over them. Every field
    that comes from an event's content has a default, which is what an erased record shows.
    """

    model_config = ConfigDict(frozen=True)

    _KIND: ClassVar[str] = ""
    _LATER_CONTENT: ClassVar[tuple[str, ...]] = ()
    """Fields that later events fill from their content, and that an erasure must clear."""
    _FOLLOWED: ClassVar[bool] = False
    """Whether other features have `followers` of this kind."""
    _IN_SQL: ClassVar[dict[str, str]] = {}
    """For a field that only `_as_of` sets: SQL over the row `v` and the time `{now}`."""

    id: str = Field(description="Its id, which is its first event's")
    position: int = Field(description="Its place in the log, counted from 1")
    recorded_at: datetime = Field(description="When the log took it")
    agent: str = Field(description="Who wrote it")
    key: str = Field(repr=False, description="The public key that signed it")
    run: str | None = Field(default=None, repr=False, description="The run that wrote it")
    erased: bool = Field(default=False, repr=False, description="Whether its content was erased")

    def __init_subclass__(cls, kind: str = "", **options: Any) -> None:
        super().__init_subclass__(**options)
        if kind:
            cls._KIND = kind
            DEFINED_KINDS[kind, cls.__module__] = cls

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        name_publicly(cls)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        add_missing_defaults(self)

    def __hash__(self) -> int:
        return hash(self.id)

    def _old_id(self) -> str | None:
        """The id that it had in the system that it was imported from."""
        return None

    def _as_of(self, now: datetime) -> Self:
        """The record as a reader sees it at this time, if time alone can change it."""
        return self

    def _filing(self) -> tuple[str | None, float]:
        """The slot under which this version can be looked up, if any, and its rank there."""
        return SAME_SLOT, 0


name_publicly(Record)


class Event(Record):
    """One thing that happened."""

    type: str = Field(description="What kind of thing happened, such as observation.recorded")
    topic: str = Field(description="What it is about; empty for most bookkeeping")
    text: str = Field(default="", description="Its main text: an observation's, or a choice")
    data: dict[str, Any] = Field(default_factory=dict, description="The writer's own data")
    details: dict[str, Any] = Field(default_factory=dict, description="Its other fields")
    cause: str | None = Field(default=None, description="The event that it was a reaction to")
    depth: int = Field(default=0, description="How many reactions lie between it and its root")
    root: str | None = Field(
        default=None, repr=False, description="The event that began its chain of causes"
    )
    trace: str | None = Field(default=None, repr=False, description="Its writer's W3C traceparent")
    readable: bool = Field(
        default=True, repr=False, description="False if this version cannot understand it"
    )
