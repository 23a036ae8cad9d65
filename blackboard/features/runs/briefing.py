"""What a briefing says about runs, and about what has happened since the last one."""

from collections.abc import Iterator

from blackboard.features.decisions.model import Decision
from blackboard.features.tasks.model.tasks import Task, titled
from blackboard.features.tasks.queries.holders import last_heard
from blackboard.features.turns.model import Turn
from blackboard.features.turns.queries import taken
from blackboard.kernel.catalog import TYPES
from blackboard.kernel.index.recent import WINDOW
from blackboard.kernel.index.view import View
from blackboard.kernel.model.briefing import Section
from blackboard.kernel.model.evidence import cited
from blackboard.kernel.model.place import Place, on
from blackboard.kernel.model.quoting import byline, name, quoted, short
from blackboard.kernel.model.records import Event
from blackboard.kernel.write.places import caller_place
from blackboard.kernel.write.readers import Gathering, listed

from .model import RUNNING, Run
from .queries import runs as queries
from .queries import trail

_MOST_TURNS, _MOST_FINISHED, _MOST_EVENTS = 5, 3, 8
_EVENTS_READ = 40


def last_turns(asked: Gathering) -> Iterator[Section]:
    """This run's last turns, in case its context was compacted. If none, an earlier run's."""
    view = asked.view
    run = view.occupant(Run, asked.run) if asked.run else None
    positions = taken(view, asked.agent, asked.run, _MOST_TURNS + 1)
    heading = "Your last turns"
    if not (positions and asked.run) and (
        before := trail.previous(view, asked.agent, asked.run, _place(asked))
    ):
        run, positions = before, taken(view, before.agent, before.name, _MOST_TURNS + 1)
        if (status := run._as_of(view.now).status) == RUNNING:
            status = "not ended"
        if not run.ended_at:
            status += last_heard(view, run.agent, run.name)
        heading = (
            f"Last turns of an earlier conversation, {name(run.name)} by {name(run.agent)}"
            f"{on(run.end_branch or run.branch)} ({status})"
        )
    lines = [_turn(each, asked.width) for each in view.records_at(Turn, positions[:_MOST_TURNS])]
    more = len(positions) > _MOST_TURNS
    yield Section("turns", "turns list", f"## {heading}, newest first", lines, 2, more)
    if run:
        done = trail.finished(view, run)
        lines = [_finished(task, asked.width) for task in done[:_MOST_FINISHED]]
        heading, more = f"## Finished in run {name(run.name)}", len(done) > _MOST_FINISHED
        call = f"runs show {name(run.name)}"
        asked.details.append(Section("finished tasks", call, heading, lines, 0, more))


def _turn(turn: Turn, width: int) -> str:
    said = f"- {short(turn.id)} asked {trail.gist(turn.attempted, width // 3)}"
    if turn.outcome:
        said += f"; outcome {trail.gist(turn.outcome, width // 2)}"
    if turn.files:
        said += f"; changed {trail.file_list(turn.files, width // 5)}"
    return said


def _finished(task: Task, width: int) -> str:
    said = f"- {short(task.id)} {titled(task, width // 4)}{on(task.branch, task.commit)}"
    return said + (f"; evidence {cited(task.evidence, width // 3)}" if task.evidence else "")


def _place(asked: Gathering) -> Place:
    """Where the reader's run is, or failing that where the reader is."""
    run = asked.view.occupant(Run, asked.run) if asked.run else None
    if run and (run.worktree or run.branch):
        return Place(run.worktree, run.branch)
    return caller_place()


def runs(asked: Gathering) -> Iterator[Section]:
    view = asked.view
    this = view.occupant(Run, asked.run) if asked.run else None
    last = queries.last_run(view, asked.agent, asked.run, _place(asked).worktree)
    lines = [
        f"- {which}, {name(run.name)} by {name(run.agent)}{on(run.end_branch or run.branch)}, "
        f"{run._as_of(view.now).status}: "
        + quoted(run.objective, asked.width // 2)
        + (f"; it ended with {quoted(run.summary, asked.width // 2)}" if run.summary else "")
        for which, run in (("This run", this), ("Your last run", last))
        if run
    ]
    yield listed("runs", "runs list", "Runs", lines)
    after = queries.last_write(view, last.name) if last else 0
    events = queries.latest_events(view, after, _EVENTS_READ)
    lines = [
        f"- {short(each.id)} {name(each.type)}"
        + (f" on {name(each.topic)}" if each.topic != each.type else "")
        + f" {_byline(view, each)}"
        + (f": {quoted(each.text, asked.width // 4)}" if each.text else "")
        for each in events
        if short(each.id) not in asked.listed and not (this and _comes_as_news(view, this, each))
    ]
    heading = "Since your last run, newest first" if last else "Latest events, newest first"
    more = len(lines) > _MOST_EVENTS or len(events) == _EVENTS_READ
    more |= view.position - after > WINDOW or after < view.floor()
    call, first = f"events --after {after}", 2 if last else 0
    yield Section("events", call, f"## {heading}", lines[:_MOST_EVENTS], first, more)


def _comes_as_news(view: View, run: Run, event: Event) -> bool:
    """Whether an event ends a decision or a rule during this run. `news` tells those in full."""
    if event.position < run.position:
        return False
    if event.type == "retraction.recorded":
        return view.record(Decision, str(event.details.get("record"))) is not None
    return event.type == "lesson.closed"


def _byline(view: View, event: Event) -> str:
    kind = TYPES[event.type].RECORD if event.readable else None
    travels = kind and "from_repository" in kind.model_fields
    record = view.record_at(kind, event.position) if kind and travels else None
    return byline(event.agent, getattr(record, "from_repository", None))
