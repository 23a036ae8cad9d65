"""An agent's parked events, counted by what went wrong, each count with its remedy."""

import re
from collections import defaultdict
from collections.abc import Sequence

import htpy as h
from htpy import Element, Node

from blackboard.features.agenda.model.parking import RETRIED_AT_ONCE, Parked
from blackboard.features.agenda.queries.parking import parked_in
from blackboard.features.agenda.queries.workloads import Workload
from blackboard.interfaces.console import parts, values
from blackboard.interfaces.console.visit import Visit, address

from . import agent_parts

MOST_READ = 200
"""How many of an agent's parked events are counted by their errors."""
STILL_UNFIT = "What does not fit is parked again, unless the agent's code has changed."
_PARTICULAR = re.compile(r" of event \w{20}| (Drop the event, or|Change the model and) .*")
"""In the message about data that does not fit: the event's id, and advice that buttons replace."""


def is_unfit(parked: Parked) -> bool:
    return parked.reason == "invalid"


def error(parked: Parked) -> str:
    """What went wrong, in a line that is the same for events that met the same fault."""
    told = _PARTICULAR.sub("", parked.traceback) if is_unfit(parked) else parked.traceback
    return values.error_line(told) or agent_parts.parked_for(parked)


def oldest(visit: Visit, work: Workload) -> list[Parked]:
    return parked_in(visit.view, work.seen.name).first(MOST_READ)


def summary(visit: Visit, work: Workload, most: int) -> Element:
    """A list item that counts an agent's parked events by error, for the `most` commonest."""
    name, read = work.seen.name, oldest(visit, work)
    alike = defaultdict(list)
    for parked in read:
        alike[parked.reason, error(parked)].append(parked)
    causes = sorted(alike.values(), key=len, reverse=True)
    said = [
        values.agent(name),
        f" has parked {values.counted(work.parked, 'event')}, the first at ",
        values.when(read[0].recorded_at),
        len(read) < work.parked and f". These are the errors of the oldest {len(read):,}.",
    ]
    # One button will do if there is one error, or if those listed are not all there are.
    is_listed = len(causes) <= most and len(read) == work.parked
    has_one = all(map(_may_succeed, read)) and (len(causes) == 1 or not is_listed)
    buttons = parts.actions(
        parts.button("Inspect", address("/agent", name=name, tab="parked")),
        has_one and retry_all(visit, work, read),
    )
    rows = [_cause(visit, each, may_retry=not has_one) for each in causes[:most]]
    if others := sum(map(len, causes[most:])):
        rows.append(h.li(".soft", data_key="others")[f"{others:,} more with other errors"])
    return h.li(data_key=name)[
        h.div(".matter")[h.div[said], buttons], h.ul(".stack.causes", aria_label="Errors")[rows]
    ]


def _may_succeed(parked: Parked) -> bool:
    """Whether a retry could help.

    Data that does not fit would be parked again. So would an event that a breaker stopped, which
    is retried when the breaker is reset.
    """
    return not (is_unfit(parked) or parked.breaker)


def _cause(visit: Visit, alike: Sequence[Parked], *, may_retry: bool) -> Element:
    first, is_alone = alike[0], len(alike) == 1
    button: Node = None
    if is_unfit(first):
        button = drop(visit, first, "Drop" if is_alone else "Drop the oldest")
    elif may_retry and _may_succeed(first):
        button = parts.action(
            visit,
            "Retry it" if is_alone else f"Retry these {len(alike):,}",
            "agenda/retry",
            {"parked": [each.id for each in alike]},
            done=f"Queued for {first.subscription} again.",
        )
    said = [h.strong[f"{len(alike):,} × "], h.bdi(".soft")[values.linked(error(first))]]
    return agent_parts.matter(first.id, said, button)


def drop(visit: Visit, parked: Parked, label: str = "Drop") -> Node:
    agent = h.bdi[parked.subscription]
    return parts.action(
        visit,
        label,
        "agenda/drop",
        {"id": parked.id},
        done="The event is dropped.",
        confirm=[agent, " will never handle the event ", values.ref(parked.event), "."],
        reason="required",
        tone="bad",
    )


def retry_all(visit: Visit, work: Workload, read: Sequence[Parked], *, fresh: bool = False) -> Node:
    name = work.seen.name
    which = "all" if work.parked <= RETRIED_AT_ONCE else f"the oldest {RETRIED_AT_ONCE:,}"
    warnings = ["Their finished steps run again, and are paid for again."] * fresh
    warnings += [STILL_UNFIT] * any(map(is_unfit, read))
    return parts.action(
        visit,
        f"Retry {which}{' afresh' * fresh}",
        "agenda/retry",
        {"of": name, "fresh": fresh},
        done=f"The events are queued for {name} again.",
        confirm=" ".join(warnings) or None,
    )
