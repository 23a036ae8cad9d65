"""Grouping a rule file's blocks into passages that can each be read alone.

Invariant: a passage begins with its headings and its lead-in. Without them, "push to main" from a
list under "Never:" would say the opposite of its file.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from blackboard.features.lessons.model.lessons import MAX_LESSON_CHARS
from blackboard.kernel.model.secrets import scrub

from .blocks import DIVIDER, EXHIBIT, ITEM, PROSE, TABLE_RULE, TITLE, Block, is_label
from .items import HEADING, PASSED_OVER, Fate

MAX_CONTEXT_CHARS = 300
"""A longer heading or lead-in becomes a passage itself, and only its end is repeated."""
_MAX_PREFIX_CHARS = 2400
_WORDS_OF_A_RULE = 3
_FILE_NAME = re.compile(r"(?:claude|agents|gemini)(?:\.\w+)?\.md|\.cursorrules", re.I)
_STOCK_OPENING = re.compile(
    r"This file provides guidance to [\w ]+(?:\([\w./]+\) )?"
    r"when working with code in this repository\."
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|(?<=[。！？])(?=.)|\n")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})[^`]*")


@dataclass
class Passage:
    """One rule. `context` is its headings and lead-ins: the sentences that introduce its list."""

    context: list[str]
    body: str
    lines: list[int]
    number: str = ""

    def texts(self, *, numbered: bool = True) -> list[str]:
        """One lesson's text, or several if it is too long for one."""
        prefix = _end(" ".join(self.context), _MAX_PREFIX_CHARS)
        room = MAX_LESSON_CHARS - len(prefix) - 20
        number = self.number * numbered
        texts = []
        for part in _parts(self.body, room):
            gap = "\n" if part.startswith(("```", "~~~", "|")) else " "
            texts.append(f"{prefix}{gap}{number}{part}".strip())
        return texts


@dataclass
class Outline:
    """Takes blocks in order, and gives passages and the fates of the lines that are in none."""

    context: Sequence[str] = ()
    passages: list[Passage] = field(default_factory=list)
    fates: dict[int, Fate] = field(default_factory=dict)
    _headings: list[Block] = field(default_factory=list)
    _leads: list[Block] = field(default_factory=list)
    _led: str = ""
    """The kind of block that the lead-ins have introduced so far."""

    def read(self, blocks: Sequence[Block]) -> None:
        end = Block(TITLE, "", [])
        blocks = [each for each in blocks if not self._is_stock(each)]
        before = end
        for block, after in zip(blocks, [*blocks[1:], end], strict=False):
            if block.kind == TITLE:
                self._heading(block, after)
            elif block.kind == PROSE:
                self._prose(block, after)
            elif block.kind == ITEM:
                self._item(block, after)
            elif block.kind == EXHIBIT:
                self._exhibit(block, before)
            else:
                self._leads = []
            before = block

    def _is_stock(self, block: Block) -> bool:
        if found := block.kind == PROSE and _STOCK_OPENING.fullmatch(block.text) is not None:
            self.fates |= dict.fromkeys(block.lines, Fate(PASSED_OVER, "the host's stock opening"))
        return found

    def _heading(self, block: Block, after: Block) -> None:
        self._leads = []
        self._headings = [each for each in self._headings if each.level < block.level]
        is_empty = after.kind == DIVIDER or (after.kind == TITLE and after.level <= block.level)
        is_rule = is_empty and len(block.text.split()) >= _WORDS_OF_A_RULE
        if is_rule or len(block.text) > MAX_CONTEXT_CHARS:
            self._add(block)
        else:
            self.fates |= dict.fromkeys(block.lines, Fate(HEADING))
        if not _FILE_NAME.fullmatch(block.text):
            self._headings.append(block._replace(text=_end(block.text)))

    def _prose(self, block: Block, after: Block) -> None:
        last = _last_sentence(block.text)
        labels = is_label(block.text) or is_label(last)
        if self._led and (self._led != PROSE or labels):
            # A label in bold still stands over the plain ones that follow it.
            is_plain = labels and not _is_bold(last) and len(self._leads) > 1
            self._leads = [each for each in self._leads[:1] if is_plain and _is_bold(each.text)]
        introduces = after.kind == PROSE or (after.kind == EXHIBIT and last == block.text)
        if after.kind == ITEM or (labels and introduces):
            self._lead(block, after)
        else:
            self._add(block)

    def _item(self, block: Block, after: Block) -> None:
        """An item that is only a label, in a list that was not indented, leads those below it."""
        is_lead = block.text.rstrip("*_").endswith(":") and is_label(block.text)
        if is_lead:
            self._leads = [each for each in self._leads if each.kind != ITEM]
        if is_lead and after.kind == ITEM and not is_label(after.text):
            self._lead(block, after)
        else:
            self._add(block)

    def _exhibit(self, block: Block, before: Block) -> None:
        latest = self.passages[-1] if self.passages else None
        is_table = not block.text.startswith(("```", "~~~"))
        if is_table and before.kind == ITEM and not before.text.rstrip("*_").endswith((":", "：")):
            self._leads = []  # it is not indented, so the list and its lead-in have ended
            self._add(block)
        elif latest and before.lines and latest.lines[-1] == before.lines[-1]:
            latest.body += f"\n{block.text}"
            latest.lines += block.lines
        else:
            self._add(block)

    def _lead(self, block: Block, after: Block) -> None:
        last = _last_sentence(block.text)
        if last != block.text or last.endswith((".", "!", "。")) or len(self._leads) > 1:
            self._add(block)  # it says something of its own
            block = block._replace(lines=[])
        if len(self._leads) > 2:
            del self._leads[-1]
        self._leads.append(block._replace(text=last))
        self._led = ""

    def _add(self, block: Block) -> None:
        path = " > ".join(each.text.rstrip(":") for each in self._headings)
        context = [*self.context, *[introducing(path)] * bool(path), *map(_as_lead, self._leads)]
        lines = [*(n for each in self._leads for n in each.lines), *block.lines]
        self._leads = [each._replace(lines=[]) for each in self._leads]
        self.passages.append(Passage(context, block.text, lines, block.number))
        self._led = block.kind


def introducing(words: str) -> str:
    """The words and a colon. A dash is used where a colon suggests a secret, as in "API token:"."""
    trial = f"{words}: rotate"
    return f"{words}:" if scrub(trial).endswith("rotate") else f"{words} —"


def _is_bold(text: str) -> bool:
    return text.startswith(("**", "__"))


def _as_lead(block: Block) -> str:
    return block.text if block.text.rstrip("*_")[-1:] in ":：.!?。" else introducing(block.text)


def _last_sentence(text: str) -> str:
    return _end(_SENTENCE_END.split(text)[-1] or text)


def _end(text: str, most: int = MAX_CONTEXT_CHARS) -> str:
    return text if len(text) <= most else f"…{text[1 - most :]}"


def _parts(body: str, room: int) -> Iterator[str]:
    """Split a body into parts of at most `room` characters, between lines or else between words.

    Each later part repeats what its lines depend on: the end of the first line, the label of a
    nested list, a table's header, and the opening of a code block.
    """
    if len(body) <= room:
        yield body
        return
    lines = body.split("\n")
    part: list[str] = []
    above: list[str] = []
    header: list[str] = []
    fence, size = "", 0
    for at, line in enumerate(lines):
        if not fence:
            depth = len(line) - len(line.lstrip())
            while above[1:] and len(above[-1]) - len(above[-1].lstrip()) >= depth:
                above.pop()
            header = header if "|" in line else []
        for piece in _pieces(line, room // 2):
            if size + len(piece) + len(fence) + 2 > room:
                yield "\n".join([*part, *[fence] * bool(fence)])
                repeated = _end("\n".join([*above, *header]), room // 3)
                part = [f"(continued) {repeated}".strip()]
                part += [fence] * bool(fence)
                size = sum(len(each) + 1 for each in part)
            part.append(piece)
            size += len(piece) + 1
        if fence:
            fence = "" if line.strip().startswith(fence) else fence
        elif opening := _FENCE.fullmatch(line):
            fence = opening[1][:20]
        elif at and TABLE_RULE.fullmatch(line):
            header = [lines[at - 1], line]
        elif "|" not in line:
            above.append(line if len(line) <= MAX_CONTEXT_CHARS else _last_sentence(line))
    yield "\n".join(part)


def _pieces(line: str, most: int) -> list[str]:
    return [line] if len(line) <= most else textwrap.wrap(line, most, break_on_hyphens=False)
