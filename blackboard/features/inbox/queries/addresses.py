"""Who an address stands for, and whether anybody is there to read it.

This feature may not import `runs`, so it finds runs with SQL over the index.
"""

from difflib import get_close_matches

from blackboard.features.inbox.model import Message, is_group
from blackboard.kernel.index.recent import FACTS, WINDOW
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import name, visible

_AGENTS_KINDS = ("grant", "subscription")
_WROTE = "SELECT 1 FROM commits INDEXED BY commits_by_key WHERE author = ?1 LIMIT 1"
_FILED = """SELECT rank, origin FROM versions INDEXED BY versions_by_slot
    WHERE kind = ?1 AND slot = ?2 AND valid_to > ?3 AND valid_from <= ?3 LIMIT 1"""
_IN_RUN = "SELECT author FROM commits INDEXED BY commits_by_run WHERE run = ? LIMIT 1"
_AGENTS = f"""WITH RECURSIVE names (name) AS (VALUES ('') UNION ALL SELECT (
        SELECT author FROM commits INDEXED BY commits_by_key WHERE author > name ORDER BY 1 LIMIT 1)
    FROM names WHERE name NOT NULL LIMIT {WINDOW}) SELECT name FROM names WHERE name > ''"""
_CURRENT = "valid_from <= ?1 AND valid_to > ?1"
_GROUPS = f"""SELECT json_extract({FACTS}, '$.group') AS name FROM versions
    WHERE kind = 'membership' AND slot IS NOT NULL AND {_CURRENT}"""
_RUNS = f"""SELECT slot FROM (SELECT * FROM versions WHERE kind = 'run' AND valid_from <= ?1
    ORDER BY valid_from DESC LIMIT {WINDOW}) WHERE {_CURRENT} AND rank > ?2"""


def resolved(view: View, to: str) -> tuple[str, str | None]:
    """The agent or group that `to` means, and the run if it names one. An agent's name wins."""
    if is_group(to) or _is_agent(view, to):
        return to, None
    if agent := _agent_of(view, to):
        return agent, to
    for at in (at for at, character in enumerate(to) if character == "/"):
        if _agent_of(view, to[at + 1 :]) == to[:at]:
            return to[:at], to[at + 1 :]
    return to, None


def doubt(view: View, message: Message) -> str | None:
    """Why a message that was just sent may not be read, if there is a reason."""
    to, run = message.to, message.to_run
    if run:
        found = view.query(_FILED, ("run", run, view.position))
        if not found or found[0][0] > view.now.timestamp():
            return None
        return visible(
            f"The run {name(run)} is over, so the message waits for any run of {name(to)}."
        )
    if is_group(to):
        if view.query(f"{_GROUPS} AND name = ?2 LIMIT 1", (view.position, to)):
            return None
        said = f"Nobody is in the group {name(to)}. The message waits for whoever joins it."
    elif _is_agent(view, to):
        return None
    else:
        said = f"No agent or run on this board is called {name(to)}. "
        said += "The message waits for an agent of that name."
    close = _closest(view, to)
    return visible(said + (f" Did you mean {' or '.join(map(name, close))}?" if close else ""))


def _is_agent(view: View, agent: str) -> bool:
    """Whether it has written, been admitted, or been subscribed to events."""
    return bool(
        view.query(_WROTE, [agent])
        or any(view.query(_FILED, (kind, agent, view.position)) for kind in _AGENTS_KINDS)
    )


def _agent_of(view: View, run: str) -> str | None:
    if started := view.query(_FILED, ("run", run, view.position)):
        return view.events_at([started[0][1]])[0].agent
    wrote = view.query(_IN_RUN, [run])
    return wrote[0][0] if wrote else None


def _closest(view: View, to: str) -> list[str]:
    rows = [
        *view.query(_AGENTS),
        *view.query(f"SELECT DISTINCT name FROM ({_GROUPS}) LIMIT {WINDOW}", [view.position]),
        *view.query(_RUNS, (view.position, view.now.timestamp())),
    ]
    known = {row[0].casefold(): row[0] for row in rows}
    wanted = [to.split("/", 1)[-1], to]
    close = [each for part in wanted for each in get_close_matches(part.casefold(), known)]
    return [known[each] for each in dict.fromkeys(close)][:3]
