"""Keeping the chains that may still grow, since their limits count what came before."""

import json
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from blackboard.features.agenda.model.breakers import CASCADE, ChainAllowance
from blackboard.features.agenda.model.cascade_breaker import LONG_CHAIN
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.agenda.model.webhooks import WEBHOOK_PREFIX
from blackboard.features.agenda.queries.chain_list import TAKES
from blackboard.features.agenda.queries.triggers import positions_of
from blackboard.kernel.index.tables import OPEN
from blackboard.kernel.index.trimming.plan import Plan

WHOLE = 1000
"""A live chain keeps this many of its old events, so most stay whole."""
_LIVE = f"""SELECT coalesce(c.root, e.id) FROM json_each(?1) f
        CROSS JOIN events e ON e.position = f.value CROSS JOIN commits c ON c.last = e.last
        WHERE c.root IS NOT NULL OR e.position <= ?2
    UNION SELECT root FROM commits NOT INDEXED WHERE last > ?2 AND root IS NOT NULL
    UNION SELECT substr(slot, length('{CASCADE}:') + 1) FROM versions
        WHERE kind = 'breaker' AND slot GLOB '{CASCADE}:*' AND valid_to = {OPEN}"""
_MEMBERS = """SELECT c.root, e.position, e.bookkeeping, c.depth, c.cause FROM json_each(?1) r
    CROSS JOIN commits c INDEXED BY commits_by_root ON c.root = r.value AND c.last <= ?2
    CROSS JOIN events e ON e.position BETWEEN c.first AND c.last ORDER BY 1, 2 DESC"""
_GIVEN_TO = f"""SELECT origin FROM json_each(?) f CROSS JOIN events e ON e.position = f.value
    CROSS JOIN links INDEXED BY links_by_target ON {TAKES} AND target = e.id"""
_ALLOWANCES = """SELECT origin FROM json_each(?1) r CROSS JOIN versions INDEXED BY versions_by_slot
    ON kind = ?2 AND slot = r.value"""


class _Member(NamedTuple):
    root: str
    position: int
    is_bookkeeping: bool
    depth: int
    cause: str


def keep(plan: Plan, subscriptions: Sequence[Subscription], unfinished: Collection[int]) -> None:
    """Keep the live chains: those with an `unfinished` event, a recent one, or an open breaker."""
    view = plan.view
    roots = [id for (id,) in view.query(_LIVE, (json.dumps([*unfinished]), plan.through))]
    kept, listed = positions_of(view, roots), json.dumps(roots)
    found = map(_Member._make, view.query(_MEMBERS, (listed, plan.through)))
    for _, group in groupby(found, key=lambda member: member.root):
        members = [*group]
        kept += [member.position for member in members[:WHOLE]]
        if len(members) > WHOLE:
            _keep_counted(plan, subscriptions, members)
    plan.hold(kept)
    plan.hold(origin for (origin,) in view.query(_GIVEN_TO, [json.dumps(kept)]))
    plan.hold(origin for (origin,) in view.query(_ALLOWANCES, (listed, ChainAllowance._KIND)))


def _keep_counted(plan: Plan, subscriptions: Sequence[Subscription], chain: list[_Member]) -> None:
    """Keep as many of a large chain's newest events as any `max_events` could count."""
    allowance = plan.view.occupant(ChainAllowance, chain[0].root)
    resets, merged = (allowance.resets, allowance.merged) if allowance else (0, 0)
    limited = [each for each in subscriptions if not each.name.startswith(WEBHOOK_PREFIX)]
    most = max((s.max_events * (1 + resets) + merged * s.max_depth for s in limited), default=0)
    counted = [member for member in chain if not member.is_bookkeeping]
    carried = [member for member in counted if not member.depth]
    plan.hold(member.position for member in [*carried, *counted[: most * (1 + len(carried))]])
    # Whether a short path is a loop is judged by its authors.
    near = {member.cause for member in counted if member.depth < LONG_CHAIN}
    sql = "SELECT id, position FROM events WHERE id IN (SELECT value FROM json_each(?))"
    causes = dict(plan.view.query(sql, [json.dumps([*near])]))
    plan.tie((each.position, causes[each.cause]) for each in counted if each.cause in causes)
