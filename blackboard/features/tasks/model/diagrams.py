"""Drawing tasks as text or as Mermaid. Titles are escaped, so none can alter the drawing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from .dates import phrase
from .tasks import Task, standing, titled

_TITLE_CHARS = 80


def as_text(tasks: Sequence[Task], left_out: int, now: datetime) -> str:
    lines = []
    for depth, task in _outline(tasks):
        after = f"  after {', '.join(id[:8] for id in task.depends_on)}" if task.depends_on else ""
        status, title = _status(task, now), titled(task, _TITLE_CHARS)
        lines.append(f"{'  ' * depth}{task.id[:8]} [{status}] {title}{after}{phrase(task)}")
    return "\n".join(lines + _remark(left_out)) or "There are no tasks."


def as_mermaid(tasks: Sequence[Task], left_out: int, now: datetime) -> str:
    """An arrow points at the task that waits: solid from a dependency, dotted from a child."""
    drawn = {task.id for task in tasks}
    lines = []
    for task in tasks:
        title = " ".join(filter(None, [task._old_id(), task.title]))
        status = _escaped(_status(task, now))
        label = f"{_escaped(title[:_TITLE_CHARS])}<br>{task.id[:8]} {status}"
        lines.append(f't{task.id}["{label}"]')
    for task in tasks:
        lines += [f"t{id} --> t{task.id}" for id in task.depends_on if id in drawn]
        if task.parent in drawn:
            lines.append(f"t{task.id} -.-> t{task.parent}")
    lines += [f'more["{remark}"]' for remark in _remark(left_out)]
    return "\n  ".join(["flowchart LR", *lines])


def _outline(tasks: Sequence[Task]) -> Iterator[tuple[int, Task]]:
    drawn = {task.id for task in tasks}
    children: dict[str | None, list[Task]] = defaultdict(list)
    for task in reversed(tasks):
        children[task.parent if task.parent in drawn else None].append(task)
    stack = [(0, task) for task in children[None]]
    while stack:
        depth, task = stack.pop()
        yield depth, task
        stack += [(depth + 1, child) for child in children[task.id]]


def _status(task: Task, now: datetime) -> str:
    return standing(task, now) + (f" by {task.holder}" if task.holder else "")


def _remark(left_out: int) -> list[str]:
    return [f"{left_out:,} more lie past the limit."] if left_out else []


def _escaped(text: str) -> str:
    """Keep letters, digits and spaces, and write the rest as Mermaid's numeric entities."""
    return "".join(c if c.isalnum() or c == " " else f"#{ord(c)};" for c in text)
