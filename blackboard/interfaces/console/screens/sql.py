"""SQL: one confined query at the moment on show, with its rows, a chart and a download."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Final

import htpy as h
from htpy import Node
from starlette.responses import Response

from blackboard import QueryResult, TableInfo
from blackboard.common.errors import BlackboardError, Invalid
from blackboard.interfaces.cli.sql_output import csv_blocks
from blackboard.interfaces.console import charts, paging, parts, values
from blackboard.interfaces.console.parts import Field
from blackboard.interfaces.console.visit import PAGE_SIZE, Visit, address
from blackboard.kernel.write.pages import Listing, read_cursor

CHARTED_ROWS = 1000
DOWNLOADED_ROWS = 100_000
SECONDS = 15
_LIMIT = f"{DOWNLOADED_ROWS:,} rows or about 4 MB"
_EXAMPLE = "select type, count(*) as events from events group by 1 order by 2 desc"
_ELSEWHERE = "`blackboard sql QUERY --output result.csv` has no such limit."
_KINDS: Final = ("bar", "stacked", "line")
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def sql(visit: Visit) -> Node:
    lead = f"One SELECT in DuckDB's SQL, for up to {SECONDS} seconds. It can only read."
    return [
        parts.heading("SQL", lead=lead),
        _editor(visit),
        _answer(visit) if visit["q"].strip() else None,
        parts.panel("Tables", lambda: _tables(visit)),
    ]


def download(visit: Visit) -> Response:
    """The whole result. Its byte order mark tells a spreadsheet that it is UTF-8."""
    result = visit.board.query(visit["q"], max_rows=DOWNLOADED_ROWS, timeout=SECONDS)
    if result.truncated:
        raise Invalid(
            f"The result is too large to download: the limit is {_LIMIT}.",
            f"Choose fewer rows or columns. {_ELSEWHERE}",
        )
    body = b"".join([codecs.BOM_UTF8, *csv_blocks(result.columns, result.rows)])
    return Response(body, media_type="text/csv")


def _editor(visit: Visit) -> Node:
    """The query's form. It stops updates, since a query is too costly to run at every event."""
    query = visit["q"]
    lines = str(min(max(query.count("\n") + 2, 4), 20))
    box = h.textarea(name="q", rows=lines, spellcheck="false", placeholder=_EXAMPLE, required=True)
    example = h.a(href=address("/sql", q=_EXAMPLE, chart="bar"))["Try an example"]
    return h.form(".editor", data_path="/sql", data_key="editor", data_still=True)[
        h.label[h.span["Query"], box[query]],
        h.div(".spaced")[
            h.button(".primary")["Run"], h.span(".soft")["or Ctrl+Enter"], not query and example
        ],
        [h.input(type="hidden", name=name, value=v) for name, v in visit.given("chart").items()],
    ]


def _answer(visit: Visit) -> Node:
    """Every page is read at the first page's position, so no row is missed or repeated."""
    try:
        board, position, start = visit.board, visit.view.position, 0
        if visit["cursor"]:
            position, start = read_cursor(visit.view, visit["cursor"], 1)
            board = visit.present.at(position)
        first = board.query(visit["q"], max_rows=CHARTED_ROWS, timeout=SECONDS)
    except BlackboardError as error:
        return parts.failure(error)
    save = h.button(type="button", data_download="result.csv")["Download CSV"]
    chart = parts.panel("Chart", lambda: _chart(visit, first)) if first.rows else None
    result = parts.panel(
        "Result",
        lambda: _page(visit, position, start, first),
        h.span(".soft")[f"A download holds up to {_LIMIT}"],
        save,
    )
    return [chart, result] if visit["chart"] else [result, chart]


def _page(visit: Visit, position: int, start: int, first: QueryResult) -> Node:
    rows, total = first.rows[start : start + PAGE_SIZE], len(first.rows)
    if first.truncated:
        board, whole = visit.present.at(position), f"(\n{_bare(visit['q'])}\n)"
        if len(rows) < PAGE_SIZE:
            page = f"SELECT * FROM {whole} LIMIT {PAGE_SIZE} OFFSET {start}"
            later = board.query(page, timeout=SECONDS)
            if later.truncated and not later.rows:
                raise Invalid(f"Row {start + 1:,} is larger than 4 MB.", _ELSEWHERE)
            rows = later.rows
        [[total]] = board.query(f"SELECT count(*) FROM {whole}", timeout=SECONDS).rows
    end = start + len(rows)
    listing: Listing[Any] = Listing(rows, total, f"{position}-{end}" if end < total else None)
    if not rows:
        return [_grid(first.columns, []), parts.empty("There are no rows.")]
    is_unordered = len(rows) < total and not re.search(r"\border\s+by\b", visit["q"], re.I)
    return [
        _grid(first.columns, rows),
        paging.of_verb(visit, listing, "row"),
        is_unordered and h.p(".soft")["Add ORDER BY to keep rows in one order from page to page."],
    ]


def _bare(query: str) -> str:
    """The query without its trailing semicolons and comments, so that it can be a subquery."""
    import duckdb

    text = query.encode()
    for at, kind in reversed(duckdb.tokenize(query)):
        if text[at : at + 1] != b";" and kind != duckdb.token_type.comment:
            break
        text = text[:at]
    return text.decode()


def _grid(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> Node:
    kinds = [
        "number" if _is_numeric([row[index] for row in rows]) else None
        for index in range(len(columns))
    ]
    head = [h.th(scope="col", class_=kind)[name] for name, kind in zip(columns, kinds, strict=True)]
    body = [
        h.tr[[h.td(class_=kind)[_cell(cell)] for cell, kind in zip(row, kinds, strict=True)]]
        for row in rows
    ]
    return h.div(".grid", tabindex="0", role="group", aria_label="Rows", data_key="grid")[
        h.table[h.thead[h.tr[head]], h.tbody[body]]
    ]


def _cell(cell: object) -> Node:
    """Text that could be taken for no value is put in quotes."""
    if cell is None:
        return h.span(".null")["NULL"]
    if isinstance(cell, str) and cell.strip().lower() not in ("", "null"):
        return values.text(cell)
    return values.text(values.exact(cell))


def _number(cell: object) -> float | None:
    """A DECIMAL arrives as text, so that it stays exact."""
    if isinstance(cell, str):
        return float(cell) if _DECIMAL.fullmatch(cell) else None
    return cell if isinstance(cell, int | float) and not isinstance(cell, bool) else None


def _is_numeric(cells: Sequence[object]) -> bool:
    given = [each for each in cells if each is not None]
    return bool(given) and all(_number(each) is not None for each in given)


def _chart(visit: Visit, result: QueryResult) -> Node:
    columns = dict(zip(result.columns, zip(*result.rows, strict=True), strict=True))
    numeric = [name for name, cells in columns.items() if _is_numeric(cells)]
    fields = [Field("chart", "Kind", choices=_KINDS, hint="none")]
    if not visit["chart"]:
        return parts.filters(visit, *fields, button="Draw")
    fields += [
        Field("x", "Across", choices=list(columns), hint="the first column"),
        Field("y", "Up", choices=numeric, hint="the columns of numbers"),
    ]
    form = parts.filters(visit, *fields, button="Draw")
    return [form, parts.guarded(lambda: _drawn(visit, columns, numeric, result.truncated))]


def _drawn(visit: Visit, columns: dict[str, Any], numeric: list[str], is_cut: bool) -> Node:
    kind = next((each for each in _KINDS if each == visit["chart"]), None)
    x = visit["x"] or next(iter(columns))
    ys = [visit["y"]] if visit["y"] else [name for name in numeric if name != x]
    if not kind:
        raise Invalid("There is no such kind of chart.", "Choose one above.")
    if x not in columns:
        raise Invalid(f"The result has no column {x[:40]!r}.", "Choose one above.")
    if not ys or ys[0] not in numeric:
        raise Invalid("A chart needs a column of numbers.", "Select one, such as count(*).")
    notes = [
        is_cut and f"Only the first {len(columns[x]):,} rows are drawn. ",
        len(ys) > charts.COLOURS and f"Only the first {charts.COLOURS} columns are drawn.",
    ]
    series = {name: [*map(_number, columns[name])] for name in ys[: charts.COLOURS]}
    name, caption = f"{', '.join(series)} by {x}", notes if any(notes) else None
    return charts.chart(name, _across(columns[x]), series, kind=kind, caption=caption)


def _across(cells: Sequence[Any]) -> Sequence[charts.X]:
    """Times if all are, numbers if all are, and otherwise labels."""
    if all(isinstance(each, str) and _DATE.match(each) for each in cells):
        with suppress(ValueError):
            return [datetime.fromisoformat(each) for each in cells]
    numbers = [number for each in cells if (number := _number(each)) is not None]
    if len(numbers) == len(cells):
        return numbers
    return [c if isinstance(c, str) else "NULL" if c is None else values.exact(c) for c in cells]


def _tables(visit: Visit) -> Node:
    found = visit.board.tables()
    how = h.p(".soft")[
        "For any of them, ",
        h.code["NAME_at(position or time)"],
        " is the table as it was, and a stored table's ",
        h.code["NAME_history"],
        " has every version of its rows.",
    ]
    return [
        how,
        h.ul(".tables")[[_table(each) for each in sorted(found, key=lambda each: each.name)]],
        paging.foot(values.counted(len(found), "table")),
    ]


def _table(table: TableInfo) -> Node:
    if table.problem:
        return h.li[h.code[table.name], h.p(".bad")[f"It cannot be read: {table.problem}"]]

    def link(label: str, query: str) -> Node:
        return h.a(href=address("/sql", q=query))[h.code[label]]

    name = _quoted(table.name)
    counts = f"count(*) from {name} group by 1 order by 2 desc, 1"
    columns = [
        h.li[
            link(each.name, f"select {_quoted(each.name)}, {counts}"),
            h.span(".soft")[f" {each.type.lower()}"],
            h.div[each.description],
        ]
        for each in table.columns
    ]
    return h.li(data_key=table.name)[
        link(table.name, f"select * from {name} limit 100"),
        h.p[table.description],
        h.details[h.summary(".soft")[values.counted(len(columns), "column")], h.ul[columns]],
    ]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
