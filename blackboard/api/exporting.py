"""A board as a copy's frames: its accepted commits with their times, and then a seal."""

import codecs
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from blackboard.index.tables import ERASED
from blackboard.index.view import Accepted, View
from blackboard.log import contents, frames
from blackboard.log.contract import Log
from blackboard.log.frames import Commit, Copied, Seal
from blackboard.log.keys import Signer
from blackboard.model.access import OWNER
from blackboard.model.errors import Conflict, Corrupt, Invalid, NotFound, Unavailable
from blackboard.textfiles import evident_encoding

from .composing import new_id
from .session import Session

MAX_LINE_BYTES = 2**28
_GZIP = b"\x1f\x8b"
_BOM = b"\xef\xbb\xbf"


def copies(log: Log, view: View) -> Iterator[Commit]:
    """The view's commits, read from the log itself, whole but for what has been erased."""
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
        commit = _same_commit(next(lines, b""), accepted, digest)
        digest, whole = accepted.digest, []
        for position, (heading, stored) in enumerate(commit.pairs(), accepted.first):
            if stored is None or heading.digest is None:
                continue
            content = frames.ERASED
            if position not in erased:
                content = contents.fetch(stored, heading.digest, log.blobs) or _gone(view, position)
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


def _gone(view: View, position: int) -> bytes:
    if view.query("SELECT fate FROM events WHERE position = ?", [position]) == [(ERASED,)]:
        raise Conflict("A record was erased while the board was being read.", "Try again.")
    raise Corrupt(
        f"The content at position {position} is missing or has been altered.",
        "Restore the log from a backup, or erase that record to accept the loss.",
    )


def erased_since(view: View) -> list[tuple[str, list[str]]]:
    """Records that erasures after this view have reached back to, each with its events here."""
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
    """The board's id at the view's position, and the seal that it came with, if it ends there."""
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


def sealed(session: Session, view: View) -> Iterator[Commit | Seal]:
    """The frames of an export. A copy that nothing has been added to keeps its seal."""
    if erased_since(view):
        raise Conflict(
            "A record of that time has been erased since, so the past alone would not verify.",
            "Export the present, or `fork` the past and export the fork.",
        )
    log, keyring = session.replica.log, session.writer.keyring
    board, seal = board_id(log, view)
    yield from copies(log, view)
    names = [name for name in (session.author.agent, OWNER) if keyring.has(board, name)]
    signer = keyring.signer(board, names[0]) if names else Signer()
    digest = view.commit_at(view.position).digest
    yield seal or frames.sign_seal(board, view.position, digest, signer)


def write_whole(path: Path, lines: Iterator[bytes]) -> None:
    """The file appears complete and on disk, or not at all."""
    draft = path.with_name(f".{new_id()}.part")
    try:
        if path.exists() and not path.is_file():
            raise Invalid(f"{path} is not a file.", "Name a file, or - for standard output.")
        if _is_a_log(path):
            raise Invalid(f"{path} is a board's log.", "Name another file. Nothing was changed.")
        with draft.open("xb") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        kind = Invalid if isinstance(error, FileNotFoundError | NotADirectoryError) else Unavailable
        raise kind(
            f"Cannot write {path}: {error.strerror}.", "Choose a folder that exists and has room."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()


def _is_a_log(path: Path) -> bool:
    log = path.with_name("log.db")
    if path.name.removesuffix("-wal").removesuffix("-shm") != log.name or not log.is_file():
        return False
    # Closing a file drops this process's SQLite locks on it, so its neighbours must tell.
    return any(path.with_name(each).is_dir() for each in ("keys", "blobs", "derived"))


@contextmanager
def open_export(path: Path) -> Iterator[BinaryIO]:
    """An export as UTF-8 that can be read twice, even from a pipe or a shell that wrote UTF-16."""
    with ExitStack() as stack:
        try:
            file: BinaryIO = stack.enter_context(path.open("rb"))
        except OSError as error:
            kind = NotFound if isinstance(error, FileNotFoundError) else Invalid
            raise kind(
                f"Cannot read {path}: {error.strerror}.", "Name a file that `export` wrote."
            ) from error
        if not file.seekable():
            pipe, file = file, stack.enter_context(TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        start = file.read(256)
        if start.startswith(_GZIP):
            raise Invalid(f"{path} is compressed.", "Unpack it first, with gunzip.")
        file.seek(0)
        if (encoding := evident_encoding(start) or "utf-8") != "utf-8":
            blocks = iter(partial(file.read, 2**20), b"")
            file = stack.enter_context(TemporaryFile())
            file.writelines(t.encode() for t in codecs.iterdecode(blocks, encoding, "replace"))
        yield file


def read_lines(file: BinaryIO) -> Iterator[bytes]:
    """An export's lines from the start, whatever a Windows tool has done to their ends."""
    file.seek(0)
    if file.read(len(_BOM)) != _BOM:
        file.seek(0)
    while line := file.readline(MAX_LINE_BYTES):
        if line := line[:-2] if line.endswith(b"\r\n") else line.removesuffix(b"\n"):
            yield line
