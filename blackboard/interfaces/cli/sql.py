"""`blackboard sql`. Rows are fetched in batches, so a large answer is never held whole."""

import json
import math
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Any

import click

from blackboard.model.errors import Invalid

from .command import Call, Command
from .inputs import read_json, read_text
from .output import json_text, remark
from .tables import print_table
from .text import as_text

_BATCH_ROWS = 2048
_IN_MEMORY_BYTES = 16 * 2**20


@click.command(cls=Command)
@click.argument("query")
@click.option("--params", metavar="JSON", help="Values for ? (an array) or $name (an object).")
@click.option("--limit", type=click.IntRange(0, 2**62), metavar="N", help="Default: all rows.")
def sql(call: Call, query: str, params: str | None, limit: int | None) -> None:
    """Ask a question in DuckDB's SQL, of the board now or as it once was.

    Args:
        query: A query over events, observations, decisions and the other tables; - for stdin.

    Example:
        blackboard sql "select topic, count(*) from observations group by 1" --at "2h ago"
    """
    query = read_text(query)
    values = None if params is None else read_json(params, "params")
    with _ended_by_ctrl_c(), _explained():
        result = call.open().sql(query, values)
        names = _distinct([column[0] for column in result.description or ()])
        rows = _rows(result)
        if call.json:
            _print_json(names, rows, limit)
        elif names:
            print_table(names, islice(rows, limit), wrap=True)
            if more := sum(1 for _ in rows):
                remark(f"{more:,} more rows lie past --limit.")


def _rows(result: Any) -> Iterator[Sequence[Any]]:
    holds_json = [str(column[1]) == "JSON" for column in result.description or ()]
    while holds_json and (batch := result.fetchmany(_BATCH_ROWS)):
        for row in batch:
            yield [
                _plain(json.loads(cell) if is_json and cell else cell)
                for cell, is_json in zip(row, holds_json, strict=True)
            ]


def _print_json(names: list[str], rows: Iterator[Sequence[Any]], limit: int | None) -> None:
    """Nothing is printed until the last row is in: a late error must not follow half a list."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES, "w+", encoding="utf-8") as items:
        total = 0
        for row in rows:
            if limit is None or total < limit:
                items.write(", " * bool(total) + json_text(dict(zip(names, row, strict=True))))
            total += 1
        items.seek(0)
        print('{"items": [', end="")
        while text := items.read(2**20):
            print(text, end="")
        print(f'], "total": {total}, "cursor": null}}')


def _plain(cell: object) -> object:
    match cell:
        case None | int() | str():
            return cell
        case float():
            return cell if math.isfinite(cell) else str(cell)
        case Decimal():
            return float(cell) if Decimal(str(float(cell))) == cell else str(cell)
        case timedelta():
            return cell.total_seconds()
        case bytes():
            return cell.hex()
        case list() | tuple():
            return [_plain(item) for item in cell]
        case dict():
            return {as_text(key): _plain(value) for key, value in cell.items()}
    return as_text(cell)


def _distinct(names: list[str]) -> list[str]:
    """A join may give two columns one name, and an object would keep only the last."""
    taken: list[str] = []
    for name in names:
        free, number = name, 0
        while free in taken or (number and free in names):
            number += 1
            free = f"{name}_{number}"
        taken.append(free)
    return taken


@contextmanager
def _explained() -> Iterator[None]:
    """DuckDB runs a query as it is fetched, so it can fail after `sql` has returned."""
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        raise Invalid(f"The query failed: {error}", "Correct it and try again.") from None


@contextmanager
def _ended_by_ctrl_c() -> Iterator[None]:
    """DuckDB can ignore Python's handler for minutes. A reader loses nothing by dying at once."""
    usual = signal.getsignal(signal.SIGINT)
    if usual is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
