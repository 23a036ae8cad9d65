"""The tries of one write, alone or in a group: catch up, decide, and learn the verdict.

Invariant: one idempotency key serves every try, so a commit that lands late, or twice, is still
accepted once.
"""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import msgspec

from blackboard.common.errors import BlackboardError, Conflict, Denied, Unavailable
from blackboard.kernel.index.fold import OwnCommit
from blackboard.kernel.index.judge import Outrun
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.tables import ERASED, Progress, closed
from blackboard.kernel.index.view import Accepted, View
from blackboard.kernel.model.access import KeyJoined
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Draft, Proposal, chain_stream
from blackboard.log import clock, contents
from blackboard.log.checks import ColdAway
from blackboard.log.contract import FREE_LANE
from blackboard.log.keys import Signer

from .commits import OUTLINE_CHARS, fingerprint

if TYPE_CHECKING:
    from .writer import Writer

T = TypeVar("T")
CONTENTION_SECONDS = 60
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.001, 0.05
"""After a lost race, a writer pauses for a random part of a time that doubles between these."""
_PAUSE_PER_LOSER_SECONDS, _LONGEST_CROWDED_PAUSE_SECONDS = 0.01, 1.0
_FRESH_SECONDS = 0.1
"""For this long after reading the log's head, a `blind` command does not read it again."""


class Author(NamedTuple):
    """Who writes, and in reaction to what."""

    agent: str
    run: str | None = None
    cause: str | None = None
    """The id of an event."""


class Carried(str):
    """A kind of cause: the id of a task or a request whose work a write continues.

    If that record has a cause, the write joins its chain. But the write is not a reaction, so its
    depth is 0, and it is not refused if the chain is cancelled.
    """


class Command(NamedTuple):
    verb: str
    request: Mapping[str, Any]
    """What was asked, as plain data: an idempotency key is good for one request."""
    rule: Callable[[View], Proposal]
    idempotency_key: str | None = None
    blind: bool = False
    """Whether its guards cover all that the rule reads, so that a stale view is safe."""
    uncontended: bool = False
    """Whether rivals for its streams are so rare that it needs no lane. Guards still decide."""
    carried_by: str | None = None
    """The fact of its first event that names a `Carried` cause. An explicit cause wins."""

    def carrying(self, fact: str) -> "Command":
        return self._replace(carried_by=fact)


_WRITING: WeakKeyDictionary[Replica, set[object]] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_WRITING.clear)  # a child has none of its parent's threads
_LOSERS: set[object] = set()
"""The calls of `until_ahead` in this process that have lost, and are still trying."""
os.register_at_fork(after_in_child=_LOSERS.clear)


def writing(replica: Replica) -> set[object]:
    """The lone writes that are under way in this process, and the queue while it is drained."""
    found = _WRITING.get(replica)
    return _WRITING.setdefault(replica, set()) if found is None else found


class Turn:
    """One hold of the host's lock. The commands decided in it share a look at the log."""

    progress: Progress
    view: View

    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self._is_fresh = time.monotonic() - replica.synced_at < _FRESH_SECONDS
        self._has_view = self._is_current = False

    def glance(self) -> bool:
        """Take a view without reading the log. False if the index is too stale, or caught up."""
        if self._is_current or not self._is_fresh:
            return False
        if not self._has_view:
            self.replica.progress = progress = self.replica.tables.progress()
            self.move_to(progress)
        return True

    def catch_up(self) -> None:
        if not self._is_current:
            self.move_to(self.replica.catch_up())
            self._is_current = True

    def move_to(self, progress: Progress) -> None:
        self.progress, self._has_view = progress, True
        self.view = self.replica.view(progress, locked=True)

    def admit(self, proposal: Proposal) -> None:
        """Raise if the proposal must wait for another turn. A lone write's never has to."""


class Attempt:
    """The tries of one write, which share an idempotency key. Each runs under the host's lock."""

    def __init__(self, writer: "Writer", author: Author, command: Command) -> None:
        self._carried = None
        if isinstance(author.cause, Carried):
            self._carried, author = str(author.cause), author._replace(cause=None)
        self.writer, self.author, self.command = writer, author, command
        self.lane = FREE_LANE if command.uncontended else None
        self._seed = os.urandom(32)
        self._key = command.idempotency_key or f"{time.time_ns():x}{os.urandom(6).hex()}"
        self._sent = False

    def alone(self) -> Accepted | None:
        """Write on this thread."""
        replica = self.writer.replica
        try:
            try:
                return replica.exclusively(self._try)
            except Outrun:
                pass  # tenacity is loaded only by a writer that has lost a race
            return until_ahead(lambda: replica.exclusively(self._try), Outrun)
        except Unavailable:
            if replica.closed:
                raise closed() from None
            raise

    def decide(self, turn: Turn) -> OwnCommit | Accepted | None:
        """Give a commit to append, or else the write's result."""
        if self.command.blind and not self._sent:
            try:
                if turn.glance():
                    return self._decide(turn)
            except BlackboardError as error:
                if error.retryable:
                    raise
        turn.catch_up()
        return self._decide(turn)

    def conclude(self, own: OwnCommit, accepted: Accepted | None) -> Accepted:
        """Give the write's result once its commit has been appended, or raise `Outrun`."""
        if not accepted:
            view = self.writer.replica.view(self.writer.replica.progress, locked=True)
            accepted = self._verdict(view, own.commit.envelope.fingerprint)
        if not accepted:
            raise Outrun
        return accepted

    def _try(self) -> Accepted | None:
        decided = self.decide(Turn(self.writer.replica))
        if not isinstance(decided, OwnCommit):
            return decided
        return self.conclude(decided, self.writer.append(decided, self.lane))

    def _decide(self, turn: Turn) -> OwnCommit | Accepted | None:
        writer, author, command, progress = self.writer, self.author, self.command, turn.progress
        if progress.phase != "live":
            raise Conflict(
                "This board is an unfinished copy, and takes no writes.",
                "Run the same `import`, `copy` or `fork` again to finish it.",
            )
        if (self._sent or command.idempotency_key) and (earlier := self._verdict(turn.view)):
            return earlier
        proposal = command.rule(turn.view)
        if not proposal.drafts:
            return None
        cause = turn.view.event(author.cause) if author.cause else None
        if cause and not all(draft.payload.BOOKKEEPING for draft in proposal.drafts):
            cause = self._uncancelled(turn, cause)
            proposal = replace(proposal, rests_on=[*proposal.rests_on, _chain_stream(cause)])
        elif not author.cause:
            cause = self._carried_cause(turn.view, proposal)
        turn.admit(proposal)
        own = writer.sign(author, cause, command, proposal, turn, self._key, self._seed)
        if self._join(writer.keyring.signer(progress.board, author.agent), turn):
            return self._decide(turn)
        if reason := writer.replica.fold.judge.objection(own.commit.envelope, progress):
            raise Denied(
                f"{author.agent} may not write this: {reason}.",
                "`access whoami` shows its key and what it may do; the board's owner can admit "
                "the key, or grant more.",
            )
        if (log := writer.replica.log).remote and not self._sent:
            clock.check_server(log.now(), progress.time, log.location)
        self._sent = True
        return own

    def _carried_cause(self, view: View, proposal: Proposal) -> Event | None:
        fact = self.command.carried_by
        named = getattr(proposal.drafts[0].payload, fact) if fact else None
        for id in (named, self._carried):
            if id and (has_cause := view.has_cause(id)) is not None:
                return view.event(id) if has_cause else None
        return None

    def _uncancelled(self, turn: Turn, cause: Event) -> Event:
        def is_cancelled(event: Event) -> bool:
            judge = self.writer.replica.fold.judge
            return judge.stream(turn.progress, _chain_stream(event))[0] is not None

        if not is_cancelled(cause):
            return cause
        from .fences import other_cause

        return other_cause(turn.view, self.author.agent, cause, is_cancelled)

    def _join(self, signer: Signer, turn: Turn) -> bool:
        """If the author's key is new to the board and may join it, write that it joins."""
        writer, author = self.writer, self.author
        who = writer.replica.fold.judge.standing(turn.progress, author.agent, signer.public_key)
        if who.member or not who.may_join:
            return False
        join, joining = self.command._replace(idempotency_key=None), Proposal([Draft(KeyJoined())])
        cause = turn.view.event(author.cause) if author.cause else None
        own = writer.sign(author, cause, join, joining, turn, os.urandom(14).hex(), os.urandom(32))
        writer.append(own)
        turn.move_to(writer.replica.progress)
        return True

    def _verdict(self, view: View, own: str | None = None) -> Accepted | None:
        """The accepted commit with this write's key, if any. `own` is the fingerprint just sent."""
        accepted = view.commit_by_key(self.author.agent, self._key)
        if self.writer.replica.progress.floor and self._is_cold(view, accepted):
            return InCold.repeat(self.author.agent, self._key, self.command)
        if accepted and accepted.fingerprint != own:
            _check_repeat(view, accepted, self.command)
        return accepted

    def _is_cold(self, view: View, accepted: Accepted | None) -> bool:
        """Whether a trim has taken away the commit that has this key, or a part of it."""
        if accepted is None:
            return view.is_cold_key(self.author.agent, self._key)
        sql = "SELECT count(*) <= ?2 - ?1 FROM events WHERE position BETWEEN ?1 AND ?2"
        return bool(view.query(sql, (accepted.first, accepted.last))[0][0])


class InCold(Accepted):
    """The result of repeating a write whose commit is now in cold storage.

    Its fields are zeros until it has been `fetched`. Fetching is slow, so the writer does it after
    releasing the host's lock.
    """

    view: View
    """Once it has been fetched: the whole board as the commit left it."""
    _asked: tuple[str, str, Command]

    @classmethod
    def repeat(cls, agent: str, key: str, command: Command) -> "InCold":
        made = cls(0, 0, 0, 0, b"", None)
        made._asked = agent, key, command
        return made

    def fetched(self, replica: Replica) -> "InCold":
        from blackboard.kernel.index.trimming import whole

        if self.last:
            return self
        agent, key, command = self._asked
        try:
            view = whole.of(replica).current()
        except ColdAway as error:
            raise Conflict(
                "The write with this idempotency key was made earlier, and was not made again. "
                f"Its result has been trimmed, and cannot be given now. {error.message}",
                "Do not retry it, unless you need that result once cold storage is back.",
            ) from error
        accepted = view.commit_by_key(agent, key)
        assert accepted is not None
        if accepted.fingerprint or command.idempotency_key:
            _check_repeat(view, accepted, command)
        made = InCold(*accepted)
        made.view = view.at(accepted.last)
        return made


def _chain_stream(event: Event) -> str:
    return chain_stream(event.root or event.id)


def _check_repeat(view: View, accepted: Accepted, command: Command) -> None:
    """Refuse a command that uses an accepted commit's key for another request."""
    stored = view.query(
        "SELECT fate, content FROM events WHERE position BETWEEN ? AND ?",
        (accepted.first, accepted.last),
    )
    salts = [msgspec.json.decode(content)[contents.SALT] for _, content in stored if content]
    # An erasure removes the salts, so only the fingerprint's first part can be compared. A late
    # retry must still count as a repeat, or it would bring the content back.
    compared = OUTLINE_CHARS if any(fate == ERASED for fate, _ in stored) else None
    repeat = fingerprint(command.verb, command.request, salts)
    if (accepted.fingerprint or "")[:compared] != repeat[:compared]:
        key = (command.idempotency_key or "").partition("\n")[0]  # without a chunk's number
        raise Conflict(
            f"The idempotency key {key!r} was used at position {accepted.first} for a different "
            "request.",
            "Repeat that request exactly, or use a new key.",
        )


def until_ahead(work: Callable[[], T], lost: type[Exception]) -> T:
    """Run `work` until it wins its race.

    The more threads are losing, the longer each may pause, so that they leave the winner time.
    """
    from tenacity import (
        RetryCallState,
        RetryError,
        Retrying,
        retry_if_exception_type,
        stop_after_delay,
        wait_random_exponential,
    )

    def pause(state: RetryCallState) -> float:
        _LOSERS.add(pause)
        crowded = min(_PAUSE_PER_LOSER_SECONDS * len(_LOSERS), _LONGEST_CROWDED_PAUSE_SECONDS)
        longest = max(LONGEST_PAUSE_SECONDS, crowded)
        return wait_random_exponential(FIRST_PAUSE_SECONDS, longest)(state)

    try:
        return Retrying(
            retry=retry_if_exception_type(lost),
            stop=stop_after_delay(CONTENTION_SECONDS),
            wait=pause,
        )(work)
    except RetryError as error:
        raise never_ahead() from error
    finally:
        _LOSERS.discard(pause)


def never_ahead() -> Unavailable:
    return Unavailable(
        f"Other writers kept getting in first for {CONTENTION_SECONDS} seconds.",
        "Nothing was written. Try again, or spread the writes over more names.",
    )
