"""A plug-in's writes are tried out before they are stored, since a stored event stays for ever."""

import traceback
from collections.abc import Callable
from typing import Any

import msgspec
from pydantic import TypeAdapter, ValidationError

from blackboard.common.errors import Invalid
from blackboard.kernel.catalog import TYPES
from blackboard.kernel.index import payloads
from blackboard.kernel.installed import is_stock
from blackboard.kernel.model import values
from blackboard.kernel.model.overlay import Overlay
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State
from blackboard.log.frames import Guard, Heading

from .commits import compose, new_id
from .context import Context
from .session import Session
from .writer import Command

_TOPIC = TypeAdapter(values.Topic)
_NO_KEY = "0" * 64


class Mistake(Invalid):
    def __init__(self, fault: str, remedy: str) -> None:
        super().__init__(fault, f"Nothing was written. To correct the plug-in, {remedy}")


class PlugInContext(Context):
    """A context that rehearses writes. `_undeclared` names a verb that may not write at all."""

    def __init__(self, _session: Session, _undeclared: str | None, /) -> None:
        super().__init__(_session)
        self._undeclared = _undeclared

    def _command(
        self,
        verb: str,
        rule: Callable[..., Proposal],
        idempotency_key: str | None,
        request: dict[str, Any],
        makes: type[Record] | None = None,
    ) -> Command:
        if self._undeclared:
            raise Mistake(
                f"The verb {self._undeclared} writes, and does not say so.",
                "declare it with `@verb(writes=True)`.",
            )

        def rehearsed(state: State) -> Proposal:
            proposal = rule(state, **request)
            _check_form(verb, proposal)
            self._rehearse(verb, proposal, state, makes)
            return proposal

        # A fingerprint hashes `topic` and `name` unsalted. Here they may be content, so nest them.
        return Command(verb, {"request": request}, rehearsed, idempotency_key)

    def _rehearse(
        self, verb: str, proposal: Proposal, state: State, makes: type[Record] | None
    ) -> None:
        overlay, (agent, run, _) = Overlay(state), self._session.author
        ids = [draft.id or new_id() for draft in proposal.drafts]
        for draft, id in zip(proposal.drafts, ids, strict=True):
            stamp = Stamp(id, overlay.position + 1, state.now, agent, _NO_KEY, run, draft.topic)
            _check_topic(draft)
            _check_changes(draft.payload, _as_erased(draft), stamp, overlay)
            overlay.apply(draft, id, agent, _NO_KEY, run)
        if makes and not (ids and overlay.record(makes, ids[0])):
            raise Mistake(
                f"{verb} calls `create`, and its first event makes no {makes.__name__}.",
                "yield `Change.new` from that event's `evolve`, or call `write`.",
            )


def _check_form(verb: str, proposal: object) -> None:
    if not (
        isinstance(proposal, Proposal)
        and isinstance(proposal.drafts, list | tuple)
        and all(isinstance(d, Draft) and isinstance(d.payload, Payload) for d in proposal.drafts)
    ):
        raise Mistake(
            f"The rule of {verb} gave no proposal of drafts.",
            "return `Proposal([Draft(payload, topic)])`.",
        )
    for streams in (proposal.advances, proposal.rests_on):
        if not isinstance(streams, list | tuple) or not all(
            _fits(Guard, stream=name, head=None, advance=True) for name in streams
        ):
            raise Mistake(
                f"The rule of {verb} names its streams wrongly.",
                "give `advances` and `rests_on` lists of names, each of 1 to 512 characters.",
            )
    for shape in {type(draft.payload) for draft in proposal.drafts}:
        if TYPES.get(getattr(shape, "TYPE", "")) is not shape:
            raise Mistake(
                f"No manifest declares the event {shape.__name__}.",
                "define it in `model` with `type=`, and list that type in the manifest's `events`.",
            )


def _fits(shape: type, **fields: object) -> bool:
    try:
        msgspec.convert(fields, shape)
    except msgspec.ValidationError:
        return False
    return True


def _check_topic(draft: Draft) -> None:
    payload, topic, _ = draft
    home = payload.home()
    if home is not None and topic != home:
        raise Mistake(
            f"{payload.TYPE} has {f'the topic {topic}' if topic else 'no topic'}, and would have "
            f"no effect, since its home is {home}.",
            "give its `Draft` that topic, or change its `home`.",
        )
    try:
        if topic or not payload.BOOKKEEPING:
            _TOPIC.validate_python(topic)
    except ValidationError:
        raise Mistake(
            f"{payload.TYPE} has {f'the malformed topic {topic!r}' if topic else 'no topic'}.",
            "give its `Draft` a dotted name; `values.topic_under` makes one of any text.",
        ) from None


def _as_erased(draft: Draft) -> Payload:
    """The payload as it reads once its content is gone. It must also read back whole as it is."""
    name = draft.payload.TYPE
    unstorable = Mistake(
        f"{name} would not read back as it was written, or not without its content.",
        "give its fields values that JSON can hold, and fixed defaults that are valid.",
    )
    try:
        [heading], contents, _ = compose([draft], b"")
    except ValueError as error:
        raise unstorable from error
    for fact, value in heading.facts.items():
        if not _fits(Heading, id=heading.id, type=name, version=1, facts={fact: value}):
            raise Mistake(
                f"The fact `{fact}` of {name} is not a scalar, nor a flat list or map of scalars.",
                "flatten it, or name it in `CONTENT`.",
            )
    whole, *_ = payloads.read(heading, contents[0] if contents else None)
    erased, *_ = payloads.read(heading, None)
    if not (whole and erased) or whole.model_dump_json() != draft.payload.model_dump_json():
        raise unstorable
    return erased


def _check_changes(payload: Payload, erased: Payload, stamp: Stamp, state: State) -> None:
    name = payload.TYPE
    changes = _evolved(payload, stamp, state, "")
    bare = _evolved(erased, stamp, state, " once its content is erased")
    made = [change.kind for change in changes if change.origin == stamp.position]
    if made and payload.RECORD not in made:
        raise Mistake(
            f"{name} makes a {made[0].__name__}, which `get` would not find.",
            f"set its `RECORD = {made[0].__name__}`.",
        )
    for change in changes:
        _check_defaults(type(payload), change, is_new=change.origin == stamp.position)
    if _lasting(payload, changes) != _lasting(payload, bare):
        raise Mistake(
            f"What {name} does depends on its content, which can be erased.",
            "only copy content to a field of the same name, or make it a fact.",
        )
    subject = getattr(payload, payload.SUBJECT) if payload.SUBJECT else None
    tied = False
    for change in changes:
        record = state.record(change.kind, subject) if isinstance(subject, str) else None
        if record and record.position == change.origin:
            tied = True
        elif change.origin != stamp.position and payload.CONTENT & change.fields.keys():
            raise Mistake(
                f"{name} copies content to a {change.kind.__name__} that it is not erased with.",
                "set its `SUBJECT` to the name of the fact that holds that record's id.",
            )
    if subject and payload.CONTENT and not tied:
        raise Mistake(
            f"{name} does not change its subject, so it would not be erased with it.",
            "keep the whole id in that fact, and yield `Change.to(record)`, even with no fields.",
        )


def _check_defaults(shape: type[Payload], change: Change, *, is_new: bool) -> None:
    """A field that is erased or at its default is not stored, so the record's default shows."""
    given, taken = shape.model_fields, change.kind.model_fields
    absent = shape.CONTENT & change.fields.keys()
    if is_new:
        absent |= given.keys() - change.fields.keys()
    for name in sorted(absent & taken.keys()):
        default, shown = (
            each[name].get_default(call_default_factory=True) for each in (given, taken)
        )
        if not given[name].is_required() and default != shown:
            raise Mistake(
                f"`{name}` has a default in {shape.TYPE} that it lacks in {change.kind.__name__}.",
                f"give the record's field the same default, {default!r}.",
            )


def _evolved(payload: Payload, stamp: Stamp, state: State, when: str) -> list[Change]:
    try:
        changes = payloads.evolved(payload, stamp, state, stock=is_stock(payload))
        payloads.check(payload, stamp, changes)
    except payloads.UNFIT as error:
        cause = error.__cause__ or error
        said = str(cause)
        if frames := traceback.extract_tb(cause.__traceback__):
            said += f" ({frames[-1].filename}, line {frames[-1].lineno})"
        if isinstance(cause, ValidationError):
            first = cause.errors()[0]
            said = f"{'.'.join(map(str, (cause.title, *first['loc'])))}: {first['msg']}"
        raise Mistake(
            f"The `evolve` of {payload.TYPE} fails{when}. {type(cause).__name__}: {said}",
            "refuse in the rule, and have `evolve` yield only changes that leave records valid.",
        ) from cause
    return changes


def _lasting(payload: Payload, changes: list[Change]) -> list[Change]:
    """The changes, less the fields that an erasure clears."""
    return [
        each._replace(fields={n: v for n, v in each.fields.items() if n not in payload.CONTENT})
        for each in changes
    ]
