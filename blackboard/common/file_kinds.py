"""Telling a file's kind from its start, so that a refusal can name the command that takes it."""

import re
from pathlib import PurePath
from typing import NamedTuple

from .errors import Invalid

START_CHARS = 2**16
"""How much of a file is looked at."""
JIRA_KEY = (
    "Issue key|Work item key|Clé de ticket|Clé du ticket|Vorgangsschlüssel|Clave de incidencia"
    "|Clave de la incidencia|Chave d[ao] item|Chave d[ao] (?:problema|ticket)|Chiave ticket"
    "|Klucz zgłoszenia|Ключ (?:проблемы|задачи|запроса)|課題キー|问题关键字|事务密钥|이슈 키"
)
"""A pattern for the name of the column that marks a table as Jira's."""


class FileKind(NamedTuple):
    name: str
    commands: tuple[str, ...]
    """The commands that take it, the likeliest first."""


BOARD_EXPORT = FileKind("a board's export", ("import",))
BEADS = FileKind("a beads export", ("tasks import",))
JIRA = FileKind("a Jira export", ("tasks import", "observe --from"))
MCP_MEMORY = FileKind("the MCP memory server's file", ("memory import",))
INSTRUCTIONS = FileKind("a file of notes or instructions", ("memory import",))
RECORDS = FileKind("a JSON file of records", ("observe --from",))
TABLE = FileKind("a table", ("observe --from",))

_FRAME = re.compile(r'^\W*\["(?:commit|seal)",\s*"', re.M)
_JSON = re.compile(r'(?:\[\s*)?\{\s*"')
_JIRA_HEADER = re.compile(rf'(?:^|[,;\t|]) *"?(?:{JIRA_KEY})"? *(?:[,;\t|]|\r?$)', re.I | re.M)
_MARKDOWN = re.compile(r"#{1,6} |[-*] |---\s")
_INSTRUCTION_NAMES = (".md", ".mdc", ".markdown", ".cursorrules")


def kind_of(path: str, start: str) -> FileKind | None:
    """The kind of the file at `path`, whose text begins with `start`, if that is evident."""
    start = start[:START_CHARS].lstrip("\ufeff \t\r\n")
    if _FRAME.search(start):
        return BOARD_EXPORT
    if _JSON.match(start):
        return _json_kind(start)
    if PurePath(path).name.lower().endswith(_INSTRUCTION_NAMES):
        return INSTRUCTIONS
    if _JIRA_HEADER.search(start):
        return JIRA
    if path.lower().endswith((".csv", ".tsv")):
        return TABLE
    if _MARKDOWN.match(start):
        return INSTRUCTIONS
    lines = start.splitlines()[:2]
    counts = ({line.count(mark) for line in lines} for mark in ",;\t")
    return TABLE if lines[1:] and any(len(c) == 1 and 0 not in c for c in counts) else None


def wrong_door(path: str, start: str, command: str) -> Invalid | None:
    """The refusal for a file that is evidently for a command other than `command`."""
    kind = kind_of(path, start)
    if kind is None or command in kind.commands:
        return None
    ways = " or ".join(f"`blackboard {each} FILE`" for each in kind.commands)
    name = "Standard input" if path == "-" else repr(path)
    return Invalid(
        f"{name} looks like {kind.name}, which `{command}` does not take.", f"Use {ways}."
    )


def _json_kind(start: str) -> FileKind:
    keys = {key.strip().lower() for key in re.findall(r'(?<!\\)"([\w ]{1,30})"\s*:', start)}
    if {"topic", "text"} <= keys and "issue_type" not in keys:
        return RECORDS
    if "entitytype" in keys or "relationtype" in keys:
        return MCP_MEMORY
    is_issue = {"id", "title"} <= keys and keys & {"issue_type", "status", "priority"}
    return BEADS if is_issue or {"_type", "key", "value"} <= keys else RECORDS
