"""Turns of a conversation, and rewinding working files to one."""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    events=["turn.recorded"],
    kinds=["turn"],
    verbs={"turns": "verbs.turns:TurnVerbs"},
    commands={"turns prune": "cli:prune"},
    tools=["mcp:READ"],
    after_erasure=["verbs.turns:drop_erased_snapshots"],
    exports=["model:Rewind", "model:Turn"],
    internal=["verbs.turns:record_sent"],
)
