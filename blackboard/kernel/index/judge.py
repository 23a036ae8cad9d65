"""The verdict on a commit, from its envelope alone.

These checks are frozen, like the access rules that they apply, because every reader must judge
every commit alike. They include no business rule, so a new rule cannot rewrite history.
"""

import copy
from functools import lru_cache

from blackboard.kernel.model import access
from blackboard.kernel.model.access import BoardCreated, BoardForked, BoardVacated, Standing
from blackboard.log.frames import Commit, Copied, Envelope, Seal, next_digest

from . import rows
from .tables import Progress, altered
from .view import View

_ALONE = {BoardCreated.TYPE, BoardForked.TYPE, BoardVacated.TYPE}
_STREAM = """SELECT head, unreadable, position, checksum, kind IS NULL OR EXISTS (
    SELECT 1 FROM versions v WHERE v.kind = s.kind AND v.valid_from = s.valid_from
    AND v.origin = s.origin AND v.slot IS s.slot) FROM streams s WHERE name = ?"""
"""A stream's head, and whether the record that its last commit wrote is still where it was put."""


class Outrun(Exception):
    """Another commit got in first."""


class Judge:
    """Gives the reason to set a frame aside, or None to accept it."""

    def __init__(self, view: View) -> None:
        self._view = view
        # Each cache's key holds the position of the last commit that could change its answer.
        self._standing = lru_cache(maxsize=1024)(self._look_up)
        self._objection = lru_cache(maxsize=32)(self._object)
        self._stream = lru_cache(maxsize=64)(self._find_stream)

    def standing(self, progress: Progress, name: str, key: str) -> Standing:
        return self._standing(progress.board, progress.access_at, name, key)

    def commit(self, commit: Commit, progress: Progress, *, own: bool) -> str | None:
        """With `own`, this process has just signed the commit, so its signature is not checked."""
        envelope = commit.envelope
        if reason := _out_of_place(commit, progress):
            return reason
        if not (own or commit.is_authentic()):
            return "its signature is false"
        if commit.copy and not _follows(commit.copy, commit.hash, progress):
            return "it does not follow from the commits before it"
        founds = envelope.events[0].type in (BoardCreated.TYPE, BoardForked.TYPE)
        if not founds and (reason := self.objection(envelope, progress)):
            return reason
        if envelope.trims != progress.trims and not commit.copy:
            return "the board had been trimmed since it was decided"
        used = envelope.author, envelope.idempotency_key
        if self._view.commit_by_key(*used) or (progress.floor and self._view.is_cold_key(*used)):
            return "its author has used its idempotency key before"
        for guard in envelope.guards:
            if self.stream(progress, guard.stream)[0] != guard.head:
                return f"the stream {guard.stream} had moved on"
        return None

    def objection(self, envelope: Envelope, progress: Progress) -> str | None:
        return self._objection(
            (progress.board, progress.access_at, envelope.author, envelope.key),
            tuple([(event.type, event.topic) for event in envelope.events]),
            tuple([guard.stream for guard in envelope.guards if guard.advance]),
        )

    def seal(self, seal: Seal, progress: Progress) -> str | None:
        if progress.phase != "copying":
            return "it seals a copy, and none is under way"
        if not seal.is_authentic():
            return "its signature is false"
        stated = seal.closing.board, seal.closing.position, seal.closing.digest
        if stated != (progress.board, progress.position, progress.digest.hex()):
            return "it vouches for other commits than those before it"
        return None

    def stream(self, progress: Progress, name: str) -> tuple[str | None, int | None]:
        """A stream's head, and the position of an event in it that this version cannot read."""
        return self._stream(progress.board, progress.advanced_at, name)

    def _find_stream(
        self, board: str, advanced_at: int, name: str
    ) -> tuple[str | None, int | None]:
        if not (found := self._view.query(_STREAM, [name])):
            return None, None
        [(head, unreadable, position, checksum, whole)] = found
        if rows.checksum(head, position) != checksum or not whole:
            raise altered()
        if position > advanced_at:  # the stream has moved since the rule read the board
            raise Outrun
        return head, unreadable

    def _object(
        self,
        who: tuple[str, int, str, str],
        events: tuple[tuple[str, str], ...],
        advances: tuple[str, ...],
    ) -> str | None:
        return access.objection(self._standing(*who), events, advances)

    def _look_up(self, board: str, access_at: int, name: str, key: str) -> Standing:
        then = copy.copy(self._view)
        then.position = access_at
        return access.standing(then, name, key)


def _follows(copied: Copied, hash: bytes, progress: Progress) -> bool:
    in_order = copied.time >= progress.time
    return in_order and copied.digest == next_digest(progress.digest, copied.time, hash)


def _out_of_place(commit: Commit, progress: Progress) -> str | None:
    envelope, copied = commit.envelope, commit.copy is not None
    type = envelope.events[0].type
    if len(envelope.events) > 1 and any(event.type in _ALONE for event in envelope.events):
        return "an event that must stand alone has company"
    if progress.phase == "empty":
        return None if type == BoardCreated.TYPE else "no board had been created"
    if copied != (progress.phase == "copying"):
        return "it is a copy, and none is under way" if copied else "a copy was under way"
    if type == BoardCreated.TYPE:
        return "the board had been created already"
    if type == BoardForked.TYPE:
        return None if copied and envelope.board != progress.board else "only a copy can fork"
    if type == BoardVacated.TYPE and (copied or progress.position > 1):
        return "the board was not empty"
    return None if envelope.board == progress.board else "it belongs to another board"
