"""Running a caller's query, and explaining its errors.

A result is copied into a temporary table before it is returned. A streamed result could fail at a
later row, or lose a segment to a merge or an erasure before the caller had read it.
"""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import duckdb

from blackboard.common.errors import Invalid

from . import sqlgen

Params = Sequence[Any] | Mapping[str, Any] | None
_READS = {"SELECT", "EXPLAIN", "PRAGMA", "MULTI"}
_ROWS_AT_ONCE = 10_000
_NOT_FROM_JSON = re.compile(r"JSON[\[,)]|(TUPLE|UNION)\(")
_NESTED = ("array", "list", "map", "struct")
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
    added = 1
    try:
        try:
            cursor.execute(_KEEP + query, params)
        # EXPLAIN and the like cannot fill a table, so they run directly.
        except duckdb.ParserException:
            added = 0
            return cursor.execute(query, params)
        stored = [row[0] for row in cursor.execute("DESCRIBE _result").fetchall()]
        names = stored
        # A table adds a number to a repeated column name, so get the original names back.
        if any(map(_NUMBERED.search, stored)):
            names = _own_names(cursor, query, params) or stored
        columns = (f"#{n} AS {_quoted(name)}" for n, name in enumerate(names, 1))
        return cursor.execute(f"SELECT {', '.join(columns)} FROM _result")
    except duckdb.Error as error:
        said = _LINE.sub(lambda line: f"LINE {int(line[1]) - added}:", str(error))
        raise _refused(said.partition("\nLINE 0:")[0]) from error


def held_here(result: Any) -> duckdb.DuckDBPyConnection:
    """A thin client's rows, with their types, as `run` would have left them. A cursor stays."""
    if isinstance(result, duckdb.DuckDBPyConnection):
        return result
    cursor = duckdb.connect(config={"temp_directory": "", "autoinstall_known_extensions": False})
    types = [cursor.sqltype(column[1]) for column in result.description]
    columns = ", ".join(f"c{number} {kind}" for number, kind in enumerate(types))
    cursor.execute(f"CREATE TEMP TABLE _result ({columns})")
    if any(_NOT_FROM_JSON.search(str(kind)) for kind in types):
        for rows in iter(lambda: result.fetchmany(_ROWS_AT_ONCE), []):
            cursor.executemany(f"INSERT INTO _result VALUES ({', '.join('?' * len(types))})", rows)
        return cursor.execute("FROM _result")
    # Rows go in as one JSON text, since DuckDB takes Python's values slowly, one at a time.
    arrows = ["->" if kind.id in _NESTED else "->>" for kind in types]
    cells = ", ".join(f"(row{arrows[n]}{n})::{kind}" for n, kind in enumerate(types))
    insert = f"INSERT INTO _result SELECT {cells} FROM (SELECT unnest(?::JSON::JSON[]) AS row)"
    while rows := result.fetchmany(_ROWS_AT_ONCE):
        cursor.execute(insert, [json.dumps(_castable(rows))])
    return cursor.execute("FROM _result")


def _castable(cell: object) -> object:
    """In JSON's types, with each value as the text that DuckDB reads it from."""
    match cell:
        case None:
            return None
        case list() | tuple():
            return [*map(_castable, cell)]
        case dict():
            return {_castable(key): _castable(value) for key, value in cell.items()}
        case bytes():
            return "".join(f"\\x{byte:02X}" for byte in cell)
        case timedelta():
            return f"{cell.days} days {cell.seconds} seconds {cell.microseconds} microseconds"
    return str(cell)


def write_parquet(
    result: duckdb.DuckDBPyConnection, names: Sequence[str], path: Path, limit: int | None
) -> None:
    """Write what `run` gave, with its types, under these names."""
    # DuckDB would write a sum of integers as a float, and lose digits.
    casts = ["::DECIMAL(38, 0)" * (str(each[1]) == "HUGEINT") for each in result.description or ()]
    columns = ", ".join(f"#{n + 1}{casts[n]} AS {_quoted(name)}" for n, name in enumerate(names))
    rows = f"SELECT {columns} FROM _result LIMIT {'ALL' if limit is None else limit}"
    try:
        result.execute(f"COPY ({rows}) TO {sqlgen.text(path)} (FORMAT parquet)")
    except duckdb.CatalogException as error:
        raise Invalid("Only a SELECT can be written as Parquet.", "Choose CSV or JSON.") from error


def _own_names(cursor: duckdb.DuckDBPyConnection, query: str, params: Params) -> list[str]:
    try:
        return [row[0] for row in cursor.execute(f"DESCRIBE {query}", params).fetchall()]
    except duckdb.Error:
        return []


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _refused(said: str) -> Invalid:
    return Invalid(said.strip()[:2000], "Correct the query; `tables` lists what it can read.")
