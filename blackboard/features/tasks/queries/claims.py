"""Finding the first few live or lapsed claims, without reading the rest."""

from blackboard.features.tasks.model.tasks import CLAIMED, Task
from blackboard.kernel.index.recent import found, in_slot
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import TRIGGER

_CLAIMED = f"'{CLAIMED}'"
_HOLDER = "json_extract(CAST(changes AS TEXT), '$.holder')"
_HOLDER_RUN = "json_extract(CAST(changes AS TEXT), '$.holder_run')"
_LAST_GIVEN = """SELECT target, origin FROM links WHERE +relation = ?1 AND origin = (
    SELECT max(origin) FROM links INDEXED BY links_by_target WHERE relation = ?1 AND target = ?2
    AND origin <= ?3 AND (SELECT author FROM commits WHERE last >= origin LIMIT 1) = ?4)"""
"""Finds the last activation of agent ?4, up to position ?3, that was given the event ?2.

Each row is the id of an event that it was given, and the activation's position.
"""


def held_by(view: View, agent: str, run: str | None, most: int) -> list[Task]:
    """The live claims of one run of an agent."""
    claimed = in_slot(_CLAIMED, f"rank > ?3 AND {_HOLDER} = ?4 AND {_HOLDER_RUN} IS ?5")
    return found(
        view, Task, f"{claimed} ORDER BY 2, 1 LIMIT {most}", view.now.timestamp(), agent, run
    )


def held_under(view: View, agent: str, most: int) -> list[Task]:
    """The live claims of all an agent's runs."""
    claimed = in_slot(_CLAIMED, f"rank > ?3 AND {_HOLDER} = ?4")
    return found(view, Task, f"{claimed} ORDER BY 2, 1 LIMIT {most}", view.now.timestamp(), agent)


def held(view: View, most: int) -> list[Task]:
    """Live claims, the soonest to lapse first."""
    claimed = in_slot(_CLAIMED, "rank > ?3")
    return found(view, Task, f"{claimed} ORDER BY 2, 1 LIMIT {most}", view.now.timestamp())


def lapsed(view: View, most: int) -> list[Task]:
    """Tasks whose leases have ended, most recent first. Each still names its last holder."""
    claimed = in_slot(_CLAIMED, "rank <= ?3")
    return found(
        view, Task, f"{claimed} ORDER BY 2 DESC, 1 DESC LIMIT {most}", view.now.timestamp()
    )


def is_left_over(view: View, task: Task, agent: str, cause: str | None) -> bool:
    """Whether the task was claimed by an earlier attempt of the handler call that is writing now.

    `cause` is the event that the handler was called for. The earlier attempt is over, though its
    claim's lease may not be.
    """
    claimed = view.event(task.token) if cause and task.token and task.holder == agent else None
    if not (cause and claimed and claimed.cause and claimed.depth):  # a carried cause has no depth
        return False

    def given(event: str, through: int) -> dict[str, int]:
        return dict(view.query(_LAST_GIVEN, (TRIGGER, event, through, agent)))

    then, now = given(claimed.cause, claimed.position), given(cause, view.position)
    return now.get(cause, 0) > claimed.position and (cause in then or claimed.cause in now)
