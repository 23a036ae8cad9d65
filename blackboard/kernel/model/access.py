"""Who may write what.

These rules are frozen, because every reader of every version must reach the same verdict. A change
here is a new format, which `reader.required` must announce on each board. Tests compare the rules
with stored verdicts.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from .patterns import matches
from .records import Record
from .rules import Change, Payload, Stamp, State

READER = 2
"""The version of the rules in this file."""
OWNER = "owner"
"""The role that may do anything, and the name that a new board gives it to."""
ACCESS_STREAM = "access"

KeyStatus = Literal["joined", "admitted", "revoked"]


class Key(Record, kind="key"):
    """A public key that the board knows."""

    public_key: str = Field(description="The key, in hexadecimal")
    name: str = Field(description="The agent that it signs for")
    status: KeyStatus = Field(description="joined (by itself), admitted (by an owner) or revoked")

    def _filing(self) -> tuple[str | None, float]:
        return self.public_key, 0


class Grant(Record, kind="grant"):
    """What one agent may do."""

    name: str = Field(description="The agent")
    roles: list[str] = Field(description="Any of owner, approver, writer and compactor")
    topics: list[str] = Field(description="Patterns of the topics that it may write")

    def _filing(self) -> tuple[str | None, float]:
        return self.name, 0


class AccessSettings(Record, kind="settings"):
    """Whether the board is open or closed."""

    closed: bool = Field(default=False, description="Whether only admitted keys may write")

    def _filing(self) -> tuple[str | None, float]:
        return "", 0


def _bind(event: Stamp, state: State, key: str, name: str, status: KeyStatus) -> Change:
    if known := state.occupant(Key, key):
        return Change.to(known, name=name, status=status)
    return Change.new(Key, event, key, public_key=key, name=name, status=status)


def _grant(event: Stamp, state: State, name: str, roles: list[str], topics: list[str]) -> Change:
    if known := state.occupant(Grant, name):
        return Change.to(known, roles=roles, topics=topics)
    return Change.new(Grant, event, name, name=name, roles=roles, topics=topics)


class _AccessEvent(Payload):
    model_config = ConfigDict(strict=True)
    BOOKKEEPING = True


class BoardForked(_AccessEvent, type="board.forked"):
    """A copy becomes a board of its own, and its author an owner."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield _bind(event, state, event.key, event.agent, "admitted")
        yield _grant(event, state, event.agent, [OWNER], [">"])


class BoardCreated(BoardForked, type="board.created"):
    """The first event; its author owns the board."""

    closed: bool = False

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield from super().evolve(event, state)
        yield Change.new(AccessSettings, event, "")


class BoardVacated(_AccessEvent, type="board.vacated"):
    """A board that holds nothing gives up its log, so that a copy can move in."""


class KeyJoined(_AccessEvent, type="access.joined"):
    """A key lets itself in to an open board."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if not state.occupant(Key, event.key):
            yield _bind(event, state, event.key, event.agent, "joined")


class KeyAdmitted(_AccessEvent, type="access.admitted"):
    """An owner lets a key in."""

    name: str
    public_key: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield _bind(event, state, self.public_key, self.name, "admitted")


class KeyRevoked(_AccessEvent, type="access.revoked"):
    """An owner shuts a key out."""

    name: str
    public_key: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield _bind(event, state, self.public_key, self.name, "revoked")


class AccessGranted(_AccessEvent, type="access.granted"):
    """Replaces all that the agent was granted before."""

    name: str
    roles: list[str]
    topics: list[str]

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield _grant(event, state, self.name, self.roles, self.topics)


class AccessSet(_AccessEvent, type="access.set"):
    """An owner closes or opens the board."""

    closed: bool

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if settings := state.occupant(AccessSettings, ""):
            yield Change.to(settings, closed=self.closed)
        else:
            yield Change.new(AccessSettings, event, "")


class ReaderRequired(_AccessEvent, type="reader.required"):
    """Readers older than `min_reader` must stop here."""

    min_reader: int


class BoardTrimmed(_AccessEvent, type="board.trimmed"):
    """Finished work from before a position leaves every host's index, for cold storage.

    It counts only as the second of a commit's two events, after `reader.required`.
    """

    through: int
    cold: str
    name: str
    kept: str
    checked: int
    rolled: int


class Standing(NamedTuple):
    """What one key may do under one name."""

    closed: bool
    may_join: bool
    member: bool
    roles: Sequence[str]
    topics: Sequence[str]


def standing(state: State, name: str, key: str) -> Standing:
    settings, grant = state.occupant(AccessSettings, ""), state.occupant(Grant, name)
    closed = settings is not None and settings.closed
    # A key that joined by itself does not get a role that is later granted to its name.
    free = not closed and grant is None
    known = state.occupant(Key, key)
    member = (
        known is not None
        and known.name == name
        and (known.status == "admitted" or (known.status == "joined" and free))
    )
    roles = grant.roles if grant else ["writer"] if free else []
    topics = grant.topics if grant else [">"]
    return Standing(closed, free and (known is None or member), member, roles, topics)


def objection(
    who: Standing, events: Sequence[tuple[str, str]], advances: Sequence[str]
) -> str | None:
    """Why a commit of these (type, topic) pairs may not be accepted, if it may not."""
    if [type for type, _ in events] == [KeyJoined.TYPE] and not advances:
        return None if who.may_join else "its key may not join under that name"
    if not who.member:
        return "its key is not admitted under that name"
    if OWNER in who.roles:
        return None
    if ACCESS_STREAM in advances:
        return "only an owner may change access"
    for type, topic in dict.fromkeys(events):
        if (role := _role_for(type, who.closed)) not in who.roles:
            return f"{type} needs the role {role}"
        if topic and not any(matches(pattern, topic) for pattern in who.topics):
            return f"the topic {topic} is outside its grant"
    return None


def _role_for(type: str, closed: bool) -> str:
    family = type.partition(".")[0]
    if family in ("access", "admin", "board", "reader") or (closed and family == "erasure"):
        return OWNER
    return "approver" if closed and family == "verdict" else "writer"


def may_touch(state: State, event: Stamp, topic: str) -> bool:
    """Whether an event's author may change a record on another topic than the event's."""
    if topic == event.topic or not (grant := state.occupant(Grant, event.agent)):
        return True
    return OWNER in grant.roles or any(matches(pattern, topic) for pattern in grant.topics)
