"""What one accepted event does to the index: its own row, versions of records, and links.

An event keeps its position whatever it holds. One that this version cannot read, or whose content
is gone, is marked and reported, and never stops the events after it. One that is not on the topic
where its type belongs has no effect, and is listed as bookkeeping.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec

from blackboard.common.errors import Denied
from blackboard.kernel.installed import is_stock
from blackboard.kernel.model import access
from blackboard.kernel.model.erasure import ErasureRecorded
from blackboard.kernel.model.records import SAME_SLOT, Record
from blackboard.kernel.model.rules import Change, Payload, Stamp
from blackboard.log.frames import Heading

from . import payloads, rows
from .inserts import NULL
from .memo import FOLDING, Memo, MemoView
from .tables import OPEN, Progress, Tables
from .view import OLD_ID, Accepted

ACCESS_TYPES = ("access.", "board.", "reader.")
NO_VERSION = (None, None, None, None)
_LAST_VERSION = """SELECT changes, checksum, valid_from, replaces, slot, rank
    FROM versions INDEXED BY versions_by_origin
    WHERE origin = ? AND kind = ? ORDER BY valid_from DESC LIMIT 1"""
Read = tuple[Heading, Payload | None, dict[str, Any], bytes | None, int]
"""An event's heading, payload if readable, facts, content, and `WHOLE`, `ERASED` or `MISSING`."""
_encode = msgspec.json.Encoder().encode


class Traits(NamedTuple):
    """What the fold needs of a type of event, cached because a model's attributes are slow."""

    is_stock: bool
    is_bookkeeping: bool
    version: int
    links: frozenset[str]
    has_old_id: bool


@cache
def traits(shape: type[Payload]) -> Traits:
    has_old_id = shape._old_id is not Payload._old_id
    return Traits(
        is_stock(shape), shape.BOOKKEEPING, shape.VERSION, frozenset(shape.LINKS), has_old_id
    )


class Latest(MemoView):
    """The fold's own view. It buffers new rows, and inserts them before any query."""

    def __init__(self, memo: Memo, tables: Tables) -> None:
        super().__init__(memo, tables, FOLDING, lambda: self.time)
        self.time = 0
        self.commit_rows: list[Sequence[Any]] = []
        self.events: list[Sequence[Any]] = []
        self.versions: list[Sequence[Any]] = []
        self._waiting = {
            "commits": self.commit_rows,
            "events": self.events,
            "versions": self.versions,
        }
        self.unused_keys: set[tuple[str, str]] = set()
        """The (author, idempotency key) pairs that are known to be unused, to save a query."""

    def commit_by_key(self, author: str, idempotency_key: str) -> Accepted | None:
        if (author, idempotency_key) in self.unused_keys:
            return None
        return super().commit_by_key(author, idempotency_key)

    def _rows(self, sql: str, args: Sequence[Any], most_bytes: int) -> list[Any]:
        if self.commit_rows or self.events or self.versions:
            self.flush()
        return self._tables.query(sql, args, most_bytes)

    def flush(self) -> None:
        with self._tables.mutex:
            for table, waiting in self._waiting.items():
                if waiting:
                    self._tables.insert(table, waiting)
                    waiting.clear()

    def forget(self) -> None:
        """Empty the buffers in place, since the judge's copies of this view share them."""
        self.commit_rows.clear()
        self.events.clear()
        self.versions.clear()
        self.unused_keys.clear()


class Effects:
    """Folds single events. Use it within a transaction, and flush `view` before that ends."""

    def __init__(self, memo: Memo, tables: Tables) -> None:
        self.view = Latest(memo, tables)
        self._memo, self._tables = memo, tables
        self.last_version: tuple[Any, ...] = NO_VERSION
        """The kind, position, origin and slot of the last version that was written."""
        self.last_event: tuple[Any, ...] = ()
        """The last event's payload, stamp and changes, and then its row's columns."""

    def refold(self, read: Read, stamp: Stamp, progress: Progress) -> None:
        """Fold an event among later rows that are already there. Call it within a transaction."""
        self.view.position, self.view.time = stamp.position, progress.time
        try:
            self.fold(read, stamp, progress, vet=True)
            self.view.flush()
        finally:
            self.view.position = FOLDING

    def fold(self, read: Read, stamp: Stamp, progress: Progress, *, vet: bool) -> bool:
        """Fold one event, and say whether it could be read.

        With `vet`, first check that its changes leave every record valid.
        """
        heading, payload, facts, content, fate = read
        id, position, _, author, key, run, topic = stamp
        changes: list[Change] = []
        version, readable, quiet = heading.version, 0, 0 if topic else 1
        if payload is not None:
            stock, is_bookkeeping, own_version, links, has_old_id = traits(type(payload))
            try:
                if at_home := payload.home() in (None, topic):
                    changes = payloads.evolved(payload, stamp, self.view, stock=stock)
                    if vet:
                        payloads.check(payload, stamp, changes)
            except payloads.UNFIT as fault:  # such as a time beyond the calendar
                if content and content != payloads.EMPTY:
                    bare = heading, *payloads.read(heading, payloads.EMPTY), fate
                    return self.fold(bare, stamp, progress, vet=vet)
                payloads.report(payload, stamp, fault)
                payload, changes = None, []
            else:
                version, readable = own_version, 1
                quiet = 1 if quiet or is_bookkeeping or not at_home else 0
        shown = progress.shown = progress.shown + 1 - quiet
        # sqlite3 binds a bytearray faster than it binds bytes.
        encoded, kept = bytearray(_encode(facts)), NULL if content is None else bytearray(content)
        stamped, type_ = (id, position, progress.time, author, key, run, topic), heading.type
        checksum = rows.event_checksum(stamped, type_, fate, encoded, content)
        last, body = progress.position, (version, encoded, kept)
        self.view.events.append(
            (position, last, id, type_, topic, quiet, readable, fate, shown, checksum, *body)
        )
        self.last_event = payload, stamp, changes, stamped, fate, encoded, content, type_, checksum
        for change in changes:
            self._version(change, position)
        if payload is not None:
            if at_home and not links.isdisjoint(facts):
                self._link(payload, stamp)
            if has_old_id and changes and (old_id := payload._old_id()):
                row = (position, OLD_ID, old_id.casefold())
                self._tables.query("INSERT OR IGNORE INTO links VALUES (?,?,?,NULL)", row)
        if type_.startswith(ACCESS_TYPES):
            progress.access_at = position
            _check_reader(payload, position)
        elif type(payload) is ErasureRecorded:
            from .erasing import erase

            erase(self.view, payload, position)
            self._memo.clear()
            progress.erased_at = position
        return payload is not None

    def _link(self, payload: Payload, stamp: Stamp) -> None:
        """Index the names in an event's `LINKS`.

        Each link notes an agent, for reckoning trust: the author of a finding that the event
        supports or contradicts, or for `about` the event's own author.
        """
        for relation, target in payload.links():
            author = stamp.agent if relation == "about" else None
            if relation in ("supports", "contradicts") and (cited := self.view.event(target)):
                author = cited.agent
            row = (stamp.position, relation, target, author)
            self._tables.query("INSERT OR IGNORE INTO links VALUES (?,?,?,?)", row)

    def _version(self, change: Change, position: int) -> None:
        shape, origin, fields, slot, rank = change
        kind, replaces = _kind_of(shape), NULL
        if origin != position:
            fields, slot, rank, replaces = self._end_version(kind, change, position)
        elif slot is not None:
            self._memo.refiled(kind, slot)
        encoded = _encode(fields) if fields else None
        checksum = rows.checksum(origin, encoded)
        if origin != position:
            self._memo.changed(kind, origin, (encoded, checksum, position, replaces, slot, rank))
        self.last_version = kind, position, origin, slot
        filed = NULL if slot is None else slot
        filing = NULL if slot is None else rows.checksum(origin, position, OPEN, slot)
        self.view.versions.append(
            (kind, position, origin, OPEN, replaces, filed, rank, encoded or NULL, checksum, filing)
        )

    def _end_version(
        self, kind: str, change: Change, position: int
    ) -> tuple[dict[str, Any], str | None, float, float]:
        """End a record's last version. Gives the next one's fields, slot, rank and `replaces`."""
        _, origin, fields, slot, rank = change
        changes, checksum, began, replaced, old_slot, old_rank = (
            self._memo.version(kind, origin) or self.view.query(_LAST_VERSION, (origin, kind))[0]
        )
        fields = {**rows.changes_of(origin, changes, checksum), **fields}
        if slot == SAME_SLOT:
            slot, rank = old_slot, old_rank
        elif (slot, rank) != (old_slot, old_rank):
            self._memo.refiled(kind, old_slot)
            self._memo.refiled(kind, slot)
        which = "WHERE kind = ? AND valid_from = ? AND origin = ?"
        if began == position:  # one event changed it twice
            self.view.query(f"DELETE FROM versions {which}", (kind, position, origin))
            return fields, slot, rank, replaced
        ended = (position, rows.checksum(origin, began, position, old_slot), kind, began, origin)
        self.view.query(f"UPDATE versions SET valid_to = ?, filing = ? {which}", ended)
        return fields, slot, rank, began


@cache
def _kind_of(shape: type[Record]) -> str:
    return shape._KIND


def _check_reader(payload: Payload | None, position: int) -> None:
    if isinstance(payload, access.ReaderRequired) and payload.min_reader > access.READER:
        raise Denied(
            f"From position {position} this board needs a reader of version "
            f"{payload.min_reader}, and this one is of version {access.READER}.",
            "Upgrade agent-blackboard.",
        )
