"""Telling from a command's output alone that it failed, for hosts that give no exit code.

Only the forms in which well-known tools report a failure count, and only near the end of the
output. A command that only shows files, such as `cat`, may print other programs' errors. It counts
as failed only if it prints an error of its own.
"""

import re

from .commands import VIEWERS, Call, calls_in
from .failures import COLOUR

_TAIL_CHARS = 8000
_TAIL_LINES = 40
_SHOWING = frozenset({"blame", "diff", "grep", "log", "logs", "show", "status", "view"})
_STATUS = re.compile(r"(?:Exit code:?|Process exited with code) (-?\d+)")
_SHELL = r"(?:\S*/)?(?:ba|z|da)?sh:(?: line)?(?: ?\d+:)? "
_FAILED = re.compile(
    r"(?:=+ )?(?:\d+ \w+, )*[1-9]\d* (?:failed|errors?)(?:, \d+ \w+)* in \d"  # pytest
    r"|FAILED \((?:failures|errors)=|(?:FAILED|ERROR) \S+\.py\b|ImportError while loading"
    r"|(?:Tests|Test Suites):\s+[1-9]\d* failed|\s*(?:Tests|Test Files)\s+[1-9]\d* failed"
    r"|[#ℹ] fail [1-9]|\s+[1-9]\d* failing$|Node\.js v\d+\.\d+\.\d+$|npm (?:ERR!|error) "
    r"|(?:error|fatal)(?:\[\w+\])?: \S|(?:ERROR|FATAL): +\S|Error: [A-Z]|E: [A-Z]"
    r"|test result: FAILED|thread '.*' .*panicked at|panic: |FAIL\s|--- FAIL: "
    r"|\S+\.go:\d+:\d+: |\S+(?:\(\d+,\d+\):|:\d+:\d+ -) error TS\d|error TS\d"
    r"|\S+:\d+(?::\d+)?: (?:fatal )?error: |psql:\S* (?:error|ERROR):"
    r"|Found [1-9]\d* errors?(?: in |\.$)|✖ \d+ problems? \([1-9]"
    r"|g?make(?:\[\d+\])?: \*\*\* |(?:\[\w+\] )?BUILD FAIL|Exception in thread \""
    r"|CONFLICT \(|curl: \(\d+\) |Segmentation fault|\S*python[\d.]*: (?:No module|can't open)"
    r"|[\w.-]+: error: "
)
_COMPLAINT = re.compile(
    rf"{_SHELL}.*(?:not found|No such file|no such file|[Pp]ermission denied|syntax error)"
    r"|[\w/.-]+: .*: (?:No such file or directory|Permission denied|(?:Is|Not) a directory)$"
)
_RAISED = re.compile(r"[\w.]+(?:Error|Exception)(?: \[\w+\])?(?::|$)")
_PASSED = re.compile(
    r"(?:=+ )?\d+ passed(?:, \d+ (?!failed|error)\w+)* in \d|OK(?: \(.*\))?$|test result: ok"
    r"|Tests:\s+(?:\d+ skipped, )?\d+ passed|[#ℹ] fail 0|Successfully installed |BUILD SUCCESS"
)


def looks_failed(output: str, command: str | None = None) -> bool:
    """Whether this output, of this command if it is known, reports a failure."""
    if status := _STATUS.match(output):
        return status[1].strip("-0") != ""
    tail = COLOUR.sub("", output[-_TAIL_CHARS:]).splitlines()
    lines = [line[:500].rstrip() for line in tail if line.strip()][-_TAIL_LINES:]
    if not lines:
        return False
    if viewers := _viewers(command or ""):
        own = re.compile(rf"{_SHELL}|(?:\S*/)?(?:{'|'.join(map(re.escape, viewers))}): ")
        return any(
            (own.match(line) and _COMPLAINT.match(line))
            or ("git" in viewers and line.startswith("fatal: "))
            for line in (lines[0], lines[-1])
        )
    if _RAISED.match(lines[-1]):
        return True
    for line in reversed(lines):  # the last verdict stands
        if _PASSED.match(line):
            return False
        if _FAILED.match(line) or _COMPLAINT.match(line):
            return True
        if line == "Traceback (most recent call last):":
            return True
    return False


def _viewers(command: str) -> set[str]:
    """The command's programs, if they do nothing but show what is already there."""
    calls = [call for call in calls_in(command) if not call.runs_another]
    return {call.program for call in calls} if all(map(_only_shows, calls)) else set()


def _only_shows(call: Call) -> bool:
    if call.program in ("git", "gh", "docker", "kubectl"):
        return not _SHOWING.isdisjoint(call.operands[:2])
    return call.program in VIEWERS
