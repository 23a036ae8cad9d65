"""An event in a few words, and links that keep to what the visitor's token may read."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import htpy as h
from htpy import Node

from blackboard import Event, Task
from blackboard.common.caching import cached_property
from blackboard.interfaces.console import parts, values
from blackboard.interfaces.console.evidence import FALLEN
from blackboard.interfaces.console.visit import Visit, address
from blackboard.kernel.catalog import TYPES, reader_of
from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.records import Record

_STANDING = ("current", "in_force", "active")
_SUBJECTS = ("task", "record", "lesson", "subject", "memory", "message", "event", "request")
"""Details that name what an event is about. The first one present is shown as a titled link."""
_LEFT_OUT = frozenset(
    {"lease", "through", "digest", "shelf", "cues", "rating", "worker", "version"}
)
"""Details that tell a reader little."""
_DETAILS, _DETAIL_CHARS, _GIST_CHARS, _ROW_CHARS = 5, 80, 140, 2000
_ID_LIKE = re.compile(r"(.*[_-])?(?i:id|key|name|number)|.*[a-z]I[dD]")
_MARK_CHARS = 60
PHRASE_HINT = "words, or data.id=33"
PHRASE_HELP = "Every word must occur. To ask for one field's value, write it as data.id=33."


class Summary:
    """An event, with the record that it made as that now stands."""

    def __init__(self, visit: Visit, event: Event) -> None:
        self._visit, self.event = visit, event

    @cached_property
    def record(self) -> Record | None:
        event, view = self.event, self._visit.view
        kind = TYPES[event.type].RECORD if event.readable else None
        if not kind or "status" not in kind.model_fields:
            return None
        stored = view.record_at(kind, event.position)
        return stored and reader_of(kind._KIND)(view, stored)

    @property
    def status(self) -> str | None:
        status = getattr(self.record, "status", None)
        return status if isinstance(status, str) else None

    def badges(self) -> Node:
        """Badges for what has become of the event's record. One that simply stands has none."""
        return [
            None if self.status in _STANDING else values.badge(self.status),
            values.badge("needs review", "warn")
            if getattr(self.record, "shaken_by", None)
            else None,
            values.badge("erased") if self.event.erased else None,
            None if self.event.readable else values.badge("unreadable", "warn"),
        ]

    def words(self, known: str | None = None) -> Node:
        """The event's subject, text, data and details. With text, most details are left out.

        `known` is the id of a record that the reader is already looking at, so it is not named.
        """
        event = self.event
        details = {k: v for k, v in event.details.items() if k not in _LEFT_OUT and v != []}
        if event.type == "state.put" and not event.erased:
            details.setdefault("value", None)  # a null is the default, so it is not stored
        if known:
            details = {k: v for k, v in details.items() if v not in (known, [known])}
        name = next((each for each in _SUBJECTS if values.is_id(details.get(each))), "")
        subject = details.pop(name) if name else None
        text = _text(event)
        if text:
            details = {k: details[k] for k in ("about", "value", "to", "error") if k in details}
        return h.div(class_={"fallen": self.status in FALLEN})[
            subject and h.div[titled(self._visit, subject)],
            _folded(event, text),
            h.div(".told")[_folded(event, values.exact(event.data))] if event.data else None,
            h.div(".told.spaced")[_pairs(event, details)] if details else None,
        ]

    def link(self) -> Node:
        """A link to the event, labelled with its first words."""
        event, record = self.event, self.record
        title = record.title if isinstance(record, Task) else event.text
        title = title or event.type + (f" on {event.topic}" if event.topic else "")
        label = h.bdi(class_={"fallen": self.status in FALLEN})[values.beginning(title)]
        return values.ref(event.id, label)


def _folded(event: Event, words: str) -> Node:
    """A list is drawn again every second, so very long text is left to the record's own screen."""
    if len(words) <= _ROW_CHARS:
        return values.text(words)
    rest = values.ref(event.id, f"Read all {len(words):,} characters")
    return [values.text(values.beginning(words, _ROW_CHARS // 10)), rest]


def _pairs(event: Event, details: Mapping[str, Any]) -> Iterator[Node]:
    for name, value in [*details.items()][:_DETAILS]:
        ids = value if isinstance(value, list) else [value]
        if 0 < len(ids) <= _DETAILS and all(map(values.is_id, ids)):
            said: Node = values.refs(ids)
        else:
            is_words = isinstance(value, str) and name not in ("value", "result")
            said = h.bdi[
                values.beginning(value if is_words else values.exact(value), _DETAIL_CHARS)
            ]
        yield h.span[h.span(".soft")[name.replace("_", " ")], " ", said]
    if len(details) > _DETAILS:
        yield values.ref(event.id, f"{len(details) - _DETAILS} more")


def gist(event: Event) -> str:
    """What an event says, in one line of plain text. Show it with a link to the rest."""
    fields = (f"{name}: {values.exact(value)}" for name, value in event.data.items())
    said = _text(event) or ", ".join(fields) or ("(erased)" if event.erased else "")
    return values.beginning(said, _GIST_CHARS)


def mark(event: Event) -> str:
    """What sets an event apart on its topic: a short id in its data, or else its first words."""
    for name in sorted(filter(_ID_LIKE.fullmatch, event.data), key=len):
        if len(said := f"{name}: {values.exact(event.data[name])}") <= _MARK_CHARS:
            return said
    return values.beginning(gist(event), _MARK_CHARS)


def topic_field(visit: Visit) -> parts.Field:
    return parts.Field("topic", "Topic", hint=", ".join(visit.token.topics) or "such as incident.>")


def held_still() -> Node:
    """Stops a screen that was costly to draw from being drawn again at every event."""
    said = "This was worked out once. Load the page again to bring it up to date."
    return h.p(".soft", data_key="still", data_still=True)[said]


def _text(event: Event) -> str:
    return values.error_line(event.text) if event.type == "trigger.parked" else event.text


def readable_event(visit: Visit, id: str) -> Event | None:
    """None if there is no such event, or if the token's topics leave it out."""
    event, topics = visit.view.event(id), visit.token.topics
    is_hidden = event and topics and not any(matches(each, event.topic) for each in topics)
    return None if is_hidden else event


def titled(visit: Visit, id: str, *, badges: bool = False) -> Node:
    """A link to a record, in its own words if the visitor may read them."""
    if not (values.is_id(id) and (event := readable_event(visit, id))):
        return values.ref(id)
    summary = Summary(visit, event)
    return h.span(".spaced")[summary.link(), summary.badges()] if badges else summary.link()


def author(visit: Visit, name: str) -> Node:
    if visit.token.topics:
        return h.a(".agent", href=address("/events", by=name))[h.bdi[name]]
    return values.agent(name)


def run(visit: Visit, name: str | None) -> Node:
    if name and visit.token.topics:
        return h.a(href=address("/events", run=name))[h.bdi[name]]
    return values.run(name)


def chain(visit: Visit, event: Event, label: str) -> Node:
    return None if visit.token.topics else h.a(href=address("/chain", id=event.id))[label]


def when(event: Event, *more: Node) -> Node:
    """A table's cell for an event's time and position."""
    position = h.span(".spaced.told")[values.moment(event.position), more]
    return [h.div[values.when(event.recorded_at)], position]


def happened(visit: Visit, event: Event, *, subject: str | None = None) -> Node:
    """A table's cell for an event. In the history of a `subject`, that is not named again."""
    summary = Summary(visit, event)
    kind = values.ref(event.id, h.bdi(".type")[event.type])
    badges = None if event.id == subject else summary.badges()
    return [h.div(".spaced")[kind, badges], summary.words(subject)]


def table(visit: Visit, events: Iterable[Event], nothing: Node) -> Node:
    rows = [
        parts.row(
            str(event.position),
            when(event, chain(visit, event, "chain")),
            happened(visit, event),
            values.topic(event.topic),
            author(visit, event.agent),
        )
        for event in events
    ]
    return parts.table(["When", "*What happened", "Topic", "By"], rows, nothing, flows=True)
