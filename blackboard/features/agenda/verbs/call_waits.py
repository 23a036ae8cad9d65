"""Recording that a call begins to wait, and reading how its waits have ended."""

from collections.abc import Collection, Container
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from blackboard.common.errors import Invalid, NotFound
from blackboard.features.agenda.model import activations, waits
from blackboard.features.agenda.model.activations import WAITING
from blackboard.features.agenda.model.waits import ABANDONED, CallWait, WaitStarted
from blackboard.features.agenda.queries.replies import is_only_listener
from blackboard.features.agenda.queries.steps import lost_content
from blackboard.features.observations.model import publish
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Draft, Proposal

ERASED = "An event of this call was erased while it ran."
_SETTLING = ("task", "decision", "approval")


class Known(NamedTuple):
    """A wait that is on the board, with the event or record that answered it, if any has."""

    wait: CallWait
    outcome: Record | None


class Watched(NamedTuple):
    """Which of a worker's waits have ended, which are open, and when the next one times out."""

    ended: dict[str, Known]
    open: Container[str]
    next_deadline: datetime | None


def known_waits(view: View, call: str) -> dict[str, Known]:
    found = [each for each in waits.waits_of(view, call) if each.status != ABANDONED]
    return {wait.name: Known(wait, _outcome(view, wait)) for wait in found}


def ended(view: View, ids: Collection[str]) -> dict[str, Known]:
    found = filter(None, (view.record(CallWait, id) for id in ids))
    over = (wait for wait in found if wait.status not in (WAITING, ABANDONED))
    return {wait.id: Known(wait, _outcome(view, wait)) for wait in over}


def _outcome(view: View, wait: CallWait) -> Record | None:
    """What answered a wait. A record is read as it was when settled, so every run sees the same."""
    if not wait.answer:
        return None
    return (
        view.at(wait.settled or wait.ended).get(wait.answer)
        if wait.kind == waits.RECORD
        else view.event(wait.answer)
    )


def begin(view: View, *, id: str, wait: str, **facts: Any) -> Proposal:
    """Begin a wait of the activation `id`. A wait for a reply also publishes its request."""
    if view.record(CallWait, wait):  # an earlier try has landed
        return Proposal()
    holder, beside = activations.running(view, id), Proposal()
    if lost_content(view, id):  # its terms may quote what was erased
        raise Invalid(ERASED, "Give the call up.")
    if facts["kind"] == waits.RECORD:
        _check_settles(view, facts["subject"])
    elif facts["kind"] == waits.REPLY:
        topic, data, facts["after"] = facts.pop("topic"), facts.pop("data"), view.position
        beside = _request(view, holder.subscription, facts["subject"], topic, data)
    elif facts["kind"] == waits.EVENT and facts["after"] < view.floor():
        from blackboard.features.agenda.queries.trimming.lookback import warn_if_unkept

        warn_if_unkept(view, holder, facts["name"], facts["on"], facts["after"])
    started = Draft(WaitStarted(call=holder._call(), **facts), id=wait)
    starting = Proposal([started], advances=[f"wait:{wait}"], rests_on=[holder._stream()])
    return Proposal.joined([beside, starting])


def _check_settles(view: View, id: str) -> None:
    try:
        record = view.get(id)
    except NotFound:
        raise Invalid(
            f"{id} is not on the board. A write that is only staged cannot be waited for.",
            'Make it in a step: `id = wake.step("propose", lambda: wake.decide(...).id)`.',
        ) from None
    if record._KIND not in _SETTLING:
        raise Invalid(
            f"{id} is not a task or a decision, so it is never settled.",
            "To wait for an event, give a pattern of topics.",
        )


def _request(view: View, agent: str, id: str, topic: str, data: dict[str, Any]) -> Proposal:
    if is_only_listener(view, agent, topic):
        raise Invalid(
            f"Only {agent} itself hears {topic}, and no agent is woken by its own events.",
            "Have another agent answer, or call the code directly in a step.",
        )
    asking = publish(view, topic=topic, data=data)
    return replace(asking, drafts=[draft._replace(id=id) for draft in asking.drafts])
