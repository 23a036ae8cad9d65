"""Writing recorded events again on the scratch board, as their authors and with their own ids.

One that refers to an output of the team waits until the new code has made that output. If it never
does, the event is never written.
"""

from collections import defaultdict
from contextlib import suppress

from blackboard.board import Board
from blackboard.common.errors import Conflict, LeaseLost
from blackboard.features.agenda.model import parking
from blackboard.features.agenda.model.breakers import CASCADE, BreakerClosed
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Draft
from blackboard.kernel.write.attempts import Carried
from blackboard.kernel.write.session import command
from blackboard.kernel.write.writer import Author

from .ids import IdMap, ids_in
from .recording import Commit, Recording
from .scratch import Scratch

_CONTROLS = ("breaker.closed", "chain.cancelled", "trigger.dropped", "trigger.retried")
"""Operators' orders. Their effect depends on which calls exist, so their verbs are run again."""


def drafts_of(events: list[Event], ids: IdMap) -> list[Draft]:
    """Drafts for recorded events, less those that are unreadable, erased or already written."""
    wanted = (e for e in events if e.readable and not (e.erased or ids.is_written(e.id)))
    return [Draft(ids.payload(event), ids.for_scratch(event.topic), event.id) for event in wanted]


class Outside:
    def __init__(self, recording: Recording, scratch: Scratch, ids: IdMap) -> None:
        self._scratch, self._ids = scratch, ids
        self._expected = {event.id for event in recording.own}
        """The ids that a recorded event may have to wait for."""
        self._waiting: dict[str, list[Commit]] = defaultdict(list)

    @property
    def unsent(self) -> int:
        return sum(len(commit) for commits in self._waiting.values() for commit in commits)

    def send(self, commit: Commit) -> None:
        first, ids = commit[0], self._ids
        if first.type in _CONTROLS:
            self._control(first, commit)
            return
        named = ids_in([[e.cause, e.topic, e.text, e.data, e.details] for e in commit])
        awaited = self._expected.intersection(named).difference(event.id for event in commit)
        if lacking := [id for id in awaited if not ids.is_written(id)]:
            self._waiting[lacking[0]].append(commit)
            self._expected.update(event.id for event in commit)
            return
        drafts = drafts_of(commit, ids)
        if first.type == "breaker.opened" and first.details["kind"] != CASCADE:
            # The event must wake the agents that listen for it, but must not pause its own agent.
            drafts.append(Draft(BreakerClosed(breaker=first.id)))
        cause = first.cause and ids.scratch(first.cause)
        if cause and not first.depth:
            cause = Carried(cause)
        author = Author(first.agent, first.run, cause)
        with suppress(LeaseLost):  # the new code has cancelled its chain
            self._scratch.write(drafts, author)

    def resume(self, written: Commit) -> None:
        """Send what has been waiting for these events of the scratch board."""
        for event in written if self._waiting else ():
            for commit in self._waiting.pop(self._ids.recorded(event.id), ()):
                self.send(commit)

    def _control(self, first: Event, commit: Commit) -> None:
        """Repeat an operator's order, unless the new code has left nothing for it to do."""
        session, facts = self._scratch.under(Author(first.agent, first.run)), first.details
        view = session.view()

        def present(*recorded: str) -> list[str]:
            return [id for id in map(self._ids.scratch, recorded) if view.event(id)]

        with suppress(Conflict):
            if first.type == "chain.cancelled":
                for root in present(facts["chain"]):
                    made = Board(session).chains.cancel(root, reason=first.text)
                    self._ids.pair(first.id, made.id)
            elif first.type == "breaker.closed":
                for breaker in present(facts["breaker"]):
                    Board(session).breakers.reset(breaker)
            elif first.type == "trigger.dropped":
                for id in present(facts["parked"]):
                    giving_up = command(
                        "drop", parking.give_up, None, id=id, reason=facts["reason"]
                    )
                    session.write(giving_up)
            else:
                parked = present(*(id for event in commit for id in event.details["parked"]))
                fresh = facts.get("fresh", False)
                session.write(command("retry", parking.retry, None, ids=parked, fresh=fresh))
