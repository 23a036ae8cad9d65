"""MCP over streamable HTTP. It keeps no sessions, so each request is checked by its own token.

There is no lasting connection to show that a client is alive. Instead its calls renew its run, and
so its claims. If it stops calling, its claims lapse.
"""

import time
from collections.abc import Callable
from typing import Any

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from blackboard import Board
from blackboard.common.errors import BlackboardError
from blackboard.features.access.verbs.token_limits import check_unlimited
from blackboard.interfaces.mcp.seat import join
from blackboard.interfaces.mcp.server import build

LEASE_SECONDS = 1800
RENEWAL_SECONDS = 60


class Mcp:
    def __init__(self, board_for: Callable[[Request, str], Board]) -> None:
        self._board_for = board_for
        self._renewed: dict[str, tuple[str | None, float]] = {}
        """For each token, the run that it last renewed, and when."""
        server = build(self._board, lease=LEASE_SECONDS, has_global=False, gets_news=_may_write)
        self.manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        check_unlimited(scope["state"]["token"], "mcp")
        await self.manager.handle_request(scope, receive, send)

    def _board(self, context: Any, writing: bool) -> Board:
        """The caller's board. Its run is renewed if that is due, and a write starts the run."""
        token, now = context.request.state.token, time.monotonic()
        board = self._board_for(context.request, f"mcp-{token.id}")
        run, then = self._renewed.get(token.id, (None, now))
        if not token.read_only and (run != board.run or now - then > RENEWAL_SECONDS):
            if writing:
                join(board, LEASE_SECONDS)
            else:
                try:
                    board.runs.renew(lease=LEASE_SECONDS)
                except BlackboardError:  # there is no run to renew, and a read does not need one
                    return board
            self._renewed[token.id] = board.run, now
        return board


def _may_write(context: Any) -> bool:
    """A read-only token leaves no receipts, so it would be told the same news for ever."""
    return not context.request.state.token.read_only
