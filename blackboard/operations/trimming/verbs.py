"""`trim`. Its first half marks what every host is to drop, and `archive` then cuts the log."""

import logging
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field, SkipValidation

from blackboard.common.errors import Conflict, Denied, Invalid
from blackboard.kernel import installed
from blackboard.kernel.index.trimming import base, base_rows, marker
from blackboard.kernel.index.trimming.plan import Plan
from blackboard.kernel.index.view import View
from blackboard.kernel.manifest import StockFeature, load
from blackboard.kernel.model.access import BoardTrimmed, ReaderRequired
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.rules import Draft, Proposal
from blackboard.kernel.model.values import Moment
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verbs, plain, verb
from blackboard.kernel.write.wiring import Location
from blackboard.kernel.write.writer import Command
from blackboard.log.cold import stores
from blackboard.log.contract import Log
from blackboard.log.keys import Signer

from . import archive, destination, erasures, tables

_TRIES = 10
_logger = logging.getLogger("blackboard.trimming")


class Trim(Frozen):
    """What a trim did."""

    through: int = Field(description="The last position of the history that has been trimmed")
    to: str = Field(description="Where the cold storage is")
    moved: int = Field(description="How many events this trim took out of every host's index")
    kept: int = Field(description="How many events of that history are in force, and so stay")
    notes: list[str] = Field(description="What is holding history back, and how to let it go")


class TrimVerbs(Verbs):
    @verb(writes=True, local=True)
    def trim(self, before: Moment, *, to: Annotated[Location, SkipValidation]) -> Trim:
        """Move finished work from before a moment to cold storage. If it stops, run it again.

        Only an owner may. From then on the board needs this release or a later one.

        Args:
            before: A position, a time, or text such as "90d ago".
            to: A folder that every host can reach, or an address such as s3://bucket/boards.

        Example:
            blackboard trim '90d ago' --to /mnt/archive --agent owner
        """
        session = self._session
        session.writing_as()
        through = _through(session.view(), plain(before))
        return trim(session, through, stores.resolved(to, session.replica.log.location))


def trim(session: Session, through: int, cold: str) -> Trim:
    done = _trim_once(session, through, cold)
    session.view()
    if erasures.is_in_trimmed(session.replica):  # it was erased while the trim ran
        _trim_once(session, done.through, cold)
    return done


def _trim_once(session: Session, through: int, cold: str) -> Trim:
    replica, signer = session.replica, _owners_key(session)
    floor = replica.progress.floor
    if through <= floor and _is_finished(session, cold):
        archive.clear_up(replica)
        [(kept,)] = session.view().query("SELECT count(*) FROM events WHERE position <= ?", [floor])
        return Trim(through=floor, to=cold, moved=0, kept=kept, notes=[])
    store = destination.prepared(replica.log, cold)
    erasures.begin(replica, cold)
    begun = erasures.begun(replica.log)
    for feature in installed.stock():
        for target in feature.before_trim if isinstance(feature, StockFeature) else ():
            load(feature, target)(session, max(through, floor))
    _logger.info("Storing the tables for SQL.")
    left_out = tables.store(replica, cold, max(through, floor))
    for _ in range(_TRIES):
        _logger.info("Finding what is finished.")
        plan = Plan(session.view(), max(through, replica.progress.floor))
        if marked := _Marking(session, plan, store).run():
            said, digest, kept = marked
            _logger.info("Copying history to cold storage, and reading it back.")
            archive.archive(replica, said, digest, signer)
            notes = plan.notes + left_out + _finish(replica.log, begun, cold)
            return Trim(through=plan.through, to=cold, moved=plan.moved, kept=kept, notes=notes)
    raise Conflict(
        "Other trims or writes kept changing what is in force, so nothing was moved.",
        "Run one trim at a time, or choose an earlier moment.",
    )


def _finish(log: Log, begun: list[str], cold: str) -> list[str]:
    """Delete the blobs that mark trims as unfinished. Give a note for each to another place."""
    places = {(log.blobs.get(name) or b"").decode(errors="replace") for name in begun}
    for name in begun:
        log.blobs.delete(name)
    return [
        f"A trim to {place} was left unfinished. No erasure reaches its files, so delete the "
        f"folder {log.instance} there."
        for place in sorted(places - {"", cold})
    ]


def _through(view: View, before: int | datetime | timedelta) -> int:
    """The end of the last commit that lies wholly before a moment."""
    if isinstance(before, timedelta):
        before = view.now - before
    if isinstance(before, datetime):
        return view.at_time(before - timedelta.resolution).position
    if before > view.position + 1:
        raise Invalid(
            f"There is no position {before}: the board ends at {view.position}.",
            "Give an earlier position, or a time such as '90d ago'.",
        )
    sql = "SELECT coalesce(max(last), 0) FROM commits WHERE last < ?"
    return int(view.query(sql, [before])[0][0])


def _owners_key(session: Session) -> Signer:
    view, agent, keyring = session.view(), session.author.agent, session.writer.keyring
    board = session.replica.progress.board
    if keyring.has(board, agent):
        signer = keyring.signer(board, agent)
        if base_rows.is_an_owners(view, signer.public_key):
            return signer
    raise Denied(
        f"Only an owner may trim the board, and {agent} on this host is not one.",
        "Give `--agent owner`, on the host that holds the owner's key.",
    )


def _is_finished(session: Session, cold: str) -> bool:
    """Whether earlier trims have left nothing to do."""
    replica = session.replica
    if not replica.progress.floor:
        return True
    header, last = base.current(replica.log), marker.last_trim(session.view())
    if header is None or (header.name, header.cold) != (last.name, cold):
        return False
    is_clean = header.reached.erased_at == replica.progress.erased_at
    return is_clean and not erasures.begun(replica.log)


class _Marking:
    """One try at writing a trim's marker."""

    def __init__(self, session: Session, plan: Plan, store: stores.Store) -> None:
        self._session, self._plan, self._store = session, plan, store
        self._trims = session.replica.progress.trims
        self._said: BoardTrimmed | None = None

    def run(self) -> tuple[BoardTrimmed, bytes, int] | None:
        """The marker, the board's digest where the log was rolled, and how many events stay."""
        session, plan, replica = self._session, self._plan, self._session.replica
        plan.settle()
        rolled = replica.log.roll()
        name, digest = f"{rolled:016}-{new_id()}", _digest_after(session.view(), rolled)
        for _ in range(_TRIES):
            plan.catch_up(session.view())
            kept = plan.kept()
            self._said = BoardTrimmed(
                through=plan.through,
                cold=self._store.address,
                name=name,
                kept=marker.publish_kept(replica.log, self._store, name, kept),
                checked=0,
                rolled=rolled,
            )
            plan_size = plan.moved
            plan.catch_up(session.view())  # so that the rule, which holds up writers, reads little
            if plan.moved == plan_size and (accepted := session.write(self._command())):
                is_taken = replica.progress.trimmed_at == accepted.last
                return (self._said, digest, len(kept)) if is_taken else None
            if replica.progress.trims != self._trims:
                break
        return None

    def _command(self) -> Command:
        def rule(view: View) -> Proposal:
            assert self._said is not None
            if self._session.replica.progress.trims != self._trims or self._plan.catch_up(view):
                return Proposal()
            said = self._said.model_copy(update={"checked": view.position})
            return Proposal([Draft(ReaderRequired(min_reader=2)), Draft(said)])

        return Command("trim", {}, rule)


def _digest_after(view: View, sequence: int) -> bytes:
    sql = "SELECT digest FROM commits WHERE sequence <= ? ORDER BY last DESC LIMIT 1"
    return bytes(view.query(sql, [sequence])[0][0])
