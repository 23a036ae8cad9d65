"""What every log promises. A log orders and keeps bytes; it never looks inside them.

Sequences count entries from 1 with no gaps. Times are whole microseconds since 1970 in UTC,
stamped by the log, and every reader gets the same number for an entry. They may run backwards;
the fold mends that. Every method is thread-safe and raises only the library's own errors.
"""

from collections.abc import Iterator, Mapping, Sequence
from threading import Event
from typing import NamedTuple, Protocol

from blackboard.common.errors import BlackboardError, Unavailable

FREE_LANE = "free"
"""The lane of entries that are appended without a condition."""

MAX_ENTRY_BYTES = 1_000_000
"""The largest entry on either log: under NATS's default payload limit, headers included."""


class Entry(NamedTuple):
    sequence: int
    time: int
    lane: str
    data: bytes


class Head(NamedTuple):
    """The last entry's sequence and time; zeros for an empty log."""

    sequence: int
    time: int


class Start(NamedTuple):
    """Where a log begins. Zero and nothing for one that has never been cut."""

    sequence: int = 0
    """The entries up to and including this one are gone."""
    note: str = ""
    """What `cut` was given: a few hundred characters of ASCII at most."""


class Cut(Unavailable):
    """The entries that were asked for have been cut from the log."""


class Stale(Exception):
    """The lane has a newer entry than was expected.

    That may be an earlier sending of the same bytes.
    """


class Append(NamedTuple):
    """The arguments of one `Log.append`."""

    data: bytes
    lane: str = FREE_LANE
    expected: int | None = None


Appended = Entry | Stale | BlackboardError
"""What one `Log.append` gives or raises."""


def entry_or_raise(outcome: Appended) -> Entry:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


class Blobs(Protocol):
    """Named bytes kept beside the log. A name is made of `a-z`, `0-9` and `-`."""

    def put(self, name: str, data: bytes) -> None:
        """Store durably and atomically, replacing what had that name."""

    def get(self, name: str) -> bytes | None: ...

    def delete(self, name: str) -> None:
        """Remove it, if it is there."""

    def names(self, prefix: str) -> list[str]:
        """The names with this prefix, sorted."""


class Log(Protocol):
    location: str
    """Where the log is, fit to show: an absolute path, or a URL without its credentials."""

    instance: str
    """A random token made with the log. A copy, or a log made again, has another."""

    remote: bool
    """Whether `head` costs a round trip."""

    max_bytes: int
    """The largest entry that this log takes; at most `MAX_ENTRY_BYTES`."""

    @property
    def blobs(self) -> Blobs: ...

    def head(self) -> Head:
        """The end of the log, asked afresh. `Corrupt` if this is no longer the same instance."""

    def now(self) -> int:
        """The time by the log's clock, without a round trip."""

    def read(self, after: int, through: int) -> Iterator[Entry]:
        """Every entry with `after < sequence <= through`, in order, in bounded memory.

        It never ends early: a missing entry is `Corrupt`, and a silent server `Unavailable`.
        One that was cut, before the reading or during it, is `Cut`.
        """

    def read_lane(self, lane: str) -> Iterator[Entry]:
        """The entries of one lane other than the free one, in order, from the log's start."""

    def append(self, data: bytes, lane: str = FREE_LANE, expected: int | None = None) -> Entry:
        """Store `data` durably and give back its entry.

        A lane is made of `a-z` and `0-9`. Outside the free lane, `expected` is the sequence of
        the lane's last entry, or 0, and `Stale` is raised if it is not. After an unclear failure
        the same bytes are sent again, so they may be stored twice. A sequence from before the last
        `roll` counts as 0, both in `expected` and in the lane.
        """

    def append_all(self, appends: Sequence[Append]) -> list[Appended]:
        """Append each, with one wait for them all. Give each one's entry, or its error.

        They are stored in order, unless some had to be sent again. Other writers' entries may
        fall between them.
        """

    def rewrite(self, entries: Mapping[int, bytes]) -> bool:
        """Replace entries' bytes. False if the log cannot, or a trace of the old ones is left."""

    def start(self) -> Start:
        """The beginning of the log, asked afresh."""

    def roll(self) -> int:
        """Give a sequence at which the log can be cut: its last, at some moment during the call.

        Nothing is removed, and sequences and the instance go on. Writers may be held up for a
        moment. If the caller is killed, the next writer finishes the roll.
        A release that knows nothing of cuts may be unable to write from now on.
        """

    def cut(self, through: int, note: str, front: Sequence[bytes]) -> None:
        """Remove the entries through a sequence that `roll` gave, and give back their room.

        The log must have a later entry. `start` changes atomically, before anything is removed,
        and never goes back: if it is there or further already, this only removes what is left.
        A release that knows nothing of cuts then finds a log that holds only the entries `front`.
        """

    def wait(self, after: int, timeout: float, interrupt: Event | None = None) -> None:
        """Sleep until the log may have passed `after`, for `timeout` seconds at most.

        It may return early. It returns at once if `interrupt` is set, or is set and followed by
        `nudge`, and when the log is closed.
        """

    def nudge(self) -> None:
        """Make this object's waiters look again."""

    def close(self) -> None: ...
