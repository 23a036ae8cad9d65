"""A query's answer as a table, CSV, JSON or Parquet.

A table is printed as its rows arrive. The other formats are written only once the whole query has
succeeded, so an error never leaves half a file.
"""

import csv
import io
import json
import math
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import Any

from .output import json_text, remark
from .tables import print_table
from .text import as_text, harmless

_BATCH_ROWS = 2048
_BLOCK_BYTES = 2**20
_IN_MEMORY_BYTES = 16 * 2**20
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def deliver(result: Any, format: str, output: Path | None, limit: int | None) -> None:
    from blackboard.operations.copies.export_file import write_whole

    names = _distinct([column[0] for column in result.description or ()])
    if format == "table":
        rows = _rows(result)
        if names:
            print_table(names, islice(rows, limit), wrap=True)
        if more := sum(1 for _ in rows):
            remark(f"{more:,} more rows lie past --limit.")
        return
    blocks = FORMATS[format](result, names, limit)
    if output:
        write_whole(output, blocks)
        return
    if sys.stdout.isatty():
        blocks = (harmless(block.decode().replace("\r\n", "\n")).encode() for block in blocks)
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as whole:
        for block in blocks:
            whole.write(block)
        whole.seek(0)
        shutil.copyfileobj(whole, sys.stdout.buffer)
        sys.stdout.flush()


def _csv(result: Any, names: list[str], limit: int | None) -> Iterator[bytes]:
    return csv_blocks(names, islice(_rows(result), limit))


def csv_blocks(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    lines = chain([names], rows)
    while batch := list(islice(lines, _BATCH_ROWS)):
        text = io.StringIO()
        csv.writer(text).writerows(map(_inert, row) for row in batch)
        yield text.getvalue().encode(errors="backslashreplace")


def _inert(cell: object) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    text = as_text(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text


def _json(result: Any, names: list[str], limit: int | None) -> Iterator[bytes]:
    yield b'{"items": ['
    total = 0
    for row in _rows(result):
        if limit is None or total < limit:
            yield (", " * bool(total) + json_text(dict(zip(names, row, strict=True)))).encode()
        total += 1
    yield f'], "total": {total}, "cursor": null}}\n'.encode()


def _parquet(result: Any, names: list[str], limit: int | None) -> Iterator[bytes]:
    from blackboard.analytics.parquet_output import write_parquet

    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "answer.parquet"
        write_parquet(result, names, path, limit)
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                yield block


FORMATS = {"csv": _csv, "json": _json, "parquet": _parquet}


def _rows(result: Any) -> Iterator[Sequence[Any]]:
    holds_json = [str(column[1]) == "JSON" for column in result.description or ()]
    while holds_json and (batch := result.fetchmany(_BATCH_ROWS)):
        for row in batch:
            yield [
                _plain(json.loads(cell) if is_json and cell else cell)
                for cell, is_json in zip(row, holds_json, strict=True)
            ]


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
    """Number repeated column names, as a join gives. A JSON object would keep only the last."""
    taken: list[str] = []
    for name in names:
        free, number = name, 0
        while free in taken or (number and free in names):
            number += 1
            free = f"{name}_{number}"
        taken.append(free)
    return taken
