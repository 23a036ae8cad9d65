"""The `memory` verbs: pinning, promoting, merging and archiving, and the curator's settings."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from blackboard.common.errors import Conflict, Invalid, NotFound
from blackboard.features.memory.model import lifecycle
from blackboard.features.memory.model.curation import (
    MemoryAction,
    act,
    budget,
    configure,
    undoes,
    undoing,
)
from blackboard.features.memory.model.lifecycle import (
    Action,
    Importance,
    MemoryBudget,
    MemoryChange,
    MemoryPolicy,
    as_seen,
)
from blackboard.features.memory.queries.lifecycle import (
    ImportanceScorer,
    changes_to,
    protecting_decision,
)
from blackboard.features.observations.model import Observation
from blackboard.kernel.index import scans, selections
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.rules import Proposal, require
from blackboard.kernel.model.values import Confidence, Count, Duration, Name, Prose, Ref, Topic
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.moments import written
from blackboard.kernel.write.pages import Page, page
from blackboard.kernel.write.session import command
from blackboard.kernel.write.verbs import Verbs, plain, verb
from blackboard.log import sizes

CHUNK_ACTIONS = 500


def _act(view: View, agent: str, **request: Any) -> Proposal:
    return act(view, agent, new_id, partial(protecting_decision, view), **request)


def _pass_named(start: str, passes: set[str]) -> str:
    found = [each for each in passes if each.startswith(start)]
    if not found:
        raise NotFound(f"No pass has the id {quoted(start)}.", "`memory changes` shows their ids.")
    if len(found) > 1:
        raise Invalid(f"{len(found)} passes' ids start with {quoted(start)}.", "Give more of it.")
    return found[0]


class MemoryVerbs(Verbs):
    """Pin, promote, merge and archive observations, and set what the curator keeps."""

    @verb(writes=True)
    def pin(
        self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None
    ) -> Observation:
        """Keep an observation from ever being archived. If it has been, it comes back.

        Example:
            blackboard memory pin 3f9a2c
        """
        return self._one("pin", id, idempotency_key, reason=reason)

    @verb(writes=True)
    def unpin(
        self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None
    ) -> Observation:
        """Let a pinned observation be archived like any other.

        Example:
            blackboard memory unpin 3f9a2c
        """
        return self._one("unpin", id, idempotency_key, reason=reason)

    @verb(writes=True)
    def promote(
        self,
        id: Ref,
        *,
        topic: Topic | None = None,
        reason: Prose = "",
        idempotency_key: Name | None = None,
    ) -> Observation:
        """Make working memory outlive its run, or share a finding on another topic.

        Args:
            topic: Also put a copy here, which the result names as `promoted_to`.

        Example:
            blackboard memory promote 3f9a2c --topic shared.db
        """
        return self._one("promote", id, idempotency_key, topic=topic, reason=reason)

    @verb(writes=True)
    def archive(
        self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None
    ) -> Observation:
        """Take an observation out of recall, unless it is protected. Nothing is deleted.

        Example:
            blackboard memory archive 3f9a2c --reason "Noise"
        """
        return self._one("archive", id, idempotency_key, reason=reason)

    @verb(writes=True)
    def merge(
        self, id: Ref, into: Ref, *, reason: Prose = "", idempotency_key: Name | None = None
    ) -> Observation:
        """Take an observation out of recall in favour of another that says the same.

        Example:
            blackboard memory merge 3f9a2c 77b0e1
        """
        return self._one("merge", id, idempotency_key, into=into, reason=reason)

    @verb(writes=True)
    def restore(
        self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None
    ) -> Observation:
        """Bring back an observation that was archived or merged.

        Example:
            blackboard memory restore 3f9a2c
        """
        return self._one("restore", id, idempotency_key, reason=reason)

    @verb
    def importance(self, id: Ref) -> Importance:
        """Say how much an observation is worth keeping, and from what.

        Example:
            blackboard memory importance 3f9a2c
        """
        view = self._session.view()
        return ImportanceScorer(view).of(require(view, Observation, plain(id)))

    @verb
    def survey(self) -> Iterator[Importance]:
        """Give each current observation's importance, oldest first, reading a batch at a time.

        It also gives archived and merged ones that should be restored: those that would now be
        protected, and those merged into an observation that has since been retracted.

        Example:
            blackboard memory survey --json
        """
        return ImportanceScorer(self._session.view()).survey()

    @verb(writes=True)
    def apply(
        self, actions: Sequence[MemoryAction], *, idempotency_key: Name | None = None
    ) -> Page[MemoryChange]:
        """Carry out actions as one pass, which `undo` reverses, and list those that took effect.

        Each is checked as it is written, in chunks of 500; one that is no longer allowed is left
        out. The changes' `curation` is the pass's id.

        Example:
            blackboard memory apply '{"action": "archive", "memory": "3f9a2c"}'
        """
        session, curation = self._session, new_id()
        view = session.view()
        for action in actions:
            for ref in filter(None, (action.memory, action.into)):
                view.resolve(plain(ref))
        at_once = sizes.scaled(CHUNK_ACTIONS, session.replica.log)
        for start in range(0, len(actions), at_once):
            key = idempotency_key and f"{idempotency_key}\n{start}"
            chunk = [dict(vars(each)) for each in actions[start : start + at_once]]
            rule = partial(_act, agent=session.author.agent, curation=curation)
            if accepted := session.write(command("memory.apply", rule, key, actions=chunk)):
                # A call repeated with the same idempotency key continues the first call's pass.
                curation = session.after(accepted).events_at([accepted.last])[0].details["curation"]
        return page(session, lambda v: selections.slot(v, MemoryChange, curation), None, None)

    @verb(writes=True)
    def undo(self, curation: Name, *, idempotency_key: Name | None = None) -> Page[MemoryChange]:
        """Reverse a whole pass, and list what that changed.

        An observation that has been changed again since the pass is left as it is.

        Args:
            curation: The pass's id, or a unique start of it.

        Example:
            blackboard memory undo 9c41d07be2a35f6810d4c7e9
        """
        view = self._session.view()
        rows = list(scans.version_rows(view, MemoryChange, 0))
        curation = _pass_named(curation, {row.get("curation") or "" for row in rows})
        done = Page(selections.slot(view, MemoryChange, curation), 0, None)
        if idempotency_key:  # a repeated call must make the same request as the first
            rows = [row for row in rows if row.get("reason") != undoes(curation)]
        latest = {row["memory"]: row.get("curation") for row in rows}
        standing = [undoing(each) for each in done if latest[each.memory] == curation]
        actions = [action for action in reversed(standing) if action]
        return self.apply(actions, idempotency_key=idempotency_key)

    @verb
    def changes(
        self, id: Ref | None = None, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[MemoryChange]:
        """List what has been done to memories, by whom and why, oldest first.

        Args:
            id: Only what was done to this observation.

        Example:
            blackboard memory changes
        """
        return page(self._session, lambda view: changes_to(view, plain(id)), limit, cursor)

    @verb
    def policy(self) -> MemoryPolicy:
        """Show what fades and what is protected.

        Example:
            blackboard memory policy
        """
        return lifecycle.policy(self._session.view())

    @verb(writes=True)
    def configure(
        self,
        *,
        fade_below: Confidence | None = None,
        fade_after: Duration | None = None,
        protect_above: Confidence | None = None,
        shared_topic: Topic | None = None,
        corroborators: Annotated[int, Field(ge=2, le=1000)] | None = None,
        idempotency_key: Name | None = None,
    ) -> MemoryPolicy:
        """Change the policy. What you leave out stays as it is.

        Args:
            fade_below: Below this confidence, the curator archives what is unused.
            fade_after: How long it must have been unused.
            protect_above: Above this confidence, nothing is archived or merged away.
            shared_topic: What the topics of promoted findings begin with.
            corroborators: How many different agents must agree for a finding to be promoted.

        Example:
            blackboard memory configure --fade-below 0.4 --fade-after 14d
        """
        given = {k: v for k, v in locals().items() if k in MemoryPolicy.model_fields}
        given = {name: value for name, value in given.items() if value is not None}
        configuring = command("memory.configure", configure, idempotency_key, **given)
        return lifecycle.policy(written(self._session, configuring))

    @verb(writes=True)
    def budget(
        self,
        name: Name,
        *,
        max_count: Count | None = None,
        max_bytes: Count | None = None,
        idempotency_key: Name | None = None,
    ) -> MemoryBudget:
        """Set how much the curator lets an agent keep. With neither limit, there is none.

        Args:
            name: The agent, or * for each that has no budget of its own.
            max_count: The most current observations.
            max_bytes: The most text and data in them.

        Example:
            blackboard memory budget scout --max-count 5000
        """
        limits = {"name": name, "max_count": max_count, "max_bytes": max_bytes}
        setting = command("memory.budget", budget, idempotency_key, **plain(limits))
        return self._session.record(MemoryBudget, setting)

    @verb
    def budgets(
        self, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[MemoryBudget]:
        """List the budgets in force.

        Example:
            blackboard memory budgets
        """
        in_force = partial(selections.records, kind=MemoryBudget, filed=True)
        return page(self._session, in_force, limit, cursor)

    def _one(self, action: Action, id: Ref, key: str | None, **more: Any) -> Observation:
        session = self._session
        asked = [dict(vars(MemoryAction(action=action, memory=id, **more)))]
        rule = partial(_act, agent=session.author.agent, curation=None)
        accepted = session.write(command(f"memory.{action}", rule, key, actions=asked))
        view = session.after(accepted) if accepted else session.view()
        if accepted and not view.record_at(MemoryChange, accepted.last):
            raise Conflict(
                f"Meanwhile {id} was changed, so it was left as it is.",
                "`get` shows how it stands.",
            )
        return as_seen(view, require(view, Observation, plain(id)))
