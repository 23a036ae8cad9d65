"""Answering a worker's running calls that ask a quota for permits."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from blackboard.common.errors import LeaseLost
from blackboard.features.agenda.model.activations import running
from blackboard.features.agenda.queries.limits import quota_room
from blackboard.kernel.index.view import View

from . import turns
from .ledger import Ledger
from .scheduler import SHORT_WAIT
from .turns import Granted, Request

GRANTED_AT_ONCE = 200
Asks = Sequence[tuple[int, Request]]
"""Requests, oldest first, each with the position of its call's last event."""


class Line(NamedTuple):
    """What the requests that are answered together have in common."""

    agent: str
    quota: str
    has_slots: bool
    """Whether the steps hold their slots already, and ask only to replace a late permit."""
    is_pressed: bool
    """Whether they go first, and stay in their worker if room will come soon.

    This is for a step whose permit came too late, or whose call has had a step fail.
    """


class Grants(NamedTuple):
    """The answer to a line of requests."""

    until: datetime | None
    """When to look again, if time can make more room."""
    granted: Sequence[Granted] = ()
    put_off: int = 0
    """How many requests, from the front of the line, cannot have a permit at once."""
    lost: Sequence[tuple[str, str, str]] = ()
    """For each request whose call has lost its lease: its permit, error message and hint."""


def answer(
    ledger: Ledger, view: View, line: Line, asks: Asks, older: Callable[[int], int] | None
) -> Grants:
    """Grant as many permits as the quota has room for.

    Calls that were put down for this quota go first. `older` counts those before a position.
    """
    places = [n + (older(position) if older else 0) for n, (position, _) in enumerate(asks)]
    wanted = min(places[-1] + 1, GRANTED_AT_ONCE)
    room = quota_room(view, line.quota, wanted, has_slots=line.has_slots)
    if free := bisect_left(places, room.free):
        return _grant(ledger, view, line, asks[:free])._replace(until=room.until)
    is_near = room.limit == "concurrency" or (room.until and room.until - view.now <= SHORT_WAIT)
    stays = line.is_pressed and is_near and not ledger.session.writer.clock
    return Grants(room.until, put_off=0 if stays else sys.maxsize)


def _grant(ledger: Ledger, view: View, line: Line, asks: Asks) -> Grants:
    slack = ledger.slack(view, line.quota)
    requests = [request._replace(slack=slack) for _, request in asks]
    asked: dict[str, Any] = {"agent": line.agent, "quota": line.quota, "requests": requests}
    key = ledger.key_for_grant()
    if accepted := ledger.write(line.agent, turns.grant, idempotency_key=key, blind=True, **asked):
        positions = range(accepted.first, accepted.last + 1)
        if len(positions) < len(requests):
            ids = {event.id for event in ledger.session.after(accepted).events_at(positions)}
            requests = [request for request in requests if request.permit in ids]
        return Grants(None, [request.granted(accepted) for request in requests])
    if not line.is_pressed:  # another worker took the room
        return Grants(None, put_off=len(requests))
    lost = []
    for request in requests:  # these keep asking, so tell any whose call has been taken back
        try:
            running(view, request.activation)
        except LeaseLost as error:
            lost.append((request.permit, error.message, error.hint))
    return Grants(None, lost=lost)
