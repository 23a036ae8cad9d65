"""Generating the SQL that stores a table's rows, and that defines the views over them.

A stored row holds the table's columns, `valid_from`, `replaces`, and the first position and the
time of its commit. Rows are never updated: a version ends when a later row replaces it.
"""

import glob
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from .definitions import EVENTS, Column, FoldDefinition, Projection, SqlView, StoredTable

HISTORY = [
    Column("valid_from", "BIGINT", "The position where this version began"),
    Column("valid_to", "BIGINT", "The position that replaced it; null if none has"),
    Column("changed_at", "TIMESTAMPTZ", "When this version began"),
]
_VERSION = {
    "valid_from": "BIGINT",
    "replaces": "BIGINT",
    "_commit_start": "BIGINT",
    "changed_at": "TIMESTAMPTZ",
}
_THEN = '"the past of a view (it needs DuckDB 1.4.2 or later)"'
_IS_POSITION = "regexp_full_match(_when::VARCHAR, '[0-9]+')"
_AS_TIME = """CASE WHEN lower(trim(_when::VARCHAR)) = 'now' THEN now()
    WHEN trim(_when::VARCHAR) ILIKE '% ago' THEN make_timestamptz(
        epoch_us(now()) - (epoch(trim(_when::VARCHAR)[:-5]::INTERVAL) * 1e6)::BIGINT)
    ELSE _when::VARCHAR::TIMESTAMPTZ END"""
_BY_THEN = f"""CASE WHEN {_IS_POSITION} THEN _commit_start <= TRY_CAST(_when::VARCHAR AS HUGEINT)
    ELSE changed_at <= {_AS_TIME} END"""
"""Whether a stored row had been written by `_when`, which is a position or a time."""


def text(value: object) -> str:
    """A value as an SQL string literal."""
    return "'{}'".format(str(value).replace("'", "''"))


def quoted(name: str) -> str:
    """A name as an SQL identifier."""
    return '"{}"'.format(name.replace('"', '""'))


def files(paths: Iterable[Path]) -> str:
    """An SQL list of paths, escaped because DuckDB treats every path as a glob pattern."""
    return f"[{', '.join(text(glob.escape(str(path))) for path in paths)}]"


def parquet(paths: Iterable[Path]) -> str:
    return f"SELECT * FROM read_parquet({files(paths)}, hive_partitioning = false)"


def parsed(table: StoredTable, lines: str) -> str:
    """SQL for stored rows, parsed from a relation whose column `json` holds one row each."""
    # Parquet keeps an interval only to the millisecond, so it is stored as seconds.
    shape = {c.name: "DOUBLE" if c.type == "INTERVAL" else c.type for c in table.columns}
    if isinstance(table.origin, FoldDefinition):
        # The exact key and row let a fold go on from these files after a trim.
        shape |= {"_deleted": "BOOLEAN", "_key": "VARCHAR", "_row": "VARCHAR"}
    return f"SELECT unnest(from_json(json, {text(json.dumps(shape | _VERSION))})) FROM {lines}"


def versions(
    table: StoredTable,
    paths: Sequence[Path],
    position: int,
    tail: str | None = None,
    cold: Sequence[Path] = (),
    floor: int = 0,
) -> str:
    """SQL for the stored rows up to a position.

    `tail` names a table of the rows that no segment has yet. `cold` has the rows through `floor`.
    """
    parts = [f"{parquet(cold)} WHERE valid_from <= {floor}"] * bool(cold)
    parts += [parquet(paths)] * bool(paths) + [f"SELECT * FROM {tail}"] * bool(tail)
    rows = " UNION ALL ".join(parts) or parsed(table, "(SELECT '{}' AS json WHERE false)")
    return f"(SELECT * FROM ({rows}) WHERE valid_from <= {position})"


def unread(table: StoredTable) -> str:
    """A stand-in for the stored rows. It has their columns, and fails if a row is read."""
    fault = text(f"Write the name {table.name} out in the query")
    rows = parsed(table, f"(SELECT error({fault})::VARCHAR AS json)")
    return f"(FROM ({rows}) WHERE valid_from > 0)"


def fold_state(stored: str) -> str:
    """SQL for the last version of each key of a fold."""
    return (
        f"SELECT encode(_key), valid_from, replaces, encode(_row) FROM {stored} v SEMI JOIN"
        f" (SELECT _key, max(valid_from) AS valid_from FROM {stored} GROUP BY 1) l"
        " USING (_key, valid_from)"
    )


def events(stored: str) -> str:
    """Stored events, as a table's own query sees them."""
    return f"SELECT {', '.join(map(_shown, EVENTS.columns))} FROM {stored} v"


def derived(table: StoredTable, batch: str) -> str:
    """Stored rows from a table's own query over one batch of stored events."""
    kept = {"INTERVAL": "epoch({})", "HUGEINT": "{}::DECIMAL(38, 0)"}
    names = {f'"{column.name}"': kept.get(column.type, "{}") for column in table.columns}
    columns = (f"{form.format(f'q.{name}')} AS {name}" for name, form in names.items())
    stray = "error('a row has a `position` that is not its event''s')"
    return (
        f"WITH events AS ({events(batch)})"
        f" SELECT {', '.join(columns)}, if(e.valid_from IS NULL, {stray}, e.valid_from) valid_from,"
        f" e.replaces, e._commit_start, e.changed_at FROM query({text(table.origin)}) q"
        f" LEFT JOIN {batch} e ON e.valid_from = q.position"
    )


def table_names(table: StoredTable, stored: str, present: str) -> dict[str, str]:
    """The SQL after CREATE that defines each of `NAME`, `NAME_at` and `NAME_history`."""
    name = table.name
    keys = [f'"{key}"' for key in table.key]
    same = " AND ".join([*(f"v.{key} = r.{key}" for key in keys), "v.valid_from = r.replaces"])

    def rows(visible: str, now: str, join: str = "ANTI", more: str = "") -> str:
        columns = ", ".join(_shown(column, now) for column in table.columns)
        source = f"(SELECT * FROM {stored} WHERE ({visible}) AND ({table.where}\n)) v"
        if not table.append_only:
            source += (
                f" {join} JOIN (SELECT {', '.join(keys)}, replaces, valid_from FROM {stored}"
                f" WHERE ({visible}) AND replaces IS NOT NULL) r ON {same}"
            )
        return f"SELECT {columns}{more} FROM {source}"

    last_change = f"(SELECT max(changed_at) FROM {stored} WHERE {_BY_THEN})"
    then = f"CASE WHEN {_IS_POSITION} THEN {last_change} ELSE {_AS_TIME} END"
    history = rows(
        "true", "v.changed_at", "LEFT", ", v.valid_from, r.valid_from AS valid_to, v.changed_at"
    )
    return {
        name: f'VIEW "{name}" AS {rows("true", present)}',
        f"{name}_at": f'MACRO "{name}_at"(_when) AS TABLE {rows(_BY_THEN, then)}',
        f"{name}_history": f'VIEW "{name}_history" AS {history}',
    }


def view_names(view: SqlView, beneath: Iterable[str]) -> dict[str, str]:
    """The SQL after CREATE that defines a view's `NAME` and `NAME_at`.

    `NAME_at` runs the view's own query over the past of the read models in `beneath`.
    """
    query = f"SELECT * FROM query({text(view.query)})"
    past = ", ".join(f'"{name}" AS (SELECT * FROM "{name}_at"(_when))' for name in beneath)
    # DuckDB 1.4.0 and 1.4.1 lose a macro's WITH clause. Selecting from a name that the clause
    # defines makes them fail, where they would otherwise return present-day rows.
    then = f"WITH {past}, {_THEN} AS ({query}) SELECT * FROM {_THEN}" if past else query
    return {
        view.name: f'VIEW "{view.name}" AS {query}',
        f"{view.name}_at": f'MACRO "{view.name}_at"(_when) AS TABLE {then}',
    }


def comments(projection: Projection, name: str, columns: list[Column]) -> list[str]:
    said = projection.description
    if name == f"{projection.name}_at":
        said = f"{projection.name} as it was at a position or a time."
        return [f'COMMENT ON MACRO TABLE "{name}" IS {text(said)}']
    if name != projection.name:
        said, columns = f"Every version of every row of {projection.name}.", columns + HISTORY
    return [
        f'COMMENT ON VIEW "{name}" IS {text(said)}',
        *(
            f'COMMENT ON COLUMN "{name}"."{column.name}" IS {text(column.description)}'
            for column in columns
            if column.description
        ),
    ]


def _shown(column: Column, now: str = "now()") -> str:
    name = f'"{column.name}"'
    if column.computed:
        return f"{column.computed.format(now=now)} AS {name}"
    if column.type == "INTERVAL":
        return f"to_microseconds((v.{name} * 1e6)::BIGINT) AS {name}"
    if column.type == "HUGEINT":  # Parquet has no such type
        return f"v.{name}::HUGEINT AS {name}"
    return f"v.{name}"
