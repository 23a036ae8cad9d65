"""Pieces of SQL that several of the agenda's queries share."""

from typing import Any

from blackboard.kernel.index.tables import COMMONEST_TYPE
from blackboard.kernel.index.view import View

IN_TYPE_INDEX = f"type != '{COMMONEST_TYPE}'"
"""`events_by_type` leaves this type out, so SQLite uses that index only if a query does too."""
OF_TYPE = f"events INDEXED BY events_by_type WHERE type = ?1 AND {IN_TYPE_INDEX}"
"""The events of the type ?1. It goes after FROM."""
FACT = "json_extract(CAST({}.facts AS TEXT), '$.{}')".format
"""`FACT("e", "team")` is that fact of the event `e`."""
CHANGE = "json_extract(CAST({}.changes AS TEXT), '$.{}')".format
"""`CHANGE("v", "cost")` is that field of the version `v`, or NULL if `evolve` never set it."""


def column(view: View, sql: str, *args: object) -> list[Any]:
    """The values of a query that selects one column."""
    return [value for (value,) in view.query(sql, args)]
