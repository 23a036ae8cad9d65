"""The scratch board: a fork with its own keys and clock, which takes all of a replay's writes."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from threading import Lock

from blackboard.board import Board
from blackboard.common.errors import Conflict, Invalid
from blackboard.features.agenda.model.quotas import Quota, QuotaDefined, QuotaTerms
from blackboard.kernel.index import selections
from blackboard.kernel.index.view import View
from blackboard.kernel.model.access import OWNER, AccessGranted, Grant, KeyAdmitted
from blackboard.kernel.model.rules import Draft, Proposal
from blackboard.kernel.model.times import from_micros, to_micros
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.session import Session, caused_by, sparing
from blackboard.kernel.write.wiring import Location, open_writer
from blackboard.kernel.write.writer import Author, Command
from blackboard.log import disk, locate
from blackboard.log.clock import SharedClock
from blackboard.log.sqlite import SQLiteLog
from blackboard.operations.copies import source
from blackboard.operations.copies.destination import receive
from blackboard.operations.copies.verbs import parting

_ENVIRONMENT = Lock()
"""A process has one environment, so its replays take turns."""


class Scratch:
    def __init__(self, session: Session, clock: SharedClock) -> None:
        self.session, self._clock = session, clock

    @property
    def now(self) -> datetime:
        return from_micros(self._clock())

    def move_to(self, moment: datetime) -> None:
        if moment > self.now:
            self._clock.set(to_micros(moment))

    def under(self, author: Author) -> Session:
        return replace(self.session, author=author)

    def write(self, drafts: Sequence[Draft], author: Author | None = None) -> None:
        """Commit events as they are, with no rule to refuse them."""
        writing = Command("replay", {}, lambda view: Proposal(drafts), blind=True)
        self.session.writer.write(author or self.session.author, writing)

    def admit(self, agents: Collection[str], outsiders: Collection[str], until: View) -> None:
        """Give every author a key. Agents keep their grants, and outsiders may do what they did."""
        keyring, board = self.session.writer.keyring, self.session.replica.progress.board
        for name in {*agents, *outsiders} - {OWNER}:
            grant = until.occupant(Grant, name)
            roles, topics = (grant.roles, grant.topics) if grant else (["writer"], [">"])
            if name not in agents:
                roles = [OWNER]
            key = KeyAdmitted(name=name, public_key=keyring.signer(board, name).public_key)
            self.write([Draft(key), Draft(AccessGranted(name=name, roles=roles, topics=topics))])

    @contextmanager
    def without_quotas(self) -> Iterator[None]:
        """Lift every quota's limits for the length of the `with` block."""
        found = selections.records(self.session.view(), Quota)
        quotas = found.load(found.positions())
        self.write([Draft(QuotaDefined(name=each.name, per=each.per)) for each in quotas])
        yield
        limits = [{name: getattr(q, name) for name in QuotaTerms.model_fields} for q in quotas]
        self.write([Draft(QuotaDefined(**each)) for each in limits])


@contextmanager
def scratch_board(real: Session, since: View, into: Location | None) -> Iterator[Scratch]:
    with ExitStack() as stack:
        stack.enter_context(_ENVIRONMENT)
        folder = _kept(into, real) if into else Path(tempfile.mkdtemp(prefix="blackboard-replay-"))
        if not into:
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
        with disk.explained(folder):
            disk.make_folder(folder)
            clock = stack.enter_context(closing(SharedClock(folder, to_micros(since.now))))
        writer = open_writer(folder, create=True, clock=lambda: from_micros(clock()))
        stack.callback(writer.replica.close)
        writer.board_of, log = Board, writer.replica.log
        assert isinstance(log, SQLiteLog)
        stack.enter_context(log.unsynced())
        board = new_id()
        ending = [*parting(since, board, writer.keyring.signer(board, OWNER))]
        receive(writer, source.copies(real.replica.log, since), since.position, None, ending)
        session = Session(writer, Author(OWNER))
        stack.enter_context(caused_by(None))
        for webhook in [*(owner := Board(session)).webhooks.list()]:
            owner.webhooks.remove(webhook.id)
        stack.enter_context(sparing(real.replica.log.location))
        stack.enter_context(_as_default(log.location))
        yield Scratch(session, clock)


def _kept(into: Location, real: Session) -> Path:
    if locate.is_url(resolved := locate.resolve(into)):
        raise Invalid("A scratch board is always embedded.", "Give `into` a folder.")
    folder = Path(resolved)
    if folder.is_relative_to(real.replica.log.location):
        raise Invalid("`into` is inside the board's own folder.", "Name a new folder elsewhere.")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise Conflict(f"{folder} already exists, and is no empty folder.", "Name a new one.")
    return folder


@contextmanager
def _as_default(location: str) -> Iterator[None]:
    """Make `Board.open()` open this board, in this process and in its children."""
    usual, os.environ["BLACKBOARD"] = os.environ.get("BLACKBOARD"), location
    try:
        yield
    finally:
        os.environ.pop("BLACKBOARD", None)
        os.environ.update({} if usual is None else {"BLACKBOARD": usual})
