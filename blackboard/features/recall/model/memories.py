"""Which records are memories, which of their fields are shown and searched, and what a repeat is.

The functions take a record's stored kind and its fields. A field at its default may be absent.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from blackboard.features.tasks.model.tasks import CANCELLED, DONE, issue_in
from blackboard.features.turns.model import OPENING
from blackboard.kernel.model.times import parse_time

Fields = Mapping[str, Any]
MAX_VALUES, MAX_IDS = 2000, 32
"""How many of the values in a record's data are looked at, and how many ids are taken from them."""
_VALUE_CHARS = 2000
_ID_CHARS = 64
_LIKE_AN_ID = re.compile(r"[^\W\d]\w*(?:-[\w.]+)+")
_NAMES_ITS_ID = re.compile(r"(?:issue|ticket|external)?[ _-]?(?:id|key|ref)", re.I)
_WHO_OR_WHERE = re.compile(
    r"(?:assignee|owner|responsable|responsável|bearbeiter|zugewiesene person|persona asignada"
    r"|(?:componente?|composant|komponente)(?:/?[sn])?)(?:[._]\d+)?",
    re.I,
)
"""The fields of an imported issue that name its assignee or its components."""
_IN_NAMES = re.compile(r"[._]+")
_NOTHING: tuple[object, ...] = (None, {}, [])
_SORTED = msgspec.json.Encoder(order="sorted")


class Searched(NamedTuple):
    """How one kind of record is searched."""

    name: str
    """What `kinds` and a hit call it."""
    shown: Mapping[str, str]
    """The fields of its text, each with the words that are put before it."""
    names: tuple[str, ...] = ()
    """The fields that say what it is about. They are searched, but not shown in its text."""
    alike: tuple[str, ...] = ("position",)
    """The fields that a repeat shares, besides the text. By default nothing is a repeat."""
    standing: str = "current"
    """The status that such a record has while it holds."""


SEARCHED = {
    "observation": Searched(
        "observation",
        {"text": ""},
        ("topic", "about", "value", "tags"),
        ("topic", "about", "value", "thread", "source", "data", "tags", "entities"),
    ),
    "decision": Searched(
        "decision",
        {"choice": "", "reason": "Because: ", "rejected": "Rejected: "},
        ("topic",),
        standing="in_force",
    ),
    "task": Searched("task", {"title": "", "summary": "Done: "}, ("labels",)),
    "lesson": Searched("lesson", {"text": ""}, ("topics", "paths"), standing="active"),
    "task_note": Searched("note", {"text": ""}, alike=("task",)),
    "checkpoint": Searched(
        "checkpoint",
        {
            "objective": "",
            "done": "Done: ",
            "pending": "Pending: ",
            "constraints": "Constraints: ",
            "resume": "Resume: ",
        },
        ("work",),
    ),
    "turn": Searched(
        "turn",
        {"attempted": "", "outcome": "Outcome: ", "errors": "Errors: "},
        ("files",),
        ("agent", "run"),
    ),
}
STORED_AS = {each.name: kind for kind, each in SEARCHED.items()}
TRAIL = frozenset({"task_note", "checkpoint", "turn"})
"""What work leaves behind, as opposed to what someone set out to record."""
OTHER_TURN = "other_turn"
"""In `kinds`: the turns of runs other than the caller's."""
_TASK_DETAILS = {"description": "", "acceptance": "Criteria: "}


def status_of(kind: str, fields: Fields) -> str:
    """Return `current`, or why the record is no longer current, or an unfinished task's status."""
    if kind == "checkpoint":
        return "superseded" if fields.get("superseded_by") else "current"
    if kind == "task":
        return "current" if (status := fields.get("status", "open")) == DONE else str(status)
    status = fields.get("status", standing := SEARCHED[kind].standing)
    return "current" if status == standing else str(status)


def is_live(kind: str, fields: Fields) -> bool:
    if kind == "observation" and "status" not in fields:  # a short cut for the commonest case
        return True
    status = status_of(kind, fields)
    return status != CANCELLED if kind == "task" else status == "current"


def is_optional(kind: str, fields: Fields) -> bool:
    """Whether the record is found only when `kinds` names its kind."""
    return kind in TRAIL or (kind == "task" and fields.get("status") != DONE)


def text_of(kind: str, fields: Fields) -> str:
    """What a hit shows."""
    if kind == "turn" and fields.get("attempted") == OPENING:
        return ""
    is_open = kind == "task" and is_optional(kind, fields)
    return _lines({"title": "", **_TASK_DETAILS} if is_open else SEARCHED[kind].shown, fields)


def searched_text(kind: str, fields: Fields) -> str:
    """What a hit shows, and for a finished task also what was asked for."""
    if kind == "observation":  # a short cut for the commonest kind
        return fields.get("text") or ""
    if kind == "task" and not is_optional(kind, fields):
        return _lines({**SEARCHED[kind].shown, **_TASK_DETAILS}, fields)
    return text_of(kind, fields)


def names_of(kind: str, fields: Fields) -> list[str]:
    found: list[str] = []
    for name in SEARCHED[kind].names:
        if (value := fields.get(name)) is None:
            continue
        if isinstance(value, str):
            found.append(value)
        else:
            found += [canonical(value)[:_VALUE_CHARS]] if name == "value" else value
    for name, value in _issue(kind, fields).items():
        if _WHO_OR_WHERE.fullmatch(name):
            cells = value if isinstance(value, list) else [value]
            found += [each for each in cells if isinstance(each, str)]
    return found


def time_of(kind: str, fields: Fields) -> datetime:
    """When the record was observed or created in its old tracker, or else when it was recorded."""
    if kind == "task" or "observed_at" in fields:
        issue = _issue(kind, fields)
        for stated in (fields.get("observed_at"), issue.get("created_at"), issue.get("updated_at")):
            if stated:
                with suppress(ValueError):  # another program may have spelt it as a number
                    return parse_time(stated)
    recorded: datetime = fields["recorded_at"]
    return recorded


def meant(kind: str, fields: Fields) -> str:
    """What is embedded: the text, after its subject in plain words.

    An observation's topic of one word, such as `notes`, is left out. It is seldom a subject, and
    would make all the texts under it look alike.
    """
    text = searched_text(kind, fields)
    if kind not in ("observation", "decision"):
        return text
    subject = _IN_NAMES.sub(" ", f"{fields['topic']} {fields.get('about') or ''}").strip()
    value = fields.get("value")
    answer = "" if value is None else value if isinstance(value, str) else canonical(value)
    said = text if answer in text else f"{text} ({answer})"
    return said if kind == "observation" and " " not in subject else f"{subject}: {said}"


def data_of(fields: Fields) -> Fields:
    """What `where` calls `data`."""
    return fields.get("data") or fields.get("metadata") or {}


def ids_in(query: str) -> list[str]:
    """The query's first words that look like another system's ids."""
    words = (word.strip(".") for word in re.findall(r"[\w.-]+", query))
    return list(islice((word for word in words if "-" in word), MAX_IDS))


def ids_of(fields: Fields) -> tuple[list[str], list[str]]:
    """The record's own ids in another system, such as PROJ-123, and the other ids in it."""
    own, others = [], []
    for name in ("source", "thread"):
        if (value := fields.get(name)) and _LIKE_AN_ID.fullmatch(value):
            others.append(value)
    if data := data_of(fields):
        for name, value in islice(_values(data), MAX_VALUES):
            if type(value) in (str, int) and len(text := str(value)) <= _ID_CHARS:
                if _NAMES_ITS_ID.fullmatch(name):
                    own.append(text)
                elif _LIKE_AN_ID.fullmatch(text):
                    others.append(text)
    return own[:MAX_IDS], others[:MAX_IDS]


def identity(kind: str, fields: Fields) -> str:
    """What a memory shares with its repeats, besides its text."""
    parts: list[object] = [kind]
    for name in SEARCHED[kind].alike:
        if name in fields and fields[name] not in _NOTHING:
            parts += name, fields[name]
    if kind == "task":  # a task is indexed again whenever one of these changes
        parts += fields.get("labels") or None, data_of(fields), is_optional(kind, fields)
    return canonical(parts)


def canonical(value: object) -> str:
    return _SORTED.encode(value).decode()


def _issue(kind: str, fields: Fields) -> Fields:
    return issue_in(fields.get("metadata") or {}) if kind == "task" else {}


def _lines(labels: Mapping[str, str], fields: Fields) -> str:
    parts = []
    for name, label in labels.items():
        if value := fields.get(name):
            parts.append(label + (value if isinstance(value, str) else "; ".join(value)))
    return "\n".join(parts)


def _values(data: Fields) -> Iterator[tuple[str, Any]]:
    """Every value with its key, outermost first. Anything inside a list has an empty key."""
    waiting: list[tuple[Any, bool]] = [(data, True)]
    for holder, keyed in waiting:
        pairs = holder.items() if isinstance(holder, dict) else (("", each) for each in holder)
        for name, value in pairs:
            if isinstance(value, dict | list):
                waiting.append((value, keyed and isinstance(value, dict)))
            yield name if keyed else "", value
