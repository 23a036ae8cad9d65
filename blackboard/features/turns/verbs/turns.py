"""Recording turns, and rewinding working files to one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, PlainValidator

from blackboard.common.checkout import expand_home, working_folder
from blackboard.common.delivery import caution
from blackboard.common.errors import Denied
from blackboard.features.turns import model, queries
from blackboard.features.turns.model import Rewind, Turn
from blackboard.kernel.index.host import derived_folder
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import both_ends, escaped
from blackboard.kernel.model.rules import Proposal, require
from blackboard.kernel.model.secrets import scrub
from blackboard.kernel.model.values import MAX_LIST_ITEMS, Count, Name, Prose, Ref, Text, Texts
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.pages import Page, page, say_trimmed
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.verbs import Verbs, plain, verb
from blackboard.log import locate

if TYPE_CHECKING:
    from blackboard.board import Board

    from .snapshots.manager import SnapshotManager

MAX_FIELD_CHARS = 20_000
MAX_ERRORS = 50


def _path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("must be a path")
    try:
        return ((working_folder() or Path()) / expand_home(value)).resolve()
    except (OSError, RuntimeError) as error:
        raise ValueError(f"must be a usable path: {error}") from None


LocalPath = Annotated[str | os.PathLike[str], PlainValidator(_path, json_schema_input_type=str)]


class TurnVerbs(Verbs):
    """What each turn of a conversation tried, and a way back to it."""

    @verb(writes=True, local=True)
    def record(
        self,
        attempted: Text,
        *,
        outcome: Prose = "",
        files: Texts = (),
        errors: Texts = (),
        transcript: LocalPath | None = None,
        folder: LocalPath | None = None,
        idempotency_key: Name | None = None,
    ) -> Turn:
        """Record a turn that has ended, with the decisions that you made since your last.

        Args:
            attempted: What was asked for or tried.
            outcome: What came of it.
            files: Files that it changed.
            errors: Errors that it met.
            transcript: A conversation file to snapshot.
            folder: Working files to snapshot.

        Example:
            blackboard turns record "Fix the login test" --outcome "It passes" --folder .
        """
        reported = _fields(attempted, outcome, files, errors)
        return _record(self._session, reported, plain(folder), plain(transcript), idempotency_key)

    @verb(writes=True, local=True)
    def from_transcript(
        self,
        transcript: LocalPath,
        *,
        folder: LocalPath | None = None,
        idempotency_key: Name | None = None,
    ) -> Turn:
        """Record the last turn of a Claude Code transcript, and snapshot that file.

        Args:
            transcript: The conversation, as JSON Lines.
            folder: Working files to snapshot too.

        Example:
            blackboard turns from-transcript conversation.jsonl --folder .
        """
        from .transcripts import last_turn

        reported = _fields(*last_turn(plain(transcript)))
        return _record(self._session, reported, plain(folder), plain(transcript), idempotency_key)

    @verb
    def list(self, *, limit: Count | None = None, cursor: Name | None = None) -> Page[Turn]:
        """List turns and rewinds, newest first.

        Example:
            blackboard turns list --limit 5
        """
        found = page(self._session, queries.newest_first, limit, cursor)
        view = found._selection.view
        if not (found.cursor and found and found[-1].position > view.floor()):
            say_trimmed(view, "Turns of ended runs")
        return found

    @verb(writes=True, local=True)
    def rewind(self, id: Ref, *, apply: bool = False, folder: LocalPath | None = None) -> Rewind:
        """Preview putting the files and the conversation back as a turn left them, or do it.

        Args:
            id: The turn. A rewind is listed as a turn, and rewinding to that undoes it. To
                undo a conversation's first turn, give its entry "Before the first turn".
            apply: Make the changes, having taken a snapshot of the present.
            folder: The folder to rewind. Needed only if it is in another worktree than you are.

        Example:
            blackboard turns rewind 3fa9c1 --apply
        """
        session, undo = self._session, new_id()
        turn = require(session.view(), Turn, plain(id))

        def announce(rewind: Rewind, skipped: Sequence[str]) -> None:
            outcome = "Its snapshot is of the moment before. Rewind to it to undo the rewind."
            reported = _fields(
                f"Rewind to {turn.id}", outcome, rewind.restored + rewind.removed, ()
            )
            _write(session, undo, reported | {"rewound_to": turn.id}, skipped, None)

        manager = _manager(session)
        with manager.store.locked():
            if turn.erased:
                manager.prune(session.view())
            if apply or folder:
                manager.check_meant(turn.id, plain(folder))
            return manager.rewind(turn.id, undo if apply else None, announce)

    @verb(local=True)
    def prune(self, *, keep: Count = 50) -> int:
        """Delete this host's older snapshots, and say how many went. The turns' records stay.

        Args:
            keep: How many of the newest to keep.

        Example:
            blackboard turns prune --keep 20
        """
        manager = _manager(self._session)
        with manager.store.locked():
            return manager.prune(self._session.view(), keep)


def record_opening(board: "Board", folder: Path, transcript: Path | None = None) -> None:
    """Snapshot the files before the run's first turn, so that it too can be undone.

    It does nothing if the run already has a turn or an opening, or on a thin client.
    """
    session = board._session
    if not session.remote and not session.view().filed(Turn, model.slot(*session.author[:2]), 1):
        outcome = "Rewind to this to undo the whole conversation."
        board.turns.record(model.OPENING, outcome=outcome, folder=folder, transcript=transcript)


def drop_erased_snapshots(session: Session) -> None:
    if _root(session).is_dir():
        manager = _manager(session)
        with manager.store.locked():
            manager.prune(session.view())


def _root(session: Session) -> Path:
    log = session.replica.log
    if log.remote:
        return locate.home() / "turns" / f"{derived_folder(log.location).name}-{log.instance}"
    return Path(log.location) / "turns"


def _manager(session: Session) -> "SnapshotManager":
    from .snapshots.manager import SnapshotManager

    if session.past is not None:
        raise Denied("A view of the past has no snapshots.", "Use the board itself.")
    return SnapshotManager(_root(session))


def _record(
    session: Session,
    reported: dict[str, Any],
    folder: Path | None,
    transcript: Path | None,
    key: str | None,
) -> Turn:
    if session.remote:
        turn = record_sent(session, **reported, idempotency_key=key)
        if folder:
            caution("The turn is recorded with no snapshot, since a thin client keeps none.")
        return turn
    id = new_id()
    if not folder and not transcript:
        return _write(session, id, reported, None, key)
    manager = _manager(session)
    with manager.store.locked():
        snapshot, skipped = manager.take(folder, transcript)
        manager.store.save(id, snapshot)
        turn = _write(session, id, reported, skipped, key)
        manager.prune(session.view())
    return turn


@internal(writes=True)
def record_sent(
    session: Session,
    attempted: Prose,
    outcome: Prose,
    files: Annotated[list[Prose], Field(max_length=MAX_LIST_ITEMS + 1)],
    errors: Annotated[list[Prose], Field(max_length=MAX_ERRORS + 1)],
    idempotency_key: Name | None,
) -> Turn:
    """Record a thin client's turn. The client reads its own files, so the server opens none."""
    reported = {"attempted": attempted, "outcome": outcome, "files": files, "errors": errors}
    return _write(session, new_id(), reported, None, idempotency_key)


def _write(
    session: Session,
    id: str,
    reported: dict[str, Any],
    skipped: Sequence[str] | None,
    key: str | None,
) -> Turn:
    """Write a turn's event. `skipped` is None if no snapshot was taken."""
    agent, run, _ = session.author
    taken = {"snapshot": skipped is not None, "skipped": _clean_all(skipped or (), MAX_LIST_ITEMS)}

    def rule(view: View, **fields: Any) -> Proposal:
        return model.record(id, decisions=queries.decided(view, agent, run), **taken, **fields)

    return session.record(Turn, command("turns.record", rule, key, **reported))


def _fields(
    attempted: str, outcome: str, files: Sequence[str], errors: Sequence[str]
) -> dict[str, Any]:
    return {
        "attempted": _clean(attempted),
        "outcome": _clean(outcome),
        "files": _clean_all(files, MAX_LIST_ITEMS),
        "errors": _clean_all(errors, MAX_ERRORS),
    }


def _clean_all(texts: Sequence[str], most: int) -> list[str]:
    more = [f"[{len(texts) - most:,} more left out]"] if len(texts) > most else []
    return [*map(_clean, texts[:most]), *more]


def _clean(text: str) -> str:
    """Remove secrets and then shorten, since half a secret would not be recognised."""
    return both_ends(scrub(escaped(text)), MAX_FIELD_CHARS)
