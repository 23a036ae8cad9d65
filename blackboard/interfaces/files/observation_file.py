"""A file as rows of `observe`'s parameters.

Invariant: every pass gives the same rows, so one pass can check them and the next write them.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import PurePath
from typing import Any, NamedTuple, Self

from blackboard.common.errors import Invalid
from blackboard.common.file_kinds import wrong_door

from .cells import CONVERTERS, is_blank
from .columns import Columns, parameter_named
from .dates import DATE_ORDERS, DateOrder, Dates
from .jira import by_role, issue_text, jira_columns
from .json_records import document_records, line_records
from .problems import at_line, shown
from .source import SourceFile
from .table_records import possible_headers, table_records

FORMATS = ("csv", "tsv", "json", "jsonl")
JIRA_TOPIC = "jira.issues"
_LISTS = ("tags", "entities", "relations", "supports", "contradicts", "supersedes")
_SNIFFED_CHARS = 2**20
_JSON_START = re.compile(r'\[\s*[\[{\]]|\{\s*["}]')
_JSON_LINES_START = re.compile(r"\{.*\}[ \t]*\n\s*\{")
_OPENS_DOCUMENT = re.compile(r"\[|\{[ \t]*\n")


class Row(NamedTuple):
    line: int  # the physical line on which the row starts
    item: dict[str, Any]


class ObservationFile:
    """Observations in a file, or on standard input if `path` is "-". Use it in a `with`.

    `columns` maps a parameter to the column that holds it, and `defaults` gives the value of a
    parameter for rows that lack it. Other options, if not given, are worked out from the content.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        columns: Mapping[str, str] | None = None,
        defaults: Mapping[str, Any] | None = None,
        dates: DateOrder | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
    ) -> None:
        _check_choice("format", format, FORMATS)
        _check_choice("date order", dates, DATE_ORDERS)
        self._defaults = {
            parameter_named(name): value
            for name, value in (defaults or {}).items()
            if value is not None
        }
        self._columns = Columns(columns or {}, self._defaults)
        self._delimiter = _one_character(delimiter) or ("\t" if format == "tsv" else None)
        self._converters = {**CONVERTERS, "observed_at": Dates(dates, self._times).read}
        self._path = os.fspath(path)
        self._source = SourceFile(self._path, encoding)
        try:
            self._format = choose_format(self._source, format, PurePath(path).suffix.lower())
            self._is_jira = self._format in ("csv", "tsv") and self._adopt_jira()
        except BaseException:
            self.close()
            raise
        options = [format, self._columns.chosen, self._defaults, dates, encoding, self._delimiter]
        identity = json.dumps([self._source.sha256, *options], sort_keys=True, default=str)
        self.digest = hashlib.sha256(identity.encode()).hexdigest()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._source.close()

    def __iter__(self) -> Iterator[Row]:
        rows = self._rows()
        try:
            yield from islice(rows, 1)
        except Invalid as error:
            if "text" in self._columns.mapping:
                raise
            raise wrong_door(self._path, self._source.start(), "observe --from") or error from None
        yield from rows

    def _adopt_jira(self) -> bool:
        """If this is Jira's export and nothing says where the text is, choose its columns."""
        given = self._columns.chosen
        if "text" in given or "text" in self._defaults:
            return False
        found = jira_columns(self._source, self._delimiter)
        headers = possible_headers(self._source, self._delimiter)
        if not found or any(self._columns.have_text(h) for h in headers if found["key"] in h):
            return False
        roles = {"text": "summary", "source": "key", "observed_at": "created", "tags": "labels"}
        chosen = {
            parameter: found[role]
            for parameter, role in roles.items()
            if role in found and parameter not in self._defaults
        }
        self._defaults.setdefault("topic", JIRA_TOPIC)
        self._columns = Columns(chosen | given, self._defaults)
        return True

    def _rows(self) -> Iterator[Row]:
        unseen = dict(self._columns.mapping)
        first = None
        for line, record in self._records():
            roles = self._columns.check(line, tuple(record))
            first = first or (line, record)
            if unseen:
                unseen = {name: c for name, c in unseen.items() if name not in roles.parameters}
            yield Row(line, self._item(line, record, *roles))
        if first and unseen:
            raise self._columns.missing(first[0], next(iter(unseen)), first[1])

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        if self._format == "jsonl":
            return line_records(self._source)
        if self._format == "json":
            return document_records(self._source, self._columns)
        return table_records(self._source, self._columns, self._delimiter)

    def _times(self) -> Iterator[tuple[int, Any]]:
        for line, record in self._records():
            if column := self._columns.check(line, tuple(record)).parameters.get("observed_at"):
                yield line, record[column]

    def _item(
        self, line: int, record: dict[str, Any], parameters: dict[str, str], others: list[str]
    ) -> dict[str, Any]:
        item = dict(self._defaults)
        if self._is_jira:
            if "key" not in by_role(record):
                raise at_line(line, "the issue has no key.", "Fill it in, or remove the row.")
            record = {**record, parameters["text"]: issue_text(record)}
        for parameter, column in parameters.items():
            if is_blank(cell := record[column]):
                continue
            try:
                if isinstance(cell, list) and self._format in ("csv", "tsv"):
                    cell = _from_repeated(parameter, cell)
                value = self._converters[parameter](cell)
            except ValueError as error:
                raise at_line(line, f"{shown(cell)} in column {shown(column)} {error}.") from error
            if value is not None:
                item[parameter] = value
        for parameter in self._columns.needed:
            if parameter not in item:
                raise self._columns.empty(line, parameter)
        if extra := {name: record[name] for name in others if not is_blank(record[name])}:
            item["data"] = _merged(line, item.get("data", {}), extra)
        return item


def _from_repeated(parameter: str, cells: list[str]) -> Any:
    """What the cells of columns that share a name give to one parameter."""
    if parameter in _LISTS:
        return [item for cell in cells for item in CONVERTERS[parameter](cell)]
    if len(set(cells)) > 1:
        raise ValueError(f"gives several values for the {parameter}; rename all but one column")
    return cells[0]


def _merged(line: int, data: Mapping[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    for name, value in data.items():
        if (kept := extra.setdefault(name, value)) is not value and kept != value:
            raise at_line(
                line, f"{shown(name)} has one value in data and another beside it.", "Rename one."
            )
    return extra


def choose_format(source: SourceFile, named: str | None, suffix: str) -> str:
    with source.text() as text:
        start = text.read(_SNIFFED_CHARS).lstrip("\ufeff\x1a \t\n")
    if not start:
        raise Invalid(f"{source.name} is empty.", "It should hold CSV, TSV, JSON or JSON Lines.")
    if named:
        return named
    if _JSON_LINES_START.match(start):
        return "jsonl"
    if suffix in (".jsonl", ".ndjson"):
        return "json" if _OPENS_DOCUMENT.match(start) else "jsonl"
    return "json" if suffix == ".json" or _JSON_START.match(start) else "csv"


def _check_choice(what: str, given: str | None, choices: tuple[str, ...]) -> None:
    if given is not None and given not in choices:
        raise Invalid(f"There is no {what} {shown(given)}.", f"Use one of: {', '.join(choices)}.")


def _one_character(delimiter: str | None) -> str | None:
    if delimiter in ("tab", "\\t"):
        return "\t"
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n\0'):
        raise Invalid(
            f"{shown(delimiter)} cannot separate cells.",
            "Give --delimiter one character, such as ';', or the word tab.",
        )
    return delimiter
