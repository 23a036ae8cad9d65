"""Finding the cycle that a new dependency would close, and those in an imported graph."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence

from blackboard.common.errors import Conflict
from blackboard.kernel.model.rules import State

from .tasks import Task, TaskLink, named

_GROWTH = 4
"""A search may follow this many links at first, and this many times more at each new try."""


def path(state: State, id: str, among: set[str]) -> list[str] | None:
    """A chain of tasks, each waiting for the next, from one of `among` to `id`, if any."""
    if not among or not _is_awaited(state, id, among):
        return None
    awaited: dict[str, str | None] = {id: None}
    queue = deque([id])
    while queue:
        if (found := queue.popleft()) in among:
            chain = [found]
            while following := awaited[chain[-1]]:
                chain.append(following)
            return chain
        for link in state.filed(TaskLink, found):
            if link.task not in awaited:
                awaited[link.task] = found
                queue.append(link.task)
    return None


def _is_awaited(state: State, id: str, among: set[str]) -> bool:
    """Whether any task in `among` waits for the task `id`, directly or not.

    It searches from both ends with a growing budget, so it costs about as much as the smaller side.
    """

    def waiters(id: str, most: int) -> list[str | None]:
        return [link.task for link in state.filed(TaskLink, id, most)]

    def awaited(id: str, most: int) -> list[str | None]:
        links = state.naming(TaskLink, "task", id, most)
        return [None if link.removed else link.on for link in links]

    most = _GROWTH
    while (above := _reached([id], waiters, most)) is None:
        if (below := _reached(among, awaited, most)) is not None:
            return id in below
        most *= _GROWTH
    return not above.isdisjoint(among)


def _reached(
    starts: Collection[str], near: Callable[[str, int], list[str | None]], most: int
) -> set[str] | None:
    """Every task reachable from `starts`, or None if that takes `most` links or more."""
    reached, queue = set(starts), list(starts)
    for id in queue:
        others = near(id, most)
        if (most := most - len(others)) <= 0:
            return None
        queue += (fresh := set(filter(None, others)) - reached)
        reached |= fresh
    return reached


def refusal(state: State, ids: list[str], new: str = "") -> Conflict:
    """The error that shows a cycle. `new` names the task in it that is not on the board yet."""
    shown = [named(task) if (task := state.record(Task, id)) else new for id in ids[:20]]
    return Conflict(
        f"That would make a cycle, each waiting for the next: {' -> '.join(shown)}"
        f"{' -> …' * (len(ids) > 20)}.",
        "Leave out one of these dependencies. A parent waits for its children.",
    )


def circular_links(graph: Mapping[str, Sequence[str]]) -> list[tuple[str, str]]:
    """Every link of a graph that lies on a cycle, by Kosaraju's two searches."""
    finished, seen = [], set()
    stack = [(node, False) for node in graph]
    while stack:
        node, is_finished = stack.pop()
        if is_finished:
            finished.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((other, False) for other in graph.get(node, ()))]
    links = [(node, other) for node, others in graph.items() for other in dict.fromkeys(others)]
    sources = defaultdict(list)
    for node, other in links:
        sources[other].append(node)
    group: dict[str, str] = {}
    for root in reversed(finished):
        queue = [root]
        for node in queue:
            if node not in group:
                group[node] = root
                queue += sources[node]
    return [(node, other) for node, other in links if group[node] == group[other]]
