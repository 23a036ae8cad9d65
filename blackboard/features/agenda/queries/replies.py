"""Finding replies to requests, and who could give one."""

from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.agenda.model.waits import REPLY_TO
from blackboard.kernel.index.view import View
from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.records import Event

from .triggers import everyone


def first_reply(view: View, request: str) -> Event | None:
    sql = """SELECT origin FROM links INDEXED BY links_by_target
        WHERE relation = ? AND target = ? AND origin <= ? ORDER BY origin LIMIT 1"""
    found = view.query(sql, (REPLY_TO, request, view.position))
    return view.events_at(found[0])[0] if found else None


def replied_to(view: View, after: int) -> list[str]:
    """The requests that have had a reply since a position."""
    sql = "SELECT target FROM links WHERE origin > ? AND origin <= ? AND +relation = ?"
    return [target for (target,) in view.query(sql, (after, view.position, REPLY_TO))]


def is_only_listener(view: View, agent: str, topic: str) -> bool:
    """Whether this agent, and no other, subscribes to a topic."""

    def hears(name: str) -> bool:
        known = view.occupant(Subscription, name)
        return known is not None and any(matches(pattern, topic) for pattern in known.on)

    return hears(agent) and not any(hears(name) for name in everyone(view) if name != agent)
