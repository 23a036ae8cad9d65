"""Running a caller's query, and explaining its errors.

A result is copied into a temporary table before it is returned. A streamed result could fail at a
later row, or lose a segment to a merge or an erasure before the caller had read it.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb

from blackboard.common.errors import Invalid

from . import sqlgen

Params = Sequence[Any] | Mapping[str, Any] | None
_READS = {"SELECT", "EXPLAIN", "PRAGMA", "MULTI"}
_KEEP = "CREATE TEMP TABLE _result AS\n"
_SHOW = re.compile(r"\s*(show\s+(?:all\s+)?tables)[\s;]*", re.IGNORECASE)
_NUMBERED = re.compile(r"[_:]\d+$")
_LINE = re.compile(r"^LINE (\d+):", re.MULTILINE)


def check_reads(cursor: duckdb.DuckDBPyConnection, query: str) -> None:
    try:
        kinds = [statement.type.name for statement in cursor.extract_statements(query)]
    except duckdb.Error as error:
        raise _refused(str(error)) from error
    if len(kinds) != 1:
        raise Invalid(f"This is {len(kinds)} statements.", "Give one query at a time.")
    if kinds[0] not in _READS:
        raise Invalid(
            f"`sql` only reads, and this is a statement of the kind {kinds[0]}.",
            "Give a SELECT. To do more, open the catalog that `snapshot` gives in DuckDB.",
        )


def without_our_tables(query: str) -> str:
    """Keep our temporary tables out of SHOW TABLES."""
    listing = _SHOW.fullmatch(query)
    return f"FROM ({listing[1]}) WHERE NOT starts_with(name, '_')" if listing else query


def run(cursor: duckdb.DuckDBPyConnection, query: str, params: Params) -> duckdb.DuckDBPyConnection:
    query = without_our_tables(query)
    added_lines = 1  # `_KEEP` shifts the line numbers in DuckDB's errors
    try:
        try:
            cursor.execute(_KEEP + query, params)
        # EXPLAIN and the like cannot fill a table, so they run directly.
        except duckdb.ParserException:
            added_lines = 0
            return cursor.execute(query, params)
        stored = [row[0] for row in cursor.execute("DESCRIBE _result").fetchall()]
        names = stored
        # A table adds a number to a repeated column name, so get the original names back.
        if any(map(_NUMBERED.search, stored)):
            names = _own_names(cursor, query, params) or stored
        columns = (f"#{n} AS {sqlgen.quoted(name)}" for n, name in enumerate(names, 1))
        return cursor.execute(f"SELECT {', '.join(columns)} FROM _result")
    except duckdb.Error as error:
        said = _LINE.sub(lambda line: f"LINE {int(line[1]) - added_lines}:", str(error))
        raise _refused(said.partition("\nLINE 0:")[0]) from error


def _own_names(cursor: duckdb.DuckDBPyConnection, query: str, params: Params) -> list[str]:
    try:
        return [row[0] for row in cursor.execute(f"DESCRIBE {query}", params).fetchall()]
    except duckdb.Error:
        return []


def _refused(said: str) -> Invalid:
    return Invalid(said.strip()[:2000], "Correct the query; `tables` lists what it can read.")
