"""Starting, renewing and ending runs. Several processes may share one run."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import PlainValidator

from blackboard.common.errors import BlackboardError, Conflict, Invalid
from blackboard.features.tasks.queries.claims import held_by
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.model.values import Count, Name, Prose, Text, checked_name
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.leases import DEFAULT_LEASE_SECONDS, Lease, Leased
from blackboard.kernel.write.moments import with_cold
from blackboard.kernel.write.pages import Page, page, say_trimmed
from blackboard.kernel.write.places import caller_place
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verbs, plain, taking, verb
from blackboard.kernel.write.wiring import identify
from blackboard.kernel.write.writer import Command

from . import model
from .model import Run, RunReport
from .queries import runs as queries
from .queries.trail import as_read

if TYPE_CHECKING:
    from blackboard.board import Board

MAX_CLAIMS = 200
"""The most claims that renewing or ending a run affects. Those that lapse soonest come first."""
Ending = Literal["done", "failed", "cancelled"]
RunStatus = Literal["running", "abandoned", "done", "failed", "cancelled"]


class ActiveRun(Leased):
    """A run that you have started. In a `with` block it renews itself, and ends with the block."""

    run: Run
    """The run's record, as of its start or of this object's `end`."""
    name: str
    """Its name."""
    board: "Board"
    """The board, writing under this run."""

    def __init__(self, session: Session, run: Run, lease: float) -> None:
        super().__init__(_under(session, run.name), lease, run.lease_ends_at)
        self.run, self.name, self.board = run, run.name, session.writer.board_of(self._session)
        self._joined = False
        """Whether the run was already running, so that another process may be using it."""

    @verb(writes=True)
    def end(
        self, summary: Prose = "", *, status: Ending = "done", idempotency_key: Name | None = None
    ) -> Run:
        """End the run, and release the tasks that it still holds."""
        self.run = self.board.runs.end(
            summary=summary, status=status, idempotency_key=idempotency_key
        )
        self._over.set()
        return self.run

    def __repr__(self) -> str:
        return f"<ActiveRun {self.name}>"

    def _as_json(self) -> dict[str, Any]:
        return self.run.model_dump(mode="json")

    def _handed_over(self) -> list[Any]:
        """What a thin client makes its own handle from."""
        return [self.run, self._lease, self._joined]

    @classmethod
    def _taken_over(cls, session: Session, run: Run, lease: float, joined: bool) -> "ActiveRun":
        active = cls(session, run, lease)
        active._joined = joined
        return active

    def _extend(self) -> None:
        self.board.runs.renew(lease=self._lease, claims=False)

    def _let_go(self, raised: type[BaseException] | None) -> None:
        with suppress(BlackboardError if raised else Conflict):
            if raised is None:
                self.end()
            else:
                status: Ending = "failed" if issubclass(raised, Exception) else "cancelled"
                self.end(f"Stopped by {raised.__name__}", status=status)


def _run_name(value: object) -> str:
    return value.name if isinstance(value, Run | ActiveRun) else checked_name(value)


RunName = Annotated[str | Run | ActiveRun, PlainValidator(_run_name, json_schema_input_type=str)]


def title_from_prompt(board: "Board", prompt: str, lease: float) -> None:
    """Title the board's run from a prompt, starting it if need be. A run keeps its first title."""
    if title := model.title_of(prompt):
        give_title(board._session, title, lease)


@internal(writes=True)
def give_title(session: Session, title: str, lease: float) -> None:
    run = session.view().occupant(Run, session.author.run or "")
    if run is None or model.is_untitled(run.objective):
        RunVerbs(session).start(title, name=session.author.run, lease=lease)


def acting_as(board: "Board", agent: str, run: str) -> "Board":
    """The open board, for another agent and run. Closing it leaves the board open."""
    session = board._session
    kind = type(session) if session.remote else Session
    acting: Board = session.writer.board_of(kind(session.writer, identify(agent, run)))
    return acting


def _under(session: Session, run: str) -> Session:
    return replace(session, author=session.author._replace(run=run), owns=False)


def _cancel(verbs: "RunVerbs", run: ActiveRun) -> None:
    if not run._joined:
        run.end("Its start was cancelled", status="cancelled")


class RunVerbs(Verbs):
    """Runs: what each set out to do, what it touched, and how it ended."""

    @taking(_cancel)
    @verb(writes=True)
    def start(
        self,
        objective: Text,
        *,
        name: Name | None = None,
        parent: RunName | None = None,
        lease: Lease = DEFAULT_LEASE_SECONDS,
        branch: Name | None = None,
        commit: Name | None = None,
        idempotency_key: Name | None = None,
    ) -> ActiveRun:
        """Begin a run, or resume one of yours by its name.

        Args:
            name: By default your current run, if it has not been started; otherwise a new name.
            parent: The run that it is part of; by default your current run, if it was started.
            lease: How long it may go without a renewal before it shows as abandoned.
            branch: The git branch; by default, that of your working folder.
            commit: The git commit, likewise.

        Example:
            blackboard runs start "Move the orders table" --name friday --lease 30m
        """
        request = {"objective": objective, "name": name, "parent": parent, "lease": lease}
        agent, current, _ = self._session.author
        inside = current if current and self._session.view().occupant(Run, current) else None
        name = name or (None if inside else current) or new_id()[:12]
        chosen: dict[str, Any] = {**request, "name": name, "parent": parent or inside}
        chosen |= {"id": new_id(), "place": caller_place(branch, commit)}
        joined = False

        def deciding(view: View) -> Proposal:
            nonlocal joined
            known = view.occupant(Run, chosen["name"])
            joined = known is not None and known._as_of(view.now).status == model.RUNNING
            return model.start(view, agent, **chosen)

        starting = Command("runs.start", request, deciding, idempotency_key)
        active = ActiveRun(self._session, self._written(name, starting), plain(lease))
        active._joined = joined
        return active

    @verb(writes=True)
    def renew(
        self,
        name: RunName | None = None,
        *,
        lease: Lease = DEFAULT_LEASE_SECONDS,
        claims: bool = True,
        idempotency_key: Name | None = None,
    ) -> Run:
        """Show that a run is alive, even one that looked abandoned.

        Args:
            name: By default your current run.
            lease: How long from now it counts as alive.
            claims: Make the run's live task claims last at least as long.

        Example:
            blackboard runs renew friday --lease 30m
        """
        return self._change("runs.renew", model.renew, name, claims, idempotency_key, lease=lease)

    @verb(writes=True)
    def end(
        self,
        name: RunName | None = None,
        *,
        summary: Prose = "",
        status: Ending = "done",
        branch: Name | None = None,
        commit: Name | None = None,
        idempotency_key: Name | None = None,
    ) -> Run:
        """End a run, and release the tasks that it still holds.

        Args:
            name: By default your current run.
            summary: How it went; by default, a summary of its turns.
            status: How it ended.
            branch: The git branch; by default, that of your working folder.
            commit: The git commit, likewise.

        Example:
            blackboard runs end friday --summary "Moved; the old table can go"
        """
        rule = partial(model.end, place=caller_place(branch, commit))
        return self._change(
            "runs.end", rule, name, True, idempotency_key, status=status, summary=summary
        )

    @verb
    def show(self, name: RunName | None = None) -> RunReport:
        """Show a run and what it touched.

        Args:
            name: By default your current run.

        Example:
            blackboard runs show friday
        """
        view = self._session.view()
        run = model.find(view, self._named(name))
        if run.position <= view.floor() and run._as_of(view.now).status != model.RUNNING:
            view = with_cold(self._session).view()
        elif run.position <= view.floor():
            say_trimmed(view, "Events of finished work")
        return queries.report(view, run)

    @verb
    def list(
        self,
        *,
        status: RunStatus | None = None,
        by: Name | None = None,
        parent: RunName | None = None,
        limit: Count | None = None,
        cursor: Name | None = None,
    ) -> Page[Run]:
        """List runs, newest first.

        Args:
            status: Only runs with this status.
            by: Only this agent's.
            parent: Only this run's children.

        Example:
            blackboard runs list --status abandoned
        """

        def select(view: View) -> Selection[Run]:
            above = model.find(view, plain(parent)).name if parent else None
            return queries.listed(view, status, by, above)

        found = page(self._session, select, limit, cursor)
        view = found._selection.view
        if (floor := view.floor()) and any(
            run.position <= floor and run.status != model.RUNNING and not run.summary
            for run in found
        ):
            say_trimmed(view, "Summaries that are made from turns")
        return found

    def _named(self, name: RunName | None) -> str:
        if chosen := name or self._session.author.run:
            return str(chosen)
        raise Invalid("No run is named.", "Give its name, or set BLACKBOARD_RUN.")

    def _change(
        self,
        action: str,
        rule: Callable[..., Proposal],
        name: RunName | None,
        with_claims: bool,
        key: str | None,
        **request: Any,
    ) -> Run:
        agent = self._session.author.agent
        found = model.find(self._session.view(), self._named(name)).name

        def deciding(view: View) -> Proposal:
            view = view.frozen()
            held = held_by(view, agent, found, MAX_CLAIMS) if with_claims else []
            return rule(view, agent, model.find(view, found), held, **request)

        asked = {**request, "name": found, "claims": with_claims}
        return self._written(found, Command(action, asked, deciding, key))

    def _written(self, name: str, writing: Command) -> Run:
        accepted = _under(self._session, name).write(writing)
        assert accepted is not None
        view = self._session.after(accepted)
        return as_read(view, model.find(view, plain(view.events_at([accepted.first])[0].run)))
