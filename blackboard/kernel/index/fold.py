"""The one fold: entries in, versions of records out.

An accepted event keeps its position whatever it holds. One that this version cannot read, or whose
content is gone, is marked and reported; it never stops the events after it.
One that is not on the topic where its type belongs has no effect, and is listed as bookkeeping.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import msgspec

from blackboard.common.errors import Denied
from blackboard.kernel.installed import is_stock
from blackboard.kernel.model import access
from blackboard.kernel.model.erasure import ErasureRecorded
from blackboard.kernel.model.records import SAME_SLOT, Event
from blackboard.kernel.model.rules import Change, Payload, R, Stamp
from blackboard.kernel.model.times import from_micros
from blackboard.log import contents, frames
from blackboard.log.contract import FREE_LANE, Blobs, Cut, Entry, Log
from blackboard.log.frames import Commit, Guard, Heading, Seal

from . import payloads, rows
from .inserts import NULL
from .judge import Judge
from .memo import FOLDING, Memo, MemoView
from .tables import MISSING, OPEN, WHOLE, Progress, Tables
from .view import OLD_ID, Accepted

_NO_VERSION = (None, None, None, None)
_ROOT = """SELECT c.root FROM events e INDEXED BY events_by_id CROSS JOIN commits c
    ON c.last = e.last WHERE e.id = ? ORDER BY e.position LIMIT 1"""
_LAST_VERSION = """SELECT changes, checksum, valid_from, replaces, slot, rank
    FROM versions INDEXED BY versions_by_origin
    WHERE origin = ? AND kind = ? ORDER BY valid_from DESC LIMIT 1"""
_ACCESS = ("access.", "board.", "reader.")
_Read = tuple[Heading, Payload | None, dict[str, Any], bytes | None, int]
"""An event: its heading, its payload if readable, its facts and content, and the content's fate."""
WITNESS = "!"
"""After a lane's name in the table `lanes`, it marks a stream that began in the free lane.

It sorts before all that a lane's name may hold.
"""
_encode = msgspec.json.Encoder().encode


class OwnCommit(NamedTuple):
    """A commit that this process has just signed. The fold need not verify or parse it again."""

    commit: Commit
    payloads: Sequence[Payload]
    contents: Sequence[bytes]
    decided_at: int = 0
    """The position at which its rule read the board, and its idempotency key was unused."""


class Own:
    """The commits that this process has just appended, each under its entry's bytes."""

    def __init__(self) -> None:
        self.sent: dict[bytes, OwnCommit] = {}
        self.accepted: dict[bytes, Accepted] = {}
        """Those that a fold in this process has accepted."""


class _Made(Accepted):
    """An own commit of one event, with what the fold had in hand."""

    event: tuple[Payload, Stamp, list[Change]]
    row: tuple[Any, ...]
    """The event, as `rows.EVENT` selects it."""


def just_made(kind: type[R], accepted: Accepted) -> R | None:
    """The record that a commit made, without a query, if the fold has handed it over."""
    if not isinstance(accepted, _Made):
        return None
    if kind is Event:
        return cast(R, rows.event(accepted.row))
    payload, stamp, changes = accepted.event
    made = [each for each in changes if each.kind is kind and each.origin == stamp.position]
    if len(made) != 1:
        return None
    return kind.model_validate({**vars(payload), **made[0].fields, **stamp._asdict()})


class _Latest(MemoView):
    """All that has been folded, including rows that are waiting to be inserted together."""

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
        """Authors and idempotency keys that no commit has, so that each needs no query."""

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
        # In place, since the judge's copies of this view share them.
        self.commit_rows.clear()
        self.events.clear()
        self.versions.clear()
        self.unused_keys.clear()


class Fold:
    def __init__(
        self, tables: Tables, blobs: Blobs | None, shrinks_with: Log | None = None
    ) -> None:
        """Given the log that it `shrinks_with`, it drops what trims move. Else it keeps it all."""
        self._tables = tables
        self._blobs, self._log = blobs, shrinks_with
        self.memo = Memo()
        self._view = _Latest(self.memo, tables)
        self.judge = Judge(self._view)
        self._last_version: tuple[Any, ...] = _NO_VERSION
        """The last version that the current commit wrote.

        Its streams keep this, to notice its loss.
        """
        self._last: tuple[Any, ...] = ()
        """The last event's payload, stamp and changes, and its row's columns."""

    def apply(self, entries: Iterable[Entry], own: Own | None = None) -> Progress:
        """Fold, in one transaction, those of the entries that come next."""
        sent = own.sent if own else {}
        accepted: dict[bytes, Accepted] = {}

        def fold() -> Progress:
            progress = self._tables.progress()
            self.memo.begin_fold(progress)
            try:
                for commit, _, _, decided_at in sent.values():
                    if decided_at == progress.position:
                        envelope = commit.envelope
                        self._view.unused_keys.add((envelope.author, envelope.idempotency_key))
                for entry in entries:
                    if entry.sequence == progress.sequence + 1:
                        known = sent.get(entry.data) if sent else None
                        progress = self._entry(entry, progress, known, accepted)
                self._view.flush()
            finally:
                self._view.forget()
            self._tables.save(progress)
            return progress

        with self._tables.mutex:
            progress = self._tables.atomically(fold)
            self.memo.end_fold(progress)
        if own:
            own.accepted.update(accepted)
        return progress

    def _entry(
        self,
        entry: Entry,
        progress: Progress,
        own: OwnCommit | None,
        accepted: dict[bytes, Accepted],
    ) -> Progress:
        progress.sequence, progress.stamp = entry.sequence, entry.time
        if entry.lane != FREE_LANE:
            self._note_lane(entry.lane, entry)
        for number, line in enumerate(frames.lines(entry.data)):
            author, reason = None, None
            try:
                frame = own.commit if own else frames.parse(line)
            except frames.Malformed as fault:
                reason = str(fault)
            else:
                if isinstance(frame, Seal):
                    if not (reason := self.judge.seal(frame, progress)):
                        progress.phase = "live"
                elif reason := self.judge.commit(frame, progress, own=own is not None):
                    author = frame.envelope.author
                elif frame.envelope.events[0].type == access.BoardVacated.TYPE:
                    progress = self._vacate(entry)
                elif own:
                    accepted[entry.data] = self._accept(frame, entry, progress, own)
                else:
                    self._accept(frame, entry, progress, None)
            if reason:
                row = (entry.sequence, number, progress.position, entry.time, author, reason)
                self._tables.query("INSERT INTO set_aside VALUES (?,?,?,?,?,?)", row)
        return progress

    def _note_lane(self, lane: str, entry: Entry) -> None:
        self._tables.query("REPLACE INTO lanes VALUES (?, ?)", (lane, entry.sequence))

    def _vacate(self, entry: Entry) -> Progress:
        for table in ("commits", "events", "versions", "links", "streams"):
            self._view.query(f"DELETE FROM {table}")
        self.memo.clear()
        return Progress(entry.sequence, entry.time)

    def _accept(
        self, commit: Commit, entry: Entry, progress: Progress, own: OwnCommit | None
    ) -> Accepted:
        envelope, hash = commit.envelope, commit.hash
        if progress.phase == "empty":
            progress.phase = "copying" if commit.copy else "live"
        first, last = progress.position + 1, progress.position + len(envelope.events)
        progress.board, progress.position = envelope.board, last
        progress.time = max(progress.time, commit.copy.time if commit.copy else entry.time)
        progress.digest = frames.next_digest(progress.digest, progress.time, hash)
        cause = envelope.cause
        root = self._root(cause) if cause else None
        self._view.commit_rows.append(
            (
                *(last, first, entry.sequence, progress.time, progress.digest),
                *(envelope.author, envelope.key, envelope.run or NULL),
                *(envelope.idempotency_key, envelope.fingerprint or NULL),
                *(cause or NULL, envelope.depth, root or NULL, envelope.trace or NULL),
            )
        )
        self._view.unused_keys.discard((envelope.author, envelope.idempotency_key))
        self._view.time = progress.time
        time, author, key, run = (
            from_micros(progress.time),
            envelope.author,
            envelope.key,
            envelope.run,
        )
        unreadable, extended, self._last_version = None, None, _NO_VERSION
        reads = _known(own) if own else self._read_all(commit, entry.sequence)
        for position, read in enumerate(reads, first):
            stamp = Stamp(read[0].id, position, time, author, key, run, read[0].topic)
            # A plug-in's event was rehearsed only on the board that its rule read.
            stock = read[1] is not None and is_stock(read[1])
            trusted = own is not None and (stock or own.decided_at == first - 1)
            if not self._event(read, stamp, progress, vet=not trusted):
                unreadable = extended = position
            elif not stock:
                extended = position
        if advanced := [guard for guard in envelope.guards if guard.advance]:
            self._advance(advanced, hash, (unreadable, extended), entry, progress)
        if progress.access_at == last and type(payload := self._last[0]) is access.BoardTrimmed:
            from .trimming import marker

            if marker.counts(envelope):
                marker.fold(self._view, payload, progress, None if commit.copy else self._log)
                self.memo.clear()
        fields = first, last, entry.sequence, progress.time, progress.digest, envelope.fingerprint
        if own is None or first != last or unreadable:
            return Accepted(*fields)
        made = _Made(*fields)
        made.event, (stamped, *stored) = self._last[:3], self._last[3:]
        made.row = (*stamped, *stored, True, cause, envelope.depth, root, envelope.trace)
        return made

    def _advance(
        self,
        guards: list[Guard],
        hash: bytes,
        odd: tuple[int | None, int | None],
        entry: Entry,
        progress: Progress,
    ) -> None:
        """`odd` has the position of an event that is unreadable, and of one that is not stock."""
        unreadable, extended = odd
        progress.advanced_at = last = progress.position
        head = hash.hex(), unreadable, last, rows.checksum(hash.hex(), last)
        if entry.lane == FREE_LANE and guards[0].head is None:
            self._note_lane(frames.lane_of(guards[0].stream) + WITNESS, entry)
        for guard in guards:
            self._tables.query(
                "INSERT INTO streams VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)"
                " ON CONFLICT (name) DO UPDATE SET head = ?2,"
                " unreadable = coalesce(unreadable, ?3), position = ?4, checksum = ?5,"
                " kind = ?6, valid_from = ?7, origin = ?8, slot = ?9,"
                " extended = coalesce(extended, ?10)",
                (guard.stream, *head, *self._last_version, extended),
            )

    def _root(self, cause: str) -> str:
        found = self._view.query(_ROOT, [cause])
        return found[0][0] or cause if found else cause

    def _read_all(self, commit: Commit, sequence: int) -> Iterator[_Read]:
        for heading, stored in commit.pairs():
            content, fate = None, WHOLE
            if stored is not None and heading.digest and not heading.type.startswith(_ACCESS):
                content = contents.fetch(stored, heading.digest, self._blobs)
                fate = WHOLE if content else MISSING
                if stored == frames.IN_BLOB and not content and self._is_cut(sequence):
                    raise Cut("The board was trimmed while it was being read.", "Try again.")
            yield heading, *payloads.read(heading, content), fate

    def _is_cut(self, sequence: int) -> bool:
        return self._log is not None and self._log.start().sequence >= sequence

    def refold(self, read: _Read, stamp: Stamp, progress: Progress) -> None:
        """Fold an event among later rows that are already there. Call it within a transaction."""
        self._view.position, self._view.time = stamp.position, progress.time
        try:
            self._event(read, stamp, progress, vet=True)
            self._view.flush()
        finally:
            self._view.position = FOLDING

    def _event(self, read: _Read, stamp: Stamp, progress: Progress, *, vet: bool) -> bool:
        """Fold one event, and say whether it could be read."""
        heading, payload, facts, content, fate = read
        changes: list[Change] = []
        at_home = payload is not None and payload.home() in (None, stamp.topic)
        if payload is not None and at_home:
            try:
                changes = payloads.evolved(payload, stamp, self._view)
                if vet:
                    payloads.check(payload, stamp, changes)
            except payloads.UNFIT as fault:  # such as a time beyond the calendar
                if content and content != payloads.EMPTY:
                    bare = heading, *payloads.read(heading, payloads.EMPTY), fate
                    return self._event(bare, stamp, progress, vet=vet)
                payloads.report(payload, stamp, fault)
                payload, changes = None, []
        id, position, _, author, key, run, topic = stamp
        readable = 0 if payload is None else 1
        quiet = (
            1 if not topic or (payload is not None and (payload.BOOKKEEPING or not at_home)) else 0
        )
        last, shown = progress.position, progress.shown + 1 - quiet
        progress.shown = shown
        # sqlite3 binds a bytearray faster than it binds bytes.
        encoded, kept = bytearray(_encode(facts)), NULL if content is None else bytearray(content)
        stamped, type_ = (id, position, progress.time, author, key, run, topic), heading.type
        checksum = rows.event_checksum(stamped, type_, fate, encoded, content)
        version = heading.version if payload is None else payload.VERSION
        flags = quiet, readable, fate, shown, checksum, version
        self._view.events.append((position, last, id, type_, topic, *flags, encoded, kept))
        self._last = payload, stamp, changes, stamped, fate, encoded, content, type_, checksum
        for change in changes:
            self._version(change, stamp.position)
        if payload is not None and at_home and not facts.keys().isdisjoint(payload.LINKS):
            self._link(payload, stamp)
        if changes and payload is not None and (old_id := payload._old_id()):
            row = (position, OLD_ID, old_id.casefold())
            self._tables.query("INSERT OR IGNORE INTO links VALUES (?,?,?,NULL)", row)
        if heading.type.startswith(_ACCESS):
            progress.access_at = stamp.position
            if isinstance(payload, access.ReaderRequired) and payload.min_reader > access.READER:
                raise Denied(
                    f"From position {stamp.position} this board needs a reader of version "
                    f"{payload.min_reader}, and this one is of version {access.READER}.",
                    "Upgrade agent-blackboard.",
                )
        elif type(payload) is ErasureRecorded:
            from .erasing import erase

            erase(self._view, payload, stamp.position)
            self.memo.clear()
            progress.erased_at = stamp.position
        return payload is not None

    def _link(self, payload: Payload, stamp: Stamp) -> None:
        """Index the names in an event's `LINKS`.

        Each link notes an agent, for reckoning trust: the author of a finding that the event
        supports or contradicts, or for `about` the event's own author.
        """
        for relation, target in payload.links():
            author = stamp.agent if relation == "about" else None
            if relation in ("supports", "contradicts") and (cited := self._view.event(target)):
                author = cited.agent
            row = (stamp.position, relation, target, author)
            self._tables.query("INSERT OR IGNORE INTO links VALUES (?,?,?,?)", row)

    def _version(self, change: Change, position: int) -> None:
        shape, origin, fields, slot, rank = change
        kind, replaces, memo = shape._KIND, NULL, self.memo
        if origin != position:
            changes, checksum, replaces, before, *filing = (
                memo.version(kind, origin) or self._view.query(_LAST_VERSION, (origin, kind))[0]
            )
            fields = {**rows.changes_of(origin, changes, checksum), **fields}
            if slot == SAME_SLOT:
                slot, rank = filing
            elif [slot, rank] != filing:
                memo.refiled(kind, filing[0])
                memo.refiled(kind, slot)
            which = "WHERE kind = ? AND valid_from = ? AND origin = ?"
            if replaces == position:  # one event changed it twice
                self._view.query(f"DELETE FROM versions {which}", (kind, position, origin))
                replaces = before
            else:
                was = rows.checksum(origin, replaces, position, filing[0])
                ended = (position, was, kind, replaces, origin)
                self._view.query(f"UPDATE versions SET valid_to = ?, filing = ? {which}", ended)
        elif slot is not None:
            memo.refiled(kind, slot)
        filed, encoded = NULL if slot is None else slot, _encode(fields) if fields else None
        as_filed = NULL if slot is None else rows.checksum(origin, position, OPEN, slot)
        stored = encoded or NULL, rows.checksum(origin, encoded), as_filed
        self._last_version = kind, position, origin, slot
        if origin != position:
            memo.changed(kind, origin, (encoded, stored[1], position, replaces, slot, rank))
        self._view.versions.append((kind, position, origin, OPEN, replaces, filed, rank, *stored))


def _known(own: OwnCommit) -> Iterator[_Read]:
    stored = iter(own.contents)
    for heading, payload in zip(own.commit.envelope.events, own.payloads, strict=True):
        yield heading, payload, heading.facts, next(stored) if heading.digest else None, WHOLE
