"""A worker that counts an outage's slow requests, ten minutes of the log at a step.

It keeps nothing of its own, and starts the same way whether it is the first or a successor.
"""

import logging
import os
import re
import sys
from functools import partial
from pathlib import Path

from blackboard import BlackboardError, Board, Claim

ROLE = "reckoner"
WINDOWS = {f"14:{tens}0": f"14:{tens}9" for tens in range(6)}
_SLOW_MS = 500
_HELD = re.compile(r"^## Another run of yours holds\n- (?P<task>\w+).*(\n[^#].*)*", re.M)
"""A briefing's section on a task that another run of this agent holds."""


def count_slow(files: Path, first: str, last: str) -> int:
    lines = (files / "requests.log").read_text(encoding="utf-8").splitlines()
    took = (line.split()[3] for line in lines if first <= line[: len(first)] <= last)
    return sum(int(each.removesuffix("ms")) > _SLOW_MS for each in took)


def take_up(board: Board, case: str) -> Claim | None:
    """Take over the task that an earlier run of this agent held, or else claim the case's next."""
    briefing = str(board.orient())
    if held := _HELD.search(briefing):
        # The demo killed that run, so there is no need to warn that it may still be at work.
        logging.getLogger("blackboard.cautions").setLevel(logging.ERROR)
        claim = board.tasks.claim(held["task"], takeover=True)
        claim.note(held[0])
        return claim
    return board.tasks.claim_next(labels=[case])


def reckon(board: Board, claim: Claim, hang_after: int | None) -> None:
    files, counts = Path(claim.task.metadata["files"]), {}
    heads = list(board.checkpoints.heads(claim))
    for first, last in WINDOWS.items():
        counts[first] = claim.step(first, partial(count_slow, files, first, last))
        if heads and first in heads[0].done:
            continue
        pending = [window for window in WINDOWS if window not in counts]
        heads = [
            board.checkpoints.save(
                claim, done=list(counts), pending=pending, supersedes=[each.id for each in heads]
            )
        ]
        if len(counts) == hang_after:
            _wait_for_parent()
            return
    claim.done(f"{sum(counts.values()):,} requests were slow.")


def _wait_for_parent() -> None:
    os.read(sys.stdin.fileno(), 1)


def _serve(name: str, case: str, hang_after: str = "") -> None:
    with Board.open(agent=name, run=f"{name}-{os.getpid()}") as board:
        if claim := take_up(board, case):
            with claim:
                reckon(board, claim, int(hang_after) if hang_after else None)
            _wait_for_parent()


if __name__ == "__main__":
    try:
        _serve(*sys.argv[1:])
    except BlackboardError as error:
        sys.exit(str(error))
