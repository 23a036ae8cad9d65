"""Finding the lines that say what went wrong, among those that a test runner or build tool adds."""

from collections.abc import Iterator, Sequence

from blackboard.common.caching import regex

_RAISED = regex(r"[\w.]+(?:: |$)")
_PYTEST_LINE = regex(r"E {3,}(.*)")
_PYTEST_SUMMARY = regex(r"(?:FAILED|ERROR) (\S+?\.py\b.*?)(?: - (.+))?$")
_BARE_ASSERT = regex(r"(?:AssertionError: )?assert |AssertionError$")
_CHAIN = regex(r"During handling of the above exception|The above exception was the direct")
_VAGUE = regex(r"(?:RuntimeError|Exception|SystemExit)\b")
_TRACEBACK = "Traceback (most recent call last):"

_WRAPPER = regex(
    r"ERROR: \S+ \([\w.]+\)|ImportError: Failed to import test module|FAILED \(\w+="  # unittest
    r"|at .*(?:\)|:\d+| \{)$|throw |node:|(?:> *)?\d* *\||Node\.js v"  # frames, quoted source
    r"|FAIL(?:\s|$)|● Test suite failed|Test Suites:|Tests:|Test Files "  # jest, vitest, go
    r"|failureType:|error: 'test failed'|code: 'ERR_TEST|fail \d+$|✖ failing tests"  # node --test
    r"|npm (?:ERR!|error)(?: (?:code (?:\d|ELIFE)|errno|path|command|workspace|location"
    r"|Lifecycle|A complete log|/)|$)|error Command failed|ELIFECYCLE"
    r"|error: (?:could not compile|aborting due|test failed, to rerun)|--> |test result: "  # cargo
    r"|For more information about (?:this|an) error|Some errors have detailed|failures:$"
    r"|(?:Compiling|Checking|Downloaded|Downloading) \S+ v\d|warning: build failed"
    r"|Found \d+ errors?\b|Errors +Files$|g?make(?:\[\d+\])?: \*\*\* \[.*\] Error \d"
)
_REWORDINGS = [
    (regex(r"^\S+(?:\(\d+,\d+\):|:\d+:\d+ -) (?=error TS)"), ""),
    (regex(r"^(?:Error: )?(Cannot find module '[^']*')(?: from .*)?$"), r"Error: \1"),
    (regex(r"^(?:vet: )?(?:\./)?(?=\S+\.go:\d)|^Uncaught "), ""),
]
_REPORT = regex(r"\S+\.go:\d+(?::\d+)?: |● ")
"""Lines that report a failure even if they have no word such as "error"."""
_MAX_LINE_CHARS = 1000


def causes(lines: Sequence[str]) -> list[tuple[str, bool]]:
    """The lines that may report the cause, each paired with True if it certainly does."""
    if reported := _in_pytest(lines):
        return [(line, True) for line in reported]
    found: list[tuple[str, bool]] = []
    raised: list[str] = []
    in_traceback, before = False, ""
    for line in lines:
        said = line.strip().removeprefix("# ").removeprefix("ℹ ").strip()
        if said == _TRACEBACK:
            in_traceback = True
        elif in_traceback and (not said or line[0].isspace() or said == "…"):
            continue
        elif in_traceback:
            raised.append(said)
            in_traceback = False
        elif _CHAIN.match(said):
            raised.append(said)
        elif not _WRAPPER.match(said[:_MAX_LINE_CHARS]):
            for pattern, plain in _REWORDINGS:
                said = pattern.sub(plain, said)
            follows_panic = " panicked at " in before and before.endswith(":")
            found.append((said, follows_panic or bool(_REPORT.match(said))))
        before = said
    return found + [(line, True) for line in _outermost(raised)]


def _in_pytest(lines: Sequence[str]) -> list[str]:
    """The exceptions in pytest's report. For a bare `assert`, the tests' names are added."""
    raised = _outermost(list(_marked(lines)))
    summaries = [found for line in lines if (found := _PYTEST_SUMMARY.match(line))]
    told = [each[2] for each in summaries if each[2]]
    raised += [each for each in told if not (raised and each.endswith("..."))]
    if any(map(_BARE_ASSERT.match, raised)):
        raised += [each[1] for each in summaries]
    return raised


def _marked(lines: Sequence[str]) -> Iterator[str]:
    """The exception in each block that pytest marks with E, and the lines that chain them."""
    block: list[str] = []
    for line in (*lines, ""):
        if marked := _PYTEST_LINE.match(line):
            block.append(marked[1])
        elif block and line.strip() != "E":
            is_source = block[0].startswith("File ")  # as a SyntaxError begins
            yield next(filter(_RAISED.match, block[::-1]), block[0]) if is_source else block[0]
            block = []
        if _CHAIN.match(line):
            yield line


def _outermost(raised: Sequence[str]) -> list[str]:
    """The last exception of each chain. A vague one, such as a RuntimeError, keeps its cause."""
    kept: list[str] = []
    chained = False
    for line in raised:
        if _CHAIN.match(line):
            chained = True
            continue
        if chained and kept and not _VAGUE.match(line):
            kept.pop()
        kept.append(line)
        chained = False
    return kept
