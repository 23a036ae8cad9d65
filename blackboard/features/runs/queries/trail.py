"""A conversation's trail: the summary of its turns, and which conversation came before it.

The summary is made when it is read and never stored, so an erased turn leaves nothing in it.
"""

from pathlib import PurePath
from typing import Any

from blackboard.features.runs.model import RUNNING, Run, title_of
from blackboard.features.tasks.model.tasks import Task
from blackboard.features.turns import queries as turns
from blackboard.features.turns.model import Turn
from blackboard.kernel.index.view import View
from blackboard.kernel.model.place import Place
from blackboard.kernel.model.quoting import listing, quoted
from blackboard.log.contract import Cut

_WIDTH = 200
"""About how many characters each of a summary's five parts may take."""
_FINISHED = """SELECT DISTINCT json_extract(CAST(e.facts AS TEXT), '$.task')
    FROM commits c INDEXED BY commits_by_run
    CROSS JOIN events e ON e.position BETWEEN c.first AND c.last
    WHERE c.run = ?1 AND c.last <= ?2 AND c.author = ?3 AND e.readable
    AND e.type IN ('task.done', 'task.submitted') ORDER BY e.position DESC"""
_GOING_ON = """SELECT 1 FROM versions INDEXED BY versions_by_origin WHERE origin = ?1
    AND kind = 'run' AND valid_from <= ?2 AND valid_to > ?2 AND (valid_from > ?3 OR rank > ?4)"""


def as_read(view: View, run: Run) -> Run:
    """The run as readers see it. If it is over and left no summary, its turns give one."""
    run = run._as_of(view.now)
    if run.status == RUNNING or run.summary or run.erased:
        return run
    return run.model_copy(update={"summary": _summary(view, run)})


def as_row(view: View, row: dict[str, Any]) -> dict[str, Any]:
    """A version of a run for SQL, with the summary that it had when it ended."""
    if not row.get("ended_at") or row.get("summary"):
        return row
    if row["position"] <= view.floor() and _may_be_trimmed(view, row):
        raise Cut("A trim may have taken this run's turns.", "Read the whole history.")
    then = view.at(row["valid_from"])
    [run] = then.records_at(Run, [row["position"]])
    return {**row, "summary": as_read(then, run).summary}


def _may_be_trimmed(view: View, row: dict[str, Any]) -> bool:
    """Whether a trim may have taken turns or tasks that this version's summary needs.

    A trim keeps them only for a run that is still going and has had a turn.
    """
    from blackboard.kernel.index.trimming.marker import markers

    first_turn = min(turns.taken(view, row["agent"], row["name"]), default=0)
    for _, trim in markers(view):
        if row["position"] <= trim.through and trim.checked < row["valid_from"]:
            then = view.at(trim.through).now.timestamp()
            going_on = view.query(_GOING_ON, (row["position"], trim.checked, trim.through, then))
            if not going_on or first_turn > trim.checked:
                return True
    return False


def _summary(view: View, run: Run) -> str:
    positions = turns.taken(view, run.agent, run.name)
    if not positions:
        return ""
    last, first = view.records_at(Turn, [positions[0], positions[-1]])
    parts = [f"{len(positions):,} turns" if len(positions) > 1 else "1 turn"]
    if len(positions) > 1:
        parts += [f"First asked {gist(first.attempted)}", f"Last asked {gist(last.attempted)}"]
    else:
        parts.append(f"Asked {gist(last.attempted)}")
    if last.outcome:
        parts.append(f"Outcome: {gist(last.outcome)}")
    if files := turns.files_changed(view, positions):
        parts.append(f"Changed {file_list(files, _WIDTH)}")
    if titles := [task.title for task in finished(view, run) if task.title]:
        parts.append(f"Finished {listing(titles, _WIDTH)}")
    return f"{'. '.join(parts)}."


def titled_by(view: View, id: str) -> list[str]:
    """The events that gave a run its title from this turn's prompt. They are erased with it."""
    turn = view.event(id)
    if not (turn and turn.type == "turn.recorded" and turn.run and turn.text):
        return []
    run, title = view.occupant(Run, turn.run), title_of(turn.text)
    events = map(view.event, view.events_about(run.id) if run and run.agent == turn.agent else ())
    return [x.id for x in events if x and x.type != "run.ended" and x.text == title]


def gist(text: str, most: int = _WIDTH) -> str:
    return quoted(" ".join(text.split()), most)


def file_list(files: list[str], most: int) -> str:
    """Hosts give absolute paths, which begin alike, so only their ends are shown."""
    paths = map(PurePath, files)
    return listing(["/".join(x.parts[-2:]) if x.is_absolute() else str(x) for x in paths], most)


def finished(view: View, run: Run) -> list[Task]:
    """The tasks that the run finished and that have not been opened again, the latest first."""
    rows = view.query(_FINISHED, (run.name, view.position, run.agent))
    tasks = (view.record(Task, id) for (id,) in rows)
    return [task for task in tasks if task and task._as_of(view.now).summary]


def previous(view: View, agent: str, besides: str | None, here: Place) -> Run | None:
    """The conversation that a new one most likely follows.

    Prefer the highest `_nearness`, then the reader's own, then the latest. A running one counts
    only if it is the reader's own and in the same place, since it may have crashed a moment ago.
    """
    ranked: list[tuple[int, bool, Run]] = []
    for author, name in turns.latest_speakers(view):
        run = view.occupant(Run, name) if name != besides else None
        if run is None or run.agent != author:
            continue
        near, own = _nearness(run, here), author == agent
        live = run._as_of(view.now).status == RUNNING
        if (own and near > 1 if live else own or near) and turns.taken(view, author, name, 1):
            ranked.append((near, own, run))
    return max(ranked, key=lambda each: each[:2])[2] if ranked else None


def _nearness(run: Run, here: Place) -> int:
    """3 in the same worktree, 2 if a worktree is unknown, 1 on the same branch, and otherwise 0."""
    branch = run.end_branch or run.branch
    if run.worktree and here.worktree:
        return 3 if run.worktree == here.worktree else int(bool(branch) and branch == here.branch)
    return 0 if branch and here.branch and branch != here.branch else 2
