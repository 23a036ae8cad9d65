"""Writes that are held back, to be committed together with something else.

A staged verb runs its rule at once, so that a refusal reaches the caller, and again at the commit,
on the board as it then is. Ids are fixed the first time; positions and times are provisional.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock
from typing import Protocol, cast

from blackboard.common.errors import Conflict, Invalid, NotFound
from blackboard.kernel.index.view import Accepted, View
from blackboard.kernel.model.overlay import Overlay
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Draft, Proposal, R, Stamp

from .commits import new_id
from .session import Session
from .writer import Command

MAX_STAGED = 3000
"""About as many events as one commit holds."""
_AT_ONCE = "Write through `wake.board`, which commits at once."


class Stage:
    """The commands that one author has staged. Any thread may add to it."""

    def __init__(self, session: Session, cause: Event | None = None) -> None:
        self._session, self._cause = session, cause
        self._staged: list[tuple[Command, list[str]]] = []
        self._count = 0
        self._overlay: Overlay | None = None
        self._key = ""
        self._closed = self._is_current = False
        self._lock = Lock()

    def add(self, kind: type[R], command: Command) -> R:
        """Stage a command, and give the record that its first event will make."""
        if command.idempotency_key:
            raise Invalid(
                "A staged write takes no `idempotency_key`: it is committed exactly once.",
                f"Leave the key out. Or: {_AT_ONCE}",
            )
        with self._lock:
            if self._closed:
                raise Invalid("The handler has returned, so nothing more can be staged.", _AT_ONCE)
            return self._take(kind, command)

    def _take(self, kind: type[R], command: Command) -> R:
        overlay, drafts = self._decided(command)
        self._make_room(len(drafts))
        ids = [draft.id or new_id() for draft in drafts]
        stamps = [self._apply(overlay, *each) for each in zip(drafts, ids, strict=True)]
        self._staged.append((command, ids))
        return overlay.record(kind, ids[0]) or self._event(kind, drafts[0], stamps[0])

    def _make_room(self, count: int) -> None:
        if self._count + count > MAX_STAGED:
            raise Invalid(f"A handler may stage {MAX_STAGED:,} events at most.", _AT_ONCE)
        self._count += count

    def close(self) -> None:
        with self._lock:
            self._closed = True

    def proposal(self, view: View) -> Proposal:
        """All that is staged, decided again on this view."""
        if len(self._staged) == 1:  # nothing builds on it, so it needs no overlay
            return self._with_ids(_run(self._staged[0][0], view), self._staged[0][1])
        return self._replayed(Overlay(view)) if self._staged else Proposal()

    def _decided(self, command: Command) -> tuple[Overlay, list[Draft]]:
        """Run a command's rule. A blind one reads the log first only if it would be refused."""
        replica = self._session.replica
        with suppress(Conflict, NotFound, Invalid):
            overlay = self._overlay or self._laid_over(replica.view(replica.progress))
            if command.blind or self._is_current:
                return overlay, list(_run(command, overlay).drafts)
        overlay, self._is_current = self._laid_over(self._session.view()), True
        return overlay, list(_run(command, overlay).drafts)

    def _laid_over(self, view: View) -> Overlay:
        session, overlay = self._session, Overlay(view)
        signer = session.writer.keyring.signer(session.replica.progress.board, session.author.agent)
        self._key = signer.public_key
        self._replayed(overlay)
        self._overlay = overlay
        return overlay

    def _replayed(self, overlay: Overlay) -> Proposal:
        proposals = []
        for command, ids in self._staged:
            proposals.append(self._with_ids(_run(command, overlay), ids))
            for draft, id in zip(proposals[-1].drafts, ids, strict=True):
                self._apply(overlay, draft, id)
        return Proposal.joined(proposals)

    def _with_ids(self, decided: Proposal, ids: list[str]) -> Proposal:
        drafts = [d._replace(id=id) for d, id in zip(decided.drafts, ids, strict=True)]
        return Proposal(drafts, advances=decided.advances, rests_on=decided.rests_on)

    def _apply(self, overlay: Overlay, draft: Draft, id: str) -> Stamp:
        author = self._session.author
        return overlay.apply(draft, id, author.agent, self._key, author.run)

    def _event(self, kind: type[R], draft: Draft, stamp: Stamp) -> R:
        fields = {**dict(draft.payload), **stamp._asdict(), "type": draft.payload.TYPE}
        if cause := self._cause:
            fields.update(cause=cause.id, depth=cause.depth + 1, root=cause.root or cause.id)
        return kind.model_validate(fields)


class Staging(Protocol):
    def add(self, kind: type[R], command: Command) -> R: ...


@dataclass(frozen=True)
class StagingSession(Session):
    """Gives verbs that make one record a `Stage` to write to."""

    stage: Staging = field(kw_only=True)

    def record(self, kind: type[R], command: Command) -> R:
        return self.stage.add(kind, command)

    def write(self, command: Command) -> Accepted | None:
        raise Invalid(f"{command.verb} cannot be staged.", _AT_ONCE)


def _run(command: Command, overlay: Overlay | View) -> Proposal:
    return command.rule(cast(View, overlay))  # the rules of staged verbs read only a `State`
