"""The write path: catch up, decide, sign, append, fold.

Invariant: a write returns only once the fold has accepted its commit. The log's acknowledgement is
never the verdict.

A writer that is alone takes these steps on its own thread. Others go through `commit_queue`, where
a group of them takes the same steps together.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from blackboard.common import tracing
from blackboard.common.errors import BlackboardError, Denied
from blackboard.kernel.index.fold import Own, OwnCommit
from blackboard.kernel.index.judge import Outrun as Outrun
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.tables import Progress
from blackboard.kernel.index.view import Accepted
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Proposal
from blackboard.log import contents, frames
from blackboard.log.contract import FREE_LANE, Append, Stale
from blackboard.log.frames import Commit, Envelope, Guard
from blackboard.log.keys import Keyring

from .attempts import Attempt, InCold, Turn, writing
from .attempts import Author as Author
from .attempts import Command as Command
from .attempts import until_ahead as until_ahead
from .commits import compose, fingerprint

if TYPE_CHECKING:
    from concurrent.futures import Future


class Writer:
    def __init__(self, replica: Replica, keyring: Keyring) -> None:
        self.replica = replica
        self.keyring = keyring
        self.environment: dict[str, str] = {}
        """What another process needs to open the same board, unless that takes `nats_options`."""
        self.board_of: Callable[[Any], Any] = _no_board
        """Makes a `Board` of a session. It is handed in, because features cannot import `Board`."""
        self.clock: object = None
        """The clock that `Board.open` was given, if any."""
        self.tokens: dict[tuple[str, str | None, str], str] = {}
        """The tokens of claims made here, by agent, run and task."""
        self.topics: Sequence[str] = ()
        """The patterns that its caller is limited to, if any."""

    def write(self, author: Author, command: Command) -> Accepted | None:
        """Run a command. Gives its accepted commit, or None if the rule proposed nothing."""
        attempt = Attempt(self, author, self._permitted(author, command))
        if not (others := writing(self.replica)):
            try:
                others.add(attempt)
                accepted = attempt.alone()
            finally:
                others.discard(attempt)
        else:
            from .commit_queue import queue_of

            accepted = queue_of(self.replica).write(attempt)
        return accepted.fetched(self.replica) if type(accepted) is InCold else accepted

    def submit(self, author: Author, command: Command) -> "Future[Accepted | None]":
        """Queue a command, without blocking. The future gives what `write` would.

        Commands that are queued at the same time may be decided in any order. If `cancel` succeeds,
        the command is not written. Done-callbacks run outside the host's lock, but hold up the
        next group, so they must be brief and must not wait for another of these futures.
        """
        from concurrent.futures import Future

        from .commit_queue import queue_of

        try:
            attempt = Attempt(self, author, self._permitted(author, command))
        except BlackboardError as error:
            refused: Future[Accepted | None] = Future()
            refused.set_exception(error)
            return refused
        return queue_of(self.replica).submit(attempt)

    def _permitted(self, author: Author, command: Command) -> Command:
        """The command to run. A writer that has limits applies them here."""
        return command

    def sign(
        self,
        author: Author,
        cause: Event | None,
        command: Command,
        proposal: Proposal,
        turn: Turn,
        key: str,
        seed: bytes,
    ) -> OwnCommit:
        progress = turn.progress
        signer = self.keyring.signer(progress.board, author.agent)
        composed = compose(proposal.drafts, seed)
        envelope = Envelope(
            format=frames.FORMAT,
            board=progress.board,
            author=author.agent,
            key=signer.public_key,
            idempotency_key=key,
            events=composed.headings,
            guards=self._guards(proposal, progress),
            fingerprint=command.idempotency_key
            and fingerprint(command.verb, command.request, composed.salts),
            run=author.run,
            cause=cause.id if cause else None,
            depth=cause.depth + 1 if cause and author.cause else 0,  # see `Carried`
            trace=tracing.traceparent(),
            trims=progress.trims,
        )
        commit = frames.sign_commit(envelope, composed.contents, signer)
        payloads = [draft.payload for draft in proposal.drafts]
        return OwnCommit(commit, payloads, commit.contents, progress.position)

    def append(self, own: OwnCommit, lane: str | None = None) -> Accepted | None:
        """Append a commit and fold it.

        None does not mean that it was set aside: another process may have folded it. The caller
        must then look for it in the index.
        """
        log, mine = self.replica.log, Own()
        try:
            with contents.storing(own.commit, log), self.span(own):
                append = self.pack(own, lane, mine)
                entry = log.append(*append)
        except Stale:
            self.replica.catch_up(own=mine)
        else:
            self.replica.take([entry], mine)
        return mine.accepted.get(append.data)

    def pack(self, signed: OwnCommit, lane: str | None, own: Own) -> Append:
        """Encode a commit for the log, and note it in `own`. Call it within `contents.storing`."""
        replica, guards, expected = self.replica, signed.commit.envelope.guards, None
        data = contents.fitted(signed.commit, replica.log)
        # Never hand the fold anything that other readers would parse differently.
        parsed = frames.parse(data)
        assert isinstance(parsed, Commit)
        if lane and lane != FREE_LANE:
            expected = replica.lane(lane)
        elif guards and guards[0].advance and (lane is None or guards[0].head is None):
            # For the free lane, this only checks that the index has not lost the stream.
            usual = frames.lane_of(guards[0].stream)
            lane, expected = lane or usual, replica.lane(usual, guards[0].stream)
        own.sent[data] = OwnCommit(parsed, *signed[1:])
        return Append(data, lane or FREE_LANE, expected)

    def span(self, own: OwnCommit, parent: str | None = None) -> AbstractContextManager[object]:
        event = own.commit.envelope.events[0]
        attributes = {
            "messaging.system.name": "nats" if self.replica.log.remote else "sqlite",
            "messaging.operation.type": "send",
            "messaging.destination.name": event.topic,
            "messaging.message.id": event.id,
        }
        return tracing.span("append", attributes, parent=parent)

    def _guards(self, proposal: Proposal, progress: Progress) -> list[Guard]:
        guards = []
        for stream in dict.fromkeys([*proposal.advances, *proposal.rests_on]):
            head, unreadable = self.replica.fold.judge.stream(progress, stream)
            if unreadable:
                raise Denied(
                    f"The event at position {unreadable} is one that this version cannot read, "
                    f"so writing to {stream} is not safe.",
                    "Install the plug-in that wrote it, or upgrade agent-blackboard.",
                )
            guards.append(Guard(stream, head, stream in proposal.advances))
        return guards


def _no_board(session: object) -> None:
    raise NotImplementedError
