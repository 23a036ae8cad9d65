"""Which tests also run through a thin client: those of the features that use only the public API.

One in `EVERY` runs by default, and the others under `-m slow`. `-m thin` runs them all, and
with LOSE_REPLIES=1 every call is carried out twice.
"""

import inspect
import re
from functools import cache
from zlib import crc32

import pytest

EVERY = 2
_RARER = {"control": 12}
_FOLDERS = """access agenda analytics briefing decisions history inbox lessons memory observations
    recall reservations results runs state tasks topics verdicts operations control"""
_INTERFACES = re.compile("/(cli|graphs|hooks|intake|mcp_server)/|/tasks/test_(beads|jira)")
"""All their tests run, unless marked `local`. One in `INTERFACES_EVERY` does so by default."""
INTERFACES_EVERY = 8
_INSIDE = re.compile(r"\._[a-z]|monkeypatch\.setattr|\bwarm\.|subprocess")
_HEAVY = re.compile("import hypothesis|from hypothesis")
_source = cache(inspect.getsource)
embedded_and_thin = pytest.mark.parametrize(
    "location", ["embedded", pytest.param("thin", marks=pytest.mark.thin)], indirect=True
)


def is_kept(test):
    if not test.get_closest_marker("thin"):
        return True
    if _INTERFACES.search(test.nodeid):
        if crc32(test.name.encode()) % INTERFACES_EVERY:
            test.add_marker("slow")
        return not test.get_closest_marker("local")
    module = _source(test.module)
    every = _RARER.get(test.path.parent.name, EVERY)
    if crc32(test.name.encode()) % every or _HEAVY.search(module):
        test.add_marker("slow")
    return not (
        test.path.parent.name not in _FOLDERS.split()
        or test.get_closest_marker("local")
        or "run" in test.fixturenames
        or "blackboard.interfaces.cli" in module
        or _INSIDE.search(inspect.getsource(test.function))
    )


def _needs_the_log(raised):
    """Either a verb says so by name, or the test itself has asked for the index."""
    said = str(raised.value)
    by_the_test = all(entry.name != "_body" for entry in raised.traceback)
    return "this needs the board's log" in said or (
        "a thin client cannot do it" in said and (said.startswith("`") or by_the_test)
    )


def judged(test, call, report):
    """A test that comes to a verb which needs the host's files has gone as far as it can."""
    failed = report.failed and call.excinfo and test.get_closest_marker("thin")
    if failed and _needs_the_log(call.excinfo):
        report.outcome, report.longrepr = (
            "skipped",
            (str(test.path), 0, "It needs the host's files."),
        )
    return report
