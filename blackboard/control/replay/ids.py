"""Which event on the scratch board stands for which recorded one.

Events from before the period, outside events and those of recorded steps keep their ids. What the
team writes afresh is paired with the record by agent, cause, type and topic: equal content first,
and then in order.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from blackboard.features.agenda.model.breakers import chain_of
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Payload

from .recording import Recording
from .times import TIME

_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{20}(?![0-9a-f])")
_ID_OR_PREFIX = re.compile(r"(?<![0-9a-f])[0-9a-f]{8,20}(?![0-9a-f])")
_PREFIX_CHARS = 8
_UNPAIRED = ("activation.", "join.", "quota.", "step.", "subscription.", "wait.", "worker.")
"""Types that need no pairing: nothing refers to them, unless an agent asks for them by type."""
_Key = tuple[str, str | None, str, str]


def ids_in(value: object) -> list[str]:
    return _ID.findall(msgspec.json.encode(value).decode())


class IdMap:
    def __init__(self, recording: Recording, *, hears_bookkeeping: bool) -> None:
        self._recording, self._skipped = recording, () if hears_bookkeeping else _UNPAIRED
        self._to_scratch: dict[str, str] = {}
        self._to_recorded: dict[str, str] = {}
        self._made: dict[str, set[str]] = defaultdict(set)
        """The ids of the team's events and runs on either board, by prefix."""
        self._note(recording.own)
        self._by_cause: dict[_Key, list[Event]] = defaultdict(list)
        self._by_root: dict[_Key, list[Event]] = defaultdict(list)
        self._causes = {(event.agent, event.cause) for event in self._pairable(recording.own)}
        for event in self._pairable(recording.own):
            self._by_cause[self._key(event, event.cause)].append(event)
            self._by_root[self._key(event, event.root)].append(event)

    def recorded(self, id: str) -> str:
        return self._to_recorded.get(id, id)

    def scratch(self, id: str) -> str:
        return self._to_scratch.get(id, id)

    def is_written(self, id: str) -> bool:
        """Whether a recorded event of the period has a counterpart on the scratch board."""
        return id in self._to_scratch

    def root_of(self, event: Event) -> str:
        """The recorded root of an event on the scratch board."""
        return self._recording.root_of(self.recorded(chain_of(event)))

    def as_recorded(self, text: str) -> str:
        return _ID.sub(lambda found: self.recorded(found[0]), text)

    def for_scratch(self, text: str) -> str:
        return _ID.sub(lambda found: self.scratch(found[0]), text)

    def translated(self, value: Any) -> Any:
        """Recorded JSON, with the scratch board's ids."""
        return msgspec.json.decode(self.for_scratch(msgspec.json.encode(value).decode()))

    def payload(self, event: Event) -> Payload:
        """What a recorded event stored, with the scratch board's ids."""
        stored = self._recording.until.payload_at(event.position)
        text = stored.model_dump_json(exclude_unset=True)
        return (
            stored if (new := self.for_scratch(text)) == text else stored.model_validate_json(new)
        )

    def gist(self, event: Event) -> str:
        """An event's `wording`, with its times masked too."""
        return TIME.sub("TIME", self.wording(event))

    def wording(self, event: Event) -> str:
        """What is compared of an event: its type, topic and content, with ids masked."""
        details = {name: value for name, value in event.details.items() if name != "digest"}
        content = [event.text, event.data, details]
        if event.type == "trigger.parked":
            content = [details["reason"]]
        text = json.dumps([event.type, event.topic, *content], sort_keys=True)
        return self._masked(text)

    def pair(self, recorded: str, scratch: str) -> None:
        self._to_scratch[recorded], self._to_recorded[scratch] = scratch, recorded

    def learn(self, commit: Collection[Event]) -> None:
        """Pair the events of a new commit on the scratch board with recorded ones."""
        for event in commit:
            if event.id in self._recording.roots:
                self.pair(event.id, event.id)
        fresh = [event for event in commit if event.id not in self._to_recorded]
        self._note(fresh)
        fresh = self._pairable(fresh)
        for is_exact in (True, False):
            fresh = [event for event in fresh if not self._find(event, is_exact)]

    def _find(self, event: Event, is_exact: bool) -> bool:
        """Pair an event with an unpaired recorded one, and say whether there was one."""
        cause = event.cause and self.recorded(event.cause)
        if (event.agent, cause) in self._causes:
            likes = self._by_cause.get(self._key(event, cause), [])
        else:  # such as a join that now has other parts
            likes = self._by_root.get(self._key(event, self.root_of(event)), [])
        gist = self.gist(event) if is_exact and likes else None
        for place, like in enumerate(likes):
            if not self.is_written(like.id) and gist in (None, gist and self.gist(like)):
                self.pair(likes.pop(place).id, event.id)
                return True
        return False

    def _key(self, event: Event, origin: str | None) -> _Key:
        return event.agent, origin, event.type, self._masked(event.topic)

    def _pairable(self, events: Iterable[Event]) -> list[Event]:
        return [event for event in events if not event.type.startswith(self._skipped)]

    def _note(self, events: Iterable[Event]) -> None:
        for event in events:
            for id in filter(None, (event.id, event.run)):
                self._made[id[:_PREFIX_CHARS]].add(id)

    def _masked(self, text: str) -> str:
        def mask(found: re.Match[str]) -> str:
            ids = self._made.get(found[0][:_PREFIX_CHARS], ())
            return "ID" if any(id.startswith(found[0]) for id in ids) else found[0]

        return _ID_OR_PREFIX.sub(mask, text)
