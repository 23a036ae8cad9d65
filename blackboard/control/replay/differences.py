"""What a replay gives: the jobs whose outputs differ."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from pydantic import Field

from blackboard.features.agenda.model.breakers import chain_of
from blackboard.features.agenda.model.parking import DROPPED, PARKED, Parked
from blackboard.kernel.index.view import View
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.records import Event

from .ids import IdMap
from .recording import is_output
from .script import Script
from .times import TIME, Sitting

_Outputs = dict[tuple[str, str], list[Event]]


class ReplayDifference(Frozen):
    """One agent's outputs for one job, which the new code would change."""

    root: str = Field(description="The id of the event that began the job")
    agent: str = Field(description="The agent")
    before: list[Event] = Field(description="All that it wrote or left parked for that job")
    after: list[Event] = Field(description="The same in the replay")
    missing_steps: list[str] = Field(
        default_factory=list, description="Steps that have no record, at which its calls stopped"
    )
    _changed: frozenset[str] = frozenset()
    """The ids of the events that have no equal on the other side."""
    _began: Event | None = None
    """The root, unless it is only in the replay."""


class Replay(Frozen):
    """How a team's present code compares with what was recorded."""

    same: int = Field(description="Jobs that came out the same")
    differences: list[ReplayDifference] = Field(
        description="One for each job and agent that did not"
    )
    erased: int = Field(default=0, description="Jobs that were left out, since content is erased")
    pending: int = Field(
        default=0, description="Events that the team had not got round to by the end of the period"
    )
    unsent: int = Field(
        default=0, description="Outside events that answered an output which is no longer made"
    )


def compare(
    script: Script, written: list[Event], scratch: View, unsent: int, sitting: Sitting
) -> Replay:
    recording, ids = script.recording, script.ids
    before = _outputs(recording.own, recording.until, chain_of)
    after = _outputs(written, scratch, ids.root_of)
    places, differences = dict.fromkeys([*before, *after, *script.missing]), []
    for root, agent in (place for place in places if place[0] not in recording.erased):
        then, now = before.get((root, agent), []), after.get((root, agent), [])
        missing = [*dict.fromkeys(script.missing.get((root, agent), []))]
        if (changed := _unequalled(then, now, ids, sitting)) or missing:
            found = ReplayDifference(
                root=root, agent=agent, before=then, after=now, missing_steps=missing
            )
            found._changed, found._began = changed, recording.until.event(root)
            differences.append(found)
    order = {root: place for place, root in enumerate(recording.roots)}
    differences.sort(key=lambda each: order.get(each.root, -1))
    jobs = {root for root, _ in places} | {recording.root_of(id) for _, id in recording.runs}
    return Replay(
        same=len(jobs - recording.erased - {each.root for each in differences}),
        differences=differences,
        erased=len(jobs & recording.erased),
        pending=len({id for _, id in recording.pending}),
        unsent=unsent,
    )


def _outputs(events: Iterable[Event], view: View, root_of: Callable[[Event], str]) -> _Outputs:
    """The outputs by root and agent. Parking an event that is never retried counts as an output."""
    found: _Outputs = defaultdict(list)
    for event in events:
        parked = view.record(Parked, event.id) if event.type == "trigger.parked" else None
        if is_output(event):
            found[root_of(event), event.agent].append(event)
        elif parked and parked.status in (PARKED, DROPPED):
            found[root_of(view.event(parked.event) or event), event.agent].append(event)
    return found


def _unequalled(
    before: list[Event], after: list[Event], ids: IdMap, sitting: Sitting
) -> frozenset[str]:
    """The ids of the events that have no match on the other side.

    Equal events are paired first, and then those that differ only in readings of a clock.
    """

    def fits(old: Event, new: Event) -> bool:
        times = zip(TIME.findall(ids.wording(old)), TIME.findall(ids.wording(new)), strict=False)
        return all(sitting.explains(then, now, old, new) for then, now in times)

    before, after = _unpaired(before, after, ids.wording, lambda old, new: True)
    before, after = _unpaired(before, after, ids.gist, fits)
    return frozenset(event.id for event in (*before, *after))


def _unpaired(
    before: list[Event],
    after: list[Event],
    key: Callable[[Event], str],
    fits: Callable[[Event, Event], bool],
) -> tuple[list[Event], list[Event]]:
    left, added = defaultdict[str, list[Event]](list), []
    for event in before:
        left[key(event)].append(event)
    for event in after:
        likes = left[key(event)]
        if like := next((each for each in likes if fits(each, event)), None):
            likes.remove(like)
        else:
            added.append(event)
    return [event for likes in left.values() for event in likes], added
