"""What the doctor finds on a NATS server: its version, a board's streams, and the room left."""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any

from blackboard.common.errors import Denied
from blackboard.log import address
from blackboard.log.jetstream import log as jetstream
from blackboard.log.jetstream import provision, refusals, stream
from blackboard.log.jetstream.connection import Connection
from blackboard.log.jetstream.directory import read_directory
from blackboard.log.jetstream.subjects import Subjects, listeners
from blackboard.log.jetstream.wire import Refusal, Wire

from .findings import DoctorFinding, note, problem

NEARLY_FULL = 0.9
_TRIM = "While some room is left, `blackboard trim` can move old history out."
_LIMITS = ("max_msgs", "max_age", "max_msgs_per_subject")
_KEEPING = {"storage": "file", "retention": "limits"}
_SEALING = {"deny_delete": True, "deny_purge": True}


def server_findings(resolved: str, options: Mapping[str, Any]) -> list[DoctorFinding]:
    where = address.parse(resolved)
    with closing(Connection(where, options)) as connection:
        connection.open()
        return connection.call(partial(_examine, Subjects(where)))


async def _examine(subjects: Subjects, wire: Wire) -> list[DoctorFinding]:
    found, held = list(_version(wire)), 0
    parts = await _parts(wire, subjects)
    for part in parts:
        log = await stream.describe(wire, part.stream)
        found += [*_stream(log, _KEEPING | _SEALING), *_dropped(log)]
        held += log.state["bytes"]
    present = parts[-1]
    settings = (await stream.info(wire, present.stream)).config
    present.note(settings)
    if len(parts) > 1:
        found.append(
            note(
                "log",
                f"The log is in {len(parts)} streams, because a trim is running or was stopped.",
                "The next `blackboard trim` that finishes leaves one.",
            )
        )
    if await stream.find(wire, subjects.object_stream):
        found += _stream(await stream.describe(wire, subjects.object_stream), _KEEPING)
    else:
        found.append(
            problem(
                "blobs",
                f"The object store {subjects.stream} is gone. It held large content and snapshots.",
                "Restore it from a backup, or run `blackboard compact` to begin an empty one.",
            )
        )
    allowance = (await provision.account(wire)).allowance(settings.num_replicas)
    used, limit = allowance.storage, allowance.limits.max_storage
    found += _fullness("The account's storage", used, limit, "Free some, or raise its limit.")
    used = max(used, held) - allowance.reserved_storage
    if limit <= 0 and settings.max_bytes <= 0 and await _server_is_short(wire, present, used):
        found.append(
            problem(
                "storage",
                f"The server's storage is full or nearly full, with {used:,} bytes or more in use.",
                f"Free some, or raise its max_file_store. {_TRIM} Writes are refused once it is "
                "full.",
            )
        )
    if present is subjects and await listeners(wire, subjects.stored, 2) > 1:
        found.append(_namesake(subjects))
    found.append(
        note(
            "server",
            "NATS does not tell a board's clients how often it syncs to disk.",
            "Unless `blackboard nats` runs it, see that its settings say `sync_interval: always`.",
        )
    )
    return found


async def _parts(wire: Wire, subjects: Subjects) -> list[Subjects]:
    """The streams that hold the log's entries, oldest first."""
    first = await stream.find(wire, subjects.stream)
    if first and provision.is_open(first.config):
        return [subjects]
    listed = await read_directory(wire, subjects)
    if not listed:
        return [subjects]
    tokens = [part.token for part in listed.parts] + [listed.next] * listed.ready
    return [subjects.of_part(token) for token in tokens]


def _version(wire: Wire) -> Iterator[DoctorFinding]:
    server = wire.client.connected_server_version
    if (version := (server.major, server.minor, server.patch)) < jetstream.OLDEST_SERVER:
        yield problem(
            "server",
            f"nats-server {_dotted(version)} is too old to promise that writes survive a crash.",
            f"Upgrade it to {_dotted(jetstream.OLDEST_SERVER)} or later.",
        )


def _stream(found: stream.Described, wanted: Mapping[str, object]) -> Iterator[DoctorFinding]:
    config, name, size = found.config, found.config["name"], found.config["max_bytes"]
    changed = [setting for setting in _LIMITS if config.get(setting, 0) > 0]
    changed += [setting for setting, value in wanted.items() if config.get(setting) != value]
    if size > 0 and config["discard"] != "new":
        changed += ["max_bytes", "discard"]
    if changed:
        settings = ", ".join(f"{setting} = {config.get(setting)}" for setting in changed)
        yield problem(
            "stream",
            f"The stream {name} has settings under which it can lose or refuse data: {settings}.",
            "Undo them with `nats stream edit`, or move the board with `blackboard copy`.",
        )
    yield from _fullness(f"The stream {name}", found.state["bytes"], size, refusals.ENLARGE)


def _dropped(log: stream.Described) -> Iterator[DoctorFinding]:
    if missing := log.state["last_seq"] - log.state["messages"]:
        yield problem(
            "log",
            f"The stream {log.config['name']} has dropped {missing:,} of its entries.",
            "Restore it from a backup or an export. Until then keep this host's derived data.",
        )


def _fullness(what: str, used: int, limit: int, remedy: str) -> Iterator[DoctorFinding]:
    if 0 < limit * NEARLY_FULL <= used:
        yield problem(
            "storage",
            f"{what} is full or nearly full: it holds {used:,} of {limit:,} bytes.",
            f"{remedy} {_TRIM} Writes that do not fit are refused.",
        )


async def _server_is_short(wire: Wire, subjects: Subjects, used: int) -> bool:
    """Whether the server's storage is nearly full.

    A server does not tell clients its limit. So this asks for a stream a little larger than what
    is in use, on the log's own subjects. The server must refuse it, but checks the size before the
    subjects, so its reason shows whether there was room.
    """
    name = f"{subjects.stream}-room-check"
    size = max(1, int(used / NEARLY_FULL))
    config = {"name": name, "max_bytes": size, "subjects": [f"{subjects.entries(subjects.site)}>"]}
    try:
        with suppress(Denied):
            await stream.create(wire, config)
            await stream.delete(wire, name)  # the log was deleted meanwhile
    except Refusal as refusal:
        return refusal.number == refusals.NO_STORAGE
    return False


def _namesake(subjects: Subjects) -> DoctorFinding:
    found = f"A stream in another domain also listens on {subjects.stored}>."
    if subjects.transformed:
        remedy = "Upgrade every writer: a version that knows nothing of sites writes to both."
        return note("namesake", found, remedy)
    return problem(
        "namesake",
        f"{found} Each would store the other's commits.",
        "Write to each board once as a user who may update streams, or `copy` one to a new name.",
    )


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
