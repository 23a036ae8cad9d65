"""A board as a copy's frames: its accepted commits with their times, and then a seal."""

from collections.abc import Iterator

from blackboard.common.errors import Conflict, Corrupt
from blackboard.kernel.index.tables import ERASED
from blackboard.kernel.index.view import Accepted, View, overtaken
from blackboard.kernel.model.access import OWNER
from blackboard.kernel.write.session import Session
from blackboard.log import contents, frames
from blackboard.log.contract import Log
from blackboard.log.frames import Commit, Copied, Seal
from blackboard.log.keys import Signer

LOST_HINT = (
    "Export on a host that has read it, restore the log from a backup, or erase that record to "
    "accept the loss."
)


class Lost(Corrupt):
    """Content is gone, and was never erased."""


def copies(log: Log, view: View, lost: list[int] | None = None) -> Iterator[Commit]:
    """The view's commits, read from the log itself, with all content that is not erased.

    Content that is gone raises `Lost`, unless `lost` is given to collect its positions.
    """
    erased = {row[0] for row in view.query(f"SELECT position FROM events WHERE fate = {ERASED}")}
    aside = set(view.query("SELECT sequence, line FROM set_aside"))
    entries = log.read(view.commit_at(1).sequence - 1, view.commit_at(view.position).sequence)
    lines = (
        line
        for entry in entries
        for number, line in enumerate(frames.lines(entry.data))
        if (entry.sequence, number) not in aside and not line.startswith(b'["seal"')
    )
    digest = frames.FIRST_DIGEST
    for accepted in view.commits():
        try:
            commit = _same_commit(next(lines, b""), accepted, digest)
        except Corrupt:
            if view.floor():
                raise overtaken() from None
            raise
        digest, whole = accepted.digest, []
        for position, (heading, stored) in enumerate(commit.pairs(), accepted.first):
            if stored is None or heading.digest is None:
                continue
            content = frames.ERASED
            if position not in erased:
                found = contents.fetch(stored, heading.digest, log.blobs)
                content = found or _gone(view, position, heading.digest, lost)
            whole.append(content)
        yield commit._replace(contents=whole, copy=Copied(accepted.time, digest))


def _same_commit(line: bytes, accepted: Accepted, digest: bytes) -> Commit:
    try:
        commit = frames.parse(line)
    except frames.Malformed:
        commit = None
    if (
        not isinstance(commit, Commit)
        or frames.next_digest(digest, accepted.time, commit.hash) != accepted.digest
    ):
        raise Corrupt(
            f"At position {accepted.first} the log differs from what this host has seen.",
            "Run `blackboard verify`, and restore the log from a backup.",
        )
    return commit


def _gone(view: View, position: int, digest: str, lost: list[int] | None) -> bytes:
    """The content for an event whose content the log has lost.

    This host's index may still have it.
    """
    [(fate, kept)] = view.query("SELECT fate, content FROM events WHERE position = ?", [position])
    if fate == ERASED:
        raise Conflict("A record was erased while the board was being read.", "Try again.")
    if kept and contents.fetch(kept, digest, None):
        return bytes(kept)
    if lost is None:
        raise Lost(f"The content at position {position} is missing or has been altered.", LOST_HINT)
    lost.append(position)
    return frames.ERASED


def erased_since(view: View) -> list[tuple[str, list[str]]]:
    """The records in this view that were erased later, each with its events in the view."""
    later = view.query(
        "SELECT json_extract(CAST(e.facts AS TEXT), '$.record'), gone.id"
        " FROM versions v CROSS JOIN events e ON e.position = v.origin"
        " CROSS JOIN json_each(CAST(e.facts AS TEXT), '$.events') named"
        " CROSS JOIN events gone ON gone.id = named.value"
        " WHERE v.kind = 'erasure' AND v.valid_from > ?1 AND gone.position <= ?1",
        [view.position],
    )
    records: dict[str, list[str]] = {}
    for record, event in later:
        records.setdefault(record, []).append(event)
    return list(records.items())


def board_id(log: Log, view: View) -> tuple[str, Seal | None]:
    """The board's id at the view's position, and the seal of a copy that ended there, if any."""
    last = view.commit_at(view.position)
    through = min(last.sequence + 1, log.head().sequence)
    board, seal = "", None
    for entry in log.read(last.sequence - 1, through):
        for line in frames.lines(entry.data):
            try:
                frame = frames.parse(line)
            except frames.Malformed:
                continue
            if isinstance(frame, Seal):
                if frame.closing.digest == last.digest.hex() and frame.is_authentic():
                    seal = frame
            elif entry.sequence == last.sequence and (
                frame.copy is None or frame.copy.digest == last.digest
            ):
                board = frame.envelope.board
    return board, seal


def sealed(session: Session, view: View, lost: list[int] | None = None) -> Iterator[Commit | Seal]:
    """The frames of an export. A copy that nothing has been added to keeps its seal."""
    if erased_since(view):
        raise Conflict(
            "A record of that time has been erased since, so the past alone would not verify.",
            "Export the present, or `fork` the past and export the fork.",
        )
    log, keyring = session.replica.log, session.writer.keyring
    board, seal = board_id(log, view)
    yield from copies(log, view, lost)
    names = [name for name in (session.author.agent, OWNER) if keyring.has(board, name)]
    signer = keyring.signer(board, names[0]) if names else Signer()
    digest = view.commit_at(view.position).digest
    yield seal or frames.sign_seal(board, view.position, digest, signer)
