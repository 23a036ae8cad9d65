"""Failures, and the traces that group them by signature.

A signature is a hash of an error with its changing parts (times, ids, counters) removed. It holds
none of the text, so it can stay after an erasure.
"""

from hashlib import blake2b

from pydantic import Field

from blackboard.common.caching import regex
from blackboard.kernel.model.records import Record

from .causes import causes

MAX_ERROR_CHARS = 8000
RUNS_FOR_A_RULE = 3

COLOUR = regex(r"\x1b\[[0-9;?]{0,30}[A-Za-z]")
_ERROR_LINE = regex(
    r"error|exception|fatal|fail|panic|denied|refused|cannot|can't|not found|no such|^e "
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_VARYING = regex(
    r"(?:(?<![\w.])(?:/private)?(?:/tmp|/var/tmp|/var/folders|/dev/shm)/|\\temp\\)[^\s'\":,)]*"
    r"|\b(?:mon|tue|wed|thu|fri|sat|sun),? (?=\d|" + _MONTH + r" +\d)"
    r"|\b" + _MONTH + r" +(?=\d)"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|\b0x[0-9a-f]+|\b(?!\d+\b)[0-9a-f]{7,}\b|\b(?=[a-z]{0,40}\d{1,40}[a-z])[a-z\d]{8,}\b"
    r"|\b(?=[a-f]{0,5}\d)(?![a-f]?\d+\b)[0-9a-f]{4,6}\b"
    r"|(?<![a-z\d])\d+(?:[.,:t+-]\d+)*(?: ?(?:[mnµ]?s|[ap]m|[kmg]i?b|z)\b)?"
)
_ID_AFTER_PREFIX = regex(r"(?<=_)(?=[a-z]{0,40}\d)[a-z\d]{6,}\b")
_COUNTER = regex(r"(?<=[a-z]{3})\d+")
"""A number after a word, as in worker12. Error codes such as E0308 or TS2345 do not match."""
_GAPS = regex(r"[#\s]+")
_BARE = regex(r"(?:error:? ?)?(?:command failed with )?(?:exit (?:code|status):?)?\.?")


class Failure(Record, kind="failure"):
    """One time that something went wrong."""

    signature: str = Field(description="What it has in common with its other occurrences")
    error: str = Field(default="", description="What was reported, with secrets removed")
    tool: str | None = Field(default=None, description="The tool that failed")
    command: str | None = Field(default=None, description="What the tool was asked to do")
    path: str | None = Field(default=None, description="The file that it was working on")


class FailureTrace(Record, kind="trace"):
    """All the failures with one signature. It shows the first."""

    signature: str = Field(description="What they have in common")
    error: str = Field(default="", description="What the first one reported")
    tool: str | None = Field(default=None, description="The tool that failed first")
    occurrences: int = Field(default=1, description="How many there have been")
    runs: list[str] = Field(
        default_factory=list, description="The first three runs that had this failure"
    )
    lesson: str | None = Field(default=None, description="The lesson that states its fix")

    def _filing(self) -> tuple[str | None, float]:
        return self.signature, 0

    def _runs_with(self, run: str | None) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.runs, run])))[:RUNS_FOR_A_RULE]


def clipped(text: str) -> str:
    """Shorten a long text to its start and end, where tools report the cause."""
    half = MAX_ERROR_CHARS // 2 - 2
    return text if len(text) <= MAX_ERROR_CHARS else f"{text[:half]}\n…\n{text[-half:]}"


def signature_of(error: str, command: str | None = None) -> str:
    """Hash an error's cause, or the command if the error says only that something failed."""
    found = causes(COLOUR.sub("", clipped(error)).splitlines())
    said = [(_normalised(line.casefold()), sure) for line, sure in found]
    said = [(line, sure) for line, sure in said if not _BARE.fullmatch(line)]
    errors = [line for line, sure in said if sure or _reports_error(line)]
    chosen = errors or [line for line, _ in said]
    return _digest(chosen) if chosen else whole_signature_of(error, command)


def whole_signature_of(error: str, command: str | None = None) -> str:
    """The first release's signature. It includes what a test runner prints around the error."""
    lines = COLOUR.sub("", clipped(error)).casefold().splitlines()
    lines = [line for line in map(_normalised, lines) if not _BARE.fullmatch(line)]
    errors = list(filter(_reports_error, lines))
    return _digest(errors or lines or [_normalised(clipped(command or "").casefold())])


def _reports_error(line: str) -> bool:
    return bool(_ERROR_LINE.search(line)) and not line.startswith("raise ")


def _digest(lines: list[str]) -> str:
    return blake2b("\n".join(sorted(set(lines))).encode(), digest_size=8).hexdigest()


def _normalised(line: str) -> str:
    line = _COUNTER.sub("#", _VARYING.sub("#", _ID_AFTER_PREFIX.sub("#", line)))
    return _GAPS.sub(" ", line).strip(" =-_")
