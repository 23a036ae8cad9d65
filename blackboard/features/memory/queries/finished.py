"""What a trim may take: the receipts that no result depends on any longer."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from blackboard.features.memory.model.provenance import Receipt
from blackboard.features.runs.queries.finished import Standings
from blackboard.kernel.index.tables import OPEN
from blackboard.kernel.index.trimming.plan import Plan
from blackboard.kernel.index.view import View

from .provenance import KEEP_RECEIPTS, RECEIPTS

_BATCH = 5000
_RECEIPTS = f"""SELECT origin, slot, rank, c.author, c.run, e.facts FROM versions
    CROSS JOIN events e ON e.position = origin CROSS JOIN commits c ON c.last = e.last
    WHERE kind = 'receipt' AND valid_from < ? ORDER BY valid_from DESC LIMIT {_BATCH}"""
_MEMORIES = """SELECT value, kind FROM json_each(?) CROSS JOIN events e ON e.id = value
    CROSS JOIN versions INDEXED BY versions_by_origin ON origin = e.position
    WHERE valid_to = ? AND (kind = 'observation' OR kind = 'decision' AND slot IS NULL)"""
_WRITTEN = f"""SELECT e.position FROM commits c INDEXED BY commits_by_run
    CROSS JOIN events e ON e.position BETWEEN c.first AND c.last
    WHERE c.run = ? AND c.author = ? AND e.type IN {KEEP_RECEIPTS}"""


def receipts(plan: Plan) -> None:
    """A receipt stays if importance counts it, `why` lists it, or it says what a reader knows."""
    view, over = plan.view, Standings(plan).over
    of_run: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    bookmarks: dict[str, tuple[float, int]] = {}
    uses: set[tuple[str, str, str]] = set()
    for origin, slot, rank, agent, run, shown in _newest_first(view):
        of_run[run, agent].append(origin)
        if slot != run and run not in over:
            bookmarks[slot] = max((rank, origin), bookmarks.get(slot, (0, 0)))
        # An observation counts once for each run. An agent is told once that a decision has ended.
        own = {(id, kind, run if kind == "observation" else agent) for id, kind in shown}
        if not own <= uses:
            uses |= own
            plan.hold([origin])
    plan.hold(origin for _, origin in bookmarks.values())
    for (run, agent), origins in of_run.items():
        origins.reverse()
        plan.release(Receipt, origins)
        plan.loosen(each for each in origins if each <= plan.through)
        written = [position for (position,) in view.query(_WRITTEN, (run, agent))]
        if run and run not in over:
            written.append(plan.through + 1)  # stands for all of its later writes
        for end in {bisect_left(origins, position) for position in written}:
            plan.hold(origins[max(end - RECEIPTS - 1, 0) : end])


def _newest_first(view: View) -> Iterator[tuple[int, str, float, str, str, list[tuple[str, str]]]]:
    """Each receipt, with what it showed of observations and of decisions that are not in force."""
    before = view.position + 1
    while batch := view.query(_RECEIPTS, [before]):
        shown = [msgspec.json.decode(row[5]).get("shown", ()) for row in batch]
        ids = msgspec.json.encode({id for each in shown for id in each}).decode()
        kinds = dict(view.query(_MEMORIES, (ids, OPEN)))
        for (origin, slot, rank, agent, run, _), each in zip(batch, shown, strict=True):
            yield origin, slot, rank, agent, run, [(id, kinds[id]) for id in each if id in kinds]
        before = batch[-1][0]
