"""What a verb works through: a replica, an author, and perhaps a moment in the past."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

from blackboard.common import setting
from blackboard.common.errors import Denied, Invalid
from blackboard.kernel.index.fold import just_made
from blackboard.kernel.index.memo import MemoView
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.tables import closed
from blackboard.kernel.index.view import Accepted, View
from blackboard.kernel.model.rules import Proposal, R, require
from blackboard.kernel.model.times import to_micros

from .attempts import Carried, InCold
from .writer import Author, Command, Writer

_CAUSE: ContextVar[str | None] = ContextVar("blackboard_cause", default=None)
_SPARED: ContextVar[str | None] = ContextVar("blackboard_spared", default=None)
_CARRIED: ContextVar[tuple[list[Carried], ...]] = ContextVar("blackboard_carried", default=())
"""The causes given to `carry`, innermost last. Each is in a list, so any thread can remove it."""


def caused_by(event_id: str | None) -> AbstractContextManager[None]:
    """Give a cause to whatever this thread or task writes meanwhile, through any `Board`."""
    return setting(_CAUSE, event_id)


def sparing(location: str) -> AbstractContextManager[None]:
    """Refuse whatever this thread or task would write to a board meanwhile."""
    return setting(_SPARED, location)


def carry(id: str) -> Callable[[], None]:
    """Give a `Carried` cause to this thread's or task's writes, until the result is called."""
    held = [Carried(id)]
    _CARRIED.set((*filter(None, _CARRIED.get()), held))
    return held.clear


def command(
    verb: str,
    rule: Callable[..., Proposal],
    idempotency_key: str | None,
    /,
    *,
    blind: bool = False,
    uncontended: bool = False,
    **request: Any,
) -> Command:
    """The command to run `rule(state, **request)`."""
    return Command(verb, request, partial(rule, **request), idempotency_key, blind, uncontended)


@dataclass(frozen=True)
class Session:
    writer: Writer
    author: Author
    past: View | None = None
    owns: bool = False
    """Whether closing it closes the replica."""
    pid: int = field(default_factory=os.getpid)
    remote: ClassVar[bool] = False
    """Whether its verbs run on a server: see `blackboard.remote`."""

    @property
    def replica(self) -> Replica:
        self._check_open()
        return self.writer.replica

    def _check_open(self) -> None:
        if self.writer.replica.closed:
            raise closed()
        if self.pid != os.getpid():
            raise Invalid(
                "This board was opened by another process.", "Open it again after a fork."
            )

    def outside_runs(self) -> "Session":
        """The session without its run, for copying in others' work, which is news to that run."""
        return replace(self, author=self.author._replace(run=None), owns=False)

    def view(self) -> View:
        replica = self.replica
        if self.past is None:
            return replica.current()
        replica.current()  # an erasure reaches into the past too
        is_overtaken = self.past.position < replica.progress.floor and self.past.floor()
        return self.untrimmed(self.past) if is_overtaken else self.past

    def untrimmed(self, view: View) -> View:
        """The same moment, with all that is in cold storage. A host's first call replays that."""
        from blackboard.kernel.index.trimming import whole

        return whole.of(self.replica).current().at(view.position, to_micros(view.now))

    def write(self, command: Command) -> Accepted | None:
        return self.writer.write(self.writing_as(), command)

    def writing_as(self) -> Author:
        """The author of a write made now. Raises if this session cannot write."""
        self._check_open()
        if self.past is not None:
            raise Denied("A view of the past is read-only.", "Write through the board itself.")
        if _SPARED.get() == self.writer.replica.log.location:
            raise Denied("A replay never writes to the real board.", "Write through `wake.board`.")
        cause = _CAUSE.get()
        if not (cause or self.author.cause) and (carried := _CARRIED.get()):
            cause = next((id for held in reversed(carried) for id in held), None)
        return self.author._replace(cause=cause) if cause else self.author

    def record(self, kind: type[R], command: Command) -> R:
        """Write, and give the record that the commit's first event made."""
        accepted = self.write(command)
        assert accepted is not None
        return self.made(kind, accepted)

    def made(self, kind: type[R], accepted: Accepted) -> R:
        if fresh := just_made(kind, accepted):
            return fresh
        if isinstance(accepted, InCold):
            accepted = accepted.fetched(self.replica)
        view = self.after(accepted)
        if kind._KIND:
            record = view.record_at(kind, accepted.first)
        else:
            record = view.events_at([accepted.first])[0]  # type: ignore[assignment]
        assert record is not None
        return record

    def after(self, accepted: Accepted) -> View:
        """The board as this commit left it, so that a repeat gives the first result."""
        replica = self.replica
        if isinstance(accepted, InCold):
            return accepted.fetched(replica).view
        return View(replica.tables, accepted.last, lambda: accepted.time, replica.rebuild)

    def left(self, kind: type[R], ref: str, accepted: Accepted) -> R:
        """A record as this commit left it."""
        replica, time = self.replica, accepted.time
        if replica.progress.position != accepted.last:
            view = self.after(accepted)
        else:  # `after` cannot use the memo: its views are kept, and would miss a later erasure
            memo, tables = replica.fold.memo, replica.tables
            view = MemoView(memo, tables, accepted.last, lambda: time, replica.rebuild)
        return require(view, kind, ref)._as_of(view.now)
