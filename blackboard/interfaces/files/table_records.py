"""Records of a CSV or TSV file.

Invariant: below the header, a row with anything in it is either a record or an error.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from blackboard.common.errors import Invalid

from .columns import Columns
from .json_text import MAX_MARKS
from .problems import at_line
from .source import MAX_ROW_CHARS, SourceFile

MAX_HEADER_LINE = 50
MAX_COLUMNS = 16_384
_DELIMITERS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_TOO_WIDE = f"the row has more than the limit of {MAX_MARKS:,} delimiters."
_ONE_A_LINE = "Put each observation on a line of its own."
_QUOTING = "Put quotes around the whole cell, and double each quote inside it."


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.names))


def table_records(
    source: SourceFile, columns: Columns, delimiter: str | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's first line, and its cells by column name.

    Columns that share a name, as Jira writes a field with several values, give a list.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    header = _find_header(source, columns, delimiter)
    names = _column_names(header, columns)
    width = len(names)
    repeated = {name for name, count in Counter(names).items() if count > 1}
    rows = _rows(source, header)
    _, header_cells = next(rows)
    padded = any(cell.endswith(" ") for cell in header_cells[:-1])
    for line, cells in rows:
        if not any(map(str.strip, cells)) or (cells == header_cells and width > 1):
            continue
        if len(cells) < width or (len(cells) > width and any(map(str.strip, cells[width:]))):
            raise at_line(
                line,
                f"the header has {width} columns, but this row has {len(cells)}.",
                f"Give each column one cell, and quote any that holds {header.delimiter!r}.",
            )
        record: dict[str, Any] = dict(
            zip(names, map(str.strip, cells) if padded else cells, strict=False)
        )
        if repeated:
            record.update({name: [] for name in repeated})
            for name, cell in zip(names, cells, strict=False):
                if name in repeated and cell.strip():
                    record[name].append(cell.strip())
            record.update({name: "" for name in repeated if not record[name]})
        yield line, record


def possible_headers(source: SourceFile, delimiter: str | None) -> Iterator[list[str]]:
    """The cells of each line that could be the header, split at each possible delimiter."""
    for line in islice(source.lines(), MAX_HEADER_LINE):
        for mark in delimiter or _DELIMITERS:
            if 0 < line.count(mark) <= MAX_COLUMNS:
                yield _first_row([line], mark)


def _find_header(source: SourceFile, columns: Columns, delimiter: str | None) -> _Header:
    """The first line that names the needed columns, or else the widest, for an error to quote."""
    lines = list(islice(source.lines(), MAX_HEADER_LINE))
    above: list[_Header] = []
    for index, line in enumerate(lines):
        if max(map(line.count, delimiter or _DELIMITERS)) > MAX_MARKS:
            raise at_line(index + 1, _TOO_WIDE, _ONE_A_LINE)
        if declared := _SEPARATOR_LINE.fullmatch(line):
            delimiter = delimiter or declared[1]
            continue
        if not line.strip(f"{_DELIMITERS} \n"):
            continue
        readings = [
            _Header(index + 1, mark, _first_row(lines[index:], mark))
            for mark in delimiter or _DELIMITERS
        ]
        header = max(readings, key=lambda h: (columns.recognised(h.names), h.filled))
        # A line with only one known column name is data if an earlier line was just as wide.
        convincing = columns.recognised(header.names) > 1 or all(
            title.filled < max(header.filled, 2) for title in above
        )
        if convincing and columns.suffice(header.names):
            return header
        if header.filled:
            above.append(header)
    if not above:
        raise Invalid(f"{source.name} has no header.", "Start it with one, such as: topic,text")
    return max(above, key=lambda h: h.filled)


def _first_row(lines: list[str], delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]


def _column_names(header: _Header, columns: Columns) -> list[str]:
    if len(header.names) > MAX_COLUMNS:
        raise at_line(header.line, f"there are more columns than the limit of {MAX_COLUMNS:,}.")
    width = max(number for number, name in enumerate(header.names, 1) if name)
    names = [name or f"column {number}" for number, name in enumerate(header.names[:width], 1)]
    columns.check(header.line, tuple(dict.fromkeys(names)), every_mapping=True)
    return names


def _rows(source: SourceFile, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Every row from the header on."""
    latest, marks = "", 0

    def lines() -> Iterator[str]:
        nonlocal latest, marks
        for text in islice(source.lines(), header.line - 1, None):
            if (marks := marks + text.count(header.delimiter)) > MAX_MARKS:
                raise at_line(line, _TOO_WIDE, _ONE_A_LINE)
            yield (latest := text)

    reader = csv.reader(lines(), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    while True:
        line, marks = header.line + reader.line_num, 0
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if header.line + reader.line_num > line + 1 or "expected after" not in str(error):
                raise at_line(line, "a quote in this row is not closed.", _QUOTING) from error
            cells = _split_loosely(latest.rstrip("\n"), header.delimiter)
        if cells is None:
            return
        yield line, cells


def _split_loosely(line: str, delimiter: str) -> list[str]:
    """Split a hand-typed line, in which quotes that do not enclose a whole cell are its text."""
    mark = re.escape(delimiter)
    cell = rf' *+"((?:[^"]++|"")*+)" *+{mark}| *+([^{mark}]*+){mark}'
    return [
        quoted.replace('""', '"') or bare for quoted, bare in re.findall(cell, line + delimiter)
    ]
