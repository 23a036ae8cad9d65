"""What screens are built from: headings, panels, tables, filters and buttons.

The page updates a screen in place. It matches elements by `data-key`, so give one to each thing
that can come and go. `static/morph.js` lists the other attributes that affect an update.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import htpy as h
from htpy import Element, Node
from markupsafe import Markup

from blackboard.common.errors import BlackboardError
from blackboard.interfaces.cli.verbs import members

from . import values
from .visit import Visit

_CLAUSE_END = re.compile(r"[.;](?: |$)")


def heading(title: Node, *beside: Node, lead: Node = None) -> Element:
    """A screen's first element. Its title also names the browser's tab."""
    return h.div(".heading", data_key="heading")[
        h.div(".spaced")[h.h1(tabindex="-1")[title], beside], lead and h.p(".soft")[lead]
    ]


def panel(title: str, draw: Callable[[], Node], *beside: Node) -> Element:
    """A titled box. If `draw` fails, the box says why, and the rest of the screen still shows."""
    return h.section(".panel", data_key=title, aria_label=title)[
        h.div(".spaced.panel-title")[h.h2[title], beside], guarded(draw)
    ]


def guarded(draw: Callable[[], Node]) -> Node:
    """What `draw` gives, or its error. It is rendered here, so that lazy parts fail here too."""
    try:
        return Markup(h.fragment[draw()])
    except BlackboardError as error:
        return failure(error)


def failure(error: BlackboardError) -> Element:
    said = error._as_json()["error"]
    hint = _without_commands(said["hint"])
    return h.div(".failure", role="alert", data_key="failure")[
        h.strong[values.prose(said["message"])], hint and h.p[values.prose(hint)]
    ]


def _without_commands(hint: str) -> str:
    """Drop advice such as "`runs list` lists them": the console has its own lists and buttons.

    A whole `blackboard …` line stays, because it can be pasted into a shell. `static/server.js`
    does the same for the errors of buttons.
    """

    def names_command(clause: str) -> bool:
        return any(members((), code.partition(" ")[0]) for code in clause.split("`")[1::2])

    clauses = [each for each in _CLAUSE_END.split(hint) if each]
    kept = [each for each in clauses if not names_command(each)]
    return hint if kept == clauses else " ".join(f"{c[0].upper()}{c[1:]}." for c in kept)


def empty(*words: Node) -> Element:
    return h.p(".empty", data_key="empty")[words]


def facts(pairs: Mapping[str, Node]) -> Element:
    """Names with their values. One with no value is left out."""
    return h.dl(".facts")[
        [h.div(data_key=name)[h.dt[name], h.dd[value]] for name, value in pairs.items() if value]
    ]


def row(key: str, *cells: Node) -> tuple[str, Sequence[Node]]:
    return key, cells


def table(
    columns: Sequence[str],
    rows: Iterable[tuple[str, Sequence[Node]]],
    nothing: Node,
    *,
    flows: bool = False,
) -> Element:
    """A table, or `nothing` if it has no rows. At a phone's width each row becomes a card.

    A column whose name begins with `#` holds numbers, and one with `*` takes the spare width.
    `flows` marks a list whose new rows push the others down.
    """
    names = [name.lstrip("#*") for name in columns]
    kinds = [{"#": "number", "*": "wide"}.get(name[0]) for name in columns]
    body = [
        h.tr(data_key=key)[
            [
                h.td(class_=kind, data_label=name)[cell]
                for name, kind, cell in zip(names, kinds, cells, strict=True)
            ]
        ]
        for key, cells in rows
    ]
    head = [h.th(scope="col", class_=kind)[name] for name, kind in zip(names, kinds, strict=True)]
    return h.div(".listing", data_key="listing")[
        h.table(".rows", hidden=not body)[h.thead[h.tr[head]], h.tbody(data_flows=flows)[body]],
        None if body else empty(nothing),
    ]


def tabs(label: str, links: Mapping[str, str], current: str) -> Element:
    return h.nav(".tabs", aria_label=label, data_key=label)[
        [
            h.a(href=to, aria_current="page" if name == current else None)[name]
            for name, to in links.items()
        ]
    ]


class Field:
    """A filter, named for its parameter in the address."""

    def __init__(
        self,
        name: str,
        label: str,
        *,
        hint: str = "",
        choices: Sequence[str] | None = None,
        kind: Literal["text", "search", "time", "tick"] = "text",
    ) -> None:
        """With `choices`, `hint` is the label of the empty choice, such as "any"."""
        self.name, self._label, self._hint = name, label, hint
        self._choices, self._kind = choices, kind

    def drawn(self, value: str) -> Element:
        name = self.name
        if self._choices is not None:
            options = [
                h.option(value=each, selected=each == value)[each.replace("_", " ") or self._hint]
                for each in dict.fromkeys(["", *self._choices, value])
            ]
            control: Node = h.select(name=name)[options]
        elif self._kind == "tick":
            control = h.input(type="checkbox", name=name, value="yes", checked=bool(value))
        elif self._kind == "time":
            control = h.input(type="datetime-local", step="1", name=name, data_time=value)
        else:
            control = h.input(type=self._kind, name=name, value=value, placeholder=self._hint)
        return h.label(class_=self._kind)[h.span[self._label], control]


def filters(visit: Visit, *fields: Field, button: str = "Filter") -> Element:
    """A form whose values go into the address."""
    kept = visit.kept(without=[field.name for field in fields])
    return h.form(".filters", data_path=visit.path, data_key="filters")[
        [field.drawn(visit[field.name]) for field in fields],
        h.button[button],
        [h.input(type="hidden", name=name, value=value) for name, value in kept.items()],
    ]


def action(
    visit: Visit,
    label: str,
    verb: str,
    arguments: Mapping[str, Any],
    *,
    done: str,
    confirm: Node = None,
    reason: Literal["optional", "required"] | None = None,
    tone: str | None = None,
    fields: Node = None,
) -> Node:
    """A button that calls a verb, such as "agenda/retry". A reader who may not act sees none.

    `done` is what the page says afterwards. With `confirm`, the button first opens that question,
    and a field for the verb's `reason`, if it takes one. `fields` are inputs for other arguments.
    The label is also that of the button that confirms, so it must not read as a way out, as a
    bare "Cancel" does.
    """
    if not visit.may_act:
        return None
    form = h.form(data_verb=verb, data_arguments=json.dumps(arguments), data_done=done)
    if confirm is None:
        return h.div(".action", data_key=label)[form[h.button(class_=tone)[label]]]
    why = h.label[
        h.span["Reason" if reason == "required" else "Reason, if any"],
        h.input(name="reason", required=reason == "required", autocomplete="off", dir="auto"),
    ]
    return h.details(".action", data_key=label)[
        h.summary(class_=["button", tone])[f"{label}…"],
        form[h.p[confirm], fields, reason and why, h.button(class_=tone)[label]],
    ]


def button(label: str, to: str) -> Element:
    """A link that looks like a button."""
    return h.a(".button", href=to, data_key=label)[label]


def actions(*buttons: Node) -> Node:
    return h.div(".actions", data_key="actions")[buttons] if any(buttons) else None
