"""Limits on each line of input, checked before the SDK decodes it into many times its size."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, TextIO

import msgspec
from anyio import to_thread
from mcp.types import INVALID_REQUEST

from blackboard.interfaces.files.json_text import TooManyValues, check_size

MAX_LINE_CHARS = 64 * 2**20


class _Request(msgspec.Struct):
    id: int | str | None = None


async def bounded(
    file: TextIO, answer: Callable[[dict[str, Any]], Awaitable[None]]
) -> AsyncIterator[str]:
    """Each line that is within the limits. The others get a JSON-RPC error, through `answer`."""
    read = partial(to_thread.run_sync, file.readline, MAX_LINE_CHARS)
    while line := await read():
        if len(line) == MAX_LINE_CHARS and not line.endswith("\n"):
            while (rest := await read()) and not rest.endswith("\n"):
                pass
            await answer(_refusal(line, f"is over the limit of {MAX_LINE_CHARS:,} characters"))
            continue
        try:
            check_size(line)
        except TooManyValues as error:
            await answer(_refusal(line, str(error)))
        else:
            yield line


def _refusal(line: str, fault: str) -> dict[str, Any]:
    try:
        id = msgspec.json.decode(line, type=_Request).id  # the other fields are not decoded
    except (msgspec.DecodeError, RecursionError):
        id = None
    error = {"code": INVALID_REQUEST, "message": f"The request {fault}. Send less at once."}
    return {"jsonrpc": "2.0", "id": id, "error": error}
