"""Defining read models in a DuckDB connection. Each is defined completely or not at all."""

from collections.abc import Callable, Mapping
from datetime import datetime

import duckdb

from . import sqlgen
from .definitions import Broken, Column, Projection, StoredTable, first_line
from .registry import words


def define(
    connection: duckdb.DuckDBPyConnection,
    needed: Mapping[Projection, set[str]],
    stored: Callable[[StoredTable], str],
    *,
    temporary: bool,
    commented: bool,
    created: Callable[[str], object] = lambda statements: None,
    now: datetime | None = None,
) -> dict[Projection, str]:
    """Create the needed views and macros. Returns why each read model that failed did so.

    `stored` returns the SQL for a table's stored rows. `created` is called with each piece of SQL
    that succeeds. Without `now`, a column that depends on the time uses the time of each query.
    """
    present = f"{sqlgen.text(now.isoformat())}::TIMESTAMPTZ" if now else "now()"
    problems: dict[Projection, str] = {}
    defined: set[str] = set()

    def create(projection: Projection, bodies: Mapping[str, str]) -> None:
        names = list(filter(needed[projection].__contains__, projection.names))
        statements = ";".join(f"CREATE {'TEMP ' * temporary}{bodies[n]}" for n in names)
        connection.begin()
        try:
            connection.execute(statements)
            if commented:
                known = list(
                    projection.columns
                    if isinstance(projection, StoredTable)
                    else columns(connection, projection)
                )
                said = (each for n in names for each in sqlgen.comments(projection, n, known))
                connection.execute(";".join(said))
        except duckdb.Error:
            connection.rollback()
            raise
        connection.commit()
        created(statements)
        defined.update(needed[projection])

    pending = list(needed)
    while pending:  # a view may depend on one that is defined later
        before = len(defined)
        for projection in pending:
            try:
                if isinstance(projection, StoredTable):
                    create(projection, sqlgen.table_names(projection, stored(projection), present))
                else:
                    beneath = sorted(w for w in words(projection.query) if f"{w}_at" in defined)
                    create(projection, sqlgen.view_names(projection, beneath))
                problems.pop(projection, None)
            except duckdb.TransactionException as error:  # the disk's fault, not the model's
                raise OSError(str(error)) from error
            except (Broken, duckdb.Error) as error:
                problems[projection] = first_line(error)
        pending = [p for p in problems if not isinstance(p, StoredTable) and len(defined) > before]
    return problems


def columns(connection: duckdb.DuckDBPyConnection, projection: Projection) -> list[Column]:
    """The columns of a read model that has been defined, with the types that DuckDB gives them."""
    if isinstance(projection, StoredTable):
        meanings: Mapping[str, str] = {each.name: each.description for each in projection.columns}
    else:
        meanings = projection.meanings
    found = connection.execute(f'DESCRIBE "{projection.name}"').fetchall()
    return [Column(name, type, meanings.get(name, "")) for name, type, *_ in found]
