"""Finding the files to import, reading their text, and telling what kind each is."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import click

from blackboard.common import file_kinds, textfiles
from blackboard.common.checkout_paths import relative_to_checkout
from blackboard.common.errors import Invalid, NotFound
from blackboard.features.intake.model.items import Fate, Item
from blackboard.interfaces.files.problems import at_line, shown

MAX_FILE_BYTES = 64 * 2**20
MARKDOWN = (".md", ".mdc", ".markdown")
TAKES = "`memory import` takes rules in Markdown, or the MCP memory server's file."
_RULE_FILE = re.compile(
    r"(?P<folder>(?:.*?/)??)(?:"
    r"(?:\.claude/|\.gemini/|\.codex/)?(?:CLAUDE|AGENTS|GEMINI)(?:\.local|\.override)?\.md"
    r"|\.cursorrules|\.(?:claude|cursor)/rules/.+\.mdc?)",
    re.I | re.S,
)
_HOSTS_FOLDERS = (".claude", ".cursor", ".gemini", ".codex")
_OTHERS_CODE = ("node_modules", "site-packages", "vendor")
_MIRROR = re.compile(r"^<!-- blackboard-mirror\s", re.M)
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*["}]')


@dataclass
class Reading:
    """What one file holds."""

    name: str
    lines: list[str] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    fates: dict[int, Fate] = field(default_factory=dict)
    """By line number, what became of the lines that are in no item and are not blank."""
    notes: list[str] = field(default_factory=list)
    is_json: bool = False


def is_rule_file(path: Path) -> bool:
    """Whether a host would read it, going by its name."""
    return _RULE_FILE.fullmatch(path.absolute().as_posix()) is not None


def place(path: Path, given: Path) -> tuple[Path, str]:
    """The project's root, and the folder under it that a rule file is for, or "" for all.

    `given` is the folder that was named, or the file's own. The current folder plays no part.
    """
    found = _RULE_FILE.fullmatch(os.path.abspath(path))  # noqa: PTH100 (a link counts where it is)
    home = Path(found["folder"] if found else path.parent).resolve()
    start = given.resolve() if home.is_relative_to(given.resolve()) else home
    folder = Path(relative_to_checkout(str(home), start) or ".")
    root = [home, *home.parents][len(folder.parts)]
    return root, folder.as_posix() if found and folder.parts else ""


def rule_files(folder: Path) -> Iterator[Path]:
    """The rule files in and below a folder, except in other checkouts and in vendored code."""

    def refuse(error: OSError) -> None:
        raise Invalid(f"{error.filename} cannot be read: {error.strerror}.", "Name the files.")

    for here, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [
            name
            for name in sorted(folders)
            if (name[0] != "." or name in _HOSTS_FOLDERS)
            and name not in _OTHERS_CODE
            and not Path(here, name, ".git").exists()
        ]
        yield from filter(is_rule_file, (Path(here, name) for name in sorted(names)))


def text_of(path: Path, encoding: str | None) -> str:
    try:
        if str(path) == "-":
            raw = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with path.open("rb") as file:
                raw = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise NotFound("There is no such file.", "Check the path.") from None
    except OSError as error:
        raise Invalid(f"It cannot be read: {error.strerror}.", "Check the path.") from None
    if len(raw) > MAX_FILE_BYTES:
        raise Invalid(f"It is over the limit of {MAX_FILE_BYTES:,} bytes.", "Split it.")
    try:
        text = raw.decode(encoding) if encoding else textfiles.decode(raw, "It")
    except (LookupError, ValueError):
        raise Invalid(f"It cannot be read as {shown(encoding)}.", "Save it as UTF-8.") from None
    text = click.unstyle(textfiles.with_line_feeds(text)).replace("\ufeff", "")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise at_line(line, "the content is binary, not text.", TAKES)
    return text


def is_json(path: Path, text: str) -> bool:
    """Whether a file is JSON, and not rules. If it is neither, the error names what takes it."""
    suffix = path.suffix.lower()
    if _MIRROR.search(text):
        raise Invalid("It is a board's mirror.", "Sync it with `blackboard mirror FILE`.")
    if is_rule_file(path):
        return False
    kind = file_kinds.kind_of(str(path), text)
    # Prose can look like a table, and any JSON like records: the reader names a faulty line.
    is_doubtful = kind == file_kinds.TABLE and suffix in ("", ".txt")
    if kind and kind != file_kinds.RECORDS and not is_doubtful:
        refuse_others(text, path)
    if _JSON.match(text) or suffix in (".json", ".jsonl", ".ndjson"):
        return True
    if suffix not in ("", ".txt", *MARKDOWN) and ".md." not in path.name.lower():
        raise Invalid(f"Its name ends in {shown(suffix)}.", f"{TAKES} Rename it if it is one.")
    return False


def refuse_others(text: str, path: Path = Path("-")) -> None:
    """Raise `Invalid` if the text is of a kind that another command takes."""
    kind = file_kinds.kind_of(str(path), text)
    if kind and (refusal := file_kinds.wrong_door(str(path), text, "memory import")):
        raise Invalid(f"It looks like {kind.name}.", refusal.hint)
