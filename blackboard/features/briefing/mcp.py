"""The MCP tool, and what a claim's reply says of the task's last holder."""

from typing import Any

from blackboard.kernel.tools import Prompt, StockTool


def _last_holder(board: Any, claim: Any) -> dict[str, Any]:
    from .verbs.predecessors import last_holder

    found = last_holder(board._session, claim.task.id)
    return {"last_holder": found} if found else {}


TASKS = StockTool("tasks", "", {}, "", extras={"claim": _last_holder, "claim_next": _last_holder})

ORIENT = StockTool(
    "orient",
    "Call first: your rules, tasks, decisions and inbox.",
    {"orient": "orient"},
    "max_chars:integer",
    {},
    reads=True,
    place=0,
    as_text=["orient"],
    prompts={
        "briefing": Prompt(
            "Where work stands, for an agent that is starting",
            "Carry on from this briefing. Keep to the decisions in force.",
            {},
        )
    },
)
