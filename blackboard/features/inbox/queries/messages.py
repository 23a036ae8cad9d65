"""Lists of messages."""

from functools import partial

from blackboard.features.inbox.model import Message, groups
from blackboard.kernel.index.recent import FACTS
from blackboard.kernel.index.selections import Selection, slot
from blackboard.kernel.index.tables import OPEN
from blackboard.kernel.index.view import View

_FILED = """SELECT origin, valid_from, rank FROM versions INDEXED BY versions_by_slot
    WHERE kind = 'message' AND slot = ?{} AND valid_from <= ?1"""
_SENDER = "(SELECT author FROM commits WHERE last >= f.origin ORDER BY last LIMIT 1)"
_READERS = """SELECT value FROM versions v, json_each(CAST(v.changes AS TEXT), '$.acknowledged_by')
    WHERE v.kind = 'message' AND v.valid_from = f.valid_from AND v.origin = f.origin"""
_FOR_THIS_RUN = f"""NOT EXISTS (SELECT 1 FROM (
        SELECT json_extract(CAST(changes AS TEXT), '$.to_run') AS run,
            json_extract({FACTS}, '$.to_run') IS NOT NULL AS named
        FROM versions WHERE kind = 'message' AND valid_from = f.origin AND origin = f.origin) m
    WHERE m.run IS NOT NULL AND m.run IS NOT ?3 AND (named OR ?3 IS NOT NULL) AND coalesce((
        SELECT rank > ?4 FROM versions INDEXED BY versions_by_slot WHERE kind = 'run'
        AND slot = m.run AND valid_to > ?1 AND valid_from <= ?1
        ORDER BY valid_to LIMIT 1), named))"""
"""Leaves out messages for a run other than ?3, unless that run is over at the time ?4.

`named` means that the sender chose the run. Otherwise the message is a reply, which a reader in no
run still gets. So does any run, if the run that the reply is for was never begun with `runs start`.
"""
_UNTOLD = f"""SELECT origin FROM (
        SELECT origin FROM versions INDEXED BY versions_by_slot WHERE kind = 'message' AND slot = ?5
            AND valid_to = {OPEN} AND rank = 0 AND origin > ?6 AND origin <= ?1
        UNION SELECT origin FROM versions INDEXED BY versions_by_slot
            WHERE kind = 'message' AND slot = ?5 AND valid_to > min(max(?6, ?7), ?1)
            AND valid_to < {OPEN} AND origin > ?6 AND origin <= ?1
        ORDER BY 1) f
    WHERE NOT EXISTS (SELECT 1 FROM versions v INDEXED BY versions_by_origin
        WHERE v.origin = f.origin AND v.kind = 'message' AND v.valid_from <= ?1 AND (
            SELECT author = ?2 AND (run IS ?3 OR (run IS NULL OR f.origin <= ?7)
                AND (v.valid_from > v.origin OR ?5 != ?2))
            FROM commits WHERE last >= v.valid_from ORDER BY last LIMIT 1))
    AND {_FOR_THIS_RUN} ORDER BY 1 LIMIT ?8"""


def waiting(view: View, agent: str, run: str | None, *, window: int = -1) -> Selection[Message]:
    """The messages for an agent in this run that it has not acknowledged, oldest first.

    With `window`, only that many of the newest are read, for the agent and for each of its groups.
    """
    addresses = list(dict.fromkeys([agent, *groups(view, agent)]))
    parts = [
        f"SELECT * FROM ({filed} AND valid_to = {OPEN} UNION ALL"
        f" {filed} AND valid_to > ?1 AND valid_to < {OPEN} ORDER BY 3 DESC, 1 DESC LIMIT {window})"
        for filed in map(_FILED.format, [2, *range(5, len(addresses) + 4)])
    ]
    direct, shared = parts[0], " UNION ALL ".join(parts[1:])
    sql = f"SELECT origin FROM ({direct}) f WHERE ?2 NOT IN ({_READERS}) AND {_FOR_THIS_RUN}"
    if shared:
        sql += (
            f" UNION ALL SELECT origin FROM ({shared}) f"
            f" WHERE {_SENDER} != ?2 AND ?2 NOT IN ({_READERS})"
        )
    args = [view.position, agent, run, view.now.timestamp(), *addresses[1:]]
    return Selection(view, f"{sql} ORDER BY 1", args, partial(view.records_at, Message))


def untold(
    view: View, agent: str, run: str, address: str, after: int, began: int, most: int
) -> list[int]:
    """The positions of the first messages to an address, after a position, that are news to a run.

    A message sent since the run `began` is news even if another run of the agent acknowledged it,
    or sent it to a group. A message that this run sent or acknowledged is never news.
    """
    args = (view.position, agent, run, view.now.timestamp(), address, after, began, most)
    return [row[0] for row in view.query(_UNTOLD, args)]


def beyond(view: View, address: str, window: int) -> bool:
    """Whether more than `window` messages are addressed to this agent or group."""
    return bool(slot(view, Message, address).positions(window, 1))


def thread(view: View, first: Message) -> Selection[Message]:
    """A message and all the replies in its thread."""
    sql = """SELECT ?1 UNION ALL SELECT origin FROM links INDEXED BY links_by_target
        WHERE relation = 'thread' AND target = ?3 AND origin > ?1 AND origin <= ?2 ORDER BY 1"""
    args = (first.position, view.position, first.id)
    return Selection(view, sql, args, partial(view.records_at, Message))
