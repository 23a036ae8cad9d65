"""What the fold does at an erasure: it takes the content out of the index's rows."""

from typing import Any

import msgspec

from blackboard.kernel.catalog import KINDS, TYPES
from blackboard.kernel.installed import is_stock
from blackboard.kernel.model.erasure import ErasureRecorded
from blackboard.kernel.model.rules import Payload

from . import rows
from .tables import ERASED
from .view import OLD_ID, View


def erase(view: View, erasure: ErasureRecorded, position: int) -> None:
    copied = set[str]()  # the content that `evolve` may have copied into the record
    subject = None  # a process that lacks a plug-in can erase a later event by itself
    for id in erasure.events:
        for type, facts, at in view.query(
            "SELECT type, facts, position FROM events WHERE id = ? AND readable", [id]
        ):
            about = msgspec.json.decode(facts).get(TYPES[type].SUBJECT)
            if is_stock(TYPES[type]) and about not in (None, erasure.record):
                _blank_text(view, about, at, TYPES[type])
            copied |= TYPES[type].CONTENT
            if id == erasure.record and not is_stock(TYPES[type]):
                subject = about
        view.query(
            f"UPDATE events SET content = NULL, fate = {ERASED},"
            f" checksum = {rows.ERASED_CHECKSUM} WHERE id = ? AND position < ?",
            (id, position),
        )
        view.query(
            "DELETE FROM links WHERE origin IN (SELECT position FROM events WHERE id = ?)"
            " AND relation = ?",
            (id, OLD_ID),
        )
    for kind, valid_from, origin, *stored in view.query(
        "SELECT kind, valid_from, origin, changes, checksum FROM versions"
        " WHERE changes IS NOT NULL"
        " AND origin IN (SELECT min(position) FROM events WHERE id IN (?, ?) GROUP BY id)",
        [erasure.record, str(subject or erasure.record)],
    ):
        gone, changes = {*copied, *KINDS[kind]._LATER_CONTENT}, rows.changes_of(origin, *stored)
        kept = {name: value for name, value in changes.items() if name not in gone}
        _rewrite(view, kind, valid_from, origin, kept)


def _blank_text(view: View, record: str, since: int, shape: type[Payload]) -> None:
    """Empty the text that one later event gave to a record which is not itself erased."""
    given = None
    for kind, valid_from, origin, *stored in view.query(
        "SELECT kind, valid_from, origin, changes, checksum FROM versions"
        " INDEXED BY versions_by_origin WHERE changes IS NOT NULL AND valid_from >= ?"
        " AND origin = (SELECT min(position) FROM events WHERE id = ?) ORDER BY valid_from",
        [since, record],
    ):
        changes = rows.changes_of(origin, *stored)
        given = changes.get(shape.TEXT) if valid_from == since else given
        if not given or changes.get(shape.TEXT) != given:
            return
        _rewrite(view, kind, valid_from, origin, {**changes, shape.TEXT: ""})


def _rewrite(view: View, kind: str, valid_from: int, origin: int, changes: dict[str, Any]) -> None:
    encoded = msgspec.json.encode(changes)
    view.query(
        "UPDATE versions SET changes = ?, checksum = ?"
        " WHERE kind = ? AND valid_from = ? AND origin = ?",
        (encoded, rows.checksum(origin, encoded), kind, valid_from, origin),
    )
