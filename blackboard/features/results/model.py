"""Results: large output, kept once and handed round as a summary and a ref.

The text is an event of its own, so reading the record never loads it. Repeats are found by a digest
of the text, which an erasure removes. Only the digest's first 12 bits stay. They are the result's
*shelf*: the slot in which to look for a repeat.
"""

import re
from collections.abc import Iterator
from typing import ClassVar

from pydantic import Field

from blackboard import Record
from blackboard.extend import Change, Draft, Payload, Proposal, Stamp, State

_SHELF_CHARS = 3
_EDGE_LINES, _ERROR_LINES, _LINE_CHARS = 3, 5, 120
_ALARM = re.compile(r"(?:errors?|fail(?:ed|ures?)?|fatal|panic(?:ked)?|exception|traceback)\b")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_UNPRINTABLE = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]|[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")


class Result(Record, kind="result"):
    """Output that is stored once, and fetched by its ref."""

    ref: str = Field(description="What to fetch it by")
    summary: str = Field(default="", description="Its size, first and last lines, and errors")
    tool: str | None = Field(default=None, description="What first produced it")
    size: int = Field(default=0, description="Its length in bytes of UTF-8")
    lines: int = Field(default=0, description="How many lines it has")
    digest: str = Field(default="", repr=False, description="The SHA-256 of its text")
    shelf: str = Field(default="", description="The start of that digest", exclude=True, repr=False)

    def __str__(self) -> str:
        return f"Result {self.ref}: {'erased' if self.erased else self.summary}"


class ResultStored(Payload, type="result.stored"):
    """Describes a result. The next event of its commit holds the text."""

    CONTENT = frozenset({"summary", "digest"})
    TEXT = "summary"
    RECORD = Result
    BOOKKEEPING = True

    summary: str = ""
    digest: str = ""
    shelf: str
    tool: str | None = None
    size: int = 0
    lines: int = 0

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield Change.new(Result, event, self.shelf, ref=event.id)


class ResultFilled(Payload, type="result.filled"):
    """The whole text of a result."""

    CONTENT = frozenset({"output"})
    BULK: ClassVar[tuple[str, ...]] = ("output",)
    SUBJECT = "result"
    BOOKKEEPING = True

    result: str
    output: str = ""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if result := state.record(Result, self.result):
            yield Change.to(result)  # a version is what ties this event to the record's erasure


class StoredAlready(Exception):
    """The same text is on the board."""

    def __init__(self, result: Result) -> None:
        self.result = result


def storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def stored(state: State, digest: str) -> Result | None:
    shelved = state.filed(Result, digest[:_SHELF_CHARS])
    return next((result for result in shelved if result.digest == digest), None)


def put(state: State, id: str, *, text: str, digest: str, tool: str | None) -> Proposal:
    if earlier := stored(state, digest):
        raise StoredAlready(earlier)
    lines, size, shelf = lines_of(text), len(text.encode()), digest[:_SHELF_CHARS]
    described = ResultStored(
        summary=_summary(lines, size),
        digest=digest,
        shelf=shelf,
        tool=tool,
        size=size,
        lines=len(lines),
    )
    drafts = [Draft(described, id=id), Draft(ResultFilled(result=id, output=text))]
    return Proposal(drafts, advances=[f"result:{shelf}"])


def lines_of(text: str) -> list[str]:
    """Lines as `grep -n` counts them."""
    return text.removesuffix("\n").split("\n") if text else []


def _summary(lines: list[str], size: int) -> str:
    numbers = range(len(lines))
    alarming = [n for n, line in enumerate(map(str.lower, lines)) if _ALARM.search(line)]
    shown = {*numbers[:_EDGE_LINES], *alarming[:_ERROR_LINES], *numbers[-_EDGE_LINES:]}
    size_line = f"{len(lines):,} line{'s' * (len(lines) != 1)}, {size:,} bytes"
    if alarming:
        size_line += f"; lines that mention errors: {len(alarming):,}"
    samples = (f"{n + 1}: {_UNPRINTABLE.sub('', _near(lines[n], 0))}" for n in sorted(shown))
    return "\n".join([size_line, *samples])


def _near(line: str, at: int, most: int = _LINE_CHARS) -> str:
    """As much of the line as may be shown, around one place in it."""
    start = max(0, min(at - most // 4, len(line) - most))
    return f"{'…' * (start > 0)}{line[start : start + most]}{'…' * (start + most < len(line))}"


def matches(lines: list[str], first: int, search: str) -> Iterator[str]:
    """The lines that hold this text in any case, numbered from `first`."""
    wanted = search.lower()
    for number, line in enumerate(lines, first):
        if (at := line.lower().find(wanted)) >= 0:
            yield f"{number}: {_near(line, at, 400 + 2 * len(wanted))}"


def within(text: str, most: int | None, first: int | None) -> str:
    """The text if it fits, or else its start and a note on how to get the rest.

    `first` is the number of its first line, or None if the lines are not consecutive.
    """
    if most is None or len(text) <= most:
        return text
    kept = text[: max(0, most - 70)]
    whole, parted, _ = kept.rpartition("\n")
    if first is not None and parted:
        kept, advice = whole, f"go on with lines={first + whole.count(parted) + 1}-"
    else:
        advice = "search, narrow or raise max_chars"
    notice = f"\n[{len(text) - len(kept):,} more characters: {advice}]"
    return kept + notice if len(notice) <= most else f"{text[: most - 1]}…"[:most]
