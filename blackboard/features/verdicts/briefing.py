"""What a briefing says about requests for a verdict."""

import shlex
from collections.abc import Iterator

from blackboard.features.approvals.model import Approval
from blackboard.features.approvals.queries import asked_by, asked_of
from blackboard.features.inbox.model import groups
from blackboard.kernel.model.briefing import Section
from blackboard.kernel.model.quoting import iso, name, quoted, short
from blackboard.kernel.write.readers import MOST_LINES, Gathering, listed


def awaited(asked: Gathering) -> Iterator[Section]:
    view, agent, most = asked.view, asked.agent, MOST_LINES + 1
    theirs, own = asked_of(view, agent, groups(view, agent), most), asked_by(view, agent, most)
    for requests, heading in (
        (theirs, how_to_answer(agent)),
        (own, "Verdicts that you await (`approvals wait ID`)"),
    ):
        lines = [described(each, asked.width // 2) for each in requests]
        yield listed("verdicts", "approvals list --status pending", heading, lines)


def how_to_answer(agent: str) -> str:
    """A heading with the commands. They give `--agent`, since a shell may have another name."""
    flag = f"--agent {'NAME' if '`' in agent else shlex.quote(agent)}"
    approve, reject = f"approvals approve ID {flag}", f"approvals reject ID --reason R {flag}"
    return f"Awaiting your verdict (`{approve}`, `{reject}`)"


def described(request: Approval, width: int) -> str:
    said = f"- {short(request.id)} {name(request.requester)} asks {name(request.approver)} about "
    said += f"{request.kind} {short(request.subject)}: {quoted(request.text, width)}"
    return said + (f", until {iso(request.expires_at)}" if request.expires_at else "")
