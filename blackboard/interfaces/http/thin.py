"""The route for thin clients. It is no public API: both its ends are in `blackboard.remote`."""

import logging
from typing import Any

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from blackboard import Board
from blackboard.common.delivery import Delivery, preparing
from blackboard.common.errors import BlackboardError, Invalid
from blackboard.interfaces.files.json_text import TooManyValues, check_size
from blackboard.log.checks import ColdAway
from blackboard.remote import answers, wire

from . import calls
from .disconnects import while_connected
from .gate import STATUSES

_HEADERS = {wire.PROTOCOL_HEADER: str(wire.PROTOCOL)}


async def answer(board: Board, request: Request, threads: anyio.CapacityLimiter) -> Response:
    status, body = 200, await request.body()
    try:
        answers.check_protocol(request.headers.get(wire.PROTOCOL_HEADER))
        with preparing() as delivery:
            reply = await _reply(board, request, body, delivery, threads)
    except ColdAway as error:
        status, reply = wire.COLD_AWAY, answers.refused(error)
    except BlackboardError as error:
        status, reply = STATUSES.get(error.code, 500), answers.refused(error)
    except ClientDisconnect:
        raise
    except Exception as error:  # trying again would not help, so the client must not
        logging.getLogger("blackboard.http").exception("A thin client's call failed.")
        hint = "Its log says more. If the call writes, a part of it may have landed."
        failed = BlackboardError(f"The server failed with {type(error).__name__}.", hint)
        status, reply = 500, answers.refused(failed)
    return Response(reply, status if reply else wire.STILL_WAITING, _HEADERS, "application/json")


async def _reply(
    board: Board, request: Request, body: bytes, delivery: Delivery, threads: anyio.CapacityLimiter
) -> bytes | None:
    name, token = request.path_params["name"], request.state.token

    def finish(call: answers.Answer, result: Any) -> bytes:
        with call.as_caller():
            reply = call.encoded(result, delivery)
            delivery.done()
        return reply

    def begin() -> bytes | answers.Answer:
        try:
            check_size(body.decode("latin-1"))
        except TooManyValues as error:
            raise Invalid(f"The call {error}.", "Send less at once.") from None
        if name == wire.HELLO:
            return answers.hello(board, token, body)
        call = answers.Answer(board, token, name, body)
        if call.is_void:
            return finish(call, None)
        if call.verb.defers:
            return call
        with call.as_caller():
            reply = call.encoded(call.run(), delivery)
            delivery.done()
        return reply

    call = await anyio.to_thread.run_sync(begin, limiter=threads)
    if isinstance(call, bytes):
        return call
    # A disconnect gives no claim back here. A thin client that was cut off asks again, and one
    # that gives up tells the server in a call of its own.
    async with while_connected(request.receive):
        with call.as_caller(), request.state.waiting(calls.MAX_WAIT_SECONDS) as stretch:
            result = await call.run().aio()
    if stretch.cancelled_caught or not request.state.is_valid():  # the token may be revoked
        return None
    return await anyio.to_thread.run_sync(finish, call, result, limiter=threads)
