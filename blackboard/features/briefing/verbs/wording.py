"""The line that tells each kind of news. `width` limits the characters of each quoted text."""

from blackboard.features.approvals.model import Approval
from blackboard.features.decisions import briefing as decisions
from blackboard.features.decisions.model import Decision
from blackboard.features.lessons.briefing import rule_line
from blackboard.features.lessons.model.lessons import Lesson
from blackboard.features.memory.model.provenance import Retraction
from blackboard.features.tasks.model.tasks import CANCELLED, OPEN, Task, titled
from blackboard.kernel.model.quoting import byline, listing, name, quoted, short


def lost(task: Task, lapsed: bool, width: int) -> str:
    said = f"- {short(task.id)} {titled(task, min(width, 200))}: "
    said += "your claim lapsed, and " * lapsed
    if task.holder:
        within = f" in run {name(task.holder_run)}" if task.holder_run else ""
        return f"{said}{name(task.holder)}{within} took it over."
    if task.status == OPEN:
        return f"{said}nobody holds it now. To go on with it, claim it again."
    by = f" by {name(task.closed_by)}" if task.closed_by else ""
    why = f": {quoted(task.reason, width)}" if task.status == CANCELLED and task.reason else "."
    return f"{said}it is {name(task.status)}{by}{why}"


def superseded(old: Decision, new: Decision, width: int) -> str:
    fate = "is confirmed" if old.choice.split() == new.choice.split() else "is superseded"
    return f"{_named(old, width)} {fate}. In force now is {_chosen(new, width)}"


def retracted(old: Decision, why: Retraction, by: str, width: int) -> str:
    return f"{_named(old, width)} was retracted {by}: {quoted(why.reason, width)}"


def made(decision: Decision, width: int) -> str:
    return f"- {decisions.described(decision, min(width, 1000))}"


def earlier(decision: Decision, width: int) -> str:
    return made(decision, min(width, 400))


def retired(rule: Lesson, by: str, width: int) -> str:
    said = f"{rule_line(rule, min(width, 300))} was retired {by}"
    return said + (f": {quoted(rule.reason, width)}" if rule.reason else ".")


def flagged(decision: Decision, why: Retraction | None, width: int) -> str:
    said = f"{_named(decision, width)} is flagged: it rests on {short(decision.shaken_by[-1])}, "
    if why:
        return f"{said}which {name(why.agent)} retracted: {quoted(why.reason, width)}"
    return f"{said}which no longer stands."


def verdict(request: Approval, by: str, width: int) -> str:
    said = f"- {short(request.id)} on {name(request.kind)} {short(request.subject)}, "
    said += f"{quoted(request.text, min(width, 200))}, is {name(request.status)}"
    said += f" by {name(by)}" * (request.status in ("approved", "rejected"))
    return said + (f": {quoted(request.reason, width)}" if request.reason else ".")


def _named(decision: Decision, width: int) -> str:
    choice = quoted(decision.choice, min(width, 200))
    return f"- {short(decision.id)} {name(decision.topic)}, {choice},"


def _chosen(decision: Decision, width: int) -> str:
    said = f"{short(decision.id)} {byline(decision.agent, decision.from_repository)}: "
    said += quoted(decision.choice, width)
    said += f" because {quoted(decision.reason, width)}" if decision.reason else ""
    return said + (f"; rejected {listing(decision.rejected, width)}" if decision.rejected else "")
