"""One task or checkpoint, described so that another agent can finish the work.

A description is two sections: the essentials, and details that come later if there is room.
"""

from collections.abc import Iterator

from blackboard.features.decisions.briefing import described
from blackboard.features.decisions.model import Decision
from blackboard.features.tasks.model import claims, dates
from blackboard.features.tasks.model.checkpoints import Checkpoint, slot_of
from blackboard.features.tasks.model.claims import TaskStep
from blackboard.features.tasks.model.tasks import Task, TaskNote, titled
from blackboard.kernel.index import recent, selections
from blackboard.kernel.index.view import View
from blackboard.kernel.model.briefing import Section
from blackboard.kernel.model.quoting import as_data, listing, name, quoted, short

_MOST_HEADS = 3
_MOST_STEPS = 200
_MOST_RESULTS = 12
_MOST_DECISIONS = 20
_MOST_NOTES = 5


def of_task(
    view: View, task: Task, heading: str, holding: str, advice: str, width: int
) -> tuple[Section, Section]:
    heads = view.filed(Checkpoint, slot_of(task.id, True), _MOST_HEADS + 1)
    recorded = selections.under(
        view, TaskStep, claims.step_slot(task.id, task.round), newest_first=True
    ).first(_MOST_STEPS + 1)
    steps, earlier = recorded[:_MOST_STEPS][::-1], len(recorded) > _MOST_STEPS
    notes, older = recent.latest(view, TaskNote, task.id, _MOST_NOTES)
    id = short(task.id)
    essentials = [
        f"- {task.id} {titled(task, width // 2)}, added by {name(task.agent)}"
        f"{dates.phrase(task._as_of(view.now))}{holding}.",
        *(line for head in heads[:1] for line in _essentials(head, len(heads) > 1, width)),
        f"- {advice}",
        *_steps(steps, earlier, width),
    ]
    details = [
        *([f"- Description: {quoted(task.description, 2 * width)}"] if task.description else []),
        *([f"- Done when: {listing(task.acceptance, width)}"] if task.acceptance else []),
        *([f"- Last set back because: {quoted(task.reason, width)}"] if task.reason else []),
        *(line for head in heads[:1] for line in _details(view, head, width)),
        *(line for head in heads[1:_MOST_HEADS] for line in _essentials(head, True, width)),
        *(f"- Note by {name(n.agent)}: {quoted(n.text, width)}" for n in reversed(notes)),
    ]
    calls = [f"get {id}"] + [f"checkpoints heads {id}"] * bool(heads)
    essentials_call = "`, `".join(calls + [f"tasks steps {id}"] * bool(steps))
    details_call = "`, `".join(calls + [f"tasks notes {id}"] * bool(notes))
    more = older or len(heads) > _MOST_HEADS
    return (
        Section(
            "a task",
            essentials_call,
            heading,
            essentials,
            len(essentials),
            len(steps) > _MOST_RESULTS,
        ),
        Section("its details", details_call, f"## More on task {id}", details, 5, more),
    )


def of_work(view: View, head: Checkpoint, heading: str, width: int) -> tuple[Section, Section]:
    """Describe work that is not a task, from its latest checkpoint."""
    forked = len(view.filed(Checkpoint, slot_of(head.work, False), 2)) > 1
    essentials = [f"- {quoted(head.work)}", *_essentials(head, forked, width)]
    call, details = f"get {short(head.id)}", list(_details(view, head, width))
    return (
        Section("a checkpoint", call, heading, essentials, len(essentials)),
        Section("its details", call, f"## More on checkpoint {short(head.id)}", details, 5),
    )


def _essentials(head: Checkpoint, forked: bool, width: int) -> Iterator[str]:
    remarks = f", handed to {name(head.successor)}" if head.successor else ""
    remarks += ", one of several heads to merge" * forked + ", erased" * head.erased
    following = f" Next: {quoted(head.pending[0], width // 2)}" if head.pending else ""
    yield f"- Checkpoint {head.id} by {name(head.agent)}{remarks}.{following}"
    if head.constraints:
        yield f"  Constraints: {listing(head.constraints, width)}"
    if head.resume:
        yield f"  Resume: {quoted(head.resume, width)}"


def _details(view: View, head: Checkpoint, width: int) -> Iterator[str]:
    by = f"says {name(head.agent)}"
    if head.objective:
        yield f"- Objective, {by}: {quoted(head.objective, width)}"
    if listing(head.constraints, width) != listing(head.constraints, 3 * width):
        yield f"- Constraints at length, {by}: {listing(head.constraints, 3 * width)}"
    if head.pending[1:]:
        yield f"- Pending after the next, {by}: {listing(head.pending[1:], width)}"
    if head.state is not None:
        yield f"- State, {by}: {as_data(head.state, width)}"
    if head.done:
        yield f"- Done, {by}: {listing(head.done, width)}"
    for id in head.decisions[:_MOST_DECISIONS]:
        if decision := view.record(Decision, id):
            yield f"- Follows ({decision._as_of(view.now).status}): {described(decision, width)}"
    if rest := head.decisions[_MOST_DECISIONS:]:
        yield f"- Follows … {len(rest)} more decisions"


def _steps(steps: list[TaskStep], earlier: bool, width: int) -> Iterator[str]:
    """Names come before results, so that even a short briefing says which steps not to repeat."""
    if not steps:
        return
    names = listing([step.name for step in steps], width + width // 2)
    skipped = "…, " * earlier
    yield f"- Recorded steps, not to be repeated: {skipped}{names}"
    results = [step for step in steps[-_MOST_RESULTS:] if step.result is not None]
    for step in reversed(results):
        most = width // 2 if step is results[-1] else width // 6
        yield f"  {quoted(step.name, 60)} by {name(step.agent)} gave {as_data(step.result, most)}"
