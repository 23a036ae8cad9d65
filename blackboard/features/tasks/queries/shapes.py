"""Choosing few enough tasks to draw, and counting what that leaves out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from blackboard.features.tasks.model.tasks import DONE
from blackboard.kernel.index.view import View

from .standings import UNFINISHED
from .survey import ALL, FINISHED, Sketch, Wanted, sketches

MOST_BOXES, MOST_ARROWS = 40, 70
"""The limits of one picture."""
MOST_READ = 2000
"""The most tasks that are read for all the pictures of one list, or as one task's neighbours."""

Arrows = dict[tuple[str, str], bool]
"""Keyed by (task, the task that waits for it). True if the second is the first's parent."""


@dataclass
class Shape:
    tasks: dict[str, Sketch] = field(default_factory=dict)
    arrows: Arrows = field(default_factory=dict)
    folded: dict[str, Counter[str]] = field(default_factory=dict)
    """For a task that stands for its subtasks, how many of them have each standing."""
    beyond: Counter[str] = field(default_factory=Counter)
    """For each task, how many of the tasks linked with it are outside the picture."""


def pictures(view: View, wanted: Wanted) -> tuple[list[Shape], bool]:
    """The wanted tasks in as many pictures as they need, and whether there are more tasks still.

    If they do not fit in one, each is folded into the highest of its ancestors among them.
    """
    chosen = sketches(view, wanted, MOST_READ + 1)
    tasks = {each.id: each for each in chosen[:MOST_READ]}
    tops = [each.id for each in tasks.values() if each.parent not in tasks]
    more = len(chosen) > MOST_READ
    if wanted.parent:
        deeper = sketches(view, replace(wanted, parent=None), MOST_READ + 1)
        tasks |= {each.id: each for each in deeper[:MOST_READ]}
    top_of = _tops(tasks, tops)
    if len(top_of) <= MOST_BOXES:
        top_of = {id: id for id in top_of}
    every = Shape({top: tasks[top] for top in top_of.values()})
    for id, top in top_of.items():
        if id != top:
            every.folded.setdefault(top, Counter())[tasks[id].standing] += 1
    for (tail, head), is_part in _arrows([tasks[id] for id in top_of]):
        if tail in top_of and head in top_of and top_of[tail] != top_of[head]:
            every.arrows[top_of[tail], top_of[head]] = is_part
    return list(_split(every)), more


def around(view: View, id: str, steps: int, *, with_done: bool) -> tuple[Shape, int]:
    """A picture of the tasks within `steps` links of one, and how many done tasks it hides.

    It follows what the task waits for and what waits for it, nearest first. Around a finished task,
    done tasks are always shown, since the picture would otherwise be nearly empty.
    """
    [focus] = sketches(view, Wanted(ALL, ids=[id]), 1)
    with_done = with_done or focus.standing in FINISHED
    shape, hidden = Shape({id: focus}), set[str]()
    neighbours: dict[str, set[str]] = {}
    queue = [(focus, 0, {True, False} if steps else set())]
    for task, distance, directions in queue:
        neighbours[task.id] = set()
        for earlier, other in _next_to(view, task, with_done or True in directions):
            followed = earlier in directions
            if other.standing == DONE and not with_done:
                hidden |= {other.id} if followed else set()
                continue
            neighbours[task.id].add(other.id)
            if followed and other.id not in shape.tasks and len(shape.tasks) < MOST_BOXES:
                shape.tasks[other.id] = other
                queue.append((other, distance + 1, {earlier} if distance + 1 < steps else set()))
    shown = shape.tasks.keys()
    arrows = {ends: part for ends, part in _arrows(shape.tasks.values()) if shown >= {*ends}}
    shape.arrows = _without_implied(arrows, shape.tasks)
    shape.beyond.update({each: len(others - shown) for each, others in neighbours.items()})
    return shape, len(hidden)


def _next_to(view: View, task: Sketch, all_children: bool) -> Iterator[tuple[bool, Sketch]]:
    """The tasks linked with this one, each with whether this one waits for it.

    Dependencies, the parent, children and dependants alternate, so that no kind fills the picture.
    """
    kinds = [
        (True, Wanted(ALL, ids=task.depends_on) if task.depends_on else None),
        (False, Wanted(ALL, ids=[task.parent]) if task.parent else None),
        (True, Wanted(ALL if all_children else UNFINISHED, parent=task.id)),
        (False, Wanted(ALL, after=task.id)),
    ]
    found = [
        (turn, earlier, other)
        for earlier, wanted in kinds
        for turn, other in enumerate(sketches(view, wanted, MOST_READ) if wanted else ())
    ]
    return ((earlier, other) for _, earlier, other in sorted(found, key=lambda each: each[0]))


def _arrows(tasks: Iterable[Sketch]) -> Iterator[tuple[tuple[str, str], bool]]:
    for task in tasks:
        yield from (((need, task.id), False) for need in task.depends_on)
        if task.parent:
            yield (task.id, task.parent), True


def _without_implied(arrows: Arrows, tasks: dict[str, Sketch]) -> Arrows:
    """A task needs no arrow to its parent if a sibling that waits for it leads there."""
    led = {(tail, tasks[head].parent) for (tail, head), is_part in arrows.items() if not is_part}
    return {ends: is_part for ends, is_part in arrows.items() if not (is_part and ends in led)}


def _tops(tasks: dict[str, Sketch], tops: list[str]) -> dict[str, str]:
    """Map each of `tops`, and each task beneath one of them, to that top."""
    children = defaultdict(list)
    for task in tasks.values():
        children[task.parent].append(task.id)
    top_of, queue = {top: top for top in tops}, list(tops)
    for id in queue:
        unseen = [child for child in children[id] if child not in top_of]
        top_of |= dict.fromkeys(unseen, top_of[id])
        queue += unseen
    return top_of


def _split(every: Shape) -> Iterator[Shape]:
    """Cut a shape into pictures, keeping linked tasks together where they fit.

    The order ignores statuses, so a task does not jump to another picture when its status changes.
    """
    linked: dict[str, list[str]] = {id: [] for id in every.tasks}
    for tail, head in every.arrows:
        linked[tail].append(head)
        linked[head].append(tail)
    shown, arrows = dict[str, Sketch](), 0
    for group in _groups(every, linked):
        for n, id in enumerate(group):
            needed = 1 if n or len(group) > MOST_BOXES else len(group)
            added = sum(other in shown for other in linked[id])
            if shown and (len(shown) + needed > MOST_BOXES or arrows + added > MOST_ARROWS):
                yield _part(every, shown, linked)
                shown, arrows, added = {}, 0, 0
            shown[id] = every.tasks[id]
            arrows += added
    if shown:
        yield _part(every, shown, linked)


def _groups(every: Shape, linked: dict[str, list[str]]) -> list[list[str]]:
    """The connected groups, each listed from its oldest task outwards. Lone tasks come last."""
    groups, seen = [], set[str]()
    for first in sorted(every.tasks.values()):
        if first.id not in seen:
            seen.add(first.id)
            groups.append(group := [first.id])
            for id in group:
                near = sorted({*linked[id]} - seen, key=every.tasks.__getitem__)
                seen.update(near)
                group += near
    return sorted(groups, key=lambda group: len(group) == 1 and group[0] not in every.folded)


def _part(every: Shape, shown: dict[str, Sketch], linked: dict[str, list[str]]) -> Shape:
    pairs = ((id, other) for id in shown for other in linked[id] if other in shown)
    return Shape(
        shown,
        _without_implied(
            {pair: every.arrows[pair] for pair in pairs if pair in every.arrows}, shown
        ),
        every.folded,
        Counter({id: len({*linked[id]} - shown.keys()) for id in shown}),
    )
