"""Verbs that look up some of their arguments in the caller's checkout, which no server can see."""

from typing import TYPE_CHECKING, Any

from blackboard.kernel.write import evidence
from blackboard.kernel.write.verbs import Verb

if TYPE_CHECKING:
    from .session import RemoteSession


def send(session: "RemoteSession", name: str, verb: Verb[..., Any], given: dict[str, Any]) -> Any:
    if not name.startswith("reservations."):
        found = evidence.looked_up(given.get("because") or given.get("evidence") or ())
        return session.send(name, verb, given, {"evidence": found})
    from blackboard.features.reservations.verbs.paths import in_checkout, reservable

    if verb.writes:
        return session.send(name, verb, {**given, "paths": [*map(reservable, given["paths"])]})
    inside = in_checkout(given.get("paths") or ())
    if inside or not given.get("paths"):
        return session.send(name, verb, {**given, "paths": inside})
    nothing = session.send(name, verb, {"limit": 0})  # no reservation is outside the checkout
    nothing.total, nothing.cursor = 0, None
    return nothing
