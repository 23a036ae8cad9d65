"""What is known of a task's last holder: where it worked, and which messages it never read."""

from itertools import islice
from typing import Any, NamedTuple

from blackboard.features.briefing.model import Listener
from blackboard.features.inbox.model import Message
from blackboard.features.runs.model import Run
from blackboard.features.tasks.model.tasks import Task
from blackboard.features.tasks.queries.holders import earlier_claims, last_heard
from blackboard.features.turns import queries as turns
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import name, quoted
from blackboard.kernel.model.rules import require
from blackboard.kernel.model.values import Name
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session

from .bookmarks import last_stored
from .notices import untold_messages

_MOST_CLAIMS, _MOST_TURNS, _MOST_MESSAGES = 10, 200, 200
"""How many claims, turns and messages are searched."""
_MOST_FILES, _MOST_TOLD = 30, 10
"""How many files and messages `last_holder` gives."""


class Predecessor(NamedTuple):
    run: Run
    changed: list[str]
    """The files that its recorded turns changed, the latest first."""
    unread: list[Message]
    """Newest first."""

    def described(self, view: View, *, exact: bool = False) -> str:
        run = self.run
        said = f"{name(run.agent)} in run {name(run.name)}"
        if run.worktree:
            said += f" last worked in {quoted(run.worktree, 1000)}"
        if branch := run.end_branch or run.branch:
            said += f", {'ending' if run.end_branch else 'starting'} on branch {name(branch)}"
        return said + last_heard(view, run.agent, run.name, exact=exact)


def predecessor(view: View, task: Task, agent: str, run: str | None) -> Predecessor | None:
    """The last run to hold the task, other than the reader's. A lapsed claim counts."""
    present = view.event(task.token) if task.token else None
    claims = filter(None, [present, *earlier_claims(view, task, _MOST_CLAIMS)])
    claim = next((each for each in claims if (each.agent, each.run) != (agent, run)), None)
    theirs = view.occupant(Run, claim.run) if claim and claim.run else None
    if not (claim and theirs and theirs.agent == claim.agent):
        return None
    until = theirs.ended_at or theirs.lease_ends_at or view.now

    def was_for_it(message: Message) -> bool:
        """Whether a message was sent to that run, or to its agent while it held the task.

        The second kind is left out if the reader is the same agent, and has it in its own inbox.
        """
        if message.to_run:
            return message.to_run == theirs.name
        during = claim.position < message.position and message.recorded_at <= until
        return during and message.to == theirs.agent != agent

    who = Listener(theirs.agent, theirs.name, None)
    untold = islice(untold_messages(view, who, last_stored(view, who)), _MOST_MESSAGES)
    taken = turns.taken(view, theirs.agent, theirs.name, _MOST_TURNS)
    return Predecessor(
        theirs, turns.files_changed(view, taken), [*filter(was_for_it, untold)][::-1]
    )


@internal()
def last_holder(session: Session, task: Name) -> dict[str, Any]:
    """What a claim's reply over MCP says of the task's last holder. Empty if there was none."""
    view = session.view()
    if not (before := predecessor(view, require(view, Task, task), *session.author[:2])):
        return {}
    found = {
        "run": before.run.name,
        "where": before.described(view, exact=True),
        "changed": before.changed[:_MOST_FILES],
        "more_changed": len(before.changed[_MOST_FILES:]),
        "unread": [
            {"id": each.id, "from": each.agent, "text": each.text}
            for each in before.unread[:_MOST_TOLD]
        ],
        "more_unread": len(before.unread[_MOST_TOLD:]),
    }
    return {name: value for name, value in found.items() if value}
