"""A mirror that is one file: parsing and rendering it, and deciding which side changed an item.

Each item ends in a comment, its *mark*, which holds the start of its record's id. The file's last
comment lists a fingerprint of each item as it was last synced. That is the base for a three-way
merge, and since it is in the file, the two cannot drift apart. A file without that comment deletes
and edits nothing.

Items are compared as one line, so re-wrapping is no edit, and an item's lines stay as they were
typed until its words change. Text from the board is indented and escaped, so it cannot be read as
another item or a heading.
"""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Literal, NamedTuple

from blackboard.common.caching import regex
from blackboard.common.textfiles import with_line_feeds

SECTIONS = ("Rules", "Preferences", "Decisions", "Pinned")
RULES, PREFERENCES, DECISIONS, PINNED = SECTIONS
MARK_CHARS = 12
CLASH = "Clash:"
REFUSED = "Not saved:"
FRAGMENT = f"{REFUSED} the file broke off here. Delete this line to save it, or both to drop it."
OPENING = """# Memory

Add, change or delete the items below, then run `blackboard mirror`. Decisions and pinned notes
read `topic: text`. Leave the comments as they are. Anything else that you write here is kept."""

_MARK = regex(rf"(?<!\\)<!--\s*([0-9a-f]{{{MARK_CHARS}}})\s*-->")
_SPACED_MARK = regex(rf" ?{_MARK.pattern}")
_FOOTER = regex(r"(?<!\\)<!--\s*blackboard-mirror\s+(\S+)\s+(\S+)([\s0-9a-z=!]*)(-->|\Z)")
_BULLET = regex(r" {0,3}(?:[-*+]|\d{1,9}[.)])(?:\s+|$)")
_HEADING = regex(r" {0,3}(#{1,6})\s+(.*)")
_FENCE = regex(r" {0,3}(```|~~~)")
_STRUCTURE = regex(rf"{_BULLET.pattern}|{_FENCE.pattern}|[>|#]")
_RULE = regex(r"\s*([-*_])(?:\s*\1){2,}\s*$")
_NOTE = regex(rf"\s*>\s*(?={CLASH}|{REFUSED})")
_CONTROL = regex(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]")
_HIDDEN = regex(rf"(?![\n\t]){_CONTROL.pattern}")
_SPECIAL = r"[\\<\[#>*+`~-]"
_TO_ESCAPE = regex(rf"\\(?={_SPECIAL})|<|(?<=!)\[|^[#>*+~-]|^`(?=``)")
_TO_ESCAPE_BELOW = regex(rf"\\(?={_SPECIAL})|<|(?<=!)\[|>(?=\s*(?:{CLASH}|{REFUSED}))")
_ESCAPED = regex(rf"\\({_SPECIAL})")


class BoardItem(NamedTuple):
    """A memory as the board holds it, with its text on one line."""

    id: str
    section: str
    text: str
    layout: str
    """The text with its line breaks."""


@dataclass
class Bullet:
    """An item as the file shows it: one bullet of a list."""

    section: str | None
    text: str
    mark: str | None = None
    """The start of its record's id, from the comment at the end of the line."""
    note: str = ""
    """A line that a sync put below the item, about a clash or a refusal."""
    base: str = ""
    """The fingerprint of the board's text when this was last written."""
    clashed: bool = False
    layout: str = ""
    """The text with its line breaks, and without the item's own indentation."""
    lines: list[str] = field(default_factory=list)
    """The item's lines in the file. Empty if the item is to be written anew."""
    lead: str = "- "
    """The list marker, with the spaces around it."""

    @classmethod
    def of(cls, item: BoardItem, note: str = "") -> "Bullet":
        mark, base = item.id[:MARK_CHARS], fingerprint(item.text)
        return cls(item.section, item.text, mark, note, base, layout=item.layout)

    def in_place_of(self, old: "Bullet") -> "Bullet":
        """Keep the marker that a person typed, and the lines too if the words are the same."""
        return replace(self, lead=old.lead, lines=old.lines if self.text == old.text else [])

    def wording(self, old: BoardItem | None) -> str:
        """The text for the board. Lines that were only wrapped are joined, as Markdown does."""
        below = self.layout.split("\n")[1:]
        shaped = any(not line[:1].strip() or _STRUCTURE.match(line) for line in below)
        return self.layout if shaped or (old and "\n" in old.layout) else self.text


class MarkdownHeading(NamedTuple):
    line: str
    section: str | None


@dataclass
class MirrorDocument:
    blocks: list[str | MarkdownHeading | Bullet] = field(default_factory=list)
    board: str | None = None
    edition: str | None = None
    """A random id for each writing of the file. None if the last comment is missing or cut."""
    bases: dict[str, str] = field(default_factory=dict)
    """Each mark's fingerprint at the last sync. It starts with ! if the item was in a clash."""

    @property
    def bullets(self) -> list[Bullet]:
        return [block for block in self.blocks if isinstance(block, Bullet)]

    def hold_back_last(self) -> None:
        """Do not save the last item of a truncated file, since it may be incomplete."""
        if self.blocks and isinstance(last := self.blocks[-1], Bullet) and not last.mark:
            last.note = FRAGMENT

    def drop_repeats(self) -> None:
        """Remove repeats of an item that was typed more than once."""
        first = {(each.mark, each.text): each for each in reversed(self.bullets)}
        self.blocks = [
            b for b in self.blocks if not isinstance(b, Bullet) or first[b.mark, b.text] is b
        ]

    def add(self, section: str, bullets: list[Bullet]) -> None:
        """Put bullets after a section's last item, making the section if need be."""
        blocks = self.blocks
        own = [n for n, b in enumerate(blocks) if not isinstance(b, str) and b.section == section]
        if not own:
            blocks += [
                *[""] * bool(blocks and blocks[-1]),
                MarkdownHeading(f"## {section}", section),
            ]
        at = own[-1] + 1 if own else len(blocks)
        if bullets:
            before = [""] * isinstance(blocks[at - 1], MarkdownHeading)
            if before and blocks[at : at + 2] == ["", ""]:
                del blocks[at]
            after = [""] * any(
                each and not isinstance(each, Bullet) for each in blocks[at : at + 1]
            )
            blocks[at:at] = [*before, *bullets, *after]


def flat(text: str) -> str:
    """The text on one line, with single spaces and no control characters."""
    return " ".join(unicodedata.normalize("NFC", _CONTROL.sub(" ", text)).split())


def fingerprint(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:8]


def parse(text: str) -> MirrorDocument:
    document = MirrorDocument()
    text = with_line_feeds(text)
    for footer in _FOOTER.finditer(text):
        if footer[4]:
            document.board, document.edition = footer[1], footer[2]
            document.bases.update(re.findall(r"\b(\w+)=(\S+)", footer[3]))
    section, fence = None, None
    lines = _FOOTER.sub("", text).rstrip().split("\n") if text.strip() else []
    at = 0
    while at < len(lines):
        line, at = lines[at], at + 1
        marker = None if _RULE.match(line) else _BULLET.match(line)
        words = line[marker.end() :] if marker else line
        if _MARK.search(line) or (marker and section and not fence and words.strip()):
            bullet = Bullet(section, "", lines=[line], lead=marker[0] if marker else "- ")
            at = _gather(bullet, lines, at)
            document.blocks.append(bullet)
        elif not fence and (heading := _HEADING.match(line)):
            title = heading[2].strip("#: \t\xa0").capitalize()
            if title in SECTIONS or len(heading[1]) <= 2:
                section = title if title in SECTIONS else None
            document.blocks.append(MarkdownHeading(line, section))
        else:
            fence = _fence_after(line, fence)
            document.blocks.append(line)
    for each in document.bullets:
        each.mark = mark[1] if (mark := _MARK.search("\n".join(each.lines))) else None
        each.layout = _unescaped(each)
        each.text = flat(each.layout)
        each.note = flat(_ESCAPED.sub(r"\1", each.note))
        base = document.bases.get(each.mark or "", "")
        each.base, each.clashed = base.removeprefix("!"), base.startswith("!")
    return document


def _gather(bullet: Bullet, lines: list[str], at: int) -> int:
    """Give an item the lines from `at` on that belong to it, and say where they end."""
    own, fence, closed = _indent(bullet.lead), None, bool(_MARK.search(bullet.lines[0]))
    for n in range(at, len(lines)):
        if not (line := lines[n]).strip():
            continue
        marked, indent = bool(_MARK.search(line)), _indent(line)
        nested, after_gap = indent >= own + 2, n > at
        if (closed and marked) or (after_gap and (bullet.note or not nested)):
            break
        if (note := _NOTE.match(line)) and (closed or not fence):
            bullet.note = line[note.end() :]
        elif bullet.note and indent and not _BULLET.match(line):
            bullet.note += f" {line.lstrip(' >')}"
        elif nested or not (
            _BULLET.match(line)
            or (not indent and (closed or _HEADING.match(line) or _FENCE.match(line)))
        ):
            bullet.lines += lines[at : n + 1]
            fence, closed = _fence_after(line.lstrip(), fence), closed or marked
        else:
            break
        at = n + 1
    return at


def _indent(line: str) -> int:
    wide = line.expandtabs(4)
    return len(wide) - len(wide.lstrip())


def _fence_after(line: str, fence: str | None) -> str | None:
    """The code fence that is open after a line, given the one that was open before it."""
    if (edge := _FENCE.match(line)) and fence in (None, edge[1]):
        return None if fence else edge[1]
    return fence


def _with_code(lines: list[str]) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is in a code block, where a backslash is only a backslash."""
    fence = None
    for line in lines:
        yield line, fence is not None
        fence = _fence_after(line.lstrip(), fence)


def _unescaped(bullet: Bullet) -> str:
    first, *rest = _SPACED_MARK.sub(_gap, "\n".join(bullet.lines)).split("\n")
    below = [
        line.replace("\\<!--", "<!--") if is_code else _ESCAPED.sub(r"\1", line)
        for line, is_code in _with_code(rest)
    ]
    margin = " " * len(bullet.lead)
    if all(line.startswith(margin) for line in below if line.strip()):
        body = "\n".join(line.removeprefix(margin) for line in below)
    else:
        body = textwrap.dedent("\n".join(below))
    first = _ESCAPED.sub(r"\1", first.removeprefix(bullet.lead))
    return _HIDDEN.sub(" ", f"{first}\n{body}").strip()


def _gap(mark: re.Match[str]) -> str:
    """What stands in for a mark: a space, if a word follows it."""
    return " " * bool(mark.string[mark.end() : mark.end() + 1].strip())


def _item_lines(bullet: Bullet) -> list[str]:
    margin, text = " " * len(bullet.lead), "\n".join(bullet.lines)
    if text and _MARK.findall(text) == [bullet.mark] * bool(bullet.mark):
        return bullet.lines
    lines = _SPACED_MARK.sub(_gap, text).rstrip().split("\n")
    if not text:
        first, *rest = _HIDDEN.sub(" ", with_line_feeds(bullet.layout)).strip().split("\n")
        lines = [bullet.lead + _escaped(first.rstrip())]
        for line, is_code in _with_code(rest):
            safe = _TO_ESCAPE_BELOW.sub(r"\\\g<0>", line)
            safe = line.replace("<!--", "\\<!--") if is_code else safe
            lines.append(margin + safe if line.strip() else "")
    if bullet.mark and _FENCE.match(lines[-1].lstrip()):  # a closing fence must end its line
        lines.append(f"{margin}<!--{bullet.mark}-->")
    elif bullet.mark:
        lines[-1] += f" <!--{bullet.mark}-->"
    return lines


def render(document: MirrorDocument, board: str, edition: str) -> str:
    lines, bases = [], []
    for block in document.blocks:
        if not isinstance(block, Bullet):
            lines.append(block if isinstance(block, str) else block.line)
            continue
        lines += _item_lines(block)
        if block.note:
            lines.append(f"  > {_escaped(block.note)}")
        if block.mark:
            bases.append(f" {block.mark}={'!' * block.clashed}{block.base}")
    body = "\n".join(lines).rstrip()
    return f"{body}\n\n<!-- blackboard-mirror {board} {edition}{''.join(bases)} -->\n"


def _escaped(text: str) -> str:
    return _TO_ESCAPE.sub(r"\\\g<0>", text)


def winner(bullet: Bullet, item: BoardItem | None) -> Literal["board", "file", "clash"]:
    """Whose text wins: the board's, the file's or neither. `item` is the board's version."""
    theirs = item.text if item else ""
    if bullet.text == theirs or (fingerprint(bullet.text) == bullet.base and not bullet.clashed):
        return "board"
    if not bullet.base and item is None:
        return "board"
    undecided = bullet.clashed and bullet.note.startswith(CLASH)
    return "file" if fingerprint(theirs) == bullet.base and not undecided else "clash"


def clash(bullet: Bullet, item: BoardItem | None) -> Bullet:
    theirs = f"now says “{item.text}”" if item else "has dropped this"
    note = f"{CLASH} the board {theirs}. Delete this line to keep yours, or both to accept that."
    mark = item.id[:MARK_CHARS] if item else bullet.mark
    base = fingerprint(item.text if item else "")
    return replace(bullet, mark=mark, note=note, base=base, clashed=True)


def is_mass_deletion(deleted: int, listed: int) -> bool:
    """Whether so many items have gone that it looks like an accident."""
    return deleted == listed > 1 or deleted > max(5, listed // 2)
