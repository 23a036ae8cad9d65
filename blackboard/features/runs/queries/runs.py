"""Listing runs, and finding what a run wrote from the run name on each commit."""

from blackboard.features.runs.model import ABANDONED, PART_OF, RUNNING, Run, RunReport, RunStarted
from blackboard.kernel.index.lifetimes import valid
from blackboard.kernel.index.recent import AUTHOR, VALID, WINDOW, found
from blackboard.kernel.index.riders import PART_OF_A_FINISH
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.tables import COMMONEST_TYPE, IN_OWN_SLOT, OPEN
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event

from .trail import as_read

MOST_NAMED = 1000
"""The most items in each of a report's lists."""
_COMMITTED = """FROM commits c INDEXED BY commits_by_run
    CROSS JOIN events e ON e.position BETWEEN c.first AND c.last
    WHERE c.run = ?1 AND c.last <= ?2 AND c.last > ?3"""
_WRITTEN = f"""{_COMMITTED}
    AND e.type NOT GLOB 'run.*' AND e.type != 'access.joined' AND NOT ({PART_OF_A_FINISH})"""
_EVERY = f"""events e INDEXED BY events_by_type
    WHERE e.type = '{RunStarted.TYPE}' AND e.type != '{COMMONEST_TYPE}'"""
_CHILDREN = f"""links INDEXED BY links_by_target CROSS JOIN events e ON e.position = origin
    WHERE relation = '{PART_OF}' AND target = ?5"""
_IS_RUN = f"kind = 'run' AND {IN_OWN_SLOT}"
_UNENDED = f"""events e WHERE e.position IN (SELECT origin FROM versions INDEXED BY versions_by_end
    WHERE {valid(_IS_RUN, "?1", "versions_by_end")}
    AND rank > CASE ?3 WHEN 'running' THEN ?2 ELSE 0 END)"""
_FACT = "json_extract(CAST(e.facts AS TEXT), '$.{}')"


def listed(
    view: View,
    status: str | None,
    agent: str | None,
    parent: str | None,
    span: tuple[int, int] = (0, OPEN),
) -> Selection[Run]:
    """Runs that began within `span`, newest first. The span excludes its end."""
    source = _CHILDREN if parent else _UNENDED if status in (RUNNING, ABANDONED) else _EVERY
    sql = f"""SELECT e.position FROM {source} AND e.position >= ?6 AND e.position < ?7
        AND (?3 IS NULL OR ?3 = (
            SELECT CASE WHEN rank > ?2 THEN '{RUNNING}' WHEN rank THEN '{ABANDONED}'
                ELSE json_extract(CAST(changes AS TEXT), '$.status') END
            FROM versions INDEXED BY versions_by_origin WHERE origin = e.position
            AND kind = 'run' AND valid_from <= ?1 ORDER BY valid_from DESC LIMIT 1))
        AND (?4 IS NULL OR ?4 = (SELECT author FROM commits WHERE last = e.last))
        AND EXISTS (SELECT 1 FROM versions
            WHERE kind = 'run' AND valid_from = e.position AND origin = e.position)
        ORDER BY 1 DESC"""
    before = min(span[1], view.position + 1)
    args = (view.position, view.now.timestamp(), status, agent, parent, span[0], before)
    return Selection(
        view, sql, args, lambda at: [as_read(view, x) for x in view.records_at(Run, at)]
    )


def window(view: View, before: int, most: int) -> int:
    """The position of the oldest of the last `most` runs before `before`. 0 if none is older."""
    found = listed(view, None, None, None, (0, before)).positions(most - 1, 2)
    return found[0] if len(found) == 2 else 0


def recent_commits(view: View, run: str, most: int) -> int:
    """The position after which a run's last `most` commits lie; 0 if it has no more than that."""
    sql = f"""SELECT last FROM commits INDEXED BY commits_by_run WHERE run = ? AND last <= ?
        ORDER BY last DESC LIMIT 1 OFFSET {most}"""
    return int(next(iter(view.query(sql, (run, view.position))), [0])[0])


def timeline(view: View, run: str, after: int) -> Selection[Event]:
    """What a run wrote after a position, newest first, without its renewals and receipts."""
    sql = f"""SELECT e.position {_COMMITTED} AND e.type NOT GLOB '*.renewed'
        AND e.type NOT IN ('receipt.left', 'access.joined') ORDER BY c.last DESC, 1 DESC"""
    return Selection(view, sql, (run, view.position, after), lambda at: view.events_at(at)[::-1])


def is_unstarted(view: View, name: str) -> bool:
    """Whether commits carry this name, though no run was started with it."""
    sql = "SELECT 1 FROM commits INDEXED BY commits_by_run WHERE run = ? AND last <= ? LIMIT 1"
    return not view.occupant(Run, name) and bool(view.query(sql, (name, view.position)))


def report(view: View, run: Run) -> RunReport:
    children = listed(view, None, None, run.name).first(MOST_NAMED)
    names = [child.name for child in reversed(children)]
    return touched(view, as_read(view, run), 0).model_copy(update={"children": names})


def touched(view: View, run: Run, after: int) -> RunReport:
    """A report of what the run wrote after a position, without its children."""
    args = (run.name, view.position, after)

    def distinct(value: str, test: str) -> list[str]:
        sql = f"SELECT {value} AS found {_WRITTEN} AND {test} AND found IS NOT NULL"
        rows = view.query(f"{sql} GROUP BY 1 ORDER BY min(e.position) LIMIT {MOST_NAMED}", args)
        return [row[0] for row in rows]

    task = f"""CASE WHEN e.type = 'task.added' THEN e.id
        WHEN e.type GLOB 'task.*' THEN {_FACT.format("task")} END"""
    return RunReport(
        run=run,
        events=dict(view.query(f"SELECT e.type, count(*) {_WRITTEN} GROUP BY 1", args)),
        topics=distinct("e.topic", "NOT e.bookkeeping AND e.topic != e.type"),
        tasks=distinct(task, "e.readable"),
        checkpoints=distinct(_FACT.format("work"), "e.type = 'checkpoint.saved'"),
        children=[],
    )


def last_run(view: View, agent: str, besides: str | None, worktree: str | None) -> Run | None:
    """The agent's most recently started, renewed or ended run, other than `besides`.

    A run that is still going in another worktree is parallel work, so it is left out.
    """
    runs = (
        f"SELECT origin, slot, valid_from, rank, changes FROM versions WHERE {VALID}"
        f" ORDER BY valid_from DESC LIMIT {WINDOW}"
    )
    sql = f"SELECT origin FROM ({runs}) WHERE {AUTHOR} = ?3 AND slot IS NOT ?4"
    sql += " AND (rank > ?5 AND json_extract(CAST(changes AS TEXT), '$.worktree') != ?6) IS NOT 1"
    last = found(
        view,
        Run,
        f"{sql} ORDER BY valid_from DESC LIMIT 1",
        agent,
        besides,
        view.now.timestamp(),
        worktree,
    )
    return last[0]._as_of(view.now) if last else None


def last_write(view: View, run: str) -> int:
    sql = (
        "SELECT max(last) FROM commits INDEXED BY commits_by_run WHERE run = ? AND last <= ?"
        " AND (SELECT type FROM events WHERE position = commits.last) IS NOT 'receipt.left'"
    )
    return int(view.query(sql, (run, view.position))[0][0] or 0)


def latest_events(view: View, after: int, most: int) -> list[Event]:
    """The latest events after a position, newest first, except those that a briefing covers.

    It has sections of its own on rules, decisions, turns, checkpoints and open tasks.
    """
    rows = view.query(
        "SELECT position FROM events NOT INDEXED WHERE position > ? AND position <= ?"
        " AND NOT bookkeeping AND type NOT GLOB 'run.*' AND type NOT GLOB 'turn.*'"
        " AND type NOT IN ('lesson.added', 'lesson.activated', 'lesson.edited', 'drawers.set',"
        " 'decision.made', 'approval.requested', 'memory.pinned', 'task.claimed', 'task.renewed',"
        " 'task.added', 'task.linked', 'checkpoint.saved', 'message.acknowledged')"
        f" ORDER BY 1 DESC LIMIT {most}",
        (max(after, view.position - WINDOW), view.position),
    )
    return view.events_at([row[0] for row in rows])[::-1]
