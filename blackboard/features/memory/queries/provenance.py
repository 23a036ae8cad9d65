"""The search behind `why`: breadth first, visiting each record once, within set limits."""

from collections.abc import Iterator

from pydantic import Field

from blackboard.features.decisions.model import Decision
from blackboard.features.memory.model.lifecycle import as_seen
from blackboard.features.memory.model.provenance import Retraction
from blackboard.features.observations.model import Observation
from blackboard.features.tasks.model.tasks import Task
from blackboard.kernel.catalog import TYPES
from blackboard.kernel.index.view import View
from blackboard.kernel.model.evidence import outside_kind
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.quoting import byline, name, quoted
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import could_be_id

from . import beliefs, links
from .receipts import receipts_before

_TEXT_CHARS = 200
RECEIPTS = 20
"""How many of the receipts before an event are read."""
KEEP_RECEIPTS = ("observation.recorded", "decision.made", "lesson.added")
"""A trim keeps the receipts that came before events of these types."""
_EVIDENCE = ("because", "supports", "supported by")
_FOLLOWED = (*_EVIDENCE, "caused by", "concerns")
"""The search goes on from a record that it reached by one of these relations."""


class ProvenanceLink(Frozen):
    """One record that `why` reached, or a commit, path or URL that a record cites."""

    id: str = Field(description="The record, commit, path or URL")
    relation: str = Field(description="How it bears on `of`, such as because, caused by or shown")
    of: str | None = Field(description="The record that it was reached from")
    depth: int = Field(description="How many links lie between it and the start")
    type: str = Field(description="The type of its event; or commit, path or url")
    agent: str = Field(description="Who wrote it")
    run: str | None = Field(description="The run that wrote it")
    topic: str = Field(description="What it is filed under")
    text: str = Field(description="The beginning of its text")
    status: str | None = Field(description="Its status, if it has one; or erased")
    shaken_by: list[str] = Field(description="For a decision, grounds that no longer stand")
    from_repository: str | None = Field(
        default=None, description="Its original author, if it came from the repository's mirror"
    )

    def __str__(self) -> str:
        if outside_kind(self.id):
            return f"{'  ' * self.depth}{self.relation} {self.type} {quoted(self.id, 2000)}"
        said = f"{self.id} {name(self.type)} {byline(self.agent, self.from_repository)}"
        said += f" in run {name(self.run)}" if self.run and not self.from_repository else ""
        said += f" [{self.status}]" if self.status else ""
        said += f": {quoted(self.text)}" if self.text else ""
        if self.shaken_by:
            said += f"; rests on the retracted or superseded {', '.join(self.shaken_by[:5])}"
        return f"{'  ' * self.depth}{self.relation} {said}" if self.of else said


class Provenance(Frozen):
    """Where a record came from. `str()` of it is a tree to read."""

    id: str = Field(description="The record")
    confidence: float | None = Field(description="Its belief's, if it stands")
    evidence: list[str] = Field(description="What it rests on, however indirectly")
    causes: list[str] = Field(description="The events that it or its evidence reacted to")
    shown: list[str] = Field(description="What their runs had been shown beforehand")
    authors: list[str] = Field(description="Who wrote it, its evidence and its causes")
    links: list[ProvenanceLink] = Field(description="The record, and then all that was reached")
    complete: bool = Field(description="False if a limit cut the search short")

    def __str__(self) -> str:
        lines, stack = [], [self.links[0]]
        while stack:
            lines.append(str(link := stack.pop()))
            stack += [each for each in reversed(self.links) if each.of == link.id]
        if self.confidence is not None:
            lines.append(f"On all the evidence, its confidence is {self.confidence:.2f}.")
        if not self.complete:
            lines.append("There is more: ask `why` of a record above, or raise the bounds.")
        return "\n".join(lines)


def walk(view: View, id: str, depth: int, most: int) -> tuple[Provenance, bool]:
    """A record's provenance, and whether a trim may have removed a part of it."""
    floor, start = view.floor(), view.event(id)
    assert start is not None
    found = {id: _link(view, start, "itself", None)}
    followed, complete, has_gaps = [start], True, False

    def reach(event: Event, relation: str, other: str) -> Event | None:
        """Add the link from `event` to `other`. Returns the event `other`, if it was added."""
        nonlocal complete, has_gaps
        kind, reached = outside_kind(other), view.event(other)
        if other in found or not (kind or reached):
            has_gaps |= (
                bool(floor) and other not in found and len(other) == 20 and could_be_id(other)
            )
            return None
        if len(found) >= most or found[event.id].depth >= depth:
            complete = False
            return None
        of = found[event.id]
        if reached:
            found[other] = _link(view, reached, relation, of)
        else:
            cited = {"id": other, "type": kind, "relation": relation, "of": of.id}
            blank: dict[str, object] = {
                "text": "",
                "status": None,
                "shaken_by": [],
                "depth": of.depth + 1,
            }
            found[other] = of.model_copy(update=cited | blank)
        return reached

    for event in followed:
        for relation, other in _neighbours(view, event, most):
            if (reached := reach(event, relation, other)) and relation in _FOLLOWED:
                followed.append(reached)
    shown: list[str] = []
    for event in followed:  # last, so that records which were only shown never crowd out evidence
        has_gaps |= bool(event.run) and event.position <= floor and event.type not in KEEP_RECEIPTS
        receipts = receipts_before(view, event, RECEIPTS + 1)
        complete &= len(receipts) <= RECEIPTS
        for receipt in receipts[:RECEIPTS]:
            for other in receipt.shown:
                reach(event, "shown", other)
                shown += [other] * (other in found)
    record = view.record(Observation, id)
    stands = record and links.stands(view, record)
    provenance = Provenance(
        id=id,
        confidence=beliefs.belief_in(view, record).confidence if record and stands else None,
        evidence=[each.id for each in found.values() if each.relation in _EVIDENCE],
        causes=list(dict.fromkeys(each.cause for each in followed if each.cause)),
        shown=list(dict.fromkeys(shown)),
        authors=list(dict.fromkeys(each.agent for each in followed)),
        links=list(found.values()),
        complete=complete,
    )
    return provenance, has_gaps


def _neighbours(view: View, event: Event, most: int) -> Iterator[tuple[str, str]]:
    """The relation and id of everything that is one link away from an event."""
    record = links.statement(view, event.id)
    if isinstance(record, Decision):
        yield from (("because", id) for id in record.because)
    elif record:
        yield from (("supports", id) for id in record.supports)
        if record.promoted_from:
            yield "because", record.promoted_from
    elif event.readable:
        task = view.record(Task, event.id)
        evidence = task._as_of(view.now).evidence if task else event.details.get("evidence")
        if event.type.startswith(("task.", "lesson.")):
            yield from (("because", each) for each in evidence or ())
        for fact in ("record", "about", "subject", "task", "reply_to"):
            named = event.details.get(fact)  # in a plug-in's event, this may be any JSON
            ids = named if isinstance(named, list) else [named]
            yield from (("concerns", id) for id in ids if id and isinstance(id, str))
    if event.cause:
        yield "caused by", event.cause
    if record:
        if retraction := view.occupant(Retraction, record.id):
            yield "retracted by", retraction.id
        for each in links.naming(view, Observation, "supports", [record.id], most):
            yield "supported by", each.id
        yield from (("disputed by", id) for id in beliefs.disputes(view, record))
        if record.supersedes:
            yield "supersedes", record.supersedes
        if record.superseded_by:
            yield "superseded by", record.superseded_by


def _link(view: View, event: Event, relation: str, of: ProvenanceLink | None) -> ProvenanceLink:
    kind = TYPES[event.type].RECORD if event.readable else None
    record = view.record_at(kind, event.position) if kind else None
    fields = vars(as_seen(view, record)) if record else {}
    text = event.text if len(event.text) <= _TEXT_CHARS else f"{event.text[: _TEXT_CHARS - 1]}…"
    return ProvenanceLink(
        **{field: getattr(event, field) for field in ("id", "type", "agent", "run", "topic")},
        relation=relation,
        of=of.id if of else None,
        depth=of.depth + 1 if of else 0,
        text=text,
        status="erased" if event.erased else fields.get("status"),
        shaken_by=fields.get("shaken_by", []),
        from_repository=fields.get("from_repository"),
    )
