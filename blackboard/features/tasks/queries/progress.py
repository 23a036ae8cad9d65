"""Where work stands: the checkpoints that nothing supersedes."""

from blackboard.features.tasks.model.checkpoints import Checkpoint, slot_of
from blackboard.features.tasks.model.tasks import Task
from blackboard.kernel.index.recent import WINDOW
from blackboard.kernel.index.view import View

_SAVED = """SELECT origin FROM versions
    WHERE kind = 'checkpoint' AND valid_from <= ?1 AND origin = valid_from
    ORDER BY valid_from DESC LIMIT ?2"""
_IS_HEAD = """SELECT value FROM json_each(?2) WHERE (
    SELECT slot FROM versions INDEXED BY versions_by_origin WHERE origin = value
    AND kind = 'checkpoint' AND valid_from <= ?1 ORDER BY valid_from DESC LIMIT 1) NOT NULL"""


def heads_of(view: View, task: Task, most: int | None = None) -> list[Checkpoint]:
    """The task's checkpoints that nothing supersedes, newest first."""
    return view.filed(Checkpoint, slot_of(task.id, True), most)


def latest(view: View, through: int, most: int) -> tuple[list[Checkpoint], int | None]:
    """The heads among the last `WINDOW` checkpoints up to position `through`, newest first.

    Also returns the `through` of the next page, if there is one.
    """
    saved = [row[0] for row in view.query(_SAVED, [min(through, view.position), WINDOW + 1])]
    heads = [row[0] for row in view.query(_IS_HEAD, [view.position, str(saved[:WINDOW])])]
    onward = next(iter(heads[most:] or saved[WINDOW:]), None)
    return view.records_at(Checkpoint, heads[:most]), onward
