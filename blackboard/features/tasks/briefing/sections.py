"""The briefing's sections on tasks and on checkpointed work."""

from collections.abc import Iterator

from blackboard.features.inbox.briefing import newest_unread
from blackboard.features.tasks.model import dates
from blackboard.features.tasks.model.checkpoints import Checkpoint
from blackboard.features.tasks.model.tasks import OPEN, READY, Task, standing, titled
from blackboard.features.tasks.queries import checkpoints, claims, holders, lists
from blackboard.kernel.model.briefing import Section
from blackboard.kernel.model.quoting import iso, name, short
from blackboard.kernel.write.readers import MOST_LINES, Gathering

from . import handover

_IN_FULL = 3
"""How many tasks or checkpoints in a list are described in full."""
_MOST_READY = 4


def own_tasks(asked: Gathering) -> Iterator[Section]:
    call = "tasks list --status claimed"
    own = claims.held_by(asked.view, asked.agent, asked.run, MOST_LINES + 1)
    yield from _tasks(asked, own, "You hold", call)
    other_runs = claims.held_under(asked.view, asked.agent, MOST_LINES + 1)
    yield from _tasks(asked, other_runs, "Another run of yours holds", call)


def own_work(asked: Gathering) -> Iterator[Section]:
    heads = checkpoints.named_work(asked.view, asked.agent, _IN_FULL + 1, own=True)
    yield from _checkpointed(asked, heads, "Your checkpointed work")


def lapsed_tasks(asked: Gathering) -> Iterator[Section]:
    view = asked.view
    lapsed = [t for t in claims.lapsed(view, 5 * MOST_LINES) if standing(t, view.now) == READY]
    lapsed.sort(key=lambda task: (task.holder != asked.agent, -task.priority))
    yield from _tasks(asked, lapsed, "Left unfinished", "tasks ready")


def handed_over(asked: Gathering) -> Iterator[Section]:
    view = asked.view
    handed = [view.record(Task, each.work) for each in newest_unread(asked) if each.work]
    still_open = [task for task in handed if task and task._as_of(view.now).status == OPEN]
    yield from _tasks(asked, still_open, "Handed to you", "inbox list")


def next_ready(asked: Gathering) -> Iterator[Section]:
    best = lists.ready(asked.view, ()).first(MOST_LINES + 1)
    yield from _tasks(asked, best, "Ready next", "tasks ready", in_full=1, most=_MOST_READY)


def others_work(asked: Gathering) -> Iterator[Section]:
    held = claims.held(asked.view, MOST_LINES + 1)
    call = "tasks list --status claimed"
    yield from _tasks(asked, held, "Others hold", call, in_full=2, detailed=False)
    heads = checkpoints.named_work(asked.view, asked.agent, _IN_FULL + 1, own=False)
    yield from _checkpointed(asked, heads, "Others' checkpointed work")


def _tasks(
    asked: Gathering,
    tasks: list[Task],
    heading: str,
    call: str,
    in_full: int = _IN_FULL,
    *,
    most: int = MOST_LINES,
    detailed: bool = True,
) -> Iterator[Section]:
    """Describe the first `in_full` tasks, and give the rest a line each, up to `most` in all.

    Tasks that an earlier section showed are left out. `call` is the command that lists them all.
    """
    fresh = list({task.id: task for task in tasks if task.id not in asked.told}.values())
    asked.told.update(task.id for task in fresh)
    for task in fresh[:in_full]:
        whose = _holding(asked, task)
        essentials, more = handover.of_task(asked.view, task, f"## {heading}", *whose, asked.width)
        if detailed:
            asked.details.append(more)
        yield essentials
    lines = [
        f"- {short(task.id)} {titled(task, asked.width // 4)}, added by {name(task.agent)}"
        + dates.phrase(task._as_of(asked.view.now))
        + ("" if detailed else _holding(asked, task)[0])
        for task in fresh[in_full:most]
    ]
    further = len(tasks) > MOST_LINES or len(fresh) > most
    yield Section("further tasks", call, f"## {heading}", lines, 0, further)


def _holding(asked: Gathering, task: Task) -> tuple[str, str]:
    """Two phrases: who holds the task, and what the reader can do about it."""
    id = short(task.id)
    take, takeover = f"Take it with `tasks claim {id}`.", f"`tasks claim {id} --takeover`"
    if task.holder is None:
        return "", take
    holder, until = name(task.holder), iso(task.lease_ends_at)
    if task._as_of(asked.view.now).holder is None:
        return f"; the claim of {holder} lapsed at {until}", take
    if (task.holder, task.holder_run) == (asked.agent, asked.run):
        return f"; token {task.token}", (
            f"Yours until {until}. If you are a restart, first {takeover}. Record with "
            f"`tasks step {id} NAME RESULT`; finish with `tasks done {id} SUMMARY`."
        )
    within = f" in run {name(task.holder_run)}" if task.holder_run else ""
    heard = holders.last_heard(asked.view, task.holder, task.holder_run)
    return (
        f"; held by {holder}{within} until {until}{heard}",
        f"Only if that worker is dead: {takeover}.",
    )


def _checkpointed(asked: Gathering, heads: list[Checkpoint], heading: str) -> Iterator[Section]:
    for head in heads[:_IN_FULL]:
        essentials, more = handover.of_work(asked.view, head, f"## {heading}", asked.width)
        asked.details.append(more)
        yield essentials
    yield Section("older work", "events 'checkpoint.>'", "", [], more=len(heads) > _IN_FULL)
