"""Checkpoints: where a piece of work stands. Each names the checkpoints that it supersedes.

A head is a checkpoint that nothing supersedes. Invariant: a fork is never hidden. A save that does
not start from a head is refused, and a deliberate branch shows as a second head until a checkpoint
supersedes both. Checkpoints are ordered by position, never by a clock.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, WrapValidator

from blackboard.common.errors import Conflict, Invalid, NotFound
from blackboard.features.topics.model.schemas import check_schema, misfit
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State, require
from blackboard.kernel.model.values import Texts, topic_under

from . import claims
from .claims import Claimant
from .tasks import Task

LIKE_AN_ID = re.compile(r"[0-9a-f]{6,}")
_LISTS = ("done", "pending", "constraints", "decisions")
_VALUES = ("objective", "resume", "json_schema", "successor")


def _with_repeats(value: object, check: Callable[[object], list[str]]) -> list[str]:
    distinct = check(value)
    return [check(item)[0] for item in value] if isinstance(value, list | tuple) else distinct


WorkList = Annotated[Texts, WrapValidator(_with_repeats)]
"""The items of `done` or `pending`, in order. Unlike `Texts`, it keeps repeats."""


class Checkpoint(Record, kind="checkpoint"):
    """Where a piece of work stands, for whoever carries it on."""

    work: str = Field(description="The work's name, or its task's id")
    on_task: bool = Field(default=False, repr=False, description="Whether the work is a task")
    objective: str = Field(default="", description="What the work is for")
    done: list[str] = Field(default_factory=list, description="What is finished")
    pending: list[str] = Field(default_factory=list, description="What is left, next first")
    constraints: list[str] = Field(default_factory=list, description="What must be respected")
    decisions: list[str] = Field(default_factory=list, description="Decisions that it follows")
    resume: str = Field(default="", description="How to carry on")
    state: Any = Field(default=None, repr=False, description="The worker's own data")
    json_schema: dict[str, Any] = Field(
        default_factory=dict, repr=False, description="What `state` must fit"
    )
    supersedes: list[str] = Field(default_factory=list, description="The checkpoints before it")
    superseded_by: str | None = Field(
        default=None, description="The first checkpoint to supersede it"
    )
    successor: str | None = Field(default=None, description="The agent or group that takes over")

    def _filing(self) -> tuple[str | None, float]:
        return None if self.superseded_by else slot_of(self.work, self.on_task), -self.position


class CheckpointDiff(Frozen):
    """How one checkpoint differs from another."""

    before: str | None = Field(description="The earlier checkpoint, if there is one")
    after: str = Field(description="The later one")
    added: dict[str, list[str]] = Field(description="New items, by list")
    removed: dict[str, list[str]] = Field(description="Items that are gone, by list")
    changed: dict[str, dict[str, Any]] = Field(
        description="`before` and `after`, by field or by path into `state`; absent if unset"
    )


def slot_of(work: str, on_task: bool) -> str:
    return f"{'task' if on_task else 'work'}:{work}"


class CheckpointSaved(Payload, type="checkpoint.saved"):
    """A new checkpoint, on the topic `checkpoint.WORK`."""

    CONTENT = frozenset(
        {"objective", "done", "pending", "constraints", "resume", "state", "json_schema"}
    )
    TEXT = "objective"
    RECORD = Checkpoint

    work: str
    on_task: bool = False
    objective: str = ""
    done: list[str] = Field(default_factory=list)
    pending: list[str] = Field(default_factory=list)
    constraints: list[str] = Field(default_factory=list)
    decisions: list[str] = Field(default_factory=list)
    resume: str = ""
    state: Any = None
    json_schema: dict[str, Any] = Field(default_factory=dict)
    supersedes: list[str] = Field(default_factory=list)
    successor: str | None = None

    def home(self) -> str:
        return topic_under("checkpoint", self.work)

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        slot = slot_of(self.work, self.on_task)
        for id in self.supersedes:
            earlier = state.record(Checkpoint, id)
            if earlier and earlier._filing()[0] == slot:
                yield Change.to(earlier, superseded_by=event.id)
        yield Change.new(Checkpoint, event, slot, -event.position)


def task_of(state: State, work: str) -> Task | None:
    """The task with this id, prefix or old id, unless `work` already names other checkpoints."""
    if (LIKE_AN_ID.fullmatch(work) or "-" in work) and not state.filed(
        Checkpoint, slot_of(work, False), 1
    ):
        with suppress(NotFound):
            return state.record(Task, state.resolve(work))
    return None


def slot_for(state: State, work: str) -> str:
    task = task_of(state, work)
    return slot_of(task.id if task else work, task is not None)


def save(
    state: State,
    who: Claimant,
    /,
    *,
    work: str,
    supersedes: list[str],
    branch: bool,
    id: str | None = None,
    **given: Any,
) -> Proposal:
    """A field of `given` that is None takes its default, or its value in a superseded head."""
    task = task_of(state, work)
    fences = claims.fence(state, task, who) if task else []
    work = task.id if task else work
    slot = slot_of(work, task is not None)
    parents = list(dict.fromkeys(require(state, Checkpoint, ref) for ref in supersedes))
    for parent in parents:
        if (parent.work, parent.on_task) != (work, task is not None):
            raise Invalid(
                f"Checkpoint {parent.id[:8]} is of {quoted(parent.work)}, not {quoted(work)}.",
                "Supersede one of this work's own, which `checkpoints heads` lists.",
            )
    stale = not parents or any(parent.superseded_by for parent in parents)
    if stale and not branch and (heads := state.filed(Checkpoint, slot, 5)):
        raise _moved_on(work, heads)
    if given.get("decisions"):
        from blackboard.features.decisions.model import Decision  # most task commands need none

        given["decisions"] = [require(state, Decision, ref).id for ref in given["decisions"]]
    if given.get("json_schema"):
        check_schema(given["json_schema"])
    fields = _inherited(parents) | {name: v for name, v in given.items() if v is not None}
    if fields["json_schema"] and (fault := misfit(fields["json_schema"], fields.get("state"))):
        raise Invalid(
            f"`state` does not fit this work's schema: {fault}.",
            "Correct it, or pass another `schema`; an empty one lifts the check.",
        )
    saved = CheckpointSaved(
        work=work, on_task=task is not None, supersedes=[each.id for each in parents], **fields
    )
    draft = Draft(saved, saved.home(), id)
    return Proposal([draft], advances=[f"checkpoint:{slot}"], rests_on=fences)


def hand_off(state: State, who: Claimant, id: str, *, work: str, to: str, note: str) -> Proposal:
    """Save a copy of the head that names the successor, message them, and release the task."""
    from blackboard.features.inbox.model import MessageSent, sending

    heads = state.filed(Checkpoint, slot_for(state, work), 2)
    if not heads:
        raise NotFound(f"{quoted(work)} has no checkpoint to hand off.", "Save one first.")
    if len(heads) > 1:
        raise Conflict(
            f"{quoted(work)} has several heads, so a successor would not know where to start.",
            "Merge them first, with a checkpoint that supersedes them all.",
        )
    [head] = heads
    kept = {name: getattr(head, name) for name in ("done", "pending", "resume", "state")}
    saving = save(
        state, who, work=work, supersedes=[head.id], branch=False, id=id, successor=to, **kept
    )
    message = sending(MessageSent(to=to, text=note, about=[id], work=head.work))
    parts = [saving, Proposal([message])]
    if (task := task_of(state, work)) and claims.is_held(task, state):
        parts.append(claims.release(state, who, id=task.id))
    return Proposal.joined(parts)


def diff(state: State, *, id: str, since: str | None) -> CheckpointDiff:
    after = require(state, Checkpoint, id)
    since = since or next(iter(after.supersedes), None)
    before = require(state, Checkpoint, since) if since else None
    old = before or CheckpointSaved(work=after.work)

    def only_in(one: object, other: object) -> dict[str, list[str]]:
        lists = {n: [x for x in getattr(one, n) if x not in getattr(other, n)] for n in _LISTS}
        return {name: items for name, items in lists.items() if items}

    changes = {
        name: {"before": getattr(old, name), "after": getattr(after, name)}
        for name in _VALUES
        if getattr(old, name) != getattr(after, name)
    }
    return CheckpointDiff(
        before=before.id if before else None,
        after=after.id,
        added=only_in(after, old),
        removed=only_in(old, after),
        changed=changes | dict(_differences("state", old.state, after.state)),
    )


def _differences(path: str, before: Any, after: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            inner = f"{path}.{key}" if key.isidentifier() else f"{path}[{quoted(key, len(key))}]"
            if key not in before:
                yield inner, {"after": after[key]}
            elif key not in after:
                yield inner, {"before": before[key]}
            else:
                yield from _differences(inner, before[key], after[key])
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield path, {"before": before, "after": after}


def _inherited(parents: list[Checkpoint]) -> dict[str, Any]:
    """The fields that a new checkpoint inherits. A merge keeps both sides' lists."""
    return {
        "objective": next((each.objective for each in parents if each.objective), ""),
        "json_schema": next((each.json_schema for each in parents if each.json_schema), {}),
        "constraints": list(dict.fromkeys(x for each in parents for x in each.constraints)),
        "decisions": list(dict.fromkeys(x for each in parents for x in each.decisions)),
    }


def _moved_on(work: str, heads: list[Checkpoint]) -> Conflict:
    named = " and ".join(f"{head.id}, by {head.agent}" for head in heads)
    return Conflict(
        f"The present head of {quoted(work)} is {named}.",
        f"Nothing was saved. Read it, then save with supersedes={heads[0].id}; "
        "or set `branch` to keep both.",
    )
