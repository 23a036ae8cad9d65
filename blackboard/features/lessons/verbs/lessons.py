"""Capturing failures, keeping lessons, and handing over those that apply."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from blackboard.common.delivery import once_shown
from blackboard.common.errors import BlackboardError, Invalid
from blackboard.features.lessons import queries
from blackboard.features.lessons.model import lessons
from blackboard.features.lessons.model.drawers import Situation, is_topic
from blackboard.features.lessons.model.failures import (
    Failure,
    FailureTrace,
    clipped,
    signature_of,
    whole_signature_of,
)
from blackboard.features.lessons.model.lessons import MAX_LESSON_CHARS, Lesson
from blackboard.kernel.index import selections
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View
from blackboard.kernel.model.briefing import Briefing
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.rules import Proposal, require
from blackboard.kernel.model.secrets import scrub
from blackboard.kernel.model.values import Count, Name, Names, Prose, Ref, Refs, Text
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.moments import written
from blackboard.kernel.write.pages import Page, page
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.verbs import Verbs, plain, verb

from . import advice, fixes, postmortem
from .advice import Advice


def check_topics(topics: Sequence[str]) -> None:
    for topic in topics:
        if not is_topic(topic):
            raise Invalid(f"The topic {quoted(topic)} is not one to four words.", "Reword it.")


class LessonVerbs(Verbs):
    """Failures, and the rules and preferences drawn from them."""

    @verb(writes=True)
    def capture(
        self,
        error: Text,
        *,
        tool: Name | None = None,
        command: Prose | None = None,
        path: Prose | None = None,
        idempotency_key: Name | None = None,
    ) -> Failure:
        """Record a failure, with secrets removed. Repeats of one failure share a signature.

        Args:
            error: What was reported. Of a long text, both ends are kept.
            tool: The tool that failed.
            command: What it was asked to do.
            path: The file that it was working on.

        Example:
            blackboard lessons capture "No module named yaml" --tool Bash --command pytest
        """
        error, command = _stored_form(error), command and _stored_form(command)
        return _capture(
            self._session,
            idempotency_key,
            error=error,
            tool=tool and scrub(tool),
            command=command,
            path=path and _stored_form(path),
        )

    @verb(writes=True)
    def fix(self, failure: Ref, fix: Text, *, idempotency_key: Name | None = None) -> Lesson:
        """State the fix for a failure. It is a draft until three runs have hit that failure.

        Args:
            failure: Its id, or its signature.
            fix: What to do, in your own words.

        Example:
            blackboard lessons fix 5d1c0e7a9b3f2a41 "Run the tests with .venv/bin/pytest"
        """
        failure, rule = plain(failure), partial(lessons.fix, id=new_id())
        fixing = command(
            "lessons.fix", rule, idempotency_key, failure=failure, text=_lesson_text(fix)
        )
        view = written(self._session, fixing)
        return require(view, Lesson, lessons.trace_of(view, failure).lesson or "")

    @verb(writes=True)
    def add(
        self,
        text: Text,
        *,
        kind: Literal["rule", "preference"] = "rule",
        paths: Names = (),
        tools: Names = (),
        topics: Names = (),
        evidence: Refs = (),
        by_person: bool = False,
        idempotency_key: Name | None = None,
    ) -> Lesson:
        """Add a draft, or a person's own lesson. With no paths, tools or topics it loads always.

        Args:
            text: What to do next time.
            kind: A rule, or a preference.
            paths: Patterns of the files that it applies to, such as migrations or *.sql.
            tools: The tools or programs that it applies to, such as Bash, psql or "git push".
            topics: Words of a prompt, or labels of a task, that it applies to.
            evidence: The failures, tasks or other records that it was drawn from.
            by_person: A person stated it, so it is active at once.

        Example:
            blackboard lessons add "Never edit an applied migration" --paths migrations --by-person
        """
        check_topics(topics)
        adding = command(
            "lessons.add",
            lessons.add,
            idempotency_key,
            text=_lesson_text(text),
            kind=kind,
            paths=[*paths],
            tools=[*tools],
            topics=[*topics],
            evidence=evidence or [],
            by_person=by_person,
        )
        return self._session.record(Lesson, adding)

    @verb(writes=True)
    def edit(
        self, id: Ref, text: Text, *, expect: Count, idempotency_key: Name | None = None
    ) -> Lesson:
        """Reword a lesson. It keeps its status, and names you as having reworded it.

        Args:
            expect: The version that you read.

        Example:
            blackboard lessons edit 3fa9c1 "Use uv run pytest" --expect 1
        """
        editing = command(
            "lessons.edit",
            lessons.edit,
            idempotency_key,
            id=id,
            text=_lesson_text(text),
            expect=expect,
        )
        return require(written(self._session, editing), Lesson, plain(id))

    @verb(writes=True)
    def accept(
        self, id: Ref, *, expect: Count | None = None, idempotency_key: Name | None = None
    ) -> Lesson:
        """Record that a person accepts a draft, or wants to keep a rule marked as unhelpful.

        Args:
            expect: The version that the person read.

        Example:
            blackboard lessons accept 3fa9c1
        """
        accepting = command("lessons.accept", lessons.accept, idempotency_key, id=id, expect=expect)
        return require(written(self._session, accepting), Lesson, plain(id))

    @verb(writes=True)
    def reject(self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None) -> Lesson:
        """Turn a draft down.

        Example:
            blackboard lessons reject 3fa9c1 --reason "It only hides the error"
        """
        return self._close(plain(id), lessons.REJECTED, reason, idempotency_key)

    @verb(writes=True)
    def retire(self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None) -> Lesson:
        """Stop showing a lesson.

        Example:
            blackboard lessons retire 3fa9c1 --reason "We no longer use tox"
        """
        return self._close(plain(id), lessons.RETIRED, reason, idempotency_key)

    @verb
    def relevant(
        self,
        *,
        error: Prose | None = None,
        prompt: Prose | None = None,
        path: Prose | None = None,
        tool: Name | None = None,
        command: Prose | None = None,
        without: Sequence[str] = (),
        max_chars: Annotated[int, Field(ge=200)] = 1500,
    ) -> Advice:
        """Give the lessons that apply now. Inside a run, it is recorded that they were shown.

        Args:
            error: A failure that has just happened.
            prompt: What the agent has been asked.
            path: The file that it is working on.
            tool: The tool that it is using.
            command: The shell command that it is about to run, or that failed.
            without: The ids of lessons to pass over, such as those already given.
            max_chars: The most that the text may take; at least 200.

        Example:
            blackboard lessons relevant --path migrations/0042.sql
        """
        session, run = self._session, self._session.author.run
        view, passed = session.view(), frozenset(without)
        known = fixes.known_to(session.replica)
        if error:
            cures = known.for_error(view, _stored_form(error), command and _stored_form(command))
        else:
            cures = known.for_command(view, command, _stored_form) if command else []
        situation = Situation.of(path, tool, prompt, command=command)
        given = advice.within(advice.applying(view, cures, situation, passed), max_chars)
        # A fix counts as shown only once its failure has happened. Shown before the command, it
        # comes too late to prevent the failure, because a hook cannot stop that call.
        ids = [each.id for each in cures]
        tried = [id for id in ids if id in passed] if error else []
        tried += [id for id in given.lessons if error or id not in ids]
        fresh = [id for id in tried if run and run not in require(view, Lesson, id).shown_in]
        if run and fresh and session.past is None:
            once_shown(partial(note_shown, session, ids=fresh))
        return given

    @verb
    def postmortem(
        self,
        *,
        runs: Annotated[int, Field(ge=1, le=100)] = 10,
        max_chars: Annotated[int, Field(ge=500)] = 6000,
    ) -> Briefing:
        """Gather recent runs' failures and task summaries, for you to draw lessons from.

        Args:
            runs: How many runs to look back over.
            max_chars: The most that the reply may take; at least 500.

        Example:
            blackboard lessons postmortem --runs 5
        """
        return postmortem.gathered(self._session.view(), runs, max_chars)

    @verb
    def traces(
        self, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[FailureTrace]:
        """List failures grouped by signature, the latest first.

        Example:
            blackboard lessons traces --limit 10
        """
        return page(self._session, queries.traces, limit, cursor)

    @verb
    def list(
        self,
        *,
        status: Literal["draft", "active", "rejected", "retired"] | None = None,
        unhelpful: bool = False,
        limit: Count | None = None,
        cursor: Name | None = None,
    ) -> Page[Lesson]:
        """List lessons with their measured effect, oldest first.

        Args:
            status: Only those with this status.
            unhelpful: Only rules that have been shown and have not helped.

        Example:
            blackboard lessons list --status draft
        """
        having = {"status": status, "unhelpful": unhelpful}

        def select(view: View) -> Selection[Lesson]:
            if status == lessons.DRAFT and not unhelpful:
                return selections.slot(view, Lesson, status)
            return selections.records(view, Lesson, having={k: v for k, v in having.items() if v})

        return page(self._session, select, limit, cursor)

    def _close(self, id: str, status: str, reason: str, key: str | None) -> Lesson:
        closing = command(
            "lessons.close", lessons.close, key, id=id, status=status, reason=scrub(reason)
        )
        return require(written(self._session, closing), Lesson, id)


def _capture(session: Session, key: str | None, /, **failure: Any) -> Failure:
    error, ran = failure["error"], failure["command"]
    known = fixes.known_to(session.replica)

    def rule(view: View, signature: str, **failure: Any) -> Proposal:
        traces = known.traces_of(view, error, ran)
        signature = traces[0].signature if traces else signature_of(error, ran)
        return lessons.capture(view, session.author.run, signature=signature, **failure)

    # The request keeps the first release's signature, so that its idempotency keys still match.
    request = {"signature": whole_signature_of(error, ran), **failure}
    return session.record(Failure, command("lessons.capture", rule, key, **request))


@internal(writes=True)
def note_shown(session: Session, ids: list[str]) -> None:
    with suppress(BlackboardError):  # an agent that may not write still gets its lessons
        session.write(command("lessons.show", lessons.show, None, lessons=ids))


def _stored_form(captured: str) -> str:
    return clipped(scrub(captured))


def _lesson_text(text: str) -> str:
    if len(text) > MAX_LESSON_CHARS:
        raise Invalid(
            f"The lesson has {len(text):,} characters, and the limit is {MAX_LESSON_CHARS:,}.",
            "Say what to do in a sentence or two, and keep the detail in an observation.",
        )
    return scrub(text.strip())
