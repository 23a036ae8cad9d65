"""What a trim may take: runs' renewals, and the turns of runs that are long over.

A run's own record always stays. It holds the run's name, so that a later start resumes it.
"""

from collections.abc import Iterator

from blackboard.features.runs.model import RUNNING, Run
from blackboard.features.tasks.queries.finished import claims_on_open_work
from blackboard.features.turns import queries as turns
from blackboard.features.turns.model import Turn
from blackboard.kernel.index.recent import AUTHOR
from blackboard.kernel.index.tables import OPEN
from blackboard.kernel.index.trimming.plan import Plan
from blackboard.kernel.index.view import View

from . import trail
from .runs import last_write

_MOST_FINISHED = 4
"""How many of a run's finished tasks stay. A briefing lists three, and says if there are more."""
_RUNS = f"""SELECT slot, {AUTHOR}, rank FROM versions
    WHERE kind = 'run' AND valid_to = {OPEN} AND slot IS NOT NULL ORDER BY valid_from"""
_OWN_CHANGES = """SELECT origin, valid_from FROM versions CROSS JOIN events ON position = valid_from
    WHERE kind = 'run' AND valid_from <= ? AND (type != 'run.renewed' OR content IS NOT NULL)"""
_WROTE_AFTER = "SELECT DISTINCT run FROM commits NOT INDEXED WHERE last > ? AND run IS NOT NULL"
_CHANGED_AFTER = "SELECT slot FROM versions WHERE kind = 'run' AND valid_from > ?"
_LAST_COMMIT = "SELECT max(last) FROM commits INDEXED BY commits_by_run WHERE run = ?"
_TURNS = "SELECT slot, origin FROM versions WHERE kind = 'turn' ORDER BY valid_from"


class Standings:
    """The names of a board's runs, in groups that decide what a trim must keep of each."""

    def __init__(self, plan: Plan) -> None:
        view = plan.view
        now, then = view.now.timestamp(), view.at(plan.through).now.timestamp()
        runs = view.query(_RUNS)
        self.started: set[str] = {name for name, _, _ in runs}
        self.running: set[str] = {name for name, _, ends in runs if ends > now}
        self.recent: set[str] = {name for (name,) in view.query(_WROTE_AFTER, [plan.through])}
        """Runs that wrote something too new to be trimmed."""
        self.briefed: set[str] = {
            *self.running,
            *{agent: name for name, agent, ends in runs if ends <= now}.values(),
            *_latest_conversations(view),
            *(name for _, name in claims_on_open_work(view)),
        }
        """Runs that a briefing may mention."""
        lapsed_later = {name for name, _, ends in runs if ends > then}
        changed = {name for (name,) in view.query(_CHANGED_AFTER, [plan.through]) if name}
        self.going_on: set[str] = lapsed_later | changed
        """Runs that were alive or changed after `plan.through`. SQL still needs their turns."""
        self.over = self.started - self.briefed - self.recent - self.going_on
        """Runs whose turns may go."""


def renewals_and_turns(plan: Plan) -> None:
    view, standings = plan.view, Standings(plan)
    plan.forget_versions(Run)
    plan.tie(view.query(_OWN_CHANGES, [plan.through]))
    firsts: dict[str, int] = {}
    for slot, origin in view.query(_TURNS):
        if slot.partition("\n")[2] in standings.over:
            first = firsts.setdefault(slot, origin)
            plan.release(Turn, [origin])
            plan.tie([(first, origin), (origin, first)])  # a summary needs all of the turns
    for name in standings.briefed:
        plan.hold([last_write(view, name), view.query(_LAST_COMMIT, [name])[0][0] or 0])
        if run := view.occupant(Run, name):
            is_summed_up = not run.summary and turns.taken(view, run.agent, name, 1)
            most = None if is_summed_up and name not in standings.running else _MOST_FINISHED
            plan.hold(task.position for task in trail.finished(view, run)[:most])
    for name in standings.going_on:
        run = view.occupant(Run, name)
        if run and run.position <= plan.through and turns.taken(view, run.agent, name, 1):
            plan.hold(task.position for task in trail.finished(view, run))


def _latest_conversations(view: View) -> Iterator[str]:
    """Runs that `trail.previous` may choose: each agent's latest in each worktree and branch."""
    seen = set()
    for agent, name in turns.latest_speakers(view):
        run = view.occupant(Run, name)
        if run and run.agent == agent and run._as_of(view.now).status != RUNNING:
            place = agent, run.worktree, run.end_branch or run.branch
            if place not in seen and turns.taken(view, agent, name, 1):
                seen.add(place)
                yield name
