"""Asking quotas for permits. One commit answers all the steps of an agent that are asking."""

from collections.abc import Callable
from datetime import datetime
from threading import Lock
from typing import NamedTuple

from blackboard.common.errors import Denied, Invalid, LeaseLost
from blackboard.features.agenda.verbs.grants import GRANTED_AT_ONCE, Line
from blackboard.features.agenda.verbs.turns import Granted, HeldActivation, Request
from blackboard.kernel.write.commits import new_id

from .journal import Need
from .port import Look, Port

_FADING = 0.97
"""The longest delay seen between a grant and its step's start shrinks by this at each step."""


class _Ask(NamedTuple):
    position: int
    """The position of the call's last event, which is its place in the queue."""
    request: Request
    need: Need


class PermitDesk:
    """Holds requests for permits. Any thread may ask, and the worker's thread answers.

    A request is "pressed" if putting its call down would waste something: a permit that came too
    late, or a failed step that would run again. A pressed request goes ahead of the calls that are
    already down, and its call stays up unless the quota will be full for long. Other requests queue
    behind the older calls that are down.
    """

    def __init__(self, port: Port, alert: Callable[[], object]) -> None:
        self._port, self._ledger, self._alert = port, port.ledger, alert
        self._lock = Lock()
        self._lines: dict[Line, list[_Ask]] = {}

    def __bool__(self) -> bool:
        return bool(self._lines)

    @property
    def is_pressed(self) -> bool:
        return any(line.is_pressed for line in list(self._lines))

    def ask(
        self, held: HeldActivation, quota: str, need: Need, *, replaces: str | None, pressed: bool
    ) -> None:
        line = Line(held.author.agent, quota, bool(replaces), pressed)
        request = Request(new_id(), quota, held.id, 0, replaces)
        with self._lock:
            self._lines.setdefault(line, []).append(_Ask(held.events[-1].position, request, need))
        self._alert()

    def is_in_time(self, quota: str, granted: Granted) -> bool:
        """Whether a step may still start on this permit.

        It also notes the delay since the grant, from which later permits get their slack.
        """
        if not granted.slack:
            return True
        ledger = self._ledger
        delay = (ledger.session.writer.replica.log.now() - granted.at) / 1e6
        ledger.delays[quota] = max(min(delay, 2 * granted.slack), ledger.delays[quota] * _FADING)
        return delay <= granted.slack

    def answer(self, look: Look, *, pressed_only: bool = False) -> datetime | None:
        """Grant what the quotas have room for. Give the time at which more room is due, if any."""
        with self._lock:
            standing = {
                line: sorted(left, key=lambda ask: ask.position)
                for line, asking in self._lines.items()
                if (left := [ask for ask in asking if not ask.need.is_over])
            }
            self._lines = {line: list(asking) for line, asking in standing.items()}
        served = [line for line in standing if line.is_pressed or not pressed_only]
        served.sort(key=lambda line: (not line.is_pressed, standing[line][0].position))
        return min(filter(None, [self._answer(look, n, standing[n]) for n in served]), default=None)

    def _answer(self, look: Look, line: Line, asking: list[_Ask]) -> datetime | None:
        first = asking[:GRANTED_AT_ONCE]
        try:
            grants = self._port.grant(look, line, [(ask.position, ask.request) for ask in first])
        except (Invalid, Denied) as error:
            for ask in asking:
                ask.need.refuse(type(error)(error.message, error.hint))
            return None
        needs = {ask.request.permit: ask.need for ask in first}
        for granted in grants.granted:
            needs[granted.permit].meet(granted)
        for permit, message, hint in grants.lost:
            needs[permit].refuse(LeaseLost(message, hint))
        for ask in asking[: grants.put_off]:
            ask.need.put_off()
        if grants.granted or grants.lost:
            self._alert()  # the rest have yet to be answered
        return grants.until
