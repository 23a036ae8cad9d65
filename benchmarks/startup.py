"""Whole processes on a board of 100,000 events, beside an interpreter that imports pydantic."""

import compileall
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import blackboard
from blackboard.interfaces.hooks import WAIT_SECONDS

from .boards import FEW, long_history
from .harness import Result, each_of, in_turns

COMMAND = str(Path(sys.executable).with_name("blackboard"))
MOST, MOST_HOOK_SECONDS = 2, 0.4
COMMANDS = {
    "status": b"position",
    "observe bench.start Hello": b"Hello",
    "tasks ready": b"Look into pool",
    "orient": b"You",
}
EVENTS = {
    "SessionStart": {"source": "startup"},
    "UserPromptSubmit": {"prompt": "Why was the pool busy for worker 7?"},
    "PostToolUseFailure": {"tool_name": "Bash", "error": "No module named yaml"},
}


def run(bench):
    compileall.compile_dir(Path(blackboard.__file__).parent, quiet=1)  # as installing does
    count = bench.sized(FEW)
    with bench.shared(long_history, count) as board:
        board.recall("pool")
        where = ["--board", board.location]
    cases = {
        "`--version`": process(bench, [COMMAND, "--version"], b"blackboard"),
        "`--help`": process(bench, [COMMAND, "--help"], b"Commands"),
    }
    for words, expected in COMMANDS.items():
        cases[f"`{words}`"] = process(bench, [COMMAND, *words.split(), *where], expected)
    for name, fields in EVENTS.items():
        event = json.dumps({"hook_event_name": name, "session_id": "bench", **fields}).encode()
        hook = process(bench, [COMMAND, "hook", *where], b"additionalContext", event)
        cases[f"the {name} hook"] = hook
    bare = process(bench, [sys.executable, "-c", "from pydantic import BaseModel"], b"")
    floor, *timings = in_turns(bare, *cases.values(), rounds=7)
    for what, took in zip(cases, timings, strict=True):
        is_command = what.startswith("`")
        yield Result(
            f"{what} as a process, {count:,} events",
            f"{took * 1e3:.0f} ms, {took / floor:.2f} times pydantic's {floor * 1e3:.0f} ms",
            f"at most {MOST} times" if is_command else f"under {MOST_HOOK_SECONDS * 1e3:.0f} ms",
            took <= (MOST * floor if is_command else MOST_HOOK_SECONDS),
        )


def process(bench, command, expected, given=b""):
    """A hook that fails is quick and silent, so each quick run must show its answer."""
    names = {name: value for name, value in os.environ.items() if not name.startswith("CLAUDE_")}

    def work():
        began = time.monotonic()
        said = subprocess.check_output(command, input=given, cwd=bench.folder, env=names)
        gave_up = time.monotonic() - began >= WAIT_SECONDS
        assert expected in said or gave_up, (command, given, said)

    return each_of(work, 1)
