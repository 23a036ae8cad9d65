"""Delivering webhooks. Each is a team of one agent, so a slow receiver holds up no other.

Invariant: an event uses up an attempt only when the receiver refuses that event. Any other failure
is an outage, and the whole queue waits. Network errors are never quoted, since they may contain the
URL.
"""

import json
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

from blackboard.board import Board
from blackboard.common.errors import BlackboardError
from blackboard.control.event_loop import start_thread
from blackboard.control.team import Team
from blackboard.control.wake import Wake
from blackboard.control.worker import Outcome
from blackboard.features.agenda.model import webhooks
from blackboard.features.agenda.model.retries import Setback
from blackboard.features.agenda.model.webhooks import ACTIVE, Webhook
from blackboard.features.agenda.verbs.webhook_targets import Target, file_of
from blackboard.kernel.model.cloudevents import to_cloudevent
from blackboard.kernel.model.rules import require
from blackboard.kernel.write.session import command

from .request import post

LOOK_SECONDS = 1.0
GONE = 410
REFUSALS = frozenset({400, 406, 409, 413, 415, 422})
"""The statuses that blame the event itself. After any other, the next event would fail too."""
logger = logging.getLogger("blackboard.webhooks")
_Runs = dict[str, tuple[Team, Future[Outcome]]]


@contextmanager
def delivering(board: Board) -> Iterator[None]:
    """Deliver in the background, to every active webhook whose secret is on this host.

    Leaving waits for the deliveries that are under way.
    """
    done = threading.Event()
    supervisor = start_thread(lambda: _supervise(board, done), "blackboard-webhooks")
    try:
        yield
    finally:
        done.set()
        supervisor.result()


def deliver_pending(board: Board) -> list[Outcome]:
    """Deliver until each webhook has nothing left, is disabled, or is behind its breaker."""
    runs = [_start(board, each, until_idle=True) for each in _deliverable(board)]
    return [outcome.result() for _, outcome in runs]


def _deliverable(board: Board) -> list[Webhook]:
    active = board._session.view().filed(Webhook, ACTIVE)
    return [each for each in active if file_of(board._session, each.id).exists()]


def _supervise(board: Board, done: threading.Event) -> None:
    runs: _Runs = {}
    while not (done.is_set() or board._session.writer.replica.closed):
        try:
            _reconcile(board, runs)
        except (BlackboardError, OSError) as error:
            logger.warning("Cannot list the webhooks: %s", error)
        done.wait(LOOK_SECONDS)
    while live := [(team, outcome) for team, outcome in runs.values() if not outcome.done()]:
        for team, _ in live:  # repeated, because a run that has not begun misses a stop
            team.stop()
        wait([outcome for _, outcome in live], 0.05)


def _reconcile(board: Board, runs: _Runs) -> None:
    """Start a run for each deliverable webhook that lacks one, and stop the runs of the others."""
    wanted = {each.id: each for each in _deliverable(board)}
    for id, (team, outcome) in list(runs.items()):
        if outcome.done():
            del runs[id]
            if fault := outcome.exception():
                logger.warning("Deliveries to webhook %s were interrupted: %s", id, fault)
        elif id not in wanted:
            team.stop()
    for id in wanted.keys() - runs.keys():
        runs[id] = _start(board, wanted[id], until_idle=False)


def _start(board: Board, webhook: Webhook, *, until_idle: bool) -> tuple[Team, Future[Outcome]]:
    name = webhook.subscription
    team = Team(name)

    @team.agent(name=name, on=webhook.on, types=webhook.types, **webhooks.OPTIONS)
    def deliver(wake: Wake) -> None:
        try:
            status, seconds = _send(wake, webhook.id)
        except Exception as error:
            why = error.message if isinstance(error, BlackboardError) else type(error).__name__
            raise Setback(f"Not delivered: {why}", outage=True) from None
        if status == GONE:
            team.stop()
        if not 200 <= status < 300:
            said = f"The receiver answered {status}."
            raise Setback(said, outage=status not in REFUSALS, seconds=seconds)

    return team, start_thread(lambda: team.run(board, until_idle=until_idle), f"blackboard-{name}")


def _send(wake: Wake, id: str) -> tuple[int, float]:
    session, (event,) = wake.board._session, wake.events
    if require(session.view(), Webhook, id).status != ACTIVE:
        return GONE, 0
    target = Target.model_validate_json(file_of(session, id).read_bytes())
    body = json.dumps(to_cloudevent(event, session.replica.progress.board)).encode()
    status, seconds = post(target, event.id, body)
    if status == GONE:
        session.write(command("webhooks.disable", webhooks.disable, None, id=id))
    return status, seconds
