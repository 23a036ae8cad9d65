"""Reading rule files, such as CLAUDE.md, and the files that they import, as lessons."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from blackboard.common.errors import Invalid
from blackboard.features.intake.model import blocks
from blackboard.features.intake.model.items import (
    FOLLOWED,
    FRONT_MATTER,
    LESSON,
    PASSED_OVER,
    Fate,
    Item,
    lesson_identity,
)
from blackboard.features.intake.model.passages import (
    MAX_CONTEXT_CHARS,
    Outline,
    Passage,
    introducing,
)
from blackboard.features.intake.model.topics import topics_of
from blackboard.features.lessons.model.drawers import is_topic, phrase
from blackboard.interfaces.files.problems import shown
from blackboard.kernel.model.secrets import scrub
from blackboard.kernel.model.values import checked_name

from .scopes import FrontMatter, front_matter, within
from .sources import MARKDOWN, Reading, is_rule_file

MAX_CHARS = 1_000_000
MAX_HOPS = 5
_CODE = re.compile(r"```.*?```|~~~.*?~~~|`[^`\n]*`", re.S)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |\S)+)")


class RuleFile(NamedTuple):
    path: Path
    root: Path
    folder: str = ""
    """The folder under the root that its rules are for."""
    patterns: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    hops: int = 0
    """How many imports led to it. It inherits the fields above from the file that imports it."""


def read(file: RuleFile, text: str, reading: Reading) -> list[RuleFile]:
    """Fill in the reading, and give the files that this one imports."""
    if len(text) > MAX_CHARS:
        raise Invalid(f"It is over the limit of {MAX_CHARS:,} characters.", "Split it.")
    lines = _unfenced(list(reading.lines), reading)
    front = front_matter(lines)
    reading.fates.update({n + 1: Fate(FRONT_MATTER) for n in range(front.end) if lines[n].strip()})
    found, passed = blocks.read([""] * front.end + lines[front.end :])
    file = _scoped(file, front, reading)
    outline = Outline(file.context)
    outline.read(found)
    reading.fates |= passed | outline.fates
    is_context = front.on_request and len(front.description) <= MAX_CONTEXT_CHARS
    if front.description and (not found or (front.on_request and not is_context)):
        outline.passages.insert(0, Passage([], front.description, [*range(1, front.end + 1)]))
    imported = []
    for passage in outline.passages:
        names = [each.rstrip(".,;:)") for each in _IMPORT.findall(_CODE.sub("", passage.body))]
        targets = [each for name in names if (each := _target(file, name, passage, reading))]
        is_bare = len(targets) == len(names) > 0 and not _IMPORT.sub("", passage.body).strip()
        for target in targets:
            context = passage.context if is_bare and not is_rule_file(target) else file.context
            imported.append(file._replace(path=target, context=(*context,), hops=file.hops + 1))
        if is_bare:
            reading.fates |= dict.fromkeys(passage.lines, Fate(FOLLOWED))
        else:
            reading.items += _lessons(file, passage)
    return imported


def _unfenced(lines: list[str], reading: Reading) -> list[str]:
    """A file that was pasted from a chat may be one block of Markdown."""
    filled = [at for at, line in enumerate(lines) if line.strip()]
    ends = [lines[at].strip() for at in filled[:1] + filled[-1:]]
    if filled[1:] and re.fullmatch(r"`{3,}(?:markdown|mdc?)\n`{3,}", "\n".join(ends)):
        for at in (filled[0], filled[-1]):
            lines[at], reading.fates[at + 1] = "", Fate(PASSED_OVER, "a fence around the file")
    return lines


def _scoped(file: RuleFile, front: FrontMatter, reading: Reading) -> RuleFile:
    """The file, with the paths, topics and context that its front matter gives its rules."""
    context, topics = file.context, file.topics
    if front.excluded:
        context += (f"Except in {', '.join(front.excluded)}:",)
    if front.on_request:
        if 0 < len(front.description) <= MAX_CONTEXT_CHARS:
            context += (introducing(front.description.rstrip(".:")),)
        name = phrase(file.path.stem).lstrip("0123456789 ")
        names = filter(is_topic, [" ".join(name.split()[:4]), *topics_of(front.description)])
        if not file.folder and (found := tuple(dict.fromkeys(names))):
            topics, said = found, ", ".join(map(shown, found))
            reading.notes.append(f"Cursor gives it on request, so it is for prompts with: {said}.")
    file = file._replace(patterns=front.patterns or file.patterns, context=context, topics=topics)
    for pattern in within(file.folder, file.patterns):
        try:
            checked_name(pattern)
        except ValueError as error:
            raise Invalid(f"Its path {shown(pattern)} {error}.", "Shorten or rename it.") from None
    return file


def _target(file: RuleFile, name: str, passage: Passage, reading: Reading) -> Path | None:
    """The file that `@name` imports. If it is not to be followed, the report is told why."""
    written = os.path.expanduser(name.replace("\\ ", " "))  # noqa: PTH111 (it never raises)
    path = Path(os.path.normpath(file.path.parent / written))
    is_markdown = path.suffix.lower() in MARKDOWN
    if not os.path.isfile(path):  # noqa: PTH113 (it never raises)
        if not (is_markdown or name.startswith(("./", "../", "~/"))):
            return None  # a person, a package or a decorator
        why = "there is no such file"
    elif not path.resolve().is_relative_to(file.root):
        why = "it is outside the project"
    elif not is_markdown or path.stem.upper() == "README":
        why = "it is not a file of rules"
    elif file.hops == MAX_HOPS:
        why = f"it is over {MAX_HOPS} imports away"
    else:
        return path
    reading.notes.append(f"Line {passage.lines[-1]}: {shown('@' + name)} was not followed: {why}.")
    return None


def _lessons(file: RuleFile, passage: Passage) -> Iterator[Item]:
    safe = Passage([*map(scrub, passage.context)], scrub(passage.body), [], passage.number)
    masked = (safe.context, safe.body) != (passage.context, passage.body)
    paths, lines = within(file.folder, file.patterns), passage.lines
    # A step's id leaves out its number, so inserting a step does not change the ids below it.
    for joined, unnumbered in zip(safe.texts(), safe.texts(numbered=False), strict=True):
        # A secret may show only once its context, such as "Password:", stands before it.
        text, words = scrub(joined), scrub(unnumbered)
        wider = lesson_identity(words, file.patterns) if file.folder else None
        fields = {"text": text, "paths": paths, "topics": list(file.topics)}
        yield Item(
            LESSON, lesson_identity(words, paths), fields, lines, masked or text != joined, wider
        )
