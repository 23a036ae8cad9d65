"""An entry: what one file of a mirror folder says, whatever its spelling.

Each revision of a file has a short hash of its entry and of the revisions before it. A file lists
those, so any board can tell a newer file from an older one without a clock.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from blackboard.common.textfiles import with_line_feeds
from blackboard.features.decisions.model import IN_FORCE, Decision
from blackboard.features.lessons.model.drawers import Drawer
from blackboard.features.lessons.model.lessons import Lesson
from blackboard.features.observations.model import DEFAULT_CONFIDENCE, Observation
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.secrets import scrub

ACTIVE, RETIRED, SUPERSEDED, ERASED = "active", "retired", "superseded", "erased"
RULE, PREFERENCE, DECISION, FINDING, DRAWER = "rule", "preference", "decision", "finding", "drawer"
ID_CHARS = 20
_REVISION_CHARS = 8
_REVISIONS_LISTED = 20
_PROSE = ("text", "reason", "rejected", "value", "source", "tags", "entities")
_LABELS = {"status", "author", "supersedes", "drawer", "recorded", "shaken_by"}
Memory = Lesson | Decision | Observation


class Entry(Frozen):
    """A stored format. The fields are in the order of a file's front matter."""

    kind: Literal["rule", "preference", "decision", "finding", "drawer"] = "rule"
    topic: str = ""
    name: str = ""
    status: Literal["active", "retired", "superseded", "erased"] = "active"
    author: str = ""
    recorded: str = ""
    """When a board first recorded it. This only orders the files, so it is not hashed."""
    holds: tuple[str, ...] = ()
    always: bool = False
    paths: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    drawer: tuple[str, ...] = ()
    """The drawers that hold one of its topics. It follows from `topics`, so it is not hashed."""
    failure: str = ""
    reason: str = ""
    rejected: tuple[str, ...] = ()
    about: str = ""
    value: str = ""
    confidence: float = DEFAULT_CONFIDENCE
    source: str = ""
    tags: tuple[str, ...] = ()
    entities: tuple[str, ...] = ()
    expires: str = ""
    supersedes: tuple[str, ...] = ()
    shaken_by: tuple[str, ...] = ()
    text: str = ""

    @property
    def active(self) -> bool:
        return self.status == ACTIVE

    @property
    def line(self) -> str:
        subject = self.topic or (self.name and f"drawer {self.name}")
        return ": ".join(filter(None, [subject, " ".join(self.text.split())]))

    def but(self, **fields: Any) -> "Entry":
        return self.model_copy(update=fields)

    def substance(self, *without: str) -> dict[str, Any]:
        """The fields that a record would store, except those named."""
        return self.model_dump(exclude={*_LABELS, *without})

    def meaning(self) -> dict[str, Any]:
        """The fields that a revision's hash covers."""
        return self.model_dump(exclude={"drawer", "recorded"}, exclude_defaults=True)

    def cleaned(self) -> "Entry":
        """The entry as it would be read back from its file: with secrets masked, and tidied."""
        fields = {name: value for name in _PROSE if (value := getattr(self, name))}
        for name, value in fields.items():
            one = isinstance(value, str)
            fields[name] = clean(value) if one else tuple(dict.fromkeys(map(clean, value)))
        return self.but(**fields)


class Revision(NamedTuple):
    entry: Entry
    lineage: tuple[str, ...]
    """The hashes of earlier revisions, oldest first, and then its own."""
    by_hand: bool = False
    """Whether a person wrote or edited the file, so that the file does not list this revision."""

    @property
    def hash(self) -> str:
        return self.lineage[-1]

    @classmethod
    def after(cls, earlier: Sequence[str], entry: Entry) -> "Revision":
        earlier = list(dict.fromkeys(earlier))[1 - _REVISIONS_LISTED :]
        whole = json.dumps([earlier, entry.meaning()], sort_keys=True)
        return cls(entry, (*earlier, digest(whole)[:_REVISION_CHARS]))

    @classmethod
    def listed(cls, hashes: Sequence[str], entry: Entry) -> "Revision":
        """The revision that a file holds, given the hashes in it."""
        if (written := cls.after(hashes[:-1], entry)).lineage == tuple(hashes):
            return written
        return cls.after(hashes, entry)._replace(by_hand=True)


def clean(text: str) -> str:
    """Mask secrets, and strip the ends of lines, since editors and git hooks would do so too."""
    return scrub("\n".join(map(str.rstrip, with_line_feeds(text).split("\n")))).strip()


def digest(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:ID_CHARS]


def drawer_id(name: str) -> str:
    return digest(f"drawer {name}")


def status_of(record: Memory) -> str:
    if isinstance(record, Observation):
        standing = record.pinned and record.status == "current"
    else:
        standing = record.status in (ACTIVE, IN_FORCE)
    return ACTIVE if standing else SUPERSEDED if record.status == SUPERSEDED else RETIRED


def entry_of(record: Memory | Drawer) -> Entry:
    """A record as an entry, secrets and all."""
    fields: dict[str, Any]
    if isinstance(record, Drawer):
        fields = record.model_dump(exclude={"about"})
        return Entry(kind="drawer", text=record.about, **fields)
    if isinstance(record, Lesson):
        fields = record.model_dump(include={"kind", "text", "paths", "tools", "topics"})
        fields["failure"] = record.signature
    elif isinstance(record, Decision):
        fields = record.model_dump(include={"topic", "reason", "rejected", "shaken_by"})
        fields |= {"kind": DECISION, "text": record.choice}
    else:
        named = {"topic", "text", "about", "confidence", "source", "tags", "entities"}
        fields = record.model_dump(include=named)
        fields |= {"kind": FINDING, "value": _value_text(record.value)}
        fields["expires"] = record.expires_at and time_text(record.expires_at)
    fields |= {"status": status_of(record), "author": record.from_repository or record.agent}
    return Entry(**{name: value for name, value in fields.items() if value is not None})


def time_text(time: datetime, timespec: str = "seconds") -> str:
    return time.astimezone(UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def value_of(text: str) -> Any:
    """A finding's `value`, which is JSON if it reads as that, and otherwise text."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
        return value
    return text or None


def _value_text(value: Any) -> str:
    if value is None or (isinstance(value, str) and value_of(value.strip()) == value):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
