"""Saving a query's result as a Parquet file, with its exact types."""

import json
import re
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import duckdb

from blackboard.common.errors import Invalid

from . import sqlgen

_ROWS_AT_ONCE = 10_000
_NOT_FROM_JSON = re.compile(r"JSON[\[,)]|(TUPLE|UNION)\(")
_NESTED = ("array", "list", "map", "struct")


def write_parquet(result: Any, names: Sequence[str], path: Path, limit: int | None) -> None:
    """Write the result of `board.sql` under these column names."""
    cursor = result if isinstance(result, duckdb.DuckDBPyConnection) else _in_duckdb(result)
    # DuckDB would write a sum of integers as a float, and lose digits.
    casts = ["::DECIMAL(38, 0)" * (str(each[1]) == "HUGEINT") for each in cursor.description or ()]
    columns = ", ".join(
        f"#{n + 1}{casts[n]} AS {sqlgen.quoted(name)}" for n, name in enumerate(names)
    )
    rows = f"SELECT {columns} FROM _result LIMIT {'ALL' if limit is None else limit}"
    try:
        cursor.execute(f"COPY ({rows}) TO {sqlgen.text(path)} (FORMAT parquet)")
    except duckdb.CatalogException as error:
        raise Invalid("Only a SELECT can be written as Parquet.", "Choose CSV or JSON.") from error


def _in_duckdb(result: Any) -> duckdb.DuckDBPyConnection:
    """Put a thin client's rows in the table `_result`, where `statements.run` leaves a query's."""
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
    """A cell in JSON's types, with each value as text that DuckDB can cast back."""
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
