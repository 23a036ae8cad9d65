"""Finding requests for a verdict, and noticing that one is settled."""

import json
from collections.abc import Iterator, Sequence
from functools import partial

from blackboard.kernel.index.changes import Interest, Marks, Source, changed
from blackboard.kernel.index.recent import AUTHOR, FACTS, found, in_slot
from blackboard.kernel.index.selections import Selection, field
from blackboard.kernel.index.view import View

from .model import PENDING, Approval

_PENDING = f"'{PENDING}'"
_APPROVER = f"json_extract({FACTS}, '$.approver')"
_TO_ANSWER = f"""({_APPROVER} = ?4
    OR {_APPROVER} IN (SELECT value FROM json_each(?5)) AND {AUTHOR} != ?4)"""
"""Whether a request is for the agent ?4, whose groups are ?5."""
_LISTED = f"""SELECT origin FROM versions
    WHERE kind = 'approval' AND valid_from <= ?1 AND valid_to > ?1 AND (?4 IS NULL OR {_TO_ANSWER})
    AND (?3 IS NULL OR ?3 = iif(slot = '{PENDING}' AND rank <= ?2, 'expired', slot))
    ORDER BY origin"""
_LISTED_PENDING = _LISTED.replace(
    "WHERE", f"INDEXED BY versions_by_slot WHERE slot = {_PENDING} AND", 1
)
"""The same query, for pending requests alone. It does not read the settled ones."""


def listed(
    view: View, status: str | None, approver: str | None, groups: Sequence[str]
) -> Selection[Approval]:
    args = [view.position, view.now.timestamp(), status, approver, json.dumps(groups)]
    sql = _LISTED_PENDING if status == PENDING else _LISTED
    return Selection(view, sql, args, partial(view.records_at, Approval))


def asked_by(view: View, agent: str, most: int) -> list[Approval]:
    """The pending requests that an agent has made, those that lapse soonest first."""
    return _pending(view, f"{AUTHOR} = ?4", most, agent)


def asked_of(
    view: View, agent: str, groups: Sequence[str], most: int, after: int = 0
) -> list[Approval]:
    """The pending requests for an agent or its groups, those that lapse soonest first."""
    return _pending(view, f"origin > ?6 AND {_TO_ANSWER}", most, agent, json.dumps(groups), after)


def _pending(view: View, test: str, most: int, *args: object) -> list[Approval]:
    waiting = in_slot(_PENDING, f"rank > ?3 AND {test}")
    sql = f"{waiting} ORDER BY 2, 1 LIMIT {most}"
    return found(view, Approval, sql, view.now.timestamp(), *args)


def _settled_approvals(before: View, view: View) -> Iterator[Marks]:
    """For each newly settled request, every prefix of its id and of its subject's."""
    columns = f"(SELECT id FROM events WHERE position = origin), {field('subject')}"
    for ids in changed(_APPROVALS, before, view, columns, f"slot != '{PENDING}'"):
        yield frozenset(id[: end + 1] for id in ids for end in range(len(id)))


def verdict_on(ref: str) -> Interest:
    """Wakes a wait when a request is settled. `ref` is a prefix of its id or its subject's."""
    return Interest(_APPROVALS, frozenset({frozenset({ref})}))


_APPROVALS = Source(_settled_approvals, "approval", (PENDING,))


def waiting(view: View, agent: str, groups: Sequence[str]) -> tuple[list[int], list[int]]:
    """The positions of the pending requests, in order: those for this agent, and the rest."""
    sql = f"SELECT origin, {_TO_ANSWER} FROM ({in_slot(_PENDING, 'rank > ?3')}) ORDER BY 1"
    args = (Approval._KIND, view.position, view.now.timestamp(), agent, json.dumps(groups))
    rows = view.query(sql, args)
    return [at for at, is_own in rows if is_own], [at for at, is_own in rows if not is_own]


def ended(view: View, before: int, most: int) -> list[tuple[int, int]]:
    """The settled and expired requests, latest first, as positions: last change, then origin."""
    sql = f"""SELECT valid_from, origin FROM versions
        WHERE kind = 'approval' AND valid_from < min(?3, ?1 + 1) AND valid_to > ?1
        AND (+slot != {_PENDING} OR rank <= ?2) ORDER BY valid_from DESC LIMIT ?4"""
    return view.query(sql, (view.position, view.now.timestamp(), before, most))
