"""Pieces of SQL for finding the latest few records, without reading or counting the rest."""

from blackboard.kernel.model.rules import R

from .lifetimes import since_replaced
from .tables import OPEN
from .view import View

WINDOW = 1000
"""How many rows a search may read when no index can find the ones that it wants."""
VALID = "kind = ?1 AND valid_from <= ?2 AND valid_to > ?2"
_BY_SLOT = "FROM versions INDEXED BY versions_by_slot"
AUTHOR = "(SELECT author FROM commits WHERE last >= origin ORDER BY last LIMIT 1)"
FACTS = "(SELECT CAST(facts AS TEXT) FROM events WHERE position = origin)"


def found(view: View, kind: type[R], sql: str, *args: object) -> list[R]:
    """The records whose origins a query gives. In it, ?1 is the kind and ?2 the position."""
    rows = view.query(sql, (kind._KIND, view.position, *args))
    return view.records_at(kind, [row[0] for row in rows])


def in_slot(slot: str, test: str) -> str:
    """SQL for the origins and ranks in a slot. They come in index order, so a LIMIT is cheap."""
    filed = f"kind = ?1 AND slot = {slot}"
    return f"""SELECT origin, rank {_BY_SLOT}
        WHERE {filed} AND valid_from <= ?2 AND valid_to = {OPEN} AND {test}
        UNION ALL SELECT origin, rank {since_replaced(filed, "?2")} AND {test}"""


def latest(view: View, kind: type[R], slot: str, most: int) -> tuple[list[R], bool]:
    """The last records in a slot, in order, and whether any come before them."""
    sql = f"{in_slot('?3', 'TRUE')} ORDER BY 2 DESC, 1 DESC LIMIT {most + 1}"
    last = found(view, kind, sql, slot)
    return last[:most][::-1], len(last) > most
