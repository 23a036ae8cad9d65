"""The process that runs one untrusted query. It reads a job from stdin and answers on stdout.

It is run by its path and imports nothing from the package, so that it starts quickly. There are two
independent protections: the query may name only harmless table functions, and DuckDB may open only
the job's folder and files. A resource limit also makes every write to a file fail.
"""

import glob
import json
import math
import resource
import signal
import sys
from contextlib import suppress
from datetime import timedelta
from typing import Any

import duckdb

_HARMLESS = {"range", "generate_series", "unnest", "json_each", "json_tree"} | {
    f"duckdb_{each}" for each in ("columns", "tables", "views")
}


class Refused(Exception):
    """The query uses something that the sandbox does not allow."""


def _confine(job: dict[str, Any]) -> duckdb.DuckDBPyConnection:
    signal.alarm(math.ceil(job["seconds"]) + 1)  # in case the parent dies first
    # DuckDB's own limit does not count all that it allocates.
    limits = {"FSIZE": 0, "CORE": 0, "DATA": 3 * job["memory_bytes"]}
    for name, most in limits.items():
        with suppress(ValueError, OSError):
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))
    database = duckdb.connect(config={**job["settings"], "threads": 2, "temp_directory": ""})
    folders = [job["folder"], glob.escape(job["folder"])]
    database.execute("SET allowed_directories = $1", [folders])
    if files := job["files"]:
        database.execute("SET allowed_paths = $1", [[*files, *map(glob.escape, files)]])
    database.execute(
        f"SET memory_limit = '{job['memory_bytes']}B'; SET TimeZone = 'UTC';"
        " SET enable_progress_bar = false; SET enable_external_access = false;"
        " SET lock_configuration = true"
    )
    return database


def _check(database: duckdb.DuckDBPyConnection, query: str, macros: list[str]) -> None:
    [(text,)] = database.execute("SELECT json_serialize_sql($1::VARCHAR)", [query]).fetchall()
    allowed = _HARMLESS.union(macros)

    def visit(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("type") == "TABLE_FUNCTION":
            name = str(node["function"].get("function_name")).lower()
            if name not in allowed:
                raise Refused(f"The table function {name} is not allowed here.")
        return node

    tree = json.loads(text, object_hook=visit)
    if tree["error"] and tree["error_type"] == "parser":
        raise Refused(f"Parser Error: {tree['error_message']}")
    if tree["error"] or len(tree["statements"]) != 1:
        raise Refused("Only a single SELECT is allowed here.")


def _plain(cell: object) -> object:
    match cell:
        case None | int() | str():
            return cell
        case float() if math.isfinite(cell):
            return cell
        case list() | tuple():
            return [_plain(item) for item in cell]
        case dict():
            return {str(key): _plain(value) for key, value in cell.items()}
        case bytes():
            return cell.hex()
    return str(cell)


def _typed(cell: object) -> object:
    match cell:
        case list():
            return [_typed(item) for item in cell]
        case tuple():
            return {"tuple": _typed(list(cell))}
        case dict():
            return {"dict": [_typed(list(pair)) for pair in cell.items()]}
        case timedelta():
            return {"timedelta": [cell.days, cell.seconds, cell.microseconds]}
    plain = _plain(cell)
    return plain if plain is cell else {type(cell).__name__: plain}


def _answer(job: dict[str, Any]) -> dict[str, Any]:
    database = _confine(job)
    _check(database, job["query"], job["macros"])
    for statement, params in job["setup"]:
        database.execute(statement, params)
    result = database.execute(job["query"], job["params"])
    columns = [column[0] for column in result.description]
    rows: list[object] = [[str(each[1]) for each in result.description]] if job["typed"] else []
    room = job["max_bytes"]
    while (row := result.fetchone()) is not None and len(rows) < job["max_rows"]:
        cells = _typed(list(row)) if job["typed"] else _plain(row)
        if (room := room - len(json.dumps(cells))) < 0:
            break
        rows.append(cells)
    return {"columns": columns, "rows": rows, "truncated": row is not None}


def main() -> None:
    try:
        answer = _answer(json.load(sys.stdin))
    except (MemoryError, duckdb.OutOfMemoryException):
        answer = {"refused": "The query needs too much memory."}
    except (Refused, duckdb.Error, RecursionError, OverflowError) as error:
        answer = {"refused": str(error).strip()[:2000]}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
