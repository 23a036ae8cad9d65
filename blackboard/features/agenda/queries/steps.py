"""Finding a call's steps."""

from blackboard.features.agenda.model import steps
from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.model.steps import Step
from blackboard.features.agenda.model.waits import waits_of
from blackboard.kernel.index import selections
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import TRIGGER

_ERASED_SINCE = """SELECT 1 FROM events a INDEXED BY events_by_id
    CROSS JOIN versions v ON v.kind = 'erasure' AND v.valid_from > a.position AND v.valid_from <= ?2
    CROSS JOIN events e ON e.position = v.origin
    CROSS JOIN json_each(CAST(e.facts AS TEXT), '$.events') erased
    CROSS JOIN links l ON l.origin = a.position AND l.relation = ?3 AND l.target = erased.value
    WHERE a.id = ?1 LIMIT 1"""


def steps_of(view: View, call: str) -> Selection[Step]:
    """A call's steps that have a result."""
    return selections.under(view, Step, steps.slot(call))


def results_of(view: View, call: str) -> list[Step]:
    found = steps_of(view, call)
    return found.load(positions) if (positions := found.positions()) else []


def steps_for(view: View, event: str) -> list[str]:
    """The ids of the steps and waits of every call that was given this event."""
    calls = dict.fromkeys(each._call() for each in view.naming(Activation, TRIGGER, event))
    return [
        step.id
        for call in calls
        for step in [
            *results_of(view, call),
            *view.filed(Step, steps.failed_slot(call)),
            *waits_of(view, call),
        ]
    ]


def lost_content(view: View, activation: str) -> bool:
    """Whether any of an activation's events has been erased since it started."""
    return bool(view.query(_ERASED_SINCE, (activation, view.position, TRIGGER)))
