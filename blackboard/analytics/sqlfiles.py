"""Reading `.sql` files, and the read models that they define."""

import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import duckdb

from blackboard.common import textfiles
from blackboard.common.errors import Invalid

from . import sqlgen
from .definitions import EVENTS, Column, Projection, SqlView, StoredTable, first_line
from .projector import connect

MAX_FILE_BYTES = 16 * 2**20
_TABLE = ".table"
_MEANING = re.compile(r"([a-z][a-z0-9_]*):\s+(.+)")
_OPENING = re.compile(r"(?:\s*--.*)*")


def read(path: Path) -> str:
    return textfiles.read(path, MAX_FILE_BYTES, "Name a file of SQL.").rstrip()


def name_of(path: Path) -> str:
    return path.stem.lower().removesuffix(_TABLE)


def projection(path: Path) -> Projection:
    """`NAME.sql` is a view, and `NAME.table.sql` a table.

    The opening comment describes it, except that a line `-- column: meaning` describes a column.
    """
    text = read(path)
    query = _OPENING.sub("", text, count=1)
    said, meanings = [], {}
    for line in text.removesuffix(query).splitlines():
        if meaning := _MEANING.fullmatch(line := line.strip("- \t")):
            meanings[meaning[1]] = meaning[2]
        elif line:
            said.append(line)
    name, description, query = name_of(path), " ".join(said), query.strip()
    if not path.stem.lower().endswith(_TABLE):
        return SqlView(name, description, query, meanings)
    columns = _columns(query, meanings)
    return StoredTable(name, description, columns, query, append_only=True, revision=query)


def _columns(query: str, meanings: Mapping[str, str]) -> list[Column]:
    """The query's columns, found by describing it in a database that has only `events`."""
    with closing(connect(threads=1, enable_external_access=False)) as database:
        database.execute(f"CREATE VIEW events AS {sqlgen.events(sqlgen.versions(EVENTS, [], 0))}")
        try:
            found = database.execute(f"DESCRIBE FROM query({sqlgen.text(query)})").fetchall()
        except (duckdb.CatalogException, duckdb.PermissionException) as error:
            hint = "A table's query reads `events` alone; a view reads more."
            raise Invalid(first_line(error), hint) from None
    if "position" not in [name for name, *_ in found]:
        raise Invalid("It has no column `position`.", "Select the position of each row's event.")
    return [Column(name, type, meanings.get(name, "")) for name, type, *_ in found]
