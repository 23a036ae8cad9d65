"""The doctor's checks, which work even if the board cannot be opened.

Invariant: only derived data is repaired. Nothing is repaired while the log lacks something that
this host has seen, since derived data may then be the only record of the loss. The keys are never
changed, and the log is changed only to finish an erasure.
"""

import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import Field

from blackboard.common.errors import BlackboardError, Corrupt, NotFound, Unavailable
from blackboard.kernel import installed
from blackboard.kernel.index import host, scans
from blackboard.kernel.index.replay import as_a_new_host, replayed_beside
from blackboard.kernel.index.replica import LOSS_HINT, Replica
from blackboard.kernel.index.revision import index_name
from blackboard.kernel.index.tables import Damaged
from blackboard.kernel.index.view import View
from blackboard.kernel.model import quoting
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.records import Event
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.wiring import Location, identify, open_session, open_writer
from blackboard.log import locate
from blackboard.log.contract import Cut, Log
from blackboard.operations.erasure import IN_STREAM, is_in_stream, left_in_later_events
from blackboard.operations.status import Status, StatusVerbs

from .cold import cold_findings
from .files import file_findings, is_damaged, lost_through
from .findings import DoctorFinding, note, problem, repaired

LEAST_FREE_BYTES = 200 * 2**20
_MOST_NAMED = 10
_CLOCK_SLACK = timedelta(seconds=5)


class Diagnosis(Frozen):
    """What the doctor found."""

    ok: bool = Field(description="Whether no problem is left")
    location: str | None = Field(description="Where the board was looked for")
    findings: list[DoctorFinding] = Field(description="Problems, repairs and notes")


def doctor(
    location: Location | None = None,
    *,
    keys: Location | None = None,
    nats_options: Mapping[str, Any] | None = None,
) -> Diagnosis:
    """Say what is wrong with a board or this host, and repair what is only derived data.

    Trouble is reported, not raised. The parameters are as for `Board.open`.
    """
    shown, findings = None, list[DoctorFinding]()
    try:
        resolved = locate.resolve(location)
        shown = locate.shown(resolved)
        findings += _plug_ins()
        if locate.is_served(resolved):
            from blackboard.remote import doctor as thin

            found = thin.findings(resolved)
        else:
            findings += _host(resolved, keys)
            found = _board(resolved, keys, nats_options or {})
        for finding in found:
            findings.append(finding)  # one by one, so that an error keeps those before it
    except BlackboardError as error:
        findings.append(problem("log" if shown else "location", error.message, error.hint))
    except OSError as error:
        message = f"Cannot use {error.filename}: {error.strerror}."
        findings.append(problem("files", message, "Check its owner and mode, and the disk."))
    ok = all(finding.level != "problem" for finding in findings)
    return Diagnosis(ok=ok, location=shown, findings=findings)


def _plug_ins() -> Iterator[DoctorFinding]:
    for name, why in installed.plug_ins().problems.items():
        yield problem("plug_ins", f"The plug-in {name} is left out. {why}", "Correct or remove it.")


def _host(resolved: str, keys: Location | None) -> Iterator[DoctorFinding]:
    ring = host.keyring(resolved, keys).folder
    if exposed := [path for path in ring.glob("*/*.key") if path.stat().st_mode & 0o077]:
        yield problem(
            "keys",
            f"Other users have access to {len(exposed):,} of the keys in {ring}, such as "
            f"{min(exposed).name}. Whoever can read a key can act as it.",
            f"Run `chmod -R go-rwx {shlex.quote(str(ring))}`.",
        )
    derived = host.derived_folder(resolved)
    folder = next(each for each in derived.parents if each.exists())
    if (free := shutil.disk_usage(folder).free) < LEAST_FREE_BYTES:
        yield problem(
            "disk",
            f"The disk of {folder} has only {free // 2**20:,} MB free.",
            f"Make room: writes are refused once it is full. {derived} is safe to delete, and "
            "`blackboard trim` moves finished work to another disk.",
        )


def _board(
    resolved: str, keys: Location | None, options: Mapping[str, Any]
) -> Iterator[DoctorFinding]:
    try:
        log = locate.open_log(resolved, create=False, nats_options=options)
    except NotFound:
        # Opening the board raises `Corrupt` instead, if this host has seen a log here before.
        _open(resolved, keys, options).replica.close()
        raise
    with closing(log):
        if log.remote:
            from .server import server_findings

            yield from server_findings(resolved, options)
        elif is_damaged(Path(resolved, "log.db")):
            raise Corrupt(
                f"SQLite finds the log at {resolved} damaged.",
                "Restore log.db from a backup or an export. Until then keep the derived data.",
            )
        folder = host.derived_folder(resolved) / log.instance
        damaged = is_damaged(folder / index_name())
        for index in folder.glob("index-*.db"):
            # Opening the board reports a loss too, but reads only this release's index, if sound.
            if (damaged or index.name != index_name()) and (seen := lost_through(index, log)):
                raise Corrupt(
                    f"The log at {log.location} no longer holds all that this host has seen: "
                    f"{index} reached position {seen}.",
                    LOSS_HINT,
                )
        if damaged:
            _check_whole(log)
        session = _open(resolved, keys, options)
        with closing(session.replica) as replica:
            if damaged:
                replica.rebuild()
            yield from _erasures(replica)
            lost = [] if replica.repairs else _compare(replica)
            if replica.repairs:
                for made_from_it in ("analytics", "search"):
                    shutil.rmtree(folder / made_from_it, ignore_errors=True)
                yield repaired("index", "The index was damaged, and was made again from the log.")
            yield from _events(replica.current(), StatusVerbs(session).status(), lost)
            yield from cold_findings(replica)
            yield from _clock(replica.progress.time - log.now(), remote=log.remote)
            yield from file_findings(replica, folder)
            yield from _teams(replica)


def _open(resolved: str, keys: Location | None, options: Mapping[str, Any]) -> Session:
    writer = open_writer(resolved, create=False, keys=keys, nats_options=options)
    return open_session(writer, identify(None, None), create=False, closed=False)


def _compare(replica: Replica) -> list[int]:
    """Replay the log, and rebuild the index if it differs. Raise if the log itself has changed.

    Gives the positions whose content the log has lost, and which only the index may still hold.
    """
    swept_at = replica.progress.swept_at
    try:
        with as_a_new_host(replica, replica.progress.sequence) as replay:
            seen, differs_at = replayed_beside(replica, replay)
            lost, truth = scans.trouble(replay.view, seen.position)[1], replay.progress
    except (Damaged, Unavailable) as error:
        replica.current()
        if replica.progress.swept_at == swept_at and not isinstance(error, Cut):
            raise
        return _compare(replica)  # an erasure or a trim has overtaken the replay
    if not differs_at:
        return lost
    view = replica.current()
    if replica.progress.swept_at != swept_at:  # the past changed under the comparison
        return _compare(replica)
    if truth.digest != seen.digest:
        raise Corrupt(
            f"At position {differs_at} the log is not what this host has seen.", LOSS_HINT
        )
    if set(lost) <= set(scans.trouble(view, view.position)[1]):
        replica.rebuild()
    return lost


def _check_whole(log: Log) -> None:
    """Raise if the log lacks an entry. The index may hold the only copy, so check this first."""
    for _ in log.read(log.start().sequence, log.head().sequence):
        pass


def _events(view: View, status: Status, lost: list[int]) -> Iterator[DoctorFinding]:
    if not status.writable:
        yield problem(
            "copy",
            f"This is an unfinished copy: it stops at position {status.position}, and takes no "
            "writes.",
            "Run the same `copy`, `import` or `fork` again to finish it.",
        )
    if damaged := sorted({*status.damaged, *lost}):
        yield problem(
            "events",
            f"Content is missing or altered, and was never erased, at {_named(damaged)}.",
            "Restore the log and its blobs from a backup and run `blackboard rebuild`, or `erase` "
            "those records to accept the loss.",
        )
    unreadable = view.events_at(status.unreadable)
    if unknown := [event for event in unreadable if not _is_from_plug_in(event.type)]:
        yield problem(
            "events",
            f"This version cannot read {_described(unknown)}.",
            "Install the plug-in that wrote it, or upgrade agent-blackboard. Until then, "
            "writes that rest on those events are refused.",
        )
    if failing := [event for event in unreadable if _is_from_plug_in(event.type)]:
        yield problem(
            "plug_ins",
            f"A plug-in fails on its own {_described(failing)}, so its records are wrong.",
            "Correct its model; `blackboard rebuild` shows where an `evolve` fails.",
        )
    if status.set_aside:
        yield note(
            "set_aside",
            f"Commits that were set aside (lost races, resends, forgeries): {status.set_aside:,}.",
            "They change nothing and need no action.",
        )


def _teams(replica: Replica) -> Iterator[DoctorFinding]:
    """These are only notes, since a team that runs now and then has no worker in between."""
    from blackboard.features.agenda.queries import team_versions
    from blackboard.features.agenda.queries.trimming.races import despite_trims

    for seen in despite_trims(replica, lambda: [*team_versions.unserved(replica.current())]):
        yield note("teams", team_versions.awaited(seen), team_versions.REMEDY)


def _is_from_plug_in(type: str) -> bool:
    return any(type in feature.events for feature in installed.plug_ins().features)


def _described(events: list[Event]) -> str:
    types = ", ".join(quoting.name(each) for each in sorted({e.type for e in events})[:_MOST_NAMED])
    return f"{types} at {_named([event.position for event in events])}"


def _erasures(replica: Replica) -> Iterator[DoctorFinding]:
    for place in (*replica.unpurged(), *left_in_later_events(replica)):
        yield problem("erasure", place, "Then run `blackboard doctor` again to finish the erasure.")
    if is_in_stream(replica):
        yield note("erasure", IN_STREAM)


def _clock(ahead_micros: int, *, remote: bool) -> Iterator[DoctorFinding]:
    ahead = timedelta(seconds=round(ahead_micros / 1e6))
    if ahead <= _CLOCK_SLACK:
        return
    whose = "the NATS server's" if remote else "this machine's"
    effect = (
        "the board's time stands still until that clock catches up, and no lease lapses"
        if remote
        else "leases still lapse, but new records' times are ahead until that clock catches up"
    )
    yield problem(
        "clock",
        f"The board's time is {ahead} ahead of {whose} clock. Either that clock is behind, or "
        "something was written while a clock was ahead.",
        f"Correct the clock if it is wrong. If it is right, {effect}. To go back to true time at "
        "once, `fork` the board at a position before the jump.",
    )


def _named(positions: list[int]) -> str:
    named = ", ".join(map(str, positions[:_MOST_NAMED]))
    more = " and later ones" if len(positions) > _MOST_NAMED else ""
    return f"position{'s' if len(positions) > 1 else ''} {named}{more}"
