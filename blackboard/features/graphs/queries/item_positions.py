"""Which of a store's items are live, expired or gone, without decoding any of them."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime

from blackboard.kernel.index.tables import COMMONEST_TYPE, ERASED
from blackboard.kernel.index.view import View

# Stored times lack their fraction when it is 0. Without the Z, they sort as text all the same.
_HAS_EXPIRED = "coalesce(rtrim(json_extract(CAST(changes AS TEXT), '$.expires_at'), 'Z') <= ?3, 0)"
_UNDER = f"""SELECT origin FROM versions INDEXED BY versions_by_slot
    WHERE kind = 'graph_item' AND slot >= ?1 AND slot < ?1 || '~'
    AND valid_from <= ?2 AND valid_to > ?2 AND {_HAS_EXPIRED} = ?4 ORDER BY rank, origin"""
_AMONG = """SELECT origin FROM versions INDEXED BY versions_by_origin
    WHERE origin IN (SELECT value FROM json_each(?3)) AND kind = 'graph_item'
    AND slot >= ?1 AND slot < ?1 || '~' AND valid_from <= ?2 AND valid_to > ?2 ORDER BY rank"""
_REMOVED = """SELECT origin FROM versions
    WHERE kind = 'graph_item' AND valid_from > ? AND valid_from <= ? AND slot IS NULL"""
_ERASED = f"""SELECT position FROM events INDEXED BY events_by_type
    WHERE type != '{COMMONEST_TYPE}' AND type = 'graph.item_put' AND fate = {ERASED}"""


def unexpired(view: View, prefix: str, now: datetime) -> list[int]:
    """The items whose slot has this prefix, oldest first. Erased ones are among them."""
    return _under(view, prefix, now, have_expired=False)


def among(view: View, prefix: str, positions: Iterable[int]) -> list[int]:
    """Those of the positions at which a current item with this prefix was put."""
    rows = view.query(_AMONG, (prefix, view.position, json.dumps([*positions])))
    return [origin for (origin,) in rows]


def expired(view: View) -> list[int]:
    return _under(view, "", view.now, have_expired=True)


def removed(view: View, after: int) -> list[int]:
    """The items that have been deleted or replaced since a position."""
    return [origin for (origin,) in view.query(_REMOVED, (after, view.position))]


def erased(view: View) -> list[int]:
    return [position for (position,) in view.query(_ERASED)]


def trimmed(view: View, after: int, items: Iterable[int]) -> list[int]:
    """Those of the items that a trim has taken, if there has been one since a position."""
    if view.trimmed_at() <= after:
        return []
    sql = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT position FROM events)"
    return [position for (position,) in view.query(sql, [json.dumps([*items])])]


def _under(view: View, prefix: str, now: datetime, *, have_expired: bool) -> list[int]:
    time = now.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")
    return [origin for (origin,) in view.query(_UNDER, (prefix, view.position, time, have_expired))]
