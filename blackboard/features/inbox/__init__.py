"""The inbox: messages to an agent or a group."""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    events=["group.joined", "group.left", "message.acknowledged", "message.sent"],
    kinds=["membership", "message"],
    verbs={"inbox": "verbs:InboxVerbs"},
    tools=["mcp:INBOX"],
    briefing={70: "briefing:unread"},
    shared_topics={3: "inbox.>"},
    finished=["queries.finished:acknowledged"],
    exports=["model:Membership", "model:Message"],
)
