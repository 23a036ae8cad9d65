"""Recording observations, singly or in bulk, and publishing users' own events."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import msgspec
from pydantic import SkipValidation

from blackboard.common.errors import BlackboardError, Invalid, NotFound
from blackboard.features.topics.model.schemas import Schemas
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Draft, Proposal, State
from blackboard.kernel.model.values import (
    Confidence,
    Data,
    Duration,
    Json,
    Name,
    Names,
    Ref,
    Refs,
    Relations,
    Text,
    Time,
    Topic,
)
from blackboard.kernel.write.session import command
from blackboard.kernel.write.verbs import Verbs, given_topic, only_recording, python_only, verb
from blackboard.log import sizes

from . import model
from .model import DEFAULT_CONFIDENCE, Observation

CHUNK_ITEMS = 1000
_ITEM_OVERHEAD_BYTES = 250
_STORED = "items are stored."
_MAPPING = (dict, Mapping)
_Arguments = dict[str, Any]


def _topics_of_items(arguments: Mapping[str, Any]) -> list[object]:
    items = arguments.get("items")
    return (
        [each.get("topic") for each in items if isinstance(each, dict)]
        if isinstance(items, list)
        else []
    )


class ObservationVerbs(Verbs):
    @only_recording
    @verb(writes=True, topics=given_topic)
    def observe(
        self,
        topic: Topic,
        text: Text,
        *,
        confidence: Confidence | None = DEFAULT_CONFIDENCE,
        about: Name | None = None,
        value: Json = None,
        tags: Names = (),
        data: Data | None = None,
        source: Text | None = None,
        thread: Name | None = None,
        observed_at: Time | None = None,
        valid_for: Duration | None = None,
        entities: Names = (),
        relations: Relations = (),
        supports: Refs = (),
        contradicts: Refs = (),
        supersedes: Ref | None = None,
        working: bool = False,
        idempotency_key: Name | None = None,
    ) -> Observation:
        """Record something that you saw or found out.

        Args:
            topic: A dotted name to file it under, such as incident.db.
            text: What you observed.
            confidence: How sure you are, from 0 to 1.
            about: The question that it answers, such as api-latency.cause.
            value: Your answer to that question.
            tags: Labels.
            data: Anything else, as a JSON object.
            source: Who or what said it.
            thread: A sequence that it belongs to; by default, the run.
            observed_at: When it was seen, if not now.
            valid_for: How long it holds after it was seen.
            entities: Things that it is about, such as services or people.
            relations: How those things relate, each like "checkout depends_on orders-db".
            supports: Records that it agrees with.
            contradicts: Records that it disputes.
            supersedes: An observation that it replaces.
            working: Let it expire when your run ends, unless it is promoted.

        Example:
            blackboard observe incident.db "Pool exhausted" --confidence 0.9 --tags db
        """
        item = _given(locals())
        if working:
            self._check_in_run()
        rule, blind = self._rule([item]), "supersedes" not in item
        return self._session.record(
            Observation, command("observe", rule, idempotency_key, blind=blind, items=[item])
        )

    @python_only
    @verb(writes=True, topics=_topics_of_items)
    def observe_many(
        self,
        items: Annotated[Iterable[Mapping[str, Any]], SkipValidation],
        *,
        idempotency_key: Name | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> int:
        """Record many observations, and return how many.

        They are written in atomic chunks of up to 1,000. A list, or anything else that can be read
        twice, is checked in full before any is written. An iterator is checked a chunk at a time.
        Repeating the call with the same `idempotency_key` writes only the chunks that are missing.

        Args:
            items: Mappings of `observe`'s parameters. An error names an item by its `where`
                attribute if it has one, and otherwise by its number.
            progress: Called with the count so far after each chunk.
        """
        _check_iterable(items)
        checked: Iterable[_Arguments] = self._checked(items, idempotency_key)
        if isinstance(items, Sequence):
            checked = list(checked)
        elif not isinstance(items, Iterator):
            for _ in self._checked(items, idempotency_key):
                pass
        return self._store(checked, idempotency_key, progress)

    def _store(
        self,
        checked: Iterable[_Arguments],
        idempotency_key: str | None,
        progress: Callable[[int], object] | None,
        first: int = 0,
        count: int = 0,
        is_last: bool = True,
    ) -> int:
        """Write checked items in chunks, and return how many are stored.

        A thin client sends a load in pieces. For each, `first` is the number of its first chunk,
        `count` is how many items came before it, and `is_last` says whether it ends the load.
        """
        most_bytes = sizes.chunk_bytes(self._session.replica.log)
        chunks = _chunks(checked, most_bytes, self._stored_lengths(idempotency_key, first))
        try:
            for number, (chunk, last) in enumerate(chunks, first):
                key = idempotency_key and _chunk_key(idempotency_key, number)
                name = "observe_many" if last and is_last else "observe_many, more"
                self._session.write(command(name, self._rule(chunk), key, items=chunk))
                count += len(chunk)
                if progress:
                    progress(count)
        except BlackboardError as error:
            _say_stored(error, count)
            raise
        return count

    @only_recording
    @verb(writes=True, topics=given_topic)
    def publish(self, topic: Topic, data: Data, *, idempotency_key: Name | None = None) -> Event:
        """Publish an event of your own. It wakes subscribers, and is not a memory.

        Args:
            topic: A dotted name, such as build.finished.
            data: A JSON object; in Python, a mapping or a pydantic model.

        Example:
            blackboard publish build.finished '{"passed": true}'
        """
        rule = model.publish
        return self._session.record(
            Event, command("publish", rule, idempotency_key, blind=True, topic=topic, data=data)
        )

    def _rule(self, items: Sequence[_Arguments]) -> Callable[..., Proposal]:
        """The rule for these items. It tells the agents who relied on what they supersede."""
        if not any("supersedes" in item for item in items):
            return model.observe
        from blackboard.kernel.write.staged import StagingSession

        session = self._session
        messages: list[Draft] | None = None

        def observe_and_tell(state: State, *, items: Sequence[_Arguments]) -> Proposal:
            nonlocal messages
            observed = model.observe(state, items=items)
            # A staged write must make as many events at its commit as when it was staged.
            if messages is None or not isinstance(session, StagingSession):
                messages = model.telling(state, session.author.agent, observed)
            return replace(observed, drafts=[*observed.drafts, *messages])

        return observe_and_tell

    def _check_in_run(self) -> None:
        if not self._session.author.run:
            raise Invalid(
                "Working memory ends with its run, and this is written outside any.",
                "Write it inside one (`runs start`), or use `valid_for`.",
            )

    def _stored_lengths(self, key: str | None, number: int) -> Iterator[int]:
        """How many items are in each chunk that an earlier call stored under this key."""
        session = self._session
        while key and (
            stored := session.view().commit_by_key(session.author.agent, _chunk_key(key, number))
        ):
            events = session.view().events_at(range(stored.first, stored.last + 1))
            yield sum(each.type == model.ObservationRecorded.TYPE for each in events)
            number += 1

    def _checked(self, items: Iterable[Mapping[str, Any]], key: str | None) -> Iterator[_Arguments]:
        view = self._session.view()
        # When resuming, skip the checks that items already stored might now fail.
        resumed = key is not None and view.commit_by_key(self._session.author.agent, key)
        schemas = None if resumed else Schemas(view)
        replaced: set[str] = set()
        for number, raw in enumerate(items, 1):
            try:
                item = _item(raw)
                if "working" in item:
                    self._check_in_run()
                try:
                    linked = model.linked(view, schemas, item)
                except NotFound:  # it may refer to a record written since the load began
                    linked = model.linked(view := self._session.view(), schemas, item)
                if "supersedes" in linked and not resumed:
                    model.replace_once(view, linked["supersedes"], replaced)
            except BlackboardError as error:
                where = _place_of(raw, number)
                raise type(error)(f"{where}: {error.message}", error.hint) from None
            yield item


_checked_item = ObservationVerbs.observe.checked


def _check_iterable(items: object) -> None:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise Invalid("`items` must be a list of mappings.", "For one alone, use `observe`.")


def _item(raw: object) -> _Arguments:
    if not isinstance(raw, _MAPPING) or "idempotency_key" in raw:
        raise Invalid(
            "it must be a mapping of `observe`'s parameters.",
            "One `idempotency_key` serves the whole call.",
        )
    item = _checked_item(raw)
    return item if all(item.values()) else _given(item)


def _place_of(raw: object, number: int) -> str:
    return str(getattr(raw, "where", f"Item {number}"))


def _say_stored(error: BlackboardError, count: int) -> None:
    if count:
        error.hint += f" The first {count:,} {_STORED}"


def _given(arguments: _Arguments) -> _Arguments:
    """The arguments to store: those that are not None or empty. A `value` of 0 is kept."""
    return {
        name: value
        for name, value in arguments.items()
        if value is not None
        and (value or name in ("value", "confidence", "valid_for"))
        and name not in ("self", "idempotency_key")
    }


def _chunk_key(key: str, number: int) -> str:
    return f"{key}\n{number}" if number else key


def _chunks(
    items: Iterable[_Arguments], most_bytes: int, lengths: Iterator[int]
) -> Iterator[tuple[list[_Arguments], bool]]:
    """Each chunk, and whether it is the last.

    The first chunks have the given `lengths`, so a repeated call splits the items exactly as the
    first call did, even if the log's size limit has changed.
    """
    chunk: list[_Arguments] = []
    size, length = 0, next(lengths, None)
    for item in items:
        weight = len(msgspec.json.encode(item)) + _ITEM_OVERHEAD_BYTES
        full = len(chunk) == CHUNK_ITEMS or size + weight > most_bytes
        if chunk and (len(chunk) == length if length else full):
            yield chunk, False
            chunk, size, length = [], 0, next(lengths, None)
        chunk.append(item)
        size += weight
    if chunk:
        yield chunk, True
