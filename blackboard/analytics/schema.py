"""Giving read models their names in one DuckDB connection. Each is defined whole or not at all."""

from collections.abc import Callable, Mapping

import duckdb

from . import dialect
from .definitions import Projection, Table
from .projector import Broken
from .registry import words


def define(
    connection: duckdb.DuckDBPyConnection,
    needed: Mapping[Projection, set[str]],
    stored: Callable[[Table], str],
    *,
    temporary: bool,
    commented: bool,
) -> dict[Projection, str]:
    """Create the needed names, and say why any read model was left out.

    `stored` gives the SQL for a table's stored rows.
    """
    problems: dict[Projection, str] = {}
    defined: set[str] = set()

    def create(projection: Projection, bodies: Mapping[str, str]) -> None:
        statements = []
        for name in filter(needed[projection].__contains__, projection.names):
            statements.append(f"CREATE {'TEMP ' * temporary}{bodies[name]}")
            statements += dialect.comments(projection, name) if commented else []
        connection.begin()
        try:
            connection.execute(";".join(statements))
        except duckdb.Error:
            connection.rollback()
            raise
        connection.commit()
        defined.update(needed[projection])

    pending = list(needed)
    while pending:  # a view may stand on one that comes later
        before = len(defined)
        for projection in pending:
            try:
                if isinstance(projection, Table):
                    create(projection, dialect.table_names(projection, stored(projection)))
                else:
                    beneath = sorted(w for w in words(projection.query) if f"{w}_at" in defined)
                    create(projection, dialect.view_names(projection, beneath))
                problems.pop(projection, None)
            except duckdb.TransactionException as error:  # the disk's fault, not the model's
                raise OSError(str(error)) from error
            except (Broken, duckdb.Error) as error:
                problems[projection] = str(error).partition("\n")[0]
        pending = [p for p in problems if not isinstance(p, Table) and len(defined) > before]
    return problems
