"""Lessons: drafts, the rules and preferences that they become, and whether those help.

A lesson's text is always something that an agent or a person stated. What a tool reported is only
ever evidence: it is counted, and never copied into a lesson.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import Field

from blackboard.common.errors import Conflict, Invalid, NotFound
from blackboard.kernel.model.frozen import internal
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State, require

from .drawers import cues_of
from .failures import RUNS_FOR_A_RULE, Failure, FailureTrace
from .tools import tool_cue

DRAFT, ACTIVE, REJECTED, RETIRED = "draft", "active", "rejected", "retired"
GENERAL, SCOPED, REMEDIES, DOUBTED = "general", "scoped", "remedies", "doubted"
"""The slots of active lessons. Any other lesson's slot is its status.

General lessons always load. Scoped ones load by path, tool or topic. Remedies are fixes for a
failure, and doubted ones are remedies that have not helped.
"""
MAX_LESSON_CHARS = 4000
_FROM_A_FILE = "from:file"
"""Marks a lesson from a rule file. It is stored as a cue, which the first release can read."""
_RUNS_KEPT = 20
_RUNS_FOR_DOUBT = 3
_UNTRIED: dict[str, Any] = {"shown_in": [], "failed_in": [], "unhelpful": False}


class Lesson(Record, kind="lesson"):
    """Something to do differently next time."""

    _LATER_CONTENT = ("text", "reason")

    text: str = Field(default="", description="What to do")
    kind: str = Field(default="rule", description="rule or preference")
    status: str = Field(default=DRAFT, description="draft, active, rejected or retired")
    version: int = Field(default=1, description="Which wording it has")
    paths: list[str] = Field(default_factory=list, description="Patterns of files that it is for")
    tools: list[str] = Field(default_factory=list, description="Tools that it is for")
    topics: list[str] = Field(default_factory=list, description="Words that make it apply")
    signature: str | None = Field(default=None, description="The failure that it is the fix for")
    evidence: list[str] = Field(default_factory=list, description="Records that it was drawn from")
    accepted_by: str | None = Field(default=None, description="Who said a person accepted it")
    edited_by: str | None = Field(default=None, description="Who last reworded it")
    reason: str = Field(default="", description="Why it was rejected or retired")
    times_shown: int = Field(default=0, description="How many runs it has been shown to")
    failures_before: int = Field(default=0, description="Its failures before it was first shown")
    failures_after: int = Field(default=0, description="Its failures since then")
    shown_in: list[str] = Field(
        default_factory=list, repr=False, description="The latest runs shown this wording"
    )
    failed_in: list[str] = Field(
        default_factory=list, repr=False, description="Those runs that had its failure again"
    )
    unhelpful: bool = Field(default=False, description="Whether it is proposed for retirement")
    from_repository: str | None = Field(
        default=None, description="Its original author, if it came from the repository's mirror"
    )
    from_file: bool = internal(False, "Whether it was imported from a rule file")

    def _filing(self) -> tuple[str | None, float]:
        if self.status != ACTIVE:
            return self.status, 0
        if self.signature:
            return DOUBTED if self.unhelpful else REMEDIES, 0
        return SCOPED if self.paths or self.tools or self.topics else GENERAL, self._rank()

    def _rank(self) -> int:
        """Higher ranks are shown first, and ties newest first. A rule file keeps its own order."""
        return -self.position if self.from_file else 0


def _tried(shown_in: list[str], failed_in: list[str]) -> dict[str, Any]:
    """The fields that say how a lesson fared in its latest runs, and whether it is unhelpful."""
    shown_in = shown_in[-_RUNS_KEPT:]
    failed_in = [run for run in shown_in if run in failed_in]
    unhelpful = len(failed_in) >= max(_RUNS_FOR_DOUBT, len(shown_in) / 2)
    return {"shown_in": shown_in, "failed_in": failed_in, "unhelpful": unhelpful}


def remedy(state: State, trace: FailureTrace | None) -> Lesson | None:
    """The draft or rule that states this failure's fix."""
    lesson = state.record(Lesson, trace.lesson) if trace and trace.lesson else None
    return lesson if lesson and lesson.status in (DRAFT, ACTIVE) else None


def stated_fixes(state: State, signature: str) -> list[Lesson]:
    """A failure's active fixes. The mirror can bring in a fix before its failure has happened."""
    return [each for each in state.naming(Lesson, "fixes", signature) if each.status == ACTIVE]


class FailureCaptured(Payload, type="failure.captured"):
    """Something went wrong. It counts in its trace, and against any rule meant to prevent it."""

    CONTENT = frozenset({"error", "command", "path"})
    TEXT = "error"
    RECORD = Failure
    LINKS = ("signature",)

    signature: str
    error: str = ""
    tool: str | None = None
    command: str | None = None
    path: str | None = None

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield Change.new(Failure, event)
        trace = state.occupant(FailureTrace, self.signature)
        if trace is None:
            lesson = next(iter(stated_fixes(state, self.signature)), None)
            cured = {"lesson": lesson.id} if lesson else {}
            runs = [event.run] if event.run else []
            yield Change.new(FailureTrace, event, self.signature, runs=runs, **cured)
        else:
            runs = trace._runs_with(event.run)
            yield Change.to(trace, occurrences=trace.occurrences + 1, runs=runs)
            lesson = remedy(state, trace)
        if lesson and lesson.times_shown:
            tried = _tried(lesson.shown_in, [*lesson.failed_in, event.run or ""])
            yield Change.to(lesson, failures_after=lesson.failures_after + 1, **tried)
        elif lesson:
            yield Change.to(lesson, failures_before=lesson.failures_before + 1)


class LessonAdded(Payload, type="lesson.added"):
    """A new lesson. It is a draft, unless a person stated it: then it is active at once."""

    CONTENT = frozenset({"text"})
    RECORD = Lesson
    LINKS = ("cues", "signature")

    text: str = ""
    kind: str = "rule"
    paths: list[str] = Field(default_factory=list)
    tools: list[str] = Field(default_factory=list)
    topics: list[str] = Field(default_factory=list)
    cues: list[str] = Field(default_factory=list)
    evidence: list[str] = Field(default_factory=list)
    signature: str | None = None
    by_person: bool = False

    def links(self) -> Iterator[tuple[str, str]]:
        yield from (("cues", cue) for cue in (*self.cues, *map(tool_cue, self.tools)))
        if self.signature:  # its own relation, so that a look-up skips the many failures
            yield "fixes", self.signature

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        fields: dict[str, Any] = {"status": DRAFT}
        if self.by_person:
            fields = {"status": ACTIVE, "accepted_by": event.agent}
        if _FROM_A_FILE in self.cues:
            fields["from_file"] = True
        if self.signature and (trace := state.occupant(FailureTrace, self.signature)):
            fields["failures_before"] = trace.occurrences
            yield Change.to(trace, lesson=event.id)
        slot, rank = Lesson.model_validate({**vars(self), **fields, **event._asdict()})._filing()
        yield Change.new(Lesson, event, slot, rank, **fields)


class LessonEdited(Payload, type="lesson.edited"):
    """A lesson was reworded. The measure of whether it helps starts again."""

    CONTENT = frozenset({"text"})
    SUBJECT = "lesson"

    lesson: str
    text: str = ""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if lesson := state.record(Lesson, self.lesson):
            edit = {"text": self.text, "version": lesson.version + 1, "edited_by": event.agent}
            yield Change.to(lesson, **edit, **_UNTRIED)


class LessonActivated(Payload, type="lesson.activated"):
    """A lesson became active, because a person accepted it or its failure kept recurring."""

    lesson: str
    by_person: bool = False

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if lesson := state.record(Lesson, self.lesson):
            by = event.agent if self.by_person else None
            yield Change.to(lesson, status=ACTIVE, accepted_by=by, **_UNTRIED)


class LessonClosed(Payload, type="lesson.closed"):
    """A lesson is rejected or retired. Another fix for its failure needs new evidence."""

    CONTENT = frozenset({"reason"})
    TEXT = "reason"
    SUBJECT = "lesson"

    lesson: str
    status: str
    reason: str = ""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if lesson := state.record(Lesson, self.lesson):
            yield Change.to(lesson, status=self.status, reason=self.reason, unhelpful=False)
            trace = state.occupant(FailureTrace, lesson.signature) if lesson.signature else None
            if trace and trace.lesson == lesson.id:
                yield Change.to(trace, lesson=None, runs=[])


class LessonsShown(Payload, type="lesson.shown"):
    """These lessons were shown to the run that wrote this event."""

    BOOKKEEPING = True

    lessons: list[str]

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        for id in self.lessons:
            lesson = state.record(Lesson, id)
            if lesson and event.run and event.run not in lesson.shown_in:
                tried = _tried([*lesson.shown_in, event.run], lesson.failed_in)
                yield Change.to(lesson, times_shown=lesson.times_shown + 1, **tried)


def capture(state: State, run: str | None, *, signature: str, **failure: Any) -> Proposal:
    events: list[Payload] = [FailureCaptured(signature=signature, **failure)]
    trace = state.occupant(FailureTrace, signature)
    lesson = remedy(state, trace)
    waiting = lesson and lesson.status == DRAFT and not lesson.erased
    if trace and lesson and waiting and len(trace._runs_with(run)) >= RUNS_FOR_A_RULE:
        events.append(LessonActivated(lesson=lesson.id))
    return _proposal(f"failure:{signature}", events)


def trace_of(state: State, ref: str) -> FailureTrace:
    """The trace with this signature, or of the failure with this id."""
    try:
        trace = state.occupant(FailureTrace, ref) or state.occupant(
            FailureTrace, require(state, Failure, ref).signature
        )
    except NotFound:
        trace = None
    if trace is None:
        raise NotFound(
            f"No failure has the signature or id {quoted(ref)}.", "`lessons traces` lists them."
        )
    return trace


def fix(state: State, id: str, *, failure: str, text: str) -> Proposal:
    trace = trace_of(state, failure)
    if text.split() == trace.error.split():
        raise Invalid("That is the error itself, not a fix.", "Say what made it go away.")
    stream, known = f"failure:{trace.signature}", remedy(state, trace)
    if known and not known.erased:
        if known.accepted_by and known.text != text:
            raise Conflict(
                f"{known.accepted_by} accepted another fix for this: {quoted(known.text)}.",
                f"Change it with `lessons edit {known.id}`, or retire it first.",
            )
        return _rewording(known, text)
    added = LessonAdded(text=text, signature=trace.signature, evidence=[trace.id])
    drafts = [Draft(added, added.TYPE, id)]
    if len(trace.runs) >= RUNS_FOR_A_RULE:
        drafts.append(Draft(LessonActivated(lesson=id), LessonActivated.TYPE))
    return Proposal(drafts, advances=[stream])


def add(state: State, *, evidence: Sequence[str], **lesson: Any) -> Proposal:
    cues = cues_of(lesson["paths"], lesson["tools"], lesson["topics"])
    cues += [_FROM_A_FILE] * lesson.pop("from_file", False)
    added = LessonAdded(cues=cues, evidence=[state.resolve(each) for each in evidence], **lesson)
    return Proposal([Draft(added, added.TYPE)])


def edit(state: State, *, id: str, text: str, expect: int) -> Proposal:
    lesson = _usable(state, id, "edited", DRAFT, ACTIVE)
    _check_version(lesson, expect)
    return _rewording(lesson, text)


def accept(state: State, *, id: str, expect: int | None) -> Proposal:
    lesson = _usable(state, id, "accepted", DRAFT, ACTIVE)
    _check_version(lesson, lesson.version if expect is None else expect)
    return _proposal(_stream(lesson), [LessonActivated(lesson=lesson.id, by_person=True)])


def close(state: State, *, id: str, status: str, reason: str) -> Proposal:
    lesson = require(state, Lesson, id)
    _check_status(lesson, status, *((DRAFT,) if status == REJECTED else (DRAFT, ACTIVE)))
    closed = LessonClosed(lesson=lesson.id, status=status, reason=reason)
    return _proposal(_stream(lesson), [closed])


def show(state: State, *, lessons: list[str]) -> Proposal:
    return Proposal([Draft(LessonsShown(lessons=lessons))])


def _rewording(lesson: Lesson, text: str) -> Proposal:
    if lesson.text == text:
        return Proposal()
    return _proposal(_stream(lesson), [LessonEdited(lesson=lesson.id, text=text)])


def _usable(state: State, id: str, done: str, *statuses: str) -> Lesson:
    lesson = require(state, Lesson, id)
    if lesson.erased:
        raise Conflict(f"Lesson {lesson.id} was erased.", "Add a new one with `lessons add`.")
    _check_status(lesson, done, *statuses)
    return lesson


def _check_status(lesson: Lesson, done: str, *statuses: str) -> None:
    if lesson.status not in statuses:
        raise Conflict(
            f"Lesson {lesson.id} is {lesson.status}, so it cannot be {done}.",
            "Use `lessons retire`."
            if lesson.status == ACTIVE
            else "`lessons add` makes a new one.",
        )


def _check_version(lesson: Lesson, expect: int) -> None:
    if lesson.version != expect:
        raise Conflict(
            f"The lesson is at version {lesson.version}, not {expect}: {quoted(lesson.text)}.",
            f"Read it, and try again with expect={lesson.version}.",
        )


def _stream(lesson: Lesson) -> str:
    """A fix shares its failure's stream, so a rejection cannot race with an activation."""
    return f"failure:{lesson.signature}" if lesson.signature else f"lesson:{lesson.id}"


def _proposal(stream: str, events: Sequence[Payload]) -> Proposal:
    return Proposal([Draft(each, each.TYPE) for each in events], advances=[stream])
