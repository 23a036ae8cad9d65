"""A program as an agent's handler.

Events reach it only as JSON on standard input, never as arguments or through a shell. However the
call ends, nothing is left running in the program's process group.
"""

import asyncio
import codecs
import json
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import cast

from blackboard.common.errors import BlackboardError, Invalid
from blackboard.kernel.write.calls import in_thread

from .wake import Wake

MAX_OUTPUT_BYTES = 4 * 2**20
"""Several times what one commit holds."""
TAIL_BYTES = 4000
_PIPE_GRACE_SECONDS = 1
"""A process that has left the group may hold the pipes open for ever."""
_STAGED = ("observe", "publish", "decide")
_LINE_FORM = (
    'Print one object a line, such as {"observe": {"topic": "a.b", "text": "..."}}, '
    "and send anything else to standard error."
)
_STDIN, _STDERR = 0, 2


class CommandFailed(Exception):
    """The program did not exit with status 0."""


class Program:
    """Runs `arguments` in `folder`. With `stage`, each line that it prints is a staged write.

    With a `quota`, each run is a step under that quota.
    """

    def __init__(
        self, arguments: Sequence[str], folder: Path, *, stage: bool, quota: str | None = None
    ) -> None:
        self._arguments, self._folder, self._stage, self._quota = arguments, folder, stage, quota

    async def handle(self, wake: Wake) -> None:
        """Async, so that a time-out can cancel it."""
        if self._quota:
            await wake.step.aio("command", partial(self._call, wake), quota=self._quota)
        else:
            await self._call(wake)

    async def _call(self, wake: Wake) -> None:
        events = "".join(f"{event.model_dump_json()}\n" for event in wake.events)
        printed = await self._run(events.encode(), wake.env)
        if printed:
            await in_thread(wake.board._session, _stage, wake, printed)

    async def _run(self, given: bytes, environment: dict[str, str]) -> bytes:
        transport, child = await asyncio.get_running_loop().subprocess_exec(
            _Child,
            *self._arguments,
            stdout=PIPE if self._stage else _STDERR,
            cwd=self._folder,
            env=environment,
            start_new_session=True,
        )
        try:
            stdin = cast(asyncio.WriteTransport, transport.get_pipe_transport(_STDIN))
            stdin.write(given)
            stdin.write_eof()
            await child.over.wait()
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(child.drained.wait(), _PIPE_GRACE_SECONDS)
            finally:
                transport.close()
        if len(child.printed) > MAX_OUTPUT_BYTES:
            raise Invalid(
                f"{self._arguments[0]} printed more than {MAX_OUTPUT_BYTES:,} bytes.",
                "Write large results with `blackboard observe --from -`.",
            )
        if status := transport.get_returncode():
            how = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
            tail = child.tail.decode(errors="replace").strip()
            said = f" Its standard error ended:\n{tail}" if tail else ""
            raise CommandFailed(f"{self._arguments[0]} {how}.{said}")
        return bytes(child.printed)


class _Child(asyncio.SubprocessProtocol):
    """Keeps a bounded part of what a process writes."""

    def __init__(self) -> None:
        self.printed, self.tail = bytearray(), b""
        self.over, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == _STDERR:
            self.tail = (self.tail + data)[-TAIL_BYTES:]
        elif len(self.printed) <= MAX_OUTPUT_BYTES:
            self.printed += data
        if len(self.printed) > MAX_OUTPUT_BYTES:
            self.over.set()

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


def _stage(wake: Wake, printed: bytes) -> None:
    for number, line in enumerate(printed.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        try:
            if line.strip():
                _stage_line(wake, line)
        except BlackboardError as error:
            message = f"Line {number} of the command's output: {error.message}"
            raise Invalid(message, error.hint) from None


def _stage_line(wake: Wake, line: bytes) -> None:
    try:
        write = json.loads(line.decode())
    except (ValueError, RecursionError):
        raise Invalid("It is not JSON in UTF-8.", _LINE_FORM) from None
    match list(write.items()) if isinstance(write, dict) else None:
        case [(verb, dict(arguments))] if verb in _STAGED:
            getattr(wake, verb)(**arguments)
        case [("reply", dict(data))]:
            wake.reply(data)
        case [("spend", amount)]:
            wake.spend(amount)
        case _:
            raise Invalid(
                f"It must hold just one of {', '.join(_STAGED)}, reply, spend.", _LINE_FORM
            )
