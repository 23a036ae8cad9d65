"""What a trim may take: exchanges in which every message has been acknowledged."""

from blackboard.features.inbox.model import Message
from blackboard.kernel.index.trimming.plan import Plan

_REPLIES = """SELECT e.position, origin FROM links INDEXED BY links_by_target
    CROSS JOIN events e ON e.id = target WHERE relation = 'thread' AND e.type = 'message.sent'"""


def acknowledged(plan: Plan) -> None:
    """A group's messages stay, for whoever joins it later."""
    plan.release_unfiled(Message)
    plan.tie(plan.view.query(_REPLIES))
