"""Writing a copy into its destination's log.

It can stop anywhere and be run again. The destination takes no other write until the last frame,
the seal, is in.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from blackboard.common.errors import Conflict, Corrupt, Invalid
from blackboard.kernel.model.access import OWNER, BoardVacated
from blackboard.kernel.write.first_commit import owners_commit
from blackboard.kernel.write.wiring import Progressed
from blackboard.kernel.write.writer import Writer
from blackboard.log import contents, frames, sizes
from blackboard.log.contract import Log, Stale
from blackboard.log.frames import ORIGIN_LANE, Commit, Seal

Frames = Iterable[Commit | Seal]


def receive(
    writer: Writer, source: Frames, total: int, progress: Progressed | None, last: Frames = ()
) -> None:
    """Append the frames that the log lacks, and then the frames of `last` in a single entry."""
    replica = writer.replica
    entry: list[bytes] = []
    size = position = 0

    def flush(reaching: int) -> None:
        replica.exclusively(partial(_append, writer, b"\n".join(entry), reaching))
        entry.clear()
        if progress:
            progress(min(reaching, total), total)

    for frame in _lacking(writer, source, sealed=not last):
        if isinstance(frame, int):
            position = frame
            continue
        line = frame.encode() if isinstance(frame, Seal) else _fitted(frame, replica.log, position)
        if entry and size + len(line) > sizes.chunk_bytes(replica.log):
            flush(position)
        size = (size if entry else 0) + len(line) + 1
        entry.append(line)
        position += 0 if isinstance(frame, Seal) else len(frame.envelope.events)
    if entry:
        flush(position)
    if ending := list(last):
        entry += [frame.encode() for frame in ending]
        flush(position + sum(len(f.envelope.events) for f in ending if isinstance(f, Commit)))


def _fitted(commit: Commit, log: Log, after: int) -> bytes:
    try:
        return contents.fitted(commit, log)
    except sizes.Oversized as error:
        raise Invalid(
            f"The commit at position {after + 1} is too large for {log.location}, and a signed "
            f"commit cannot be split. {error.message}",
            "Raise the max_payload of the server and the account, and run this again to go on.",
        ) from error


def _lacking(writer: Writer, source: Frames, *, sealed: bool) -> Iterator[Commit | Seal | int]:
    """The source's frames, but only the last position of each commit that the log already has."""
    replica = writer.replica
    if replica.current().position == 1 and replica.progress.phase == "live":
        replica.exclusively(partial(_vacate, writer))
    view = replica.current()
    live, position = replica.progress.phase == "live", 0
    for frame in source:
        if isinstance(frame, Seal):
            if position < view.position and not live:
                raise _occupied(writer)
            if not live:
                yield frame
            return
        assert frame.copy is not None
        position += len(frame.envelope.events)
        if position <= view.position and view.commit_at(position).digest == frame.copy.digest:
            yield position
        elif live and position - len(frame.envelope.events) == view.position:
            raise Conflict(
                f"{replica.log.location} already holds a finished copy of this board, up to "
                f"position {view.position}, and cannot be topped up.",
                "Stop the writers, and choose a new location. Nothing there was changed.",
            )
        elif live or position - len(frame.envelope.events) < view.position:
            raise _occupied(writer)
        else:
            yield frame
    if not sealed and (live or position < view.position):
        raise _occupied(writer)


def _vacate(writer: Writer) -> None:
    """Empty a board that `init` has only just made, if this host has its owner's key."""
    progress = writer.replica.catch_up()
    if progress.position == 1 and writer.keyring.has(progress.board, OWNER):
        signer = writer.keyring.signer(progress.board, OWNER)
        writer.append(owners_commit(progress.board, BoardVacated(), signer), ORIGIN_LANE)
    if writer.replica.progress.phase != "empty":
        raise _occupied(writer)


def _append(writer: Writer, data: bytes, reaching: int) -> None:
    """Append one entry, and check that the destination has then reached the position expected."""
    replica = writer.replica
    with suppress(Stale):  # our own resend or another import got there first; see below
        replica.log.append(data, ORIGIN_LANE, replica.lane(ORIGIN_LANE))
    progress = replica.catch_up()
    sealing = frames.lines(data)[-1].startswith(b'["seal"')
    if progress.position == reaching and (progress.phase == "live") == sealing:
        return
    reasons = replica.tables.query(
        "SELECT reason FROM set_aside WHERE sequence = ? LIMIT 1", [progress.sequence]
    )
    if reasons and progress.position <= reaching:
        raise Corrupt(
            f"The copy stopped after position {progress.position}: {reasons[0][0]}.",
            "Run `blackboard verify` on the source.",
        )
    raise Conflict("Something else is writing to the destination.", "Let it end, and try again.")


def _occupied(writer: Writer) -> Conflict:
    return Conflict(
        f"{writer.replica.log.location} already holds a board with another history.",
        "Choose a new location. Nothing there was changed.",
    )
