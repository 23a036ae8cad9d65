"""Agents that investigate an outage. None calls another: each reads the board and writes to it.

`case` is the prefix of one outage's topics. The alert there says where the outage's files are.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from blackboard import Board, Decision, Observation, Wake

from . import evidence

LOOP_DEPTH = 6


class Role(NamedTuple):
    handler: Callable[[Wake, str], None]
    on: str
    """The topics that wake it, after the case's prefix."""
    options: dict[str, Any]
    """The rest of `Team.agent`'s parameters."""


def triage(wake: Wake, case: str) -> None:
    """Takes a quick look as soon as the alert comes."""
    _report(wake, case, "glance", evidence.first_glance(_files(wake.board, case)))


def auditor(wake: Wake, case: str) -> None:
    """Checks the first decision against the request log."""
    plan = wake.board.get(wake.events[0].id)
    if isinstance(plan, Decision) and plan.supersedes is None:
        found = evidence.slow_requests(_files(wake.board, case))
        disputed = [each for each in _findings(wake.board, case) if each.value != found.suspect]
        _report(wake, case, "log", found, contradicts=disputed)


def analyst(wake: Wake, case: str) -> None:
    """Studies the whole hour once the log has been read, and replaces a glance that was wrong."""
    found = evidence.whole_hour(_files(wake.board, case))
    known = _findings(wake.board, case)
    wrong = [e for e in known if e.value != found.suspect and e.topic.endswith(".glance")]
    agreeing = [each for each in known if each.value == found.suspect]
    _report(wake, case, "trend", found, supports=agreeing, supersedes=wrong[0] if wrong else None)


def commander(wake: Wake, case: str) -> None:
    """Acts on the first finding, and changes course only when two agree on something else."""
    support: dict[str, list[Observation]] = defaultdict(list)
    for finding in _findings(wake.board, case):
        support[finding.value].append(finding)
    suspect = max(support, key=lambda name: sum(each.confidence for each in support[name]))
    runbook = json.loads((_files(wake.board, case) / "runbook.json").read_bytes())
    grounds = support[suspect]
    standing = next(iter(wake.board.decisions(f"{case}.fix")), None)
    if standing is None:
        reason = f"{suspect} is the best lead so far"
        wake.decide(f"{case}.fix", runbook[suspect], reason=reason, because=grounds)
    elif standing.choice != runbook[suspect] and len(grounds) > 1:
        wake.decide(
            f"{case}.fix",
            runbook[suspect],
            reason=f"{len(grounds)} findings agree on {suspect}",
            rejected=[standing.choice],
            because=grounds,
            supersedes=standing,
        )


def scribe(wake: Wake, case: str) -> None:
    """Answers every request with a draft."""
    [plan] = wake.board.decisions(f"{case}.fix")
    number = len(wake.board.events(f"{case}.notice.draft")) + 1
    wake.observe(f"{case}.notice.draft", f"Draft {number}: We are on it. {plan.choice}.")


def editor(wake: Wake, case: str) -> None:
    """Answers every draft with a request. With the scribe, that is a loop without an end."""
    draft = wake.events[0].text.partition(":")[0]
    wake.observe(f"{case}.notice.request", f"{draft} is nearly there. Once more, please.")


ROLES = {
    "triage": Role(triage, "alert", {"priority": 10}),
    "auditor": Role(auditor, "fix", {}),
    "analyst": Role(analyst, "finding.log", {}),
    "commander": Role(commander, "finding.*", {"priority": 5}),
    "scribe": Role(scribe, "notice.request", {"max_depth": LOOP_DEPTH}),
    "editor": Role(editor, "notice.draft", {"max_depth": LOOP_DEPTH}),
}


def _files(board: Board, case: str) -> Path:
    return Path(board.events(f"{case}.alert")[0].data["files"])


def _findings(board: Board, case: str) -> list[Observation]:
    records = (board.get(event.id) for event in board.events(f"{case}.finding.*"))
    return [each for each in records if isinstance(each, Observation) and each.status == "current"]


def _report(wake: Wake, case: str, kind: str, found: evidence.Finding, **links: Any) -> None:
    wake.observe(
        f"{case}.finding.{kind}",
        found.text,
        about=f"{case}.cause",
        value=found.suspect,
        confidence=found.confidence,
        source=found.source,
        **links,
    )
