"""Finished records that a trim must keep, because some run has not yet been told of them."""

from blackboard.features.briefing.model import Listener
from blackboard.features.runs.queries.finished import Standings
from blackboard.features.tasks.model.tasks import Task
from blackboard.features.tasks.queries.finished import claims_on_open_work
from blackboard.kernel.index.trimming.marker import positions_of
from blackboard.kernel.index.trimming.plan import Plan

from .bookmarks import last_stored
from .notices import notices
from .predecessors import predecessor

_AUTHORS = "SELECT DISTINCT author FROM commits INDEXED BY commits_by_run WHERE run = ?"
_READERS = """SELECT DISTINCT slot FROM versions INDEXED BY versions_by_slot
    WHERE kind = 'receipt' AND slot > ?1 || char(9) AND slot < ?1 || char(10)"""


def untold_news(plan: Plan) -> None:
    view, standings = plan.view.frozen(), Standings(plan)
    ids: set[str] = set()
    unstarted = (standings.recent | standings.briefed) - standings.started
    for run in standings.running | unstarted:
        authors = view.query(_AUTHORS, [run]) if run in standings.briefed else []
        listeners = {Listener(agent, run, None) for (agent,) in authors}
        for (slot,) in view.query(_READERS, [run]):
            _, agent, context = slot.split("\t")
            listeners.add(Listener(agent, run, context or None))
        for who in listeners:
            ids.update(id for each in notices(view, who, last_stored(view, who)) for id in each.ids)
    for task in view.records_at(Task, sorted({task for task, _ in claims_on_open_work(view)})):
        last = predecessor(view, task, "", None)
        before = last and predecessor(view, task, last.run.agent, last.run.name)
        ids.update(message.id for each in (last, before) if each for message in each.unread)
    plan.hold(positions_of(view, ids, plan.through))
