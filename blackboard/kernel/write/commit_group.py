"""A group: queued writes that are decided on one view, appended with one sync and folded together.

Each is still its own commit, with its own verdict. No rule sees the group's other commits, so a
write that reads or advances a stream which the group has advanced is left for a later group. That
only spares it a lost race: safety rests on guards, as it does between hosts.
"""

import time
from collections.abc import Hashable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from contextvars import copy_context
from itertools import count

from blackboard.kernel.index.fold import Own, OwnCommit
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.tables import Damaged
from blackboard.kernel.index.view import Accepted
from blackboard.kernel.model.erasure import ErasureRecorded
from blackboard.kernel.model.rules import Proposal
from blackboard.log import contents
from blackboard.log.contract import Append, Entry, Stale

from .attempts import Attempt, Command, Turn

MAX_WRITES = 128
MAX_BYTES = 4 * 2**20
MAX_SECONDS = 0.5
"""How long a group may take to decide. Other processes wait for the host's lock meanwhile."""
Outcome = Accepted | BaseException | None
_AN_EMPTY_GROUP = object()
_numbers = count()


class QueuedWrite:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt, self.number = attempt, next(_numbers)
        self.context = copy_context()
        self.future: Future[Accepted | None] = Future()
        self.first_lost_at: float | None = None
        self._started: bool | None = None

    def start(self) -> bool:
        """Make the write impossible to cancel. False if it has been cancelled already."""
        if self._started is None:
            self._started = self.future.set_running_or_notify_cancel()
        return self._started

    def finish(self, outcome: Outcome) -> None:
        with suppress(BaseException):  # a done-callback must not stop the other writes
            if not self.start():
                return
            if isinstance(outcome, BaseException):
                self.future.set_exception(outcome)
            else:
                self.future.set_result(outcome)


class _Clash(Exception):
    """A write must wait for a later group."""

    def __init__(self, awaited: Hashable) -> None:
        self.awaited = awaited


class CommitGroup(Turn):
    """A write's own error is its outcome. `add` and `commit` raise if the log or index fails."""

    def __init__(
        self,
        replica: Replica,
        in_hand: set[QueuedWrite],
        done: dict[QueuedWrite, Outcome],
        competing: set[str],
    ) -> None:
        """A write is put in `in_hand` unless it must wait, and moved to `done` with its outcome.

        `competing` collects the verbs whose equal requests have wanted the same stream, as two
        calls of `claim_next` do. From then on such a request waits without running its rule.
        """
        super().__init__(replica)
        self._in_hand, self._done, self._competing = in_hand, done, competing
        self._advancing: list[tuple[Command, str]] = []
        """Each command that advances streams, with the first of those streams."""
        self.taken: set[Hashable] = set()
        """The streams that the group advances, and its (author, idempotency key) pairs."""
        self._signed: dict[QueuedWrite, OwnCommit] = {}
        self._tried = self._bytes = 0
        self._deadline = time.monotonic() + MAX_SECONDS
        self._look_failed = self._erases = False

    @property
    def is_full(self) -> bool:
        if self._erases or self._tried >= MAX_WRITES or self._bytes >= MAX_BYTES:
            return True
        return self._tried > 0 and time.monotonic() > self._deadline

    def add(self, write: QueuedWrite) -> Hashable | None:
        """Decide a write. If it must wait for a later group, give what it waits for."""
        attempt, command = write.attempt, write.attempt.command
        key = (attempt.author.agent, command.idempotency_key)
        self._tried += 1
        if key in self.taken:
            return key
        if command.verb in self._competing and (stream := self._taken_by_equal(command)):
            return stream
        self._in_hand.add(write)
        decided: OwnCommit | Outcome = None
        try:
            if not write.future.cancelled():
                decided = write.context.run(attempt.decide, self)
        except _Clash as clash:
            self._in_hand.remove(write)
            if self._taken_by_equal(command):
                self._competing.add(command.verb)
            return clash.awaited
        except BaseException as error:
            if self._look_failed or isinstance(error, Damaged):
                raise
            decided = error
        if not isinstance(decided, OwnCommit):
            self._settle(write, decided)
        elif not write.start():
            self._settle(write, None)
        else:
            self._signed[write], commit = decided, decided.commit
            self._bytes += len(commit.signed) + sum(map(len, commit.contents))
            if advanced := [guard.stream for guard in commit.envelope.guards if guard.advance]:
                self.taken.update(advanced)
                self._advancing.append((command, advanced[0]))
            if command.idempotency_key:
                self.taken.add(key)
        return None

    def commit(self) -> None:
        """Append and fold what has been signed. The fold's span goes in the first write's trace."""
        if not self._signed:
            return
        try:
            outcomes = next(iter(self._signed)).context.run(self._append)
        except Damaged:
            raise
        except Exception as error:
            outcomes = dict.fromkeys(self._signed, error)
        for write, own in self._signed.items():
            if isinstance(outcome := outcomes.get(write), Exception):
                self._settle(write, copy_of(outcome))
                continue
            try:
                self._settle(write, write.attempt.conclude(own, outcome))
            except Damaged:
                raise
            except Exception as error:
                self._settle(write, error)

    def admit(self, proposal: Proposal) -> None:
        # An erasure lists the events that hold a record's content, and has no guard on them.
        if any(type(draft.payload) is ErasureRecorded for draft in proposal.drafts):
            if self._signed:
                raise _Clash(_AN_EMPTY_GROUP)
            self._erases = True
        if self.taken:
            for stream in (*proposal.advances, *proposal.rests_on):
                if stream in self.taken:
                    raise _Clash(stream)

    def catch_up(self) -> None:
        self._look_failed = True
        super().catch_up()
        self._look_failed = False

    def _append(self) -> dict[QueuedWrite, Accepted | Exception | None]:
        """`Writer.append` for each write, with one sync and one fold."""
        if len(self._signed) == 1:
            [(write, signed)] = self._signed.items()
            return {write: write.attempt.writer.append(signed, write.attempt.lane)}
        replica, own = self.replica, Own()
        outcomes: dict[QueuedWrite, Accepted | Exception | None] = {}
        appends: dict[QueuedWrite, Append] = {}
        with ExitStack() as stack:
            for write, signed in self._signed.items():
                writer, trace = write.attempt.writer, signed.commit.envelope.trace
                try:
                    if trace:
                        stack.enter_context(writer.span(signed, trace))
                    stack.enter_context(contents.storing(signed.commit, replica.log))
                    appends[write] = writer.pack(signed, write.attempt.lane, own)
                except Damaged:
                    raise
                except Exception as error:
                    outcomes[write] = error
            appended = replica.log.append_all(list(appends.values()))
        if any(isinstance(each, Stale) for each in appended):
            replica.catch_up(own=own)
        elif entries := sorted(each for each in appended if isinstance(each, Entry)):
            replica.take(entries, own)
        for (write, append), answer in zip(appends.items(), appended, strict=True):
            failure = None if isinstance(answer, Entry | Stale) else answer
            outcomes[write] = own.accepted.get(append.data) or failure
        return outcomes

    def _taken_by_equal(self, command: Command) -> str | None:
        """A stream that the group advances for an equal request. Empty requests are never equal."""
        for other, stream in self._advancing:
            if other.verb == command.verb and other.request and other.request == command.request:
                return stream
        return None

    def _settle(self, write: QueuedWrite, outcome: Outcome) -> None:
        self._in_hand.remove(write)
        self._done[write] = outcome


def copy_of(error: BaseException) -> BaseException:
    """A copy for one caller, since raising changes an error's traceback, and callers add hints."""
    try:
        twin = type(error).__new__(type(error), *error.args)
    except TypeError:
        return error
    vars(twin).update(vars(error))
    twin.args, twin.__cause__ = error.args, error.__cause__
    return twin.with_traceback(error.__traceback__)
