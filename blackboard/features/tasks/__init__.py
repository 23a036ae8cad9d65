"""Tasks: their dependencies, claims, steps and checkpoints."""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    events=[
        "checkpoint.saved",
        "task.added",
        "task.cancelled",
        "task.claimed",
        "task.done",
        "task.failed",
        "task.linked",
        "task.noted",
        "task.released",
        "task.renewed",
        "task.reopened",
        "task.stepped",
        "task.submitted",
        "task.unlinked",
        "task.updated",
    ],
    kinds=["checkpoint", "task", "task_link", "task_note", "task_step"],
    verbs={"tasks": "verbs.tasks:TaskVerbs", "checkpoints": "verbs.checkpoints:CheckpointVerbs"},
    commands={
        "tasks claim-next": "cli.commands:claim_next",
        "tasks import": "cli.commands:import_",
    },
    internal=[
        "verbs.holders:earlier_holders",
        "verbs.imports:load_sent",
        "verbs.claim_handle:held_note",
        "verbs.claim_handle:held_step",
    ],
    tools=["mcp:TASKS", "mcp:CHECKPOINT", "mcp:READ"],
    briefing={
        10: "briefing.sections:own_tasks",
        20: "briefing.sections:own_work",
        30: "briefing.sections:lapsed_tasks",
        75: "briefing.sections:handed_over",
        100: "briefing.sections:next_ready",
        110: "briefing.sections:others_work",
    },
    shared_topics={0: "task.>", 1: "checkpoint.>"},
    finished=["queries.finished:closed_tasks"],
    exports=[
        "model.checkpoints:Checkpoint",
        "model.checkpoints:CheckpointDiff",
        "model.claims:TaskStep",
        "model.tasks:Task",
        "model.tasks:TaskLink",
        "model.tasks:TaskNote",
        "verbs.claim_handle:Claim",
    ],
)
