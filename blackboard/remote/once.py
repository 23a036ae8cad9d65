"""A request's commits land once, however often it is sent, and to whichever server.

Each commit's idempotency key is the request's id and a number, so the log shows which have landed.
When the request comes again, its code reads the board as it was before each of those commits, and
each write returns the earlier commit. So the code takes the same path, and gives the same result.
"""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock
from typing import cast

from blackboard.common.errors import BlackboardError, Unavailable
from blackboard.features.access.verbs.token_limits import LimitedWriter
from blackboard.features.access.verbs.tokens import Token
from blackboard.kernel.index.view import Accepted, View
from blackboard.kernel.model.access import KeyJoined
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.write.attempts import InCold
from blackboard.kernel.write.commits import OUTLINE_CHARS, fingerprint
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.writer import Author, Command, Writer


class RequestWriter(LimitedWriter):
    """Writes for one try of one request. A command with its own idempotency key keeps it."""

    def __init__(self, writer: Writer, token: Token, id: str, *, again: bool) -> None:
        super().__init__(writer, token)
        self.id, self._again = id, again
        self.rewinds = again
        self.seen: View | None = None
        """The first view that the request's code was given."""
        self._landed: dict[str, list[Accepted]] = {}
        """By agent, the commits of earlier tries that this one has not come to yet."""
        self._counts = Counter[str]()
        self._queued = Counter[str]()
        self._lock = Lock()

    def landed(self, agent: str) -> list[Accepted]:
        if self._again and agent not in self._landed:
            view, found = self.replica.current(), list[Accepted]()
            while commit := view.commit_by_key(agent, f"{self.id}/{len(found)}"):
                found.append(commit)
            self._landed[agent], self._counts[agent] = found, len(found)
        return self._landed.get(agent, [])

    def before(self, commit: Accepted) -> View:
        view, position = self.replica.current(), commit.first - 1
        if commit.first - 1 > view.floor():
            last, own = view.events_at([position, commit.first])
            position -= last.type == KeyJoined.TYPE and last.key == own.key  # a part of this write
        return view.at(position, commit.time)

    def write(self, author: Author, command: Command) -> Accepted | None:
        if command.idempotency_key:
            return super().write(author, command)
        outline = fingerprint(command.verb, {}, ())[:OUTLINE_CHARS]
        with self._lock:
            landed = self.landed(author.agent)
            for commit in landed:
                if (commit.fingerprint or "").startswith(outline):
                    if not self._proposes(self._permitted(author, command).rule, commit):
                        return None
                    del landed[: landed.index(commit) + 1]
                    return commit
            landed.clear()
            accepted = self._write_new(author, command)
            self._counts[author.agent] += accepted is not None
            return accepted

    def _write_new(self, author: Author, command: Command) -> Accepted | None:
        has_run = False

        def rule(view: View) -> Proposal:
            nonlocal has_run
            has_run = True
            return command.rule(view)

        keyed = _keyed(command._replace(rule=rule), self.id, self._counts[author.agent])
        accepted = super().write(author, keyed)
        if not (has_run or isinstance(accepted, InCold)):
            # An earlier try made this commit just now. This one did not read the board as it was
            # before the commit, so its result could differ. The next try will.
            raise Unavailable(
                "An earlier try of this call is still being carried out.",
                "Read the board before you repeat the call.",
            )
        return accepted

    def submit(self, author: Author, command: Command) -> "Future[Accepted | None]":
        if not command.idempotency_key:
            self._queued[command.verb] += 1
            command = _keyed(command, f"{self.id}/{command.verb}", self._queued[command.verb])
        return super().submit(author, command)

    def _proposes(self, rule: Callable[[View], Proposal], commit: Accepted) -> bool:
        """Whether the rule proposes events on the board as it was before this commit.

        The rule must run again in any case, since its verb may use what it finds out.
        """
        with suppress(BlackboardError):
            return bool(rule(self.before(commit)).drafts)
        return True


def _keyed(command: Command, id: str, number: int) -> Command:
    """The request is left out of the fingerprint: it may hold a time or an id that is new."""
    return command._replace(idempotency_key=f"{id}/{number}", request={})


@dataclass(frozen=True)
class RequestSession(Session):
    def view(self) -> View:
        writer, view = cast(RequestWriter, self.writer), super().view()
        if writer.rewinds and self.past is None and (landed := writer.landed(self.author.agent)):
            view = writer.before(landed[0])
        writer.seen = writer.seen or view
        return view
