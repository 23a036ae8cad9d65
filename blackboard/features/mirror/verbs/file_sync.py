"""Syncing the board with a mirror that is one Markdown file, in both directions.

Events are written first and the file last, so a sync can stop anywhere and be run again. What a
person typed is either saved to the board or stays in the file with a note that says why not.
"""

import os
from dataclasses import replace
from pathlib import Path

from blackboard.common.errors import Conflict, Denied, Invalid, Unavailable
from blackboard.features.mirror import queries
from blackboard.features.mirror.model import document as model
from blackboard.features.mirror.model.document import (
    CLASH,
    MARK_CHARS,
    REFUSED,
    BoardItem,
    Bullet,
    MirrorDocument,
)
from blackboard.features.mirror.model.outcome import MirrorSync
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.records import Record
from blackboard.kernel.write.session import Session

from . import editor, mirror_file

_ATTEMPTS = 5
_CUT = "The file had lost its last comment, so any missing items were put back."
_RESTORED = f"{CLASH} you deleted this, but the board changed it. Delete it again if you mean it."


def sync(session: Session, file: Path, board: str, force: bool, *, known: bool) -> MirrorSync:
    done = MirrorSync(file=str(file))
    for _ in range(_ATTEMPTS):
        raw = mirror_file.read(file)
        text = mirror_file.decoded(raw or b"", file)
        document = model.parse(text if text.strip() else model.OPENING)
        if document.board not in (None, board):
            raise Conflict(
                f"{file} mirrors another board.",
                "Name another file, or delete its last comment to take its items into this board.",
            )
        done.clashes, done.warnings = [], []
        if known and raw is not None and not document.edition:
            done.warnings.append(_CUT)
            document.hold_back_last()
        edition = document.edition or model.fingerprint(text)
        before = model.render(document, board, edition)
        _Merge(session, document, edition, done).run(force)
        if document.edition and model.render(document, board, edition) == before:
            return done
        written = model.render(document, board, os.urandom(8).hex())
        ending = "\r\n" if "\r\n" in text else "\n"
        if mirror_file.replace(file, raw, written.replace("\n", ending).encode()):
            return done
    raise Unavailable(f"{file} keeps changing.", "Your edits are safe in it. Sync again.")


class _Merge:
    """Brings a document and the board into agreement, changing both."""

    def __init__(
        self, session: Session, document: MirrorDocument, edition: str, done: MirrorSync
    ) -> None:
        self._session, self._document, self._done = session, document, done
        self._editor = editor.Editor(session, edition)
        self._items = {item.id[:MARK_CHARS]: item for item in queries.items(session.view())}
        self._notes: dict[str, str] = {}

    def run(self, force: bool) -> None:
        document = self._document
        marked = self._match(document.bullets)
        self._delete([mark for mark in document.bases if mark not in marked], force)
        settled = (self._in_place(b) if isinstance(b, Bullet) else b for b in document.blocks)
        document.blocks = [block for block in settled if block is not None]
        document.drop_repeats()
        shown = {bullet.mark for bullet in document.bullets}
        rest = [i for i in queries.items(self._session.view()) if i.id[:MARK_CHARS] not in shown]
        for section in model.SECTIONS:
            new = [Bullet.of(i, self._notes.get(i.id, "")) for i in rest if i.section == section]
            if new or not document.edition:
                document.add(section, new)

    def _match(self, bullets: list[Bullet]) -> set[str]:
        """Match bullets to records, and return the marks in use.

        A bullet that lost its mark gets it back if its text matches. If a mark appears twice, the
        copy becomes a new item.
        """
        marked: set[str] = set()
        by_text = {(item.section, item.text): mark for mark, item in self._items.items()}
        for bullet in sorted(
            bullets, key=lambda e: (not e.mark, model.fingerprint(e.text) != e.base)
        ):
            if not bullet.mark and not self._editor.begun(bullet):
                bullet.mark = by_text.get((bullet.section or "", bullet.text))
            if bullet.mark in marked:
                bullet.mark, bullet.base = None, ""
            elif bullet.mark and bullet.text:
                marked.add(bullet.mark)
        return marked

    def _successors(self, mark: str | None) -> list[Record]:
        return queries.successors(self._session.view(), mark) if mark else []

    def _delete(self, marks: list[str], force: bool) -> None:
        doomed: list[BoardItem] = []
        for mark in marks:
            base, records = self._document.bases[mark], self._successors(mark)
            item = queries.item_of(records[-1]) if records else None
            if item is None or base.startswith("!"):
                continue
            if model.fingerprint(item.text) == base:
                doomed.append(item)
            else:
                self._notes[item.id] = _RESTORED
                self._done.clashes.append(f"you deleted what is now {quoted(item.text)}.")
        if not force and model.is_mass_deletion(len(doomed), len(self._document.bases)):
            self._done.warnings.append(
                f"{len(doomed)} items were deleted at once, so they were put back. "
                "If you meant it, delete them again and sync with --force."
            )
            return
        for item in doomed:
            try:
                self._editor.drop(item)
                self._done.removed.append(item.text)
            except (Invalid, Conflict, Denied) as error:
                self._done.warnings.append(f"{REFUSED} deleting {quoted(item.text)}. {error}")

    def _in_place(self, bullet: Bullet) -> Bullet | None:
        settled = self._settle(bullet)
        return settled and settled.in_place_of(bullet)

    def _settle(self, bullet: Bullet) -> Bullet | None:
        """Merge one bullet with the board, and return what the file should show in its place."""
        known = self._items.get(bullet.mark or "")
        if known and known.text == bullet.text:
            return Bullet.of(known, bullet.note if bullet.note == _RESTORED else "")
        if bullet.note == model.FRAGMENT:
            return bullet
        records = self._successors(bullet.mark)
        if not bullet.text or (records and records[0].erased):
            return None
        record = records[-1] if records else None
        item = queries.item_of(record)
        winner = model.winner(bullet, item) if record else "file"
        untouched = winner == "board" and model.fingerprint(bullet.text) == bullet.base
        begun = not untouched and self._editor.begun(bullet)
        if winner == "file" or begun:
            return self._save(bullet, record if item else None, begun)
        if winner == "board":
            return Bullet.of(item) if item else None
        theirs = f"says {quoted(item.text)}" if item else "has dropped it"
        self._done.clashes.append(f"the file says {quoted(bullet.text)}, and the board {theirs}.")
        return model.clash(bullet, item)

    def _save(self, bullet: Bullet, old: Record | None, begun: bool) -> Bullet | None:
        try:
            item = queries.item_of(self._editor.save(bullet, old))
        except (Invalid, Conflict, Denied) as error:
            self._done.warnings.append(f"{REFUSED} {quoted(bullet.text)}. {error}")
            note = model.flat(f"{REFUSED} {error}")
            return replace(bullet, note=note)
        if item and not begun:
            (self._done.changed if old else self._done.added).append(item.text)
        return Bullet.of(item) if item else None
