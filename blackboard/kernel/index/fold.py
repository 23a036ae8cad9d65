"""The one fold: it judges each entry's commits, and applies those that it accepts to the index."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

from blackboard.kernel.model import access
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Change, Payload, R, Stamp
from blackboard.kernel.model.times import from_micros
from blackboard.log import contents, frames
from blackboard.log.contract import FREE_LANE, Blobs, Cut, Entry, Log
from blackboard.log.frames import Commit, Guard, Seal

from . import payloads, rows
from .effects import ACCESS_TYPES, NO_VERSION, Effects, Read, traits
from .inserts import NULL
from .judge import Judge
from .memo import Memo
from .tables import MISSING, WHOLE, Progress, Tables
from .view import Accepted

_ROOT = """SELECT c.root FROM events e INDEXED BY events_by_id CROSS JOIN commits c
    ON c.last = e.last WHERE e.id = ? ORDER BY e.position LIMIT 1"""
WITNESS = "!"
"""A suffix for a lane's name in the table `lanes`: that lane's stream began in the free lane.

The row lets `Replica.lane` notice if the index loses the stream. The suffix sorts before every
character of a lane's name, so one range finds both rows.
"""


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
        """The sent commits that a fold in this process has accepted."""


class _Made(Accepted):
    """This process's own commit of one event, with enough to build its record without a query."""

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


class Fold:
    def __init__(
        self, tables: Tables, blobs: Blobs | None, shrinks_with: Log | None = None
    ) -> None:
        """With `shrinks_with`, it drops the rows that a trim of that log moves to cold storage."""
        self._tables = tables
        self._blobs, self._log = blobs, shrinks_with
        self.memo = Memo()
        self.effects = Effects(self.memo, tables)
        self._view = self.effects.view
        self.judge = Judge(self._view)

    def apply(self, entries: Iterable[Entry], own: Own | None = None) -> Progress:
        """Fold entries in one transaction, skipping any that are not next in sequence."""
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
        effects, unreadable, extended = self.effects, None, None
        effects.last_version = NO_VERSION
        # A plug-in's event was rehearsed only on the board that its rule read.
        is_rehearsed = own is not None and own.decided_at == first - 1
        reads = _known(own) if own else self._read_all(commit, entry.sequence)
        for position, read in enumerate(reads, first):
            heading, payload = read[0], read[1]
            stamp = Stamp(heading.id, position, time, author, key, run, heading.topic)
            stock = payload is not None and traits(type(payload)).is_stock
            if not effects.fold(read, stamp, progress, vet=not (is_rehearsed or (own and stock))):
                unreadable = extended = position
            elif not stock:
                extended = position
        if advanced := [guard for guard in envelope.guards if guard.advance]:
            self._advance(advanced, hash, (unreadable, extended), entry, progress)
        payload = effects.last_event[0]
        if type(payload) is access.BoardTrimmed and progress.access_at == last:
            from .trimming import marker

            if marker.is_marker(envelope):
                marker.fold(self._view, payload, progress, None if commit.copy else self._log)
                self.memo.clear()
        fields = first, last, entry.sequence, progress.time, progress.digest, envelope.fingerprint
        if own is None or first != last or unreadable:
            return Accepted(*fields)
        made = _Made(*fields)
        made.event, (stamped, *stored) = effects.last_event[:3], effects.last_event[3:]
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
        """Make the commit the head of the streams that it advances.

        `odd` has the positions of its last unreadable event and its last one that is not stock.
        Each stream notes the last version that the commit wrote, so the judge can see if the index
        loses that row.
        """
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
                (guard.stream, *head, *self.effects.last_version, extended),
            )

    def _root(self, cause: str) -> str:
        found = self._view.query(_ROOT, [cause])
        return found[0][0] or cause if found else cause

    def _read_all(self, commit: Commit, sequence: int) -> Iterator[Read]:
        for heading, stored in commit.pairs():
            content, fate = None, WHOLE
            if stored is not None and heading.digest and not heading.type.startswith(ACCESS_TYPES):
                content = contents.fetch(stored, heading.digest, self._blobs)
                fate = WHOLE if content else MISSING
                if stored == frames.IN_BLOB and not content and self._is_cut(sequence):
                    raise Cut("The board was trimmed while it was being read.", "Try again.")
            yield heading, *payloads.read(heading, content), fate

    def _is_cut(self, sequence: int) -> bool:
        return self._log is not None and self._log.start().sequence >= sequence


def _known(own: OwnCommit) -> Iterator[Read]:
    stored = iter(own.contents)
    for heading, payload in zip(own.commit.envelope.events, own.payloads, strict=True):
        yield heading, payload, heading.facts, next(stored) if heading.digest else None, WHOLE
