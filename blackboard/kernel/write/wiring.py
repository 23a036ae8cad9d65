"""Wiring: from a location to a session."""

import getpass
import os
import weakref
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from blackboard.common.errors import Conflict, Invalid, NotFound
from blackboard.kernel.index import host
from blackboard.kernel.model.access import AccessSettings
from blackboard.kernel.model.times import to_micros
from blackboard.kernel.model.values import checked_name
from blackboard.log import locate
from blackboard.log.clock import RunningClock, SharedClock, machine_time
from blackboard.log.contract import Log

from .session import Session
from .writer import Author, Writer

Location = str | os.PathLike[str]
Progressed = Callable[[int, int], object]
"""Called with how much is done, and how much there is."""


def open_writer(
    location: Location | None,
    *,
    create: bool,
    replicas: int = 1,
    keys: Location | None = None,
    nats_options: Mapping[str, Any] | None = None,
    clock: Callable[[], datetime] | None = None,
) -> Writer:
    """Open the log and this host's replica of it, whether or not it holds a board yet."""
    resolved = locate.resolve(location)
    if locate.is_served(resolved):
        raise Invalid(
            f"{resolved} is a server's address, and this needs the board's log.",
            "Give a folder or a nats:// URL, on a host that can reach it.",
        )

    machine = (lambda: to_micros(clock())) if clock else machine_time
    if shared := None if locate.is_url(resolved) else SharedClock.reader(Path(resolved)):
        # A replay is under way on this board.
        machine, keys = machine if clock else shared, Path(resolved, "keys")
    running = RunningClock(machine, host.derived_folder(resolved) / "clock")

    def open_log(create: bool) -> Log:
        return locate.open_log(
            resolved, create=create, replicas=replicas, nats_options=nats_options, clock=running
        )

    keyring = host.keyring(resolved, keys)
    writer = Writer(host.open_replica(resolved, open_log, create=create), keyring)
    writer.clock = clock
    replica = weakref.ref(writer.replica)  # a board that is dropped must close at once
    running.board_time = lambda: alive.progress.time if (alive := replica()) else 0
    if not nats_options:
        writer.environment = {"BLACKBOARD": resolved}
        if keys:
            writer.environment["BLACKBOARD_KEYS"] = str(keyring.folder)
        if locate.is_url(resolved):
            writer.environment["BLACKBOARD_HOME"] = str(locate.home())
    return writer


def open_session(writer: Writer, author: Author, *, create: bool, closed: bool) -> Session:
    replica = writer.replica
    try:
        replica.current()
        if replica.progress.phase == "empty":
            if not create:
                raise NotFound(
                    f"The log at {replica.log.location} holds no board.", "Run `blackboard init`."
                )
            from .first_commit import found

            found(writer, closed=closed)
        if closed and not (
            (known := replica.current().occupant(AccessSettings, "")) and known.closed
        ):
            raise Conflict(
                f"The board at {replica.log.location} already exists, and is open.",
                "Close it with `blackboard access close --agent owner`.",
            )
    except BaseException:
        replica.close()
        raise
    return Session(writer, author, owns=True)


def identify(agent: str | None, run: str | None) -> Author:
    """The author, from the arguments or else the environment. Every interface uses this."""
    environment = os.environ.get
    if agent is None:
        agent = environment("BLACKBOARD_AGENT") or _login()
    if run is None:
        run = environment("BLACKBOARD_RUN") or None
    cause = environment("BLACKBOARD_CAUSE") or None
    return Author(_named("agent", agent), None if run is None else _named("run", run), cause)


def _named(what: str, name: str) -> str:
    try:
        return checked_name(name)
    except ValueError as error:
        raise Invalid(f"The {what}'s name {error}.", "Choose a short, plain name.") from None


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "anonymous"
