"""Which changes wake a `claim_next` that is waiting: those that make a task ready."""

import json
from collections.abc import Iterator, Sequence

from blackboard.features.tasks.model.tasks import AWAITING, CLAIMED, DEFERRED, READY
from blackboard.kernel.index.changes import Interest, Marks, Source, changed
from blackboard.kernel.index.selections import field
from blackboard.kernel.index.tables import OPEN
from blackboard.kernel.index.view import View

from .standings import DEFERRED_UNTIL

_LAPSED = f"""FROM versions INDEXED BY versions_by_slot WHERE kind = 'task' AND slot = '{CLAIMED}'
    AND valid_to = {OPEN} AND rank <= ?1 AND {DEFERRED_UNTIL} > ?2"""
"""Tasks that were deferred while held, and whose claims have lapsed."""


class _Tasks(Source):
    def until_due(self, view: View) -> float:
        now = view.now.timestamp()
        [(soonest,)] = view.query(f"SELECT min({DEFERRED_UNTIL}) {_LAPSED}", (now, now))
        return min(super().until_due(view), soonest - now if soonest else float("inf"))


def _freed_tasks(before: View, view: View) -> Iterator[Marks]:
    freed = changed(_TASKS, before, view, field("labels"), f"slot = '{READY}'")
    come = f"SELECT {field('labels')} {_LAPSED} AND {DEFERRED_UNTIL} <= ?1"
    for (labels,) in freed + view.query(come, (view.now.timestamp(), before.now.timestamp())):
        yield frozenset(json.loads(labels or "[]"))


def ready_tasks(labels: Sequence[str]) -> Interest:
    return Interest(_TASKS, frozenset({frozenset(labels)}))


_TASKS = _Tasks(_freed_tasks, "task", (CLAIMED, AWAITING, DEFERRED))
