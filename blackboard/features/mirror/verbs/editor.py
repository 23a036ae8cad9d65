"""Writing the edits found in the mirror's file to the board.

Each write's idempotency key is made from the file's edition and the edit. So if a sync is
interrupted and any agent runs it again, it finds what was done and does only the rest.
"""

import re
from collections.abc import Callable
from hashlib import sha256
from typing import Literal

from blackboard.common.errors import Invalid
from blackboard.features.decisions.model import Decision
from blackboard.features.decisions.verbs import DecisionVerbs
from blackboard.features.lessons.model.lessons import Lesson
from blackboard.features.lessons.verbs.lessons import LessonVerbs
from blackboard.features.memory.verbs.lifecycle import MemoryVerbs
from blackboard.features.memory.verbs.provenance import ProvenanceVerbs
from blackboard.features.mirror.model.document import (
    DECISIONS,
    PINNED,
    PREFERENCES,
    RULES,
    BoardItem,
    Bullet,
)
from blackboard.features.mirror.queries import item_of, successors, written_with
from blackboard.features.observations.model import Observation
from blackboard.features.observations.verbs import ObservationVerbs
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.secrets import scrub
from blackboard.kernel.write.session import Session

_WHY = "Changed in the Markdown mirror"
_UNFILED = "notes"
"""The topic of a pinned item that names none."""


class Editor:
    """Carries out the edits found in one edition of the file."""

    def __init__(self, session: Session, edition: str) -> None:
        self._session, self._edition = session, edition

    def begun(self, bullet: Bullet) -> bool:
        """Whether an earlier sync wrote this edit, or its first step."""
        return self._made(self._key(bullet.mark, bullet.section, bullet.text)) is not None

    def save(self, bullet: Bullet, old: Record | None) -> Record:
        """Add the bullet to the board, or replace `old` with it. Returns the current record."""
        session, key = self._session, self._key(bullet.mark, bullet.section, bullet.text)
        id = self._made(key) or self._write(bullet, old, key)
        view = session.view()
        record = view.get(id)
        # `id` is an event that edited `old`, and not a new record.
        if old and not isinstance(record, type(old)):
            record = view.get(old.id)
        if isinstance(record, Observation) and not record.erased:
            self._once(f"{key}:pin", lambda key: MemoryVerbs(session).pin(id, idempotency_key=key))
        return successors(session.view(), record.id)[-1]

    def drop(self, item: BoardItem) -> None:
        session = self._session
        write: Callable[..., Record] = LessonVerbs(session).retire
        if item.section == DECISIONS:
            write = ProvenanceVerbs(session).retract
        elif item.section == PINNED:
            write = MemoryVerbs(session).unpin
        self._once(self._key(item.id), lambda key: write(item.id, reason=_WHY, idempotency_key=key))

    def _write(self, bullet: Bullet, old: Record | None, key: str) -> str:
        session, was = self._session, item_of(old)
        text = scrub(bullet.wording(was))
        section = was.section if was else bullet.section
        if isinstance(old, Lesson) and was:
            return LessonVerbs(session).edit(old, text, expect=old.version, idempotency_key=key).id
        if section in (RULES, PREFERENCES):
            kind: Literal["rule", "preference"] = "rule" if section == RULES else "preference"
            return LessonVerbs(session).add(text, kind=kind, by_person=True, idempotency_key=key).id
        filed = re.fullmatch(r"(\S+):\s+(.*)", text, re.S)
        topic, rest = filed.groups() if filed else (_UNFILED, text)
        replaced = old if was and isinstance(old, Decision | Observation) else None
        if section == PINNED:
            kept = replaced.model_dump(include={"confidence", "tags", "about"}) if replaced else {}
            observe = ObservationVerbs(session).observe
            return observe(topic, rest, supersedes=replaced, idempotency_key=key, **kept).id
        if section != DECISIONS:
            raise Invalid("This item is under none of the mirror's headings.", "Move it.")
        if not filed:
            raise Invalid("A decision needs a topic.", "Write it as `db.engine: Postgres`.")
        if replaced and replaced.topic != topic:
            raise Invalid("A decision's topic cannot change.", "Delete it and add another.")
        decide = DecisionVerbs(session).decide
        return decide(topic, rest, reason=_WHY, supersedes=replaced, idempotency_key=key).id

    def _key(self, *edit: str | None) -> str:
        return f"mirror:{sha256(repr((self._edition, edit)).encode()).hexdigest()[:32]}"

    def _once(self, key: str, write: Callable[[str], object]) -> None:
        if self._made(key) is None:
            write(key)

    def _made(self, key: str) -> str | None:
        return written_with(self._session.view(), key)
