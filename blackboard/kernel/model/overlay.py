"""The board as it would be after some drafts, so that a rule can build on earlier ones."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from .records import SAME_SLOT, Record
from .rules import Change, Draft, R, Stamp, State


class Overlay:
    """A `State` with uncommitted events on top. Their positions and times are provisional."""

    def __init__(self, beneath: State) -> None:
        self._beneath = beneath
        self._ids: set[str] = set()
        self._records: dict[type[Record], dict[str, Any]] = defaultdict(dict)
        self._slots: dict[tuple[type[Record], str | None], set[str]] = defaultdict(set)
        self._filings: dict[tuple[type[Record], str], tuple[str | None, float]] = {}
        self._links: dict[tuple[type[Record], str, str], list[str]] = defaultdict(list)
        self.position = beneath.position

    @property
    def now(self) -> datetime:
        return self._beneath.now

    def apply(self, draft: Draft, id: str, agent: str, key: str, run: str | None) -> Stamp:
        stamp = Stamp(id, self.position + 1, self.now, agent, key, run, draft.topic)
        seen = _Seen(self)
        for change in list(draft.payload.evolve(stamp, seen)):
            if change.origin == stamp.position:
                fields = {**dict(draft.payload), **change.fields, **stamp._asdict()}
                record = change.kind.model_validate(fields)
                for fact, name in draft.payload.links():
                    self._links[change.kind, fact, name].append(id)
            else:
                record = seen.records[change.kind, change.origin].model_copy(update=change.fields)
            self._keep(change, record)
        self._ids.add(id)
        self.position += 1
        return stamp

    def resolve(self, ref: str) -> str:
        found = [ref] if ref in self._ids else [id for id in self._ids if id.startswith(ref)]
        return found[0] if len(found) == 1 else self._beneath.resolve(ref)

    def record(self, kind: type[R], id: str) -> R | None:
        return self._records[kind].get(id) or self._beneath.record(kind, id)

    def filed(self, kind: type[R], slot: str, limit: int | None = None) -> list[R]:
        own = self._records[kind]
        beneath = self._beneath.filed(kind, slot, limit and limit + len(own))
        records = [own.get(r.id, r) for r in beneath if (kind, r.id) not in self._filings]
        records += [own[id] for id in self._slots.get((kind, slot), ())]

        def order(record: R) -> tuple[float, int]:
            return (self._filings.get((kind, record.id)) or record._filing())[1], record.position

        return sorted(records, key=order)[:limit] if own else records

    def occupant(self, kind: type[R], slot: str) -> R | None:
        return next(iter(self.filed(kind, slot, 1)), None)

    def is_used(self, kind: type[Record], prefix: str) -> bool:
        return bool(self._records[kind]) or self._beneath.is_used(kind, prefix)

    def naming(self, kind: type[R], fact: str, name: str, latest: int = -1) -> list[R]:
        own, added = self._records[kind], self._links.get((kind, fact, name), [])
        found = [own.get(r.id, r) for r in self._beneath.naming(kind, fact, name, latest)]
        found += [own[id] for id in added]
        return found if latest < 0 else found[max(0, len(found) - latest) :]

    def _keep(self, change: Change, record: Record) -> None:
        kind, filing = change.kind, record._filing()
        self._records[kind][record.id] = record
        if filing[0] == SAME_SLOT:  # its kind leaves the slot to its changes
            filing = change.slot, change.rank
        if filing[0] != SAME_SLOT:
            if earlier := self._filings.get((kind, record.id)):
                self._slots[kind, earlier[0]].discard(record.id)
            self._filings[kind, record.id] = filing
            self._slots[kind, filing[0]].add(record.id)


class _Seen:
    """Remembers the records that `evolve` looked up: the only ones that it can change."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.records: dict[tuple[type[Record], int], Record] = {}
        self.position, self.now, self.resolve = state.position, state.now, state.resolve
        self.is_used = state.is_used

    def record(self, kind: type[R], id: str) -> R | None:
        if record := self._state.record(kind, id):
            self.records[kind, record.position] = record
        return record

    def filed(self, kind: type[R], slot: str, limit: int | None = None) -> list[R]:
        return self._noted(kind, self._state.filed(kind, slot, limit))

    def occupant(self, kind: type[R], slot: str) -> R | None:
        return next(iter(self.filed(kind, slot, 1)), None)

    def naming(self, kind: type[R], fact: str, name: str, latest: int = -1) -> list[R]:
        return self._noted(kind, self._state.naming(kind, fact, name, latest))

    def _noted(self, kind: type[R], records: list[R]) -> list[R]:
        self.records.update({(kind, record.position): record for record in records})
        return records
