"""Receipts for what a run was shown, and retractions.

Invariant: a decision that rests on a retracted record is flagged, whichever was written first. The
retraction names earlier decisions, and a later decision is flagged as it is folded. Both advance
the same stream, so each is written knowing of the other.
"""

import re
from collections.abc import Iterator, Sequence

from pydantic import Field

from blackboard.common.errors import Conflict, Invalid
from blackboard.features.approvals.model import PENDING
from blackboard.features.decisions.model import RETRACTED, Decision, decision_stream
from blackboard.features.observations.model import GROUNDS_STREAM, Observation, notices, shaken
from blackboard.kernel.model.access import may_touch
from blackboard.kernel.model.quoting import short
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State

_BOOKMARK = re.compile(r"bookmark\t(?P<context>[^\t]*)\t(?P<rank>[0-9]{1,15})\t")


class Receipt(Record, kind="receipt"):
    """What one read showed to a run."""

    verb: str = Field(description="The read, such as recall or orient")
    shown: list[str] = Field(default_factory=list, description="The records that it showed")


class ReceiptLeft(Payload, type="receipt.left"):
    """A run was shown these records. What it asked for is not kept.

    A briefing's receipt ends `shown` with a bookmark, which says how much news its reader has had.
    The bookmark has no field of its own, because the first release could not read such an event.
    """

    RECORD = Receipt
    BOOKKEEPING = True

    verb: str
    shown: list[str] = Field(default_factory=list)

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if event.run and self.shown and (mark := _BOOKMARK.match(self.shown[-1])):
            slot = reader_slot(event.agent, event.run, mark["context"])
            yield Change.new(Receipt, event, slot, int(mark["rank"]), shown=self.shown[:-1])
        else:
            yield Change.new(Receipt, event, event.run)


def reader_slot(agent: str, run: str, context: str | None) -> str:
    """The slot of the receipts that hold one reader's bookmarks. Names cannot contain tabs."""
    return f"{run}\t{agent}\t{context or ''}"


def bookmark_entry(context: str | None, rank: int, body: str) -> str:
    """A bookmark as the last item of `shown`. The highest rank counts, and then the latest."""
    return f"bookmark\t{context or ''}\t{rank}\t{body}"


class Retraction(Record, kind="retraction"):
    """The withdrawal of an observation or a decision."""

    record: str = Field(description="The record that was withdrawn")
    reason: str = Field(default="", description="Why")
    flagged: list[str] = Field(default_factory=list, description="Decisions that rested on it")


class RetractionRecorded(Payload, type="retraction.recorded"):
    """A record no longer stands, and the decisions that rested on it are flagged."""

    CONTENT = frozenset({"reason"})
    TEXT = "reason"
    RECORD = Retraction
    LINKS = ("record",)

    record: str
    reason: str = ""
    flagged: list[str] = Field(default_factory=list)

    def home(self) -> str | None:
        return None

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        record = state.record(Observation, self.record) or state.record(Decision, self.record)
        if not record or record.status in (RETRACTED, PENDING):
            return
        if not may_touch(state, event, record.topic):
            return
        yield Change.new(Retraction, event, record.id)
        yield Change.to(record, status=RETRACTED)
        for id in dict.fromkeys(self.flagged):
            if id != record.id and (decision := state.record(Decision, id)):
                yield from shaken(decision, record)


def receipt(state: State, *, verb: str, shown: list[str]) -> Proposal:
    return Proposal([Draft(ReceiptLeft(verb=verb, shown=shown))])


def retractable(state: State, ref: str) -> Observation | Decision:
    id = state.resolve(ref)
    record = state.record(Observation, id) or state.record(Decision, id)
    if record is None:
        raise Invalid(
            f"{ref} is neither an observation nor a decision.",
            "Only those can be retracted; `erase` removes any record's content.",
        )
    if earlier := state.occupant(Retraction, id):
        raise Conflict(
            f"{short(id)} was already retracted, by {earlier.agent}.",
            "If it holds after all, record it again.",
        )
    if record.status == PENDING:
        raise Conflict(f"{short(id)} is only proposed.", "Use `approvals withdraw` instead.")
    return record


def retract(record: Observation | Decision, reason: str, resting: Sequence[Decision]) -> Proposal:
    """Retract a record, flag the decisions that rest on it, and tell their authors."""
    flagged = [each.id for each in resting]
    drafts = [
        Draft(RetractionRecorded(record=record.id, reason=reason, flagged=flagged), record.topic)
    ]
    drafts += notices([(record, each) for each in resting], "retracted")
    decided = isinstance(record, Decision)
    own = decision_stream(record.topic) if decided else f"observation:{record.id}"
    return Proposal(drafts, advances=[GROUNDS_STREAM, own])
