"""The rules for a worker's commits: starting calls, granting permits, and recording results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from blackboard.features.agenda.model import activations, endings, quotas, steps, subscriptions
from blackboard.features.agenda.model.activations import RUNNING, Activation, Start
from blackboard.features.agenda.model.endings import ActivationDropped
from blackboard.features.agenda.model.quotas import QuotaGranted
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.agenda.queries.causes import may_lack_allowance
from blackboard.features.agenda.queries.limits import quota_room, team_room
from blackboard.features.agenda.queries.steps import lost_content
from blackboard.kernel.index.view import Accepted, View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Draft, Payload, Proposal
from blackboard.kernel.write.staged import Stage
from blackboard.kernel.write.writer import Author


class Granted(NamedTuple):
    """A permit, as the worker that asked for it holds it."""

    permit: str
    at: int
    """When it was granted, in the log's microseconds."""
    slack: float
    """If not 0, the step must start within this many seconds of the grant."""


class HeldActivation(NamedTuple):
    """An activation that a scheduler has started."""

    id: str
    author: Author
    """The agent, with the deepest of the events as its cause."""
    events: list[Event]
    company: int
    """If not 0, the most calls that its worker may run meanwhile. Set after a worker's death."""
    obsolete: int
    """How many obsolete events were left out of it."""
    start: Start
    permits: Mapping[str, Granted]
    """A permit for each quota that the call was waiting for."""


class Request(NamedTuple):
    """A request for a permit. `permit` is the id that the permit is to have."""

    permit: str
    quota: str
    activation: str
    slack: float = 0
    replaces: str | None = None

    def granted(self, accepted: Accepted) -> Granted:
        return Granted(self.permit, accepted.time, self.slack)


def begin(
    view: View,
    *,
    seen: Subscription,
    notes: Sequence[Payload],
    starts: Sequence[Start],
    requests: Sequence[Request],
    lease: float,
    worker: str | None,
    cursor: int | None,
    concurrency: int | None,
) -> Proposal:
    """Start activations, unless another worker got there first or the room for them has gone.

    One whose events are all obsolete is dropped in the same commit.
    """
    if seen.activation or not subscriptions.unchanged(view, seen):
        return Proposal()
    live, wanted = sum(bool(s.live) for s in starts), Counter(each.quota for each in requests)
    if team_room(view, seen.team, concurrency, live).free < live:
        return Proposal()
    if any(quota_room(view, name, count).free < count for name, count in wanted.items()):
        return Proposal()
    drafts, shared = [*map(Draft, notes)], dict[str, Any](lease=lease, worker=worker)
    runs = sum(not start.resumed for start in starts) if seen.per else 0
    first = {} if cursor is None else {"cursor": cursor, "runs": runs}
    widened = Counter[str]()

    def is_anew(chain: str) -> bool:
        widened[chain] += 1
        return widened[chain] == 1 and may_lack_allowance(view, chain)

    for start in starts:
        drafts.append(activations.started(seen, start, is_anew, **shared, **first))
        if not start.live:
            reason = start.obsolete[start.events[0].id]
            drafts.append(Draft(ActivationDropped(activation=start.id, reason=reason)))
        first = {}
    drafts += [_granted(seen.name, each, **shared) for each in requests]
    streams = [f"team:{seen.team}"] * bool(concurrency) + [*map(quotas.stream, wanted)]
    return Proposal(drafts, advances=[*streams, subscriptions.stream(seen.name)])


def grant(view: View, *, agent: str, quota: str, requests: Sequence[Request]) -> Proposal:
    """Grant as many of these permits as the quota has room for, in order."""
    free = quota_room(view, quota, len(requests), has_slots=bool(requests[0].replaces)).free
    known = subscriptions.subscribed(view, agent)
    drafts: list[Draft] = []
    streams = []
    for request in requests:
        if len(drafts) == free:
            break
        holder = view.record(Activation, request.activation)
        if holder and holder.status == RUNNING:
            lease = (activations.lease_end(holder, known) - view.now).total_seconds()
            drafts.append(_granted(agent, request, lease=lease, worker=holder.worker))
            streams.append(holder._stream())
    return Proposal(drafts, advances=[quotas.stream(quota)], rests_on=streams)


def acknowledge(view: View, *, id: str, stage: Stage, cost: float) -> Proposal:
    """Finish an activation, and commit the writes that its handler staged."""
    return Proposal.joined([endings.finish(view, id=id, cost=cost), stage.proposal(view)])


def record_step(view: View, *, id: str, stage: Stage | None, **step: Any) -> Proposal:
    """Record a step with its staged writes.

    If one of the call's events has been erased meanwhile, only the step's cost is kept.
    """
    if lost_content(view, id):
        stage, step = None, {**step, "result": None, "partition": None, "error": "Erased"}
    recording = steps.record(view, id=id, **step)
    if not (stage and recording.drafts):
        return recording
    return Proposal.joined([recording, stage.proposal(view)])


def _granted(agent: str, request: Request, **lease: Any) -> Draft:
    asked = request._asdict()
    permit = asked.pop("permit")
    return Draft(QuotaGranted(subscription=agent, **asked, **lease), id=permit)
