"""One file of a mirror folder: YAML front matter, and then the text.

Every YAML value is read as text, so `no`, `3.10` and an id made of digits stay as they were typed.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import yaml
from pydantic import TypeAdapter, ValidationError
from yaml.reader import ReaderError

from blackboard.common import textfiles
from blackboard.common.errors import Invalid
from blackboard.features.lessons.model.lessons import MAX_LESSON_CHARS
from blackboard.features.lessons.verbs.lessons import check_topics
from blackboard.features.mirror.model import entries
from blackboard.features.mirror.model.entries import Entry, Revision
from blackboard.kernel.model import values
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.secrets import REDACTED
from blackboard.kernel.write.verbs import refusal

_MAX_NESTING = 8
_REMEMBERED_FILES = 4096
"""A server syncs after each decision, when nearly every file is as it was."""
_OPENING = re.compile(r"\s*---[ \t\xa0]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t\xa0]*$", re.M)
_CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.M)
_LESSON = ("paths", "tools", "topics", "drawer", "failure", "reason")
_FINDING = ("about", "value", "confidence", "source", "tags", "entities", "expires", "reason")
_KEYS = {
    entries.RULE: _LESSON,
    entries.PREFERENCE: _LESSON,
    entries.DECISION: ("topic", "reason", "rejected", "supersedes", "shaken_by"),
    entries.FINDING: ("topic", *_FINDING, "supersedes"),
    entries.DRAWER: ("name", "holds", "always", "paths", "tools", "topics", "tasks"),
}
_SYNONYMS = {"path": "paths", "globs": "paths", "tool": "tools", "drawers": "drawer"}
_WORDS = {"pinned": entries.FINDING, "in_force": entries.ACTIVE, "retracted": entries.RETIRED}
_CHECKS: dict[str, Any] = {
    **dict.fromkeys(("name", "about", "author", "recorded", "failure"), values.Name),
    **dict.fromkeys(("paths", "tools", "topics", "holds", "tasks", "drawer"), values.Names),
    **dict.fromkeys(("tags", "entities", "supersedes", "shaken_by"), values.Names),
    **dict.fromkeys(("text", "reason", "value", "source"), values.Prose),
    "topic": values.Topic,
    "rejected": values.Texts,
    "confidence": values.Confidence,
    "expires": values.Time,
}


class RecordFile(NamedTuple):
    id: str | None
    revision: Revision
    ignored: Sequence[str] = ()
    """Keys that mean nothing for its kind."""
    holds_secret: bool = False
    marked: bool = True
    """Whether its front matter shows it to be a record."""


class _Parts(NamedTuple):
    fields: dict[str, Any]
    spans: dict[str, str]
    """Each key's lines, with any comments below them. Those above the first are under ""."""
    body: str


@lru_cache(_REMEMBERED_FILES)
def read(raw: bytes) -> RecordFile:
    """Parse a file. The message of an `Invalid` is worded to follow the file's name."""
    text = _text(raw)
    try:
        found = _read(_split(text))
    except Invalid:
        if not _CONFLICT.search(text):
            raise
    else:
        if not (found.revision.by_hand and _CONFLICT.search(text)):
            return found
    raise Invalid("It holds git's conflict markers.", "Resolve the conflict.")


def write(id: str, revision: Revision, over: bytes | None = None) -> bytes:
    """A file's bytes. Where it is written `over` a person's, their spelling and comments stay."""
    spans, body = _spans(id, revision), f"\n{revision.entry.text}\n" * bool(revision.entry.text)
    if over is not None and revision.entry.status != entries.ERASED:
        theirs = _split(_text(over))
        old = _read(theirs)
        before = _spans(old.id or "", old.revision)
        if theirs.spans != {"": "", **before} and not old.holds_secret:
            same = {key for key in theirs.spans if before.get(key) == spans.get(key)}
            same -= {"id", "revisions"}
            spans = {
                key: theirs.spans[key] if key in same else spans.get(key, "")
                for key in ("", *theirs.spans, *spans)
            }
    text = f"---\n{''.join(spans.values())}---\n{body}"
    return text.replace("\n", "\r\n" if over and b"\r\n" in over else "\n").encode()


def _file_id(written: str) -> str:
    """An id in the board's form. A person may write any word as an id, and that is hashed."""
    is_whole = re.fullmatch(f"[0-9a-f]{{{entries.ID_CHARS}}}", written)
    return written if is_whole else entries.digest(written)


def _text(raw: bytes) -> str:
    return textfiles.with_line_feeds(textfiles.decode(raw, "It"))


def _split(text: str) -> _Parts:
    if not (opening := _OPENING.match(text)):
        if re.match(r"\s*```\w*\n---\n", text):
            raise Invalid("Its front matter is in a code block.", textfiles.PASTED[textfiles.FENCE])
        if re.search(r"^\W*(?:revisions|kind):\s", text, re.M) and "---" in text:
            raise Invalid("Its front matter is not at the top.", "Begin the file with `---`.")
        return _Parts({}, {}, text)
    if not (closing := _CLOSING.search(text, opening.end())):
        raise Invalid("Its front matter has no end.", "Close it with a line of `---`.")
    head = text[opening.end() : closing.start()].replace("\xa0", " ")  # as pasted from a page
    try:
        return _Parts(*mapping(head), text[closing.end() :])
    except ReaderError:
        raise Invalid("Its front matter holds a control character.", "Delete that.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", at line {mark.line + opening[0].count(chr(10)) + 1}" if mark else ""
        raise Invalid(
            f"Its front matter is not valid YAML{where}.",
            'Write `key: value`, with quotes around a value such as "*.sql".',
        ) from None


def mapping(head: str) -> tuple[dict[str, Any], dict[str, str]]:
    """Parse front matter. Returns each key's value, and each key's lines as in `_Parts.spans`."""
    depth = 0
    for event in yaml.parse(head, yaml.CBaseLoader):  # the composer recurses, so look first
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_NESTING:
            raise Invalid("Its front matter is nested too deeply.", "Use text, or lists of text.")
    node = yaml.compose(head, yaml.CBaseLoader)
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    if (node and not pairs) or not all(isinstance(key, yaml.ScalarNode) for key, _ in pairs):
        raise Invalid("Its front matter is not a list of keys.", "Write `key: value` on each line.")
    lines = head.splitlines(keepends=True)
    starts = [*(key.start_mark.line for key, _ in pairs), len(lines)]
    fields, spans = {}, {"": "".join(lines[: starts[0]])}
    for (key, value), start, end in zip(pairs, starts, starts[1:], strict=False):
        name = key.value.strip().lower()
        if (name := _SYNONYMS.get(name, name)) in spans:
            raise Invalid(f"Its front matter has {quoted(name, 40)} twice.", "Keep one.")
        fields[name], spans[name] = _value(value), "".join(lines[start:end])
    if pairs and pairs[0][0].start_mark.column:
        spans = {}  # the keys are indented, so our unindented lines could not go among them
    return fields, spans


def _value(node: yaml.Node) -> Any:
    """Text, or a list of texts. Anything else gives a list with None in it, which checks refuse."""
    if isinstance(node, yaml.ScalarNode):
        return "" if not node.style and node.value in ("~", "null") else node.value
    items = node.value if isinstance(node, yaml.SequenceNode) else [None]
    return [each.value if isinstance(each, yaml.ScalarNode) else None for each in items]


def _read(parts: _Parts) -> RecordFile:
    fields = {key: value for key, value in parts.fields.items() if value}
    id, listed = fields.pop("id", None), fields.pop("revisions", "")
    if not isinstance(id, str | None) or not isinstance(listed, str):
        raise Invalid("Its `id` and `revisions` must be text.", "Restore them, or delete them.")
    kind = _word(fields.pop("kind", entries.RULE), "kind", list(_KEYS))
    statuses = [entries.ACTIVE, entries.RETIRED, entries.SUPERSEDED, entries.ERASED]
    status = _word(fields.pop("status", entries.ACTIVE), "status", statuses)
    if status == entries.ERASED:
        return RecordFile(id and _file_id(id), Revision.after([], Entry(status="erased")))
    if "kind" not in parts.fields and fields.keys() & {"topic", "rejected"}:
        raise Invalid("It does not say what it is.", "Add `kind: decision`, or another kind.")
    ignored = sorted(fields.keys() - {"author", "recorded", *_KEYS[kind]})
    given = {key: fields[key] for key in fields.keys() - ignored} | {"text": parts.body.strip()}
    typed = _checked(given | {"kind": kind, "status": status})
    entry = typed.cleaned()
    secret = repr(entry).count(REDACTED) > repr(typed).count(REDACTED) if entry != typed else False
    id = entries.drawer_id(entry.name) if kind == entries.DRAWER else id and _file_id(id.strip())
    marked = not parts.fields.keys().isdisjoint(("kind", "revisions", *_LESSON))
    return RecordFile(id, Revision.listed(listed.split(), entry), ignored, secret, marked)


def _word(given: object, key: str, allowed: list[str]) -> str:
    word = str(given).strip().lower()
    if (word := _WORDS.get(word, word)) not in allowed:
        raise Invalid(f"Its {key} is {quoted(word, 40)}.", f"Use one of {', '.join(allowed)}.")
    return word


def _checked(given: dict[str, Any]) -> Entry:
    """An entry, held to the limits of the verbs that make such records."""
    fields = dict(given)
    try:
        for key in given.keys() & _CHECKS.keys():
            try:
                fields[key] = _check(key).validate_python(given[key])
            except ValidationError as error:
                raise refusal(key, error) from None
        if "expires" in fields:
            fields["expires"] = entries.time_text(fields["expires"])
        fields["supersedes"] = [*map(_file_id, fields.get("supersedes", ()))]
        fields["shaken_by"] = [*map(_file_id, fields.get("shaken_by", ()))]
        entry = Entry(**fields)
    except ValidationError as error:
        raise refusal(str(error.errors()[0]["loc"][0]), error) from None
    needs = {entries.DECISION: "topic", entries.FINDING: "topic", entries.DRAWER: "name"}
    if (needed := needs.get(entry.kind)) and not getattr(entry, needed):
        raise Invalid(f"A {entry.kind} needs a {needed}.", f"Add `{needed}:` to its front matter.")
    if entry.kind == entries.DRAWER:
        entry = entry.but(holds=entry.holds or (entry.name,))
    elif not entry.text:
        raise Invalid("It has no text.", "Write some below the front matter, or delete the file.")
    if entry.kind not in (entries.DECISION, entries.FINDING) and len(entry.text) > MAX_LESSON_CHARS:
        raise Invalid(f"A {entry.kind} is at most {MAX_LESSON_CHARS:,} characters.", "Shorten it.")
    check_topics([*entry.topics, *entry.holds])
    return entry


@cache
def _check(key: str) -> TypeAdapter[Any]:
    return TypeAdapter(_CHECKS[key])


class _Dumper(yaml.SafeDumper):
    """PyYAML's own emitter, whose output does not depend on the machine's libyaml."""

    def represent_data(self, data: Any) -> yaml.Node:
        if not isinstance(data, str):
            return super().represent_data(data)
        plain = data.replace("\n", "").isprintable()
        style = '"' if not plain else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _spans(id: str, revision: Revision) -> dict[str, str]:
    """The lines of front matter that a sync writes for each key."""
    entry = revision.entry
    fields: dict[str, Any] = {"status": entry.status, "id": id}
    if entry.status != entries.ERASED:
        given = entry.model_dump(mode="json", exclude={"text"}, exclude_defaults=True)
        given |= {"kind": entry.kind, "status": entry.status}
        fields = {key: given[key] for key in Entry.model_fields if key in given}
        fields |= {"id": id, "revisions": " ".join(revision.lineage)}
    head = yaml.dump(fields, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
    return dict(zip(fields, re.split(r"(?<=\n)(?=[a-z])", head), strict=True))
