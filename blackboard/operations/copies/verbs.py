"""Copying a board: to a file, to another log, or from any moment into a board of its own."""

import io
import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from pydantic import Field, SkipValidation

from blackboard.common.checkout import expand_home
from blackboard.common.errors import Conflict, Corrupt, Invalid
from blackboard.common.file_kinds import START_CHARS, wrong_door
from blackboard.kernel.index.view import View
from blackboard.kernel.model.access import OWNER, BoardForked
from blackboard.kernel.model.erasure import ErasureRecorded
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.rules import Payload
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.first_commit import owners_commit
from blackboard.kernel.write.moments import with_cold
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verbs, verb
from blackboard.kernel.write.wiring import Location, Progressed, open_writer
from blackboard.kernel.write.writer import Writer
from blackboard.log import disk, frames, locate
from blackboard.log.frames import Commit, Copied, Seal
from blackboard.log.keys import Keyring, Signer
from blackboard.operations.verification import verify_lines

from . import export_file, source
from .destination import receive

_logger = logging.getLogger("blackboard.copies")
Replicas = Annotated[int, Field(ge=1, le=5)]


class Copy(Frozen):
    """A finished export, import, copy or fork."""

    location: str = Field(description="Where it is")
    position: int = Field(description="Its last position")
    digest: str = Field(description="Its digest there; keep it elsewhere to check against later")


class CopyVerbs(Verbs):
    @verb(local=True)
    def export(
        self,
        file: Annotated[Location | BinaryIO, SkipValidation],
        *,
        progress: Progressed | None = None,
    ) -> Copy:
        """Write the whole board to a file of JSON Lines that ends with its digest, signed.

        Args:
            file: A path, or a binary file that is open for writing.
            progress: Called with the positions done, and their number.
        """
        session, view = self._source()

        def lines(lost: list[int] | None) -> Iterator[bytes]:
            done = 0
            for frame in source.sealed(session, view, lost):
                yield frame.encode() + b"\n"
                if progress and isinstance(frame, Commit):
                    progress(done := done + len(frame.envelope.events), view.position)

        lost: list[int] = []
        if isinstance(file, io.IOBase) and not isinstance(file, io.TextIOBase):
            file.writelines(lines(lost))
            if lost:
                raise _partial(lost, "was written")
            return _described(str(getattr(file, "name", "")), view)
        path = _path(file)
        if path.is_relative_to(self._session.replica.log.location):
            raise Invalid("An export cannot go inside the board's folder.", "Name another place.")
        try:
            export_file.write_whole(path, lines(None))
        except source.Lost as error:
            rest = path.with_name(f"{path.name}.partial")  # a sound export may be at `path`
            export_file.write_whole(rest, lines(lost))
            raise (_partial(lost, f"is in {rest}") if lost else error) from None
        return _described(str(path), view)

    @verb(local=True)
    def copy(
        self,
        destination: Annotated[Location, SkipValidation],
        *,
        replicas: Replicas = 1,
        progress: Progressed | None = None,
    ) -> Copy:
        """Copy the board to another log, with this host's secrets. If it stops, run it again.

        Args:
            destination: A new folder or NATS URL.
            replicas: How many servers keep a JetStream destination.
        """
        session, view = self._source()
        writer = self._destination(destination, replicas)
        with closing(writer.replica):
            receive(writer, source.sealed(session, view), view.position, progress)
            _carry_secrets(session.writer, writer)
            return _described(writer.replica.log.location, view)

    @verb(local=True)
    def fork(
        self,
        destination: Annotated[Location, SkipValidation],
        *,
        replicas: Replicas = 1,
        progress: Progressed | None = None,
    ) -> Copy:
        """Make an independent board with this one's history; on a past view, up to that moment.

        Args:
            destination: A new folder or NATS URL.
            replicas: How many servers keep a JetStream destination.
        """
        session, view = self._source()
        writer, board = self._destination(destination, replicas), new_id()
        with closing(writer.replica):
            session.writer.keyring.share(session.replica.progress.board, writer.keyring, board)
            ending = parting(view, board, writer.keyring.signer(board, OWNER))
            try:
                commits = source.copies(session.replica.log, view)
                receive(writer, commits, view.position, progress, list(ending))
            except Conflict:
                writer.keyring.discard(board)
                raise
            return _described(writer.replica.log.location, writer.replica.current())

    def _source(self) -> tuple[Session, View]:
        session = with_cold(self._session)
        view = session.view()
        if not view.position or self._session.replica.progress.phase != "live":
            raise Invalid(
                "The board did not exist yet at that moment, or is an unfinished copy.",
                "Choose a later moment, or finish the copy.",
            )
        return session, view

    def _destination(self, location: Location, replicas: int) -> Writer:
        if locate.shown(locate.resolve(location or "")) == self._session.replica.log.location:
            raise Invalid("The destination is this board itself.", "Choose a new location.")
        return open_writer(location, create=True, replicas=replicas)


def import_export(
    file: Location, location: Location | None, progress: Progressed | None, **options: Any
) -> Writer:
    """Check the whole file, and only then open the destination and take it in."""
    with export_file.open_export(_path(file)) as export:
        checked = verify_lines(export)
        if not checked.ok:
            export.seek(0)
            start = export.read(START_CHARS).decode(errors="replace")
            if refusal := wrong_door(str(file), start, "import"):
                raise Corrupt(refusal.message, refusal.hint)
            raise Corrupt(
                f"{file} is not a sound export. {checked.problems[0]}",
                "Export the board again. Nothing was imported.",
            )
        writer = open_writer(location, create=True, **options)
        try:
            parsed = map(frames.parse, export_file.read_lines(export))
            receive(writer, parsed, checked.position, progress)
        except BaseException:
            writer.replica.close()
            raise
    return writer


def _carry_secrets(origin: Writer, destination: Writer) -> None:
    """Give a copy this host's keys, tokens and webhooks' secrets for the board.

    `BLACKBOARD_KEYS` gives every board one keyring. A backup must still take the secrets into its
    own folder, and a restore must still find them there.
    """
    board = destination.replica.progress.board
    givers = [origin.keyring, *_own_keyring(origin)]
    for taker in [destination.keyring, *_own_keyring(destination)]:
        with disk.explained(taker.folder):
            for giver in givers:
                giver.share_all(board, taker)
    if not destination.keyring.has(board, OWNER):
        _logger.warning(
            "The copy lacks the owner's key, which this host does not hold. For a whole backup, "
            "run the copy on the host that made the board."
        )


def _own_keyring(writer: Writer) -> list[Keyring]:
    """The keyring inside an embedded board's folder. A board on JetStream has none."""
    log = writer.replica.log
    return [] if log.remote else [Keyring(Path(log.location, "keys"))]


def parting(view: View, board: str, signer: Signer) -> Iterator[Commit | Seal]:
    """The frames that turn a copy into a fork: a new id, any later erasures, and the seal."""
    payloads: list[Payload] = [BoardForked()]
    payloads += [ErasureRecorded(record=r, events=e) for r, e in source.erased_since(view)]
    last = view.commit_at(view.position)
    digest = last.digest
    for payload in payloads:
        commit = owners_commit(board, payload, signer).commit
        digest = frames.next_digest(digest, last.time, commit.hash)
        yield commit._replace(copy=Copied(last.time, digest))
    yield frames.sign_seal(board, view.position + len(payloads), digest, signer)


def _partial(lost: list[int], where: str) -> Corrupt:
    more = f", as is that at {len(lost) - 1:,} more" if lost[1:] else ""
    return Corrupt(
        f"The content at position {lost[0]} is missing or has been altered{more}. All the rest "
        f"{where}, and can be read but not imported.",
        source.LOST_HINT,
    )


def _described(location: str, view: View) -> Copy:
    digest = view.commit_at(view.position).digest.hex()
    return Copy(location=location, position=view.position, digest=digest)


def _path(file: object) -> Path:
    try:
        path = expand_home(file)  # type: ignore[arg-type]
        # A pipe's name, such as /dev/stdin, leads nowhere once it is resolved.
        return path if path.is_fifo() else path.resolve()
    except (TypeError, ValueError, RuntimeError) as error:
        raise Invalid("`file` must be a path.", "Name a file.") from error
