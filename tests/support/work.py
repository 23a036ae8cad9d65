"""Counting work, which unlike time is the same on a busy machine."""

import sys
from dataclasses import replace
from typing import NamedTuple

from blackboard import Board
from blackboard.kernel.write.writer import Author

_STEPS_AT_ONCE = 10


class Work(NamedTuple):
    calls: int
    """Of Python functions and built-ins, in this thread."""
    steps: int
    """Of SQLite's virtual machine, in the index."""
    read: int
    """Bytes of text and content that the index gave."""


def work(board, job):
    tables, calls, steps, read = board._session.replica.tables, 0, 0, 0
    query = tables.query
    board._session.replica.fold.memo.clear()  # it would hold the whole of a small board

    def step():
        nonlocal steps
        steps += _STEPS_AT_ONCE

    def profile(frame, event, result):
        nonlocal calls, read
        if event in ("call", "c_call") and frame.f_code is not step.__code__:
            calls += 1
        elif event == "return" and frame.f_code is query.__code__:
            read += sum(len(v) for row in result or () for v in row if isinstance(v, str | bytes))

    tables._db.set_progress_handler(step, _STEPS_AT_ONCE)
    sys.setprofile(profile)
    try:
        job()
    finally:
        sys.setprofile(None)
        tables._db.set_progress_handler(None, 0)
    return Work(calls, steps, read)


def acting_as(board, agent):
    """The board under another name. It shares the index's connection, so its work is counted."""
    return Board(replace(board._session, author=Author(agent), owns=False))
