"""The SQL that finds tasks by label or by parent."""

from collections.abc import Sequence
from typing import Any

from blackboard.features.tasks.model.tasks import READY
from blackboard.kernel.index import tables
from blackboard.kernel.index.selections import field
from blackboard.kernel.index.view import View

_RARE_LABEL_MAX_TASKS = 1000
_RARE_LABEL_MIN_READY_RATIO = 10
LABELLED = (
    "SELECT origin AS given FROM links INDEXED BY links_by_target"
    " WHERE relation IN ('labels', 'add_labels') AND target = ?{}"
)
"""The positions of the events that gave a label to a task."""
LOOKED_UP = """WITH looked_up AS (SELECT versions.* FROM (
    SELECT DISTINCT origin AS task FROM ({}) CROSS JOIN versions
    ON kind = 'task' AND valid_from = given
) CROSS JOIN versions ON kind = 'task' AND origin = task AND valid_from = (
    SELECT max(valid_from) FROM versions INDEXED BY versions_by_origin
    WHERE origin = task AND kind = 'task' AND valid_from <= ?1))"""
"""Each task that some events changed, in its version at position ?1.

Fill in a query, such as `LABELLED`, that gives those events' positions in a column called `given`.
"""
PARENT = field("parent")


def with_labels(labels: Sequence[str], args: list[Any]) -> str:
    """Conditions that a task has all these labels. It adds their values to `args`."""
    tests = ""
    for label in labels:
        args.append(label)
        tests += f" AND ?{len(args)} IN (SELECT value FROM json_each({field('labels')}))"
    return tests


def rare_label(view: View, labels: Sequence[str]) -> str | None:
    """A label on so few tasks that looking them up beats scanning all the ready tasks."""

    def count(sql: str, most: int, *args: str) -> int:
        return int(view.query(f"SELECT count(*) FROM ({sql} LIMIT {most + 1})", args)[0][0])

    for label in labels:
        given = count(LABELLED.format(1), _RARE_LABEL_MAX_TASKS, label)
        if given <= _RARE_LABEL_MAX_TASKS:
            threshold = given * _RARE_LABEL_MIN_READY_RATIO
            every = "SELECT 1 FROM versions WHERE kind = 'task' AND slot = ? AND valid_to = "
            if count(f"{every}{tables.OPEN}", threshold, READY) > threshold:
                return label
    return None
