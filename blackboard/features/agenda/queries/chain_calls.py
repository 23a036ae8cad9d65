"""Finding what is under way for a chain."""

from blackboard.features.agenda.model import cancellations, parking
from blackboard.features.agenda.model.activations import RUNNING, Activation
from blackboard.features.agenda.model.breakers import chain_of
from blackboard.features.agenda.model.cancellations import Cancellation, is_cancelled
from blackboard.features.agenda.model.parking import Parked
from blackboard.features.approvals.model import PENDING, Approval
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import TRIGGER

from .sql import column
from .triggers import fetched

EVENTS_OF_CHAIN = """SELECT position, id, type FROM events INDEXED BY events_by_id WHERE id = ?1
    UNION ALL SELECT e.position, e.id, e.type FROM commits c INDEXED BY commits_by_root
    CROSS JOIN events e ON e.position BETWEEN c.first AND c.last
    WHERE c.root = ?1 AND c.last <= ?2"""
_LINKED = f"""SELECT DISTINCT l.origin FROM ({EVENTS_OF_CHAIN}) e
    CROSS JOIN links l INDEXED BY links_by_target
    ON l.relation = ?3 AND l.target = e.id AND l.origin <= ?2 ORDER BY 1"""
_STILL_FILED = f"""SELECT v.origin FROM ({_LINKED}) o
    CROSS JOIN versions v INDEXED BY versions_by_origin ON v.origin = o.origin
    WHERE v.kind = ?4 AND v.valid_from <= ?2 AND v.valid_to > ?2 AND v.slot IS NOT NULL
    ORDER BY 1"""
_CANCELLED = "SELECT slot FROM versions v WHERE kind = ? AND valid_from > ? AND valid_from <= ?"
_FULL = "(SELECT last - first FROM commits WHERE last >= v.origin ORDER BY last LIMIT 1) >= ?"


def root_of(view: View, ref: str) -> str:
    event = view.event(view.resolve(ref))
    assert event is not None
    return chain_of(event)


def root_event(view: View, ref: str) -> Event:
    root = view.event(view.resolve(root_of(view, ref)))
    assert root is not None
    return root


def activations_of(view: View, root: str) -> list[Activation]:
    """The activations that were given any of a chain's events, oldest first."""
    return view.records_at(Activation, column(view, _LINKED, root, view.position, TRIGGER))


def parked_of(view: View, root: str) -> list[Parked]:
    return view.records_at(Parked, column(view, _LINKED, root, view.position, parking.OF_EVENT))


def unended(view: View, root: str) -> list[Activation]:
    """A chain's running and open activations, except those that also serve an uncancelled chain."""
    found = column(view, _STILL_FILED, root, view.position, TRIGGER, Activation._KIND)
    return [
        each
        for each in view.records_at(Activation, found)
        if each.status == RUNNING or each.is_open
        if all(
            chain_of(event) == root or is_cancelled(view, chain_of(event))
            for event in fetched(view, each.triggers[each.split or 0 :])
        )
    ]


def to_drop(view: View, root: str) -> list[Activation | Parked]:
    """The calls and parked events that cancelling a chain ends, with the running calls first."""
    calls = sorted(unended(view, root), key=lambda call: call.is_open)
    return [*calls, *(each for each in parked_of(view, root) if each.status == parking.PARKED)]


def pending_approvals(view: View, root: str) -> list[str]:
    found = view.query(
        f"SELECT id FROM ({EVENTS_OF_CHAIN}) WHERE type = 'approval.requested'",
        (root, view.position),
    )
    approvals = (view.record(Approval, id) for (id,) in found)
    return [each.id for each in approvals if each and each.status == PENDING]


def any_cancelled_since(view: View, position: int) -> bool:
    return bool(view.query(f"{_CANCELLED} LIMIT 1", (Cancellation._KIND, position, view.position)))


def cancelled_since(view: View, position: int) -> list[str]:
    return column(view, _CANCELLED, Cancellation._KIND, position, view.position)


def cancelled_in_parts(view: View) -> list[str]:
    """The cancelled chains that may have had more to drop than fits in one commit."""
    args = (Cancellation._KIND, 0, view.position, cancellations.DROPPED_AT_ONCE)
    return column(view, f"{_CANCELLED} AND {_FULL}", *args)
