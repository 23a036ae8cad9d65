"""Who held a task before, for the reply to a claim over MCP."""

from blackboard.features.tasks.model.tasks import Task
from blackboard.features.tasks.queries.holders import earlier_claims
from blackboard.kernel.model.rules import require
from blackboard.kernel.model.values import Name
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session

_MOST_CLAIMS = 10


@internal()
def earlier_holders(session: Session, task: Name) -> list[str]:
    view = session.view()
    claims = earlier_claims(view, require(view, Task, task), _MOST_CLAIMS)
    return [*dict.fromkeys(each.agent for each in claims)]
