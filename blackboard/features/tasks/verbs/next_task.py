"""`claim_next`: taking the best ready task, and waiting for one."""

import random
from collections.abc import Sequence

from blackboard.features.tasks.model import claims
from blackboard.features.tasks.model.tasks import Task
from blackboard.features.tasks.queries import lists, wakeups
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.waits import Again, Shared, Wait
from blackboard.kernel.write.writer import Command

from .claim_handle import Claim

_CHOICES = 8
"""A claimer that loses a race picks at random among this many tasks, to avoid another race."""
_CLAIMS_PER_ROUND = 20
"""The most claims for one set of labels in a round, so that other waits get their turn."""


class NextTask(Wait[Claim | None]):
    """A wait for a ready task. All waits for the same labels queue together."""

    otherwise = None

    def __init__(
        self, session: Session, lease: float, labels: Sequence[str], wait: float, key: str | None
    ) -> None:
        super().__init__(session, wakeups.ready_tasks(labels), wait)
        self._lease, self._labels, self._key = lease, labels, key

    def look(self, view: View, shared: Shared) -> Claim | Again:
        def any_ready(agent: str | None) -> bool:
            if (key := ("ready", agent)) not in shared:
                shared[key] = lists.ready(view, self._labels, agent).positions(0, 1)
            return bool(shared[key])

        agent, live = self.session.author.agent, self.session.replica.progress.phase == "live"
        if not live or (self._key and view.is_key_used(agent, self._key)):
            return self.look_alone()  # the write is refused, or repeats the first result
        if not any_ready(None):
            return Again.ALL_LATER
        if not any_ready(agent):
            return Again.LATER
        if not (left := shared.get("claims left", _CLAIMS_PER_ROUND)):
            return Again.SOON
        claim = self._claim()
        shared["claims left"] = left - 1 if claim else 0
        return claim or Again.SOON

    def look_alone(self) -> Claim | Again:
        return self._claim() or Again.LATER

    def _claim(self) -> Claim | None:
        session, lease, labels = self.session, self._lease, self._labels
        chosen: list[Task] = []

        def choose(view: View) -> Proposal:
            found = lists.ready(view, labels, session.author.agent)
            best = found.first(1)
            if best and chosen and best[0].id != chosen[0].id:  # a rival took our first choice
                best = found.first(_CHOICES)
            chosen[:] = chosen or best[:1]
            best = [task for task in best if task.priority == best[0].priority]
            return claims.taking(view, random.choice(best), lease) if best else Proposal()

        request = {"lease": lease, "labels": labels or None}
        claiming = Command("tasks.claim_next", request, choose, self._key, carried_by="task")
        accepted = session.write(claiming)
        if accepted is None:
            return None
        id = session.made(Event, accepted).details["task"]
        return Claim(session, session.left(Task, id, accepted), lease)
