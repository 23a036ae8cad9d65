"""Jira's CSV export as tasks. What is to do, and blocked by nothing unresolved, is ready."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from blackboard.common.errors import Invalid
from blackboard.features.tasks.model.dates import ON_HOLD
from blackboard.features.tasks.model.imports import Export, ImportedTask, Note
from blackboard.features.tasks.model.tasks import DONE, OPEN
from blackboard.interfaces.files.cells import CONVERTERS, is_blank, keyword
from blackboard.interfaces.files.columns import Columns
from blackboard.interfaces.files.dates import DateOrder, Dates
from blackboard.interfaces.files.jira import by_role, comment, comment_time, role_of
from blackboard.interfaces.files.problems import at_line, shown
from blackboard.interfaces.files.source import SourceFile
from blackboard.interfaces.files.table_records import table_records
from blackboard.kernel.model.values import MAX_LIST_ITEMS, Data, Name, Names, Prose, Text, Texts

_words = partial(re.compile, flags=re.IGNORECASE)
_TO_DO = _words(
    "to.?do|open|new|reopened|backlog|selected for development|ready(?: for dev(?:elopment)?)?"
    "|[àa] faire|ouverte?|rouvert|nouveau|zu erledigen|aufgaben|offen|neu|(?:tareas )?por hacer"
    "|abiert[ao]|(?:a|para) fazer|(?:itens|tarefas) pendentes|abert[ao]|da completare|da fare"
    "|do zrobienia|к выполнению|сделать|открыт|未着手|待办|해야 할 일"
)
_DONE = _words(
    "done|closed|resolved|completed?|released|cancell?ed|rejected|won.t (?:do|fix)|duplicate"
    r"|(?:terminé|fermé|résolu|fini)(?:e|\(e\))?|fertig|erledigt|geschlossen|listo|hecho"
    "|finalizad[ao]|cerrad[ao]|resuelt[ao]|(?:itens )?concluíd[ao]s?|fechad[ao]|resolvid[ao]"
    "|completat[ao]|gotowe|готово|выполнено|закрыт|完了|已?完成|완료"
)
_UNRESOLVED = _words(
    "unresolved|none|-|non résolu|nicht erledigt|sin resolver|não resolvido|non risolto"
    "|nierozwiązane|не решено|нет решения|未解決|未解决|미해결"
)
_PRIORITIES = {
    2: _words("highest|blocker|urgent|p0|la plus (?:haute|élevée)|höchste|más alta|mais alta"),
    1: _words("high|critical|p1|haute|élevée|hoch|alta"),
    -1: _words("low|minor|p3|basse|faible|niedrig|baja|baixa"),
    -2: _words("lowest|trivial|p4|la plus (?:basse|faible)|niedrigste|más baja|mais baixa"),
}
_NOT_METADATA = ("key", "summary", "description", "labels", "comments", "acceptance")


class _Row(NamedTuple):
    line: int
    record: dict[str, Any]
    cells: dict[str, list[str]]

    def first(self, role: str) -> str:
        return self.cells.get(role, [""])[0]


class _Checked(BaseModel):
    key: Name
    summary: Text
    description: Prose
    acceptance: Texts
    labels: Names
    comments: list[Prose] = Field(max_length=MAX_LIST_ITEMS)
    columns: Data


def read_jira(source: SourceFile, found: dict[str, str], order: DateOrder | None) -> Export:
    columns = Columns({"text": found["summary"], "source": found["key"]}, ["topic"])
    rows: dict[str, _Row] = {}
    export = Export("jira", [], names_parents="parent" in found)
    for line, record in table_records(source, columns, None):
        filled = {name: cell for name, cell in record.items() if not is_blank(cell)}
        row = _Row(line, filled, by_role(filled))
        if not row.first("key"):
            raise at_line(
                line, f"{shown(found['key'])} is empty.", "Fill it in, or remove the row."
            )
        if (earlier := rows.setdefault(row.first("key"), row)).cells != row.cells:
            message = f"{shown(row.first('key'))} is on line {earlier.line} too, and differs."
            raise at_line(line, message, "Keep one of the two.")
        export.other_lines += earlier is not row
    if not rows:
        raise Invalid(f"{source.name} holds no issues.", "Export a search that finds some.")

    def times() -> Iterator[tuple[int, str]]:
        roles = ("created", "updated", "due")
        return ((row.line, row.first(role)) for row in rows.values() for role in roles)

    dates = Dates(order, times)
    numbers = {key: _number(row.first("number")) for key, row in rows.items()}
    counts = Counter(numbers.values())
    keys = {number: key for key, number in numbers.items() if counts[number] == 1}
    keys |= {keyword(key).upper(): key for key in rows}
    tasks = {key: _task(row, keys, dates, export) for key, row in rows.items()}
    for key, row in rows.items():
        tasks[key].names_all_blockers = "blocked_by" in found or "blocks" not in found
        for other in _linked(row, "blocks", keys):
            if other in tasks:
                tasks[other].depends_on.append(key)
    export.tasks = list(tasks.values())
    return export


def _linked(row: _Row, role: str, keys: dict[str, str]) -> list[str]:
    """The keys of the issues in some columns. Jira gives a parent by number, by key, or by both."""
    cells = map(_number, row.cells.get(role, []))
    names = [name for cell in cells for name in re.findall(r"[^\s,;]+", cell)]
    return sorted((keys.get(name.upper(), name) for name in names), key=str.isdigit)


def _number(cell: str) -> str:
    """An issue's number in plain digits, however a spreadsheet wrote it. Other text is kept."""
    cell = keyword(cell)
    if re.fullmatch(r"\d{1,3}(?:[,. ']\d{3})+", cell):
        return re.sub(r"\D", "", cell)
    if re.fullmatch(r"\d{1,15}(?:[.,]0+|(?:[.,]\d+)?E\+?\d\d?)", cell, re.I):
        return f"{float(cell.replace(',', '.')):.0f}"
    return cell


def _task(row: _Row, keys: dict[str, str], dates: Dates, export: Export) -> ImportedTask:
    status, resolution, category, priority = (
        keyword(row.first(role)) for role in ("status", "resolution", "category", "priority")
    )
    stage = category or status
    resolution = "" if _UNRESOLVED.fullmatch(resolution) else resolution
    is_to_do = not stage or bool(_TO_DO.fullmatch(stage))
    # An issue that was reopened can keep its resolution, so a category decides first.
    is_resolved = resolution and not (category or (stage and is_to_do))
    is_done = bool(_DONE.fullmatch(stage) or is_resolved)
    is_held = not (is_done or is_to_do)
    marks = [status or stage] if is_held else []
    export.statuses_as_labels.update(marks)
    issue = _checked(row, marks)
    kept = {**dict(issue.columns), "id": issue.key}
    for role in ("created", "updated"):
        if time := _time_if_clear(row.first(role), dates):
            kept[f"{role}_at"] = time.isoformat()
    written = [_time_if_clear(comment_time(c), dates) for c in row.cells.get("comments", [])]
    levels = (level for level, names in _PRIORITIES.items() if names.fullmatch(priority))
    return ImportedTask(
        name=issue.key,
        fields={
            "title": issue.summary,
            "description": issue.description,
            "acceptance": list(issue.acceptance),
            "priority": next(levels, 0),
            "labels": list(dict.fromkeys(issue.labels)),
            "metadata": {"jira": kept},
        },
        depends_on=_linked(row, "blocked_by", keys),
        parent=next(iter(_linked(row, "parent", keys)), None),
        notes=[
            Note(*each) for each in zip(issue.comments, written, strict=True) if each[0].strip()
        ],
        status=DONE if is_done else OPEN,
        summary=resolution or status or stage,
        not_before=ON_HOLD if is_held else None,
        due=_time(row, "due", dates),
    )


def _checked(row: _Row, marks: list[str]) -> _Checked:
    try:
        labels = [each for cell in row.cells.get("labels", []) for each in CONVERTERS["tags"](cell)]
        return _Checked(
            key=row.first("key"),
            summary=" ".join(row.cells.get("summary", [])),
            description="\n\n".join(row.cells.get("description", [])),
            acceptance=row.cells.get("acceptance", []),
            labels=[*labels, *marks],
            comments=[comment(cell) for cell in row.cells.get("comments", [])],
            columns={k: cell for k, cell in row.record.items() if role_of(k) not in _NOT_METADATA},
        )
    except ValidationError as error:
        first = error.errors()[0]
        fault = first["msg"].removeprefix("Value error, ")
        raise at_line(row.line, f"the {first['loc'][0]} {fault}.", "Correct that row.") from None
    except ValueError as error:
        raise at_line(row.line, f"a cell of labels {error}.") from error


def _time_if_clear(cell: str, dates: Dates) -> datetime | None:
    """The time, or None if it cannot be read. Only for times that do not bear on what is ready."""
    try:
        return dates.read(cell) if cell else None
    except (Invalid, ValueError):
        return None


def _time(row: _Row, role: str, dates: Dates) -> datetime | None:
    try:
        return dates.read(cell) if (cell := row.first(role)) else None
    except ValueError as error:
        raise at_line(row.line, f"the {role} date {shown(row.first(role))} {error}.") from error
