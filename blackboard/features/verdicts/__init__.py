"""Verdicts: the verbs of `board.approvals`, and what a verdict does to its decision or task.

This is separate from `approvals` to avoid a cycle: decisions and tasks import `approvals`, and
verdicts import decisions and tasks.
"""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    events=["approval.withdrawn", "verdict.approved", "verdict.explained", "verdict.rejected"],
    verbs={"approvals": "verbs:ApprovalVerbs"},
    tools=["mcp:READ"],
    briefing={80: "briefing:awaited"},
    shared_topics={5: "verdict.>"},
)
