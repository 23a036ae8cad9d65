"""The MCP tools."""

import json
from collections.abc import Mapping
from typing import Any

from blackboard.kernel.tools import StockTool, actions_of

_SAVED = {"id", "agent", "objective", "pending", "done", "constraints", "decisions", "resume"}
_MOST_RESULTS, _RESULT_CHARS = 12, 200
"""Only the latest steps come with their results, cut short, to leave room for the rest."""


def _why_none(board: Any, action: str, arguments: Mapping[str, Any], result: Any) -> Any:
    if result is not None:
        return result
    return f"Nothing is ready. {board.tasks.ready(labels=arguments.get('labels', ())).why or ''}"


def _handover(board: Any, claim: Any) -> dict[str, Any]:
    """What a new holder needs to carry on: the checkpoint, the steps and the earlier holders."""
    from .verbs.holders import earlier_holders

    task = claim.task
    heads, steps = board.checkpoints.heads(task.id, limit=1), board.tasks.steps(task.id)
    latest = len(steps) - _MOST_RESULTS
    found = {
        "checkpoint": heads[0].model_dump(mode="json", include=_SAVED, exclude_defaults=True)
        if heads
        else None,
        "other_checkpoints": max(heads.total - 1, 0),
        "steps": [_step(step, place >= latest) for place, step in enumerate(steps)],
        "held_before": earlier_holders(board._session, task.id),
    }
    return {name: value for name, value in found.items() if value}


def _step(step: Any, with_result: bool) -> dict[str, Any]:
    if step.result is None or not with_result:
        return {"name": step.name}
    text = json.dumps(step.result, ensure_ascii=False)
    fits = len(text) <= _RESULT_CHARS
    return {"name": step.name, "result": step.result if fits else f"{text[:_RESULT_CHARS]}…"}


TASKS = StockTool(
    "tasks",
    "Shared work. list, ready, claim_next, add(title; acceptance: criteria; not_before, due:"
    " dates; parent, depends_on: ids; approver)."
    " With id: claim, note(text), step(name, result), update, depend(on: ids),"
    " done(summary, evidence: ids, commits, paths, URLs),"
    " fail(reason), release, cancel, reopen. Claims renew themselves.",
    actions_of(
        "tasks",
        "list ready add claim claim_next note step update depend done fail release cancel reopen",
    ),
    "id title description depends_on:array priority:number labels:array metadata:object text"
    " name result summary evidence:array reason status takeover:boolean expect:integer token"
    " parent acceptance:array approver not_before due on:array limit:integer cursor",
    {"action": "done", "id": "3fa9c1d2", "summary": "Added the index"},
    place=50,
    reply=_why_none,
    extras={"claim": _handover, "claim_next": _handover},
)
CHECKPOINT = StockTool(
    "checkpoint",
    "Save where work (a task's id or any name) stands, for a successor."
    " Then hand_off(work, to, note).",
    actions_of("checkpoints", "save hand_off"),
    "*work objective done:array pending:array constraints:array decisions:array resume"
    " supersedes:array to note branch:boolean",
    {"work": "3fa9c1d2", "done": ["Schema"], "pending": ["Backfill"]},
    place=60,
)
READ = StockTool(
    "read",
    "notes(id), steps(id): a task's. checkpoints(work).",
    {**actions_of("tasks", "notes steps"), "checkpoints": "checkpoints.heads"},
    "id work",
)
