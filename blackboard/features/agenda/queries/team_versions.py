"""Saying which version of a team its work waits for.

The log does not show whether an idle worker is alive, nor whether a rollback was meant. So a
displaced worker never takes over again by itself, and people are told instead.
"""

from collections.abc import Iterator
from datetime import datetime

from blackboard.features.agenda.model.subscriptions import (
    Subscription,
    SubscriptionDeclared,
    subscribed,
)
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import quoted

from .items import AgendaItem, items
from .sql import OF_TYPE
from .triggers import everyone

REMEDY = "If no such worker is running, start or restart a worker of the version that you want."
_HAD_VERSION = f"""SELECT 1 FROM {OF_TYPE} AND position <= ?2
    AND json_extract(CAST(facts AS TEXT), '$.name') = ?3
    AND json_extract(CAST(facts AS TEXT), '$.version') IS NOT NULL LIMIT 1"""


def is_versioned(view: View, seen: Subscription) -> bool:
    """Whether an agent has ever had a version. Code with none displaces other workers too."""
    asked = SubscriptionDeclared.TYPE, view.position, seen.name
    return seen.version is not None or bool(view.query(_HAD_VERSION, asked))


def needs_worker(item: AgendaItem, now: datetime) -> bool:
    """Whether a line of the agenda is ready, or was left by a worker whose lease has run out."""
    if item.hold == "running":
        return item.held_until is not None and item.held_until <= now
    return item.hold is None


def awaited(seen: Subscription) -> str:
    which = "with no version" if seen.version is None else f"of version {quoted(seen.version)}"
    return (
        f"Work for {seen.name} waits for a worker {which}, "
        f"because that code of the team {seen.team} started last."
    )


def unserved(view: View) -> Iterator[Subscription]:
    """For each team and version, one agent whose work waits while that version runs nothing."""
    agents = (view.occupant(Subscription, name) for name in everyone(view))
    for team in sorted({each.team for each in agents if each and is_versioned(view, each)}):
        waiting, at_work = dict[str | None, Subscription](), set[str | None]()
        for item in items(view, team, None):
            seen = subscribed(view, item.agent)
            if needs_worker(item, view.now):
                waiting.setdefault(seen.version, seen)
            elif item.hold == "running":
                at_work.add(seen.version)
        yield from (seen for version, seen in waiting.items() if version not in at_work)
